"""One case being played: it records decorated calls, and answers the mocked ones."""

import asyncio
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import UNSET

from greenroom.isolation.background_callers import WORKER_ADVICE, BackgroundCallers
from greenroom.isolation.loops import run_aside
from greenroom.isolation.threads import Lane
from greenroom.isolation.timeouts import pause_timeout
from greenroom.isolation.tool_guard import find_guard, record_refusal
from greenroom.models import Model
from greenroom.recording import Part
from greenroom.spec.errors import Invalid, MockError, ModelError, NoCaseError, describe, suggest
from greenroom.spec.eval import Case, Eval, Mock
from greenroom.spec.python_types import find_lost_types
from greenroom.spec.trace import (
    Attribute,
    Call,
    Guardrail,
    NodeCall,
    ProcedureCall,
    Sight,
    Step,
    ToolCall,
    Trace,
    Unobserved,
    Usage,
)
from greenroom.spec.values import snapshot
from greenroom.targets.approvals import ApprovalLedger
from greenroom.targets.discovery import is_same
from greenroom.targets.mocks import Mocks, build_return_value, error_for, simulate
from greenroom.targets.signatures import signature_of
from greenroom.targets.usage import pop_duplicate_usage

_CALLS: dict[str, type[ToolCall | NodeCall | ProcedureCall]] = {
    "tool": ToolCall,
    "node": NodeCall,
    "procedure": ProcedureCall,
}
_within: ContextVar[tuple[str, ...]] = ContextVar("within", default=())
# The framework's call in progress, until the decorated function behind it has been reached.
_performing: ContextVar[list[Part] | None] = ContextVar("performing", default=None)
_choosing = threading.Lock()
_discarding = threading.Lock()

Real = Callable[[], Any]
Shown = Callable[[Any], Any]


