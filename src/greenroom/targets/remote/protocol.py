"""An agent that is sent mocks and reports its steps. What it reports is checked, not trusted."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.project.folder import Project
from greenroom.spec.config import HttpConfig, TargetConfig
from greenroom.spec.errors import Invalid, MockError
from greenroom.spec.eval import Case, Eval
from greenroom.spec.trace import Call, Step, ToolCall
from greenroom.spec.values import difference, plain
from greenroom.targets.base import OpenNames
from greenroom.targets.mocks import Mocks
from greenroom.targets.play import Play
from greenroom.targets.remote.base import RemoteTarget
from greenroom.targets.remote.inputs import convert_inputs
from greenroom.targets.remote.replies import Reply
from greenroom.targets.remote.steps import CALLS, record
from greenroom.targets.remote.streams import Events, Unreadable
from greenroom.targets.remote.templates import Values

_NO_PATHS = HttpConfig(url="")
_MAY_HAVE_RUN = "so the real one may have run"


class ProtocolTarget(RemoteTarget):
    paths = _NO_PATHS

    def __init__(self, config: TargetConfig, eval: Eval, project: Project) -> None:
        super().__init__(config, eval, project)
        names = self.sight.names or {}
        kinds = [kind for kind in CALLS if kind in self.sight.kinds]
        listed = {name for kind in kinds for name in names.get(kind, ())}
        self.mockable = listed or (OpenNames() if kinds else ())
        if not kinds:
            self.mock_advice = "It must take mocks and report its calls: `reports: [tool]`."
        self._ignored: set[str] = set()

    async def exchange(self, request: Values, play: Play) -> Events:
        raise NotImplementedError

    def vet(self, case: Case) -> None:
        convert_inputs(case.inputs)
        mocks = Mocks(self.eval.mocks | case.mocks)
        for name in mocks.table:
            if name in self.mockable and any(mock.simulate for mock in mocks.left(name)):
                fault = f"'{name}' cannot be simulated, since the agent gets its mocks in advance."
                raise Invalid(f"{fault} Give it `returns`.", "mocks", name)

    async def ask(self, request: Values, play: Play) -> Any:
        mocks = play.mocks
        names = [name for name in mocks.table if name in self.mockable]
        if ignored := sorted(self._ignored.intersection(names)):
            raise MockError(f"not sent: {self.title} ignored an earlier mock of {ignored[0]}.")
        request["mocks"] = {
            name: plain([replace(mock, types=UNSET) for mock in mocks.left(name)]) for name in names
        }
        if play.allowed_tools is not None:
            request["allowed_tools"] = plain(play.allowed_tools)
            request["mocks"] |= self._build_refusal_mocks(play)
        try:
            events = await self.limited(self.exchange(request, play))
            return self._read(Reply(events, self.paths, bool(self.config.reports)), names, play)
        except Unreadable as fault:
            raise self.error(*fault.args) from None

    def _build_refusal_mocks(self, play: Play) -> dict[str, Any]:
        """Return a raising mock for each forbidden tool that `reports` or the case's `tools` names.

        They stop an agent that takes mocks but does not read `allowed_tools`.
        """
        tool_names = (self.sight.names or {}).get("tool") or play.list_expected_tools()
        return {
            name: [{"raises": f"{name} is not in allowed_tools", "always": True}]
            for name in tool_names
            if play.is_tool_forbidden(name)
        }

    def _read(self, reply: Reply, mocked: list[str], play: Play) -> Any:
        if not reply.field("steps"):
            reply.vet()
        steps = reply.steps()
        for step in steps:
            if isinstance(step, Call) and step.kind == "tool" and not step.within:
                step.within = tuple(self.pinned.values())
            record(step, play)
        for step in steps:
            if isinstance(step, ToolCall):
                play.require_tool_allowed(step.name)
        # First, because an agent fails in its own way when no mock has an answer.
        for step in steps:
            if isinstance(step, Call) and step.name in play.mocks.table:
                self._replay(step, play.mocks)
        reply.vet()
        taken = reply.listed("mocks") if mocked else []
        if ignored := [name for name in mocked if name not in taken]:
            self._ignored.update(ignored)
            raise MockError(
                f"{self.title} did not take the mock of {ignored[0]}, {_MAY_HAVE_RUN}. "
                "Check the name, and have the reply list the mocks that it took under 'mocks'."
            )
        for kind, name in self.pinned.items():
            if name not in reply.field(kind):
                fault = f"did not confirm that it ran the {kind} {name} alone."
                raise self.error(f"{fault} Have the reply repeat '{kind}'.")
        step_count = len(play.trace.steps)
        output = reply.read_output(play)
        if reply.has_vendor_shape and set(self.config.reports) - {"tool"}:
            self._record_missing_steps(play, play.trace.steps[step_count:])
        return output

    def _record_missing_steps(self, play: Play, steps: list[Step]) -> None:
        """Note that a vendor's message came in place of the protocol's `steps`."""
        reason = (
            f"{self.title} sent a message and no 'steps'. Have it send them, or, if its messages "
            "hold every tool call, name it in greenroom.yaml with `reports: [tool]`"
        )
        has_calls = any(isinstance(step, ToolCall) for step in steps)
        if play.allowed_tools is not None and not has_calls:
            raise MockError(f"`allowed_tools` cannot be checked: {reason}.")
        kinds = (kind for kind in self.config.reports if kind != "tool" or not has_calls)
        play.record_unobserved(reason, *kinds)

    def _replay(self, call: Call, mocks: Mocks) -> None:
        """Take the mock that should have answered `call`, and see that it did."""
        if not call.mocked:
            self._ignored.add(call.name)
            raise MockError(f"{self.title} ignored the mock of {call.name}, {_MAY_HAVE_RUN}.")
        mock = mocks.take(call.name, call.args if isinstance(call.args, dict) else {})
        if mock.raises is not None:
            fault = None if call.error else "it should have raised"
        elif call.output is UNSET:
            fault = "it reported no 'output'"
        else:
            fault = difference(plain(mock.returns), call.output)
        if fault:
            raise MockError(f"{self.title} did not answer {call.name} as its mock says: {fault}")
