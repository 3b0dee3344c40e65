"""The pauses of one trial's graphs, and the answers that `approvals` or other code gives them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langgraph.types import Command
from msgspec import UNSET

from greenroom.spec.errors import ApprovalError
from greenroom.spec.eval import Decision
from greenroom.spec.trace import Approval, Call, ToolCall, Unobserved
from greenroom.targets.frameworks.langchain.values import to_json
from greenroom.targets.frameworks.langgraph.protocols import Protocol, detect_protocol
from greenroom.targets.frameworks.langgraph.resume_usage import ResumeUsage, analyze_resume_usage
from greenroom.targets.frameworks.langgraph.values import list_messages
from greenroom.targets.play import Play


@dataclass
class InterruptOrigin:
    """Where an `interrupt()` was called."""

    interrupt: Any  # keeps the object's id from being reused
    usage: ResumeUsage
    names: list[str] = field(default_factory=list)  # the suspended calls, innermost first
    tool_call: Call | None = None  # set if the innermost one is a tool's
    task_namespace: str = ""  # of the innermost node


class ApprovalRequest(NamedTuple):
    names: list[str]  # that an entry of `approvals` may have, in order of precedence
    arguments: Any = UNSET
    call_id: str | None = None


@dataclass
class Pause:
    """An `interrupt()`, or a breakpoint (`interrupt_before`, `interrupt_after`) at one task."""

    id: str
    requests: list[ApprovalRequest]
    protocol: Protocol | None = None  # None for a breakpoint
    origin: InterruptOrigin | None = None
    precedes_tool_node: bool = False
    is_nested: bool = False
    placeholder: Unobserved | None = None  # in the trace while the customer is to answer

    def build_error(self, problem: object) -> ApprovalError:
        name = self.requests[0].names[0]
        if self.protocol and not self.protocol.is_approval:
            fix = f"Give the value that it expects: `approvals: {{{name}: {{resume: VALUE}}}}`."
        else:
            fix = f"Give the eval or the case `approvals: {{{name}: approve}}`, or `reject`."
        return ApprovalError(f"the graph paused for {name}, but {problem}. {fix}")


class PauseTracker:
    """It takes the Play as an argument, because a reference would keep the Play alive."""

    def __init__(self) -> None:
        self.origins: dict[int, InterruptOrigin] = {}  # by the id of the Interrupt object
        self.pending: dict[Any, dict[str, Pause]] = defaultdict(dict)  # by thread id and pause id
        self.suspended_nodes: dict[str, Call] = {}  # by task namespace
        self.rejected_calls: dict[str, list[Call]] = defaultdict(list)  # by task namespace

    def record_origin(self, signal: BaseException, step: Call, task_namespace: str = "") -> None:
        """Note that the interrupts in `signal` suspended the call `step`."""
        for interrupt in signal.args[0] if signal.args else ():
            if (origin := self.origins.get(id(interrupt))) is None:
                origin = InterruptOrigin(interrupt, analyze_resume_usage(signal))
                origin.tool_call = step if isinstance(step, ToolCall) else None
                self.origins[id(interrupt)] = origin
            origin.names.append(step.name)
            origin.task_namespace = origin.task_namespace or task_namespace

    def build_pause(self, interrupt: Any) -> Pause:
        origin = self.origins.pop(id(interrupt), None)
        origin = origin or InterruptOrigin(interrupt, ResumeUsage(), ["interrupt"])
        protocol = detect_protocol(interrupt, origin.usage)
        requests = []
        for request in protocol.list_requests():
            if request.tool_name:
                names, arguments = [request.tool_name, *origin.names], to_json(request.arguments)
            elif origin.tool_call:
                names, arguments = origin.names, origin.tool_call.args
            else:
                names, arguments = origin.names, to_json(request.arguments)
            requests.append(ApprovalRequest(names, arguments))
        return Pause(interrupt.id, requests, protocol, origin)

    def request_decisions(self, play: Play, thread_id: Any, pause: Pause) -> list[Decision] | None:
        """Record `pause`. Return a decision for each request, or None if it stays pending."""
        if pause.id in self.pending[thread_id]:
            return None
        ledger = play.get_approvals()
        is_question = pause.protocol and not pause.protocol.is_approval and play.trace.conversation
        if is_question and ledger.get_decision(pause.requests[0].names) is None:
            pause.placeholder = _build_placeholder(pause.requests[0].names[0])
            play.trace.steps.append(pause.placeholder)
            self.pending[thread_id][pause.id] = pause
            return None
        decisions = [
            ledger.request((pause.id, index), request.names, request.arguments)
            for index, request in enumerate(pause.requests)
        ]
        if None not in decisions:
            if decisions == ["reject"]:
                self._record_rejection(play, pause)
            return [decision for decision in decisions if decision]
        if any(decisions):  # whoever resumed it would override the entries that exist
            raise play.broken(ledger.get_unanswered_error() or pause.build_error("has no answer"))
        self.pending[thread_id][pause.id] = pause
        return None

    def resolve_pending(self, play: Play, thread_id: Any, graph_input: Any) -> None:
        """Record the answers that `graph_input`, from the user's code or the customer, gives."""
        pending = self.pending.get(thread_id, {})
        resume = graph_input.resume if isinstance(graph_input, Command) else None
        is_map = isinstance(resume, dict) and not pending.keys().isdisjoint(resume)
        for pause in list(pending.values()):
            if graph_input is not None and not isinstance(graph_input, Command):
                # New input discards the paused tasks. Results for their calls are a rejection.
                result_ids = {getattr(m, "tool_call_id", "") for m in list_messages(graph_input)}
                if any(request.call_id in result_ids for request in pause.requests):
                    self._resolve_pause(play, pause, "reject")
            elif pause.protocol is None:
                self._resolve_pause(play, pause, "resume")
            elif resume is None or (is_map and pause.id not in resume):
                continue
            elif (resume[pause.id] if is_map else resume) is False:
                self._resolve_pause(play, pause, "reject")
                self._record_rejection(play, pause)
            else:
                self._resolve_pause(play, pause, "resume")
            del pending[pause.id]

    def _resolve_pause(self, play: Play, pause: Pause, decision: Any) -> None:
        if pause.placeholder:
            request = pause.requests[0]
            step = Approval(request.names[0], request.arguments, decision)
            play.discard_step(pause.placeholder, replacement=step)
        for index in range(len(pause.requests)):
            play.get_approvals().resolve((pause.id, index), decision)

    def _record_rejection(self, play: Play, pause: Pause) -> None:
        """Note a tool that will run again only to read its rejection, which is not a call."""
        origin = pause.origin
        if not origin or not origin.tool_call or origin.usage.is_ignored:
            return
        self.rejected_calls[origin.task_namespace].append(origin.tool_call)
        if pause.protocol and not pause.protocol.is_decision_read:
            play.record_unobserved(
                f"it is not known whether {origin.tool_call.name} obeyed its rejection. "
                "Test the result of `interrupt()` in that function",
                "tool",
            )


_trackers: WeakKeyDictionary[Play, PauseTracker] = WeakKeyDictionary()


def get_tracker(play: Play) -> PauseTracker:
    return _trackers.get(play) or _trackers.setdefault(play, PauseTracker())


def find_call(play: Play, arguments: Any) -> Call | None:
    """Return the step that was recorded with the object `arguments`."""
    steps = play.trace.steps[::-1]
    return next((step for step in steps if isinstance(step, Call) and step.args is arguments), None)


def _build_placeholder(name: str) -> Unobserved:
    reason = (
        f"the graph was paused in {name}, and nothing resumed it. Let the customer answer, "
        f"or give the eval or the case `approvals: {{{name}: approve}}`, or `reject`"
    )
    return Unobserved(reason, ("tool", "node"))