class Play:
    def __init__(self, case: Case, eval: Eval, sight: Sight, simulator: Model | None) -> None:
        self.inputs = case.inputs  # as the target received them, once it has
        self.lane = Lane()
        self.usage: list[Usage] = []  # of Greenroom's own models
        self._case, self._eval = case, eval
        self.trace = Trace(sight=sight)
        self.fixture: Any = UNSET
        # Kept here because the target may swallow it, and would then be judged on a broken test.
        self.fault: Exception | None = None
        self.over = False
        self.has_returned = False  # the target did not raise or time out
        self.callers = BackgroundCallers()
        self._mocks = Mocks(eval.mocks | case.mocks) if eval.mocks or case.mocks else None
        self.allowed_tools = case.allowed_tools
        if self.allowed_tools is None:
            self.allowed_tools = eval.allowed_tools
        self._simulator = simulator
        self.approvals: ApprovalLedger | None = None
        self.declared_names: frozenset[str] = frozenset()  # of the parts that an adapter records
        self._unconfirmed_mocks: set[str] | None = None
        self._blocking_errors: list[BaseException] = []
        self._observed_usage: list[Usage] = []
        self._process = os.getpid()

    @property
    def state(self) -> Any:
        if self.fixture is UNSET:
            raise self.broken(NoCaseError("greenroom.state() needs a `fixture:` on the eval."))
        return self.fixture

    @property
    def mocks(self) -> Mocks:
        return self._mocks or Mocks({})

    @property
    def now(self) -> datetime:
        return self._case.now or datetime.now(UTC)

    def surroundings(self) -> dict[str, Any]:
        """Return what an agent is told in a simulation besides the messages, as JSON."""
        assert self.trace.conversation
        changes = {step.name: step.value for step in self.trace if isinstance(step, Attribute)}
        return {
            "conversation_id": self.trace.conversation.id,
            "data": self._case.data | changes,
            "now": self.now.isoformat(),
            "procedure": self._eval.procedure,
        }

    async def run(self, function: Callable[[], Any], blocks: bool) -> Any:
        """Call user code: on the play's own thread if it blocks."""
        if blocks:
            return await self.lane.call(function)
        value = function()
        return await value if inspect.isawaitable(value) else value

    def expect_mocked_names(self, mockable: Collection[str], confirmed: Collection[str]) -> None:
        """Note the mocks whose tools were not found before the run, for `declare_parts`."""
        if self._mocks and self._unconfirmed_mocks is None:
            names = (name for name in self._mocks.table if name in mockable)
            self._unconfirmed_mocks = {name for name in names if name not in confirmed}

    def declare_parts(self, kind: str, names: Collection[str]) -> None:
        """Add the tools or nodes that an agent turns out to have, before it can call one."""
        self.declared_names = self.declared_names.union(names)
        if self._unconfirmed_mocks:
            self._unconfirmed_mocks.difference_update(names)
        sight = self.trace.sight
        if sight.names is None or set(known := sight.names.get(kind, ())).issuperset(names):
            return
        all_names = sight.names | {kind: sorted({*known, *names})}
        self.trace.sight = Sight(frozenset(sight.kinds | {kind}), all_names)

    def _require_mocks_confirmed(self, tool_name: str) -> None:
        """Refuse a real call to `tool_name` if a mock that names no tool may be meant for it."""
        tool_names = (self.trace.sight.names or {}).get("tool", [tool_name])
        node_names = (self.trace.sight.names or {}).get("node", [])
        for name in sorted(self._unconfirmed_mocks or ()):
            # An agent that is built later may have a name that the source code shows, and a
            # decorated call may precede every agent. Then only a similar name is suspect.
            is_plausible = name in tool_names or name in node_names or not _performing.get()
            if is_plausible and not _are_similar(name, tool_name):
                continue
            fix = suggest(name, [other for other in tool_names if other != name])
            error = MockError(
                f"the agent has no tool '{name}' to mock, so {tool_name} was not run for real. "
                f"{fix} If it comes later, list it in the target's `reports: {{tool: [NAME]}}`."
            )
            raise self.broken(error)

    @property
    def has_approvals(self) -> bool:
        """Whether the case or the eval sets `approvals`."""
        return bool(self._case.approvals or self._eval.approvals)

    def get_approvals(self) -> ApprovalLedger:
        if self.approvals is None:
            self.approvals = ApprovalLedger(self._case, self._eval, self.trace.steps)
        return self.approvals

    def record_guardrail(self, step: Guardrail, error: BaseException | None = None) -> None:
        """Record a block. If `error`, which signals it, leaves the target, the reply is empty."""
        if error is not None:
            if self.is_guardrail_error(error):
                return
            self.register_guardrail_error(error)
        self.trace.steps.append(step)

    def register_guardrail_error(self, error: BaseException) -> None:
        """Treat `error` as the signal of a block whose step is recorded separately."""
        self._blocking_errors.append(error)

    def is_guardrail_error(self, error: BaseException) -> bool:
        return any(error is blocking_error for blocking_error in self._blocking_errors)

    def record_unobserved(self, reason: str, *kinds: str) -> None:
        """Record that steps of `kinds`, or of any kind, may be missing."""
        if (step := Unobserved(reason, kinds)) not in self.trace.steps:
            self.trace.steps.append(step)

    def discard_step(self, step: Step | Call, replacement: Step | None = None) -> None:
        """Remove `step`, such as a call that was suspended and so does not count as made."""
        steps = self.trace.steps
        with _discarding:
            for index, other in enumerate(steps):
                if other is step:
                    steps[index : index + 1] = [replacement] if replacement else []
                    return

    def is_mocked(self, name: str) -> bool:
        return self._mocks is not None and name in self._mocks.table

    def is_tool_forbidden(self, name: str) -> bool:
        """Return whether `allowed_tools` excludes `name`. The tool under test is always allowed."""
        if self.allowed_tools is None or name == self._eval.node:
            return False
        return name not in self.allowed_tools

    def list_expected_tools(self) -> list[str]:
        return [call.name for call in self._case.tools or ()]

    def require_tool_allowed(self, name: str) -> None:
        """Raise MockError, and make the result an error, if the tool `name` is forbidden."""
        if self.is_tool_forbidden(name):
            error = MockError(
                f"the target called the tool {name}, which is not in `allowed_tools`. "
                "If the call is right, add the tool there and give it a mock."
            )
            raise self.broken(error)

    def begin(self, kind: str, name: str, arguments: Any) -> Call:
        """Record that a call begins, and refuse a forbidden tool's before it runs.

        The caller sets its output or its error.
        """
        step = self._add_call(kind, name, arguments)
        if kind == "tool" and self.is_tool_forbidden(name):
            with _inside(step):
                self.require_tool_allowed(name)
        return step

    def _add_call(self, kind: str, name: str, arguments: Any) -> Call:
        if self.over or os.getpid() != self._process:
            raise self._refuse_call(name)
        self.callers.record_current_caller()
        step = _CALLS[kind](name, arguments, within=_within.get())
        self.trace.steps.append(step)
        return step

    def _refuse_call(self, name: str) -> NoCaseError:
        """Return the error for a call that cannot be recorded. The run hears of it too."""
        location = "after its case had ended" if self.over else "in another process"
        message = f"{name} was called {location}, where no mock could apply. {WORKER_ADVICE}"
        guard_path = find_guard()
        # Code that is left over from a case which has errored already affects no verdict.
        if guard_path and (self.has_returned or not self.over):
            record_refusal(guard_path, message)
        return NoCaseError(message)

    @contextmanager
    def within(self, kind: str, name: str, arguments: Any) -> Iterator[Call]:
        """Record a call that lasts as long as the block. The caller sets its output."""
        with _inside(step := self._add_call(kind, name, arguments)):
            yield step

    def record_observed_usage(self, step: Usage) -> None:
        """Record a framework's model call, which a `record_usage` for the same call replaces."""
        if not self.over:
            self.trace.steps.append(step)
            self._observed_usage.append(step)

    def note(self, kind: str, **fields: Any) -> None:
        if not self.over:
            step = msgspec.convert({"kind": kind, **snapshot(fields)}, Step)
            self.trace.steps.append(step)
            if self._observed_usage and isinstance(step, Usage):
                for duplicate in pop_duplicate_usage(self._observed_usage, step):
                    self.discard_step(duplicate)
        if kind != "model" and self.over:
            self._refuse_call(f"greenroom's {kind} function")
        elif kind != "model":
            self.callers.record_current_caller()

    def call(self, part: Part, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Record a call to a decorated function, and make it or mock it."""
        function = part.function
        real = partial(function, *args, **kwargs)
        if self._is_recorded(part):
            return real()
        step = self.begin(part.kind, part.name, signature_of(function).name_arguments(args, kwargs))
        if inspect.isasyncgenfunction(function):
            return _each(self._call_async(part, step, lambda: _all(real())))
        if inspect.iscoroutinefunction(function):
            return self._call_async(part, step, real)
        if inspect.isgeneratorfunction(function):
            # Read to its end now, so that the calls which it makes are seen to be within it.
            return iter(self._call(part, step, lambda: list(real())))
        return self._call(part, step, real)

    def perform(self, part: Part, arguments: Any, real: Real, shown: Shown = snapshot) -> Any:
        """Do as `call` does for a framework's tool or node. `shown` makes JSON of its output."""
        step = self.begin(part.kind, part.name, arguments)
        with _set(_performing, [part]):
            return self._call(part, step, real, shown)

    async def perform_async(
        self,
        part: Part,
        arguments: Any,
        real: Real,
        shown: Shown = snapshot,
        suspensions: tuple[type[BaseException], ...] = (),
    ) -> Any:
        """As `perform`. A call that raises one of `suspensions` is not recorded."""
        step = self.begin(part.kind, part.name, arguments)
        try:
            with _set(_performing, [part]):
                return await self._call_async(part, step, real, shown)
        except suspensions:
            self.discard_step(step)
            raise

    def _is_recorded(self, part: Part) -> bool:
        """Whether this decorated call is one that a framework has just been seen to make."""
        if self.over or not (pending := _performing.get()) or pending[0].kind != part.kind:
            return False
        if pending[0].name != part.name and (
            self.is_mocked(part.name) or not is_same(pending[0], part)
        ):
            return False
        pending.clear()
        return True

    def _call(self, part: Part, step: Call, real: Real, shown: Shown = snapshot) -> Any:
        with _inside(step):
            if (mock := self._mock_for(part, step)) is None:
                output = real()
            elif mock.simulate:
                with self._simulating(part, step) as invented:
                    output = signature_of(part.function).returned(invented.result())
            else:
                output = self._apply_mock(mock, part)
        _record_output(step, output, shown)
        return output

    async def _call_async(self, part: Part, step: Call, real: Real, shown: Shown = snapshot) -> Any:
        with _inside(step):
            if (mock := self._mock_for(part, step)) is None:
                output = await real()
            elif mock.simulate:
                with self._simulating(part, step) as invented:
                    output = signature_of(part.function).returned(
                        await asyncio.wrap_future(invented)
                    )
            else:
                output = self._apply_mock(mock, part)
        _record_output(step, output, shown)
        return output

    def _apply_mock(self, mock: Mock, part: Part) -> Any:
        if mock.raises is not None:
            raise error_for(mock.raises, part)
        try:
            return build_return_value(mock, part)
        except Invalid as error:
            raise self.broken(MockError(f"the mock of {part.name}: {error}")) from None

    def _mock_for(self, part: Part, step: Call) -> Mock | None:
        if self._mocks is None or part.name not in self._mocks.table:
            if self._unconfirmed_mocks and part.kind == "tool":
                self._require_mocks_confirmed(part.name)
            return None
        step.mocked = True
        given = step.args if isinstance(step.args, dict) else {}
        # What was passed comes first, because `when` can name an argument by its position.
        arguments = given | signature_of(part.function).defaults | given
        try:
            with _choosing:
                mock = self._mocks.take(part.name, arguments)
        except MockError as error:
            raise self.broken(error) from None
        step.simulated = mock.simulate
        return mock

    @contextmanager
    def _simulating(self, part: Part, step: Call) -> Iterator[Future[Any]]:
        assert self._simulator, "the runner opens a model for any eval that simulates"
        earlier = [call for call in self.trace.calls() if call.output is not UNSET]
        try:
            with pause_timeout():
                yield run_aside(simulate(self._simulator, part, step, earlier[-10:], self.usage))
        except ModelError as error:
            raise self.broken(error) from None

    def broken(self, error: Exception) -> Exception:
        """Note a fault in the test itself, and return it to be raised."""
        self.fault = self.fault or error
        return error


def _are_similar(mock_name: str, tool_name: str) -> bool:
    """Return whether a mock's name may be a tool's, misspelt or without its prefix."""
    from difflib import SequenceMatcher

    mock_name, tool_name = mock_name.casefold(), tool_name.casefold()
    return (
        tool_name.endswith(mock_name) or SequenceMatcher(None, mock_name, tool_name).ratio() > 0.85
    )


def _record_output(step: Call, output: Any, shown: Shown) -> None:
    step.output = shown(output)
    if step.kind != "tool" and not step.mocked:  # `capture` makes no mock of it
        return
    types = find_lost_types(output)
    if types and (shown is snapshot or step.output == snapshot(output)):
        step.output_types = types


def get_enclosing_names() -> tuple[str, ...]:
    """Return the names of the recorded calls in progress, outermost first."""
    return _within.get()


def under(node: str) -> AbstractContextManager[None]:
    """Count the block's calls as made within a node that was begun in another task."""
    return _set(_within, (*_within.get(), node))


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def _inside(step: Call) -> Iterator[None]:
    token = _within.set((*step.within, step.name))
    try:
        yield
    except BaseException as error:
        step.error = describe(error)
        raise
    finally:
        _within.reset(token)


async def _all(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


async def _each(items: Any) -> AsyncIterator[Any]:
    for item in await items:
        yield item
