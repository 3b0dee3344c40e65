"""Build the steps of a trace from its activities."""

import re
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from greenroom.importers.otel.attribute_values import decode_value, is_truncated_json
from greenroom.importers.otel.semantic_conventions import Activity, read_node_messages
from greenroom.importers.otel.span_messages import read_prompt, read_reply
from greenroom.spec.messages import get_last_turn
from greenroom.spec.messages.excerpts import Excerpt, IdentifiedCall
from greenroom.spec.messages.fields import get_fields
from greenroom.spec.trace import Guardrail, Handoff, Message, NodeCall, Step, ToolCall, Unobserved
from greenroom.spec.values import dump

_MAX_DEPTH = 50
_TRANSFER_PREFIX = "transfer_to_"
_UNREQUESTED_RESULT = Unobserved("a tool result answers no recorded call", ("tool",))
Within = tuple[str, ...]
# How a model's request is matched to a tool's span, from the most reliable key to the least.
_PAIRING_KEYS: tuple[Callable[[str, ToolCall], Any], ...] = (
    lambda call_id, call: call_id and (call.name, call_id),
    lambda _, call: call.args is not UNSET and (call.name, dump(call.args)),
    lambda _, call: call.name,
)


class TraceBuilder:
    def __init__(self, activities: list[Activity]) -> None:
        self.steps: list[Step] = []
        self.model_reply: Any = UNSET  # the last thing that a model said to the user
        self.has_replies = any(a.kind == "model" and a.reply for a in activities)
        self._message_counts: dict[tuple[str, str], int] = {}
        self._requests: list[IdentifiedCall] = []  # by a model
        self._executions: list[IdentifiedCall] = []  # on a span of their own
        self._pending: list[IdentifiedCall] = []  # the requests that have no result yet
        # The last prompt with its reply, undecoded, and the number of each message in them.
        self._history: list[Any] = []
        self._history_reply: Any = None
        self._history_counts: dict[tuple[str, str], int] = {}
        self._add_activities(activities)
        self._merge_requests()

    def _add_activities(self, activities: list[Activity]) -> None:
        has_prompts = any(a.kind == "model" and a.prompt for a in activities)
        # The enclosing calls, and whether one is a tool or guardrail, whose messages are internal.
        scopes: dict[str, tuple[Within, bool]] = {}
        for activity in activities:
            parent, kind = activity.parent, activity.kind
            within, is_internal = scope = scopes[parent.span.id] if parent else ((), False)
            if kind in ("node", "tool", "guardrail"):
                scope = (*within, activity.name)[-_MAX_DEPTH:], is_internal or kind != "node"
            scopes[activity.span.id] = scope
            activity.is_internal = is_internal
            if kind == "node" and not (parent or has_prompts):
                activity.prompt = read_node_messages(activity)[0]
            if activity.prompt:
                self._add_prompt(activity.prompt, within, is_internal)
            self._add_own_step(activity, within)
            if kind == "model":
                self._history_reply = activity.raw_reply
                self._add_reply(activity.reply, within, is_internal)
        if not self.has_replies:  # the agent's own span may have what its model's lack
            for activity in activities:
                if activity.kind == "node" and not activity.parent:
                    self._add_reply(read_reply(read_node_messages(activity)[1]), (), False)

    def _add_own_step(self, activity: Activity, within: Within) -> None:
        kind, name = activity.kind, activity.name
        if kind == "model":
            if activity.usage:
                self.steps.append(activity.usage)
        elif kind == "handoff":
            self.steps.append(Handoff(agent=name))
        elif kind != "plumbing":
            # A value that is cut off is unknown. A model's span may still supply it.
            args = UNSET if is_truncated_json(activity.input) else activity.input
            output = UNSET if is_truncated_json(activity.output) else activity.output
            step_type = ToolCall if kind == "tool" else NodeCall
            self.steps.append(call := step_type(name, args, output, activity.error, within))
            if isinstance(call, ToolCall):
                call.args = UNSET if isinstance(args, list) else args  # they have no names
                self._add_execution(activity.call_id or "", call)
            if activity.is_triggered:
                self.steps.append(Guardrail(name))

    def _add_execution(self, call_id: str, call: ToolCall) -> None:
        self._executions.append(execution := (call_id, call))
        for index, (request_id, request) in enumerate(
            self._pending if _has_result(execution) else ()
        ):
            is_same = request_id == call_id if request_id and call_id else request.args == call.args
            if is_same and request.name == call.name:
                del self._pending[index]  # its result need not be read from a prompt
                return

    def _add_prompt(self, messages: list[Any], within: Within, is_internal: bool) -> None:
        """Add what is new in `messages`, for each prompt repeats the conversation so far."""
        is_first = not self._message_counts and not self._requests
        start = len(self._history)
        if is_first or messages[:start] != self._history:
            start, self._history_counts = 0, {}
        elif isinstance(reply := self._history_reply, list):
            start += _count_repeated_messages(reply, messages[start:])
        self._history = messages
        messages = messages[start:]
        if not self._pending and all(get_fields(m).get("role") == "tool" for m in messages):
            return
        prompt = read_prompt(messages)
        # Calls before the user's last message belong to earlier traces.
        turn_index = len(prompt.steps) - len(get_last_turn(prompt.steps))
        call_ids = (call_id for call_id, _ in prompt.calls)
        for index, step in enumerate(prompt.steps):
            if isinstance(step, Message):
                key = step.role, step.content
                count = self._history_counts[key] = self._history_counts.get(key, 0) + 1
                is_new = count > self._message_counts.get(key, 0)
                if is_new and not is_internal and (is_first or step.role != "assistant"):
                    self._add_message(step)
            elif isinstance(step, ToolCall):
                call_id = next(call_ids)
                if is_first and index >= turn_index:
                    self._add_request(call_id, step, within)
            elif index >= turn_index and (is_first or _is_message_gap(step)):
                self._add_other_step(step, is_internal)
        if self._pending:
            # Providers reuse ids, so the results of earlier requests must not be taken again.
            results = [*(() if is_first else filter(_has_result, prompt.calls)), *prompt.results]
            self._add_results(results[-len(self._pending) :])

    def _add_reply(self, reply: Excerpt | None, within: Within, is_internal: bool) -> None:
        texts = []
        if reply:
            call_ids = {id(call): call_id for call_id, call in reply.calls}
            for step in get_last_turn(reply.steps):
                if isinstance(step, ToolCall):
                    self._add_request(call_ids[id(step)], step, within)
                elif not isinstance(step, Message):
                    self._add_other_step(step, is_internal)
                elif step.role == "assistant" and not is_internal:
                    self._add_message(step)
                    texts.append(step.content)
            if reply.results and self._add_results(reply.results) < len(reply.results):
                self._add_other_step(_UNREQUESTED_RESULT, is_internal)
        if not is_internal:
            self.model_reply = "\n\n".join(texts) or UNSET

    def _add_message(self, message: Message) -> None:
        key = message.role, message.content
        self._message_counts[key] = self._message_counts.get(key, 0) + 1
        self.steps.append(message)

    def _add_other_step(self, step: Step, is_internal: bool) -> None:
        is_duplicate = isinstance(step, Unobserved) and step in self.steps
        if not is_duplicate and not (is_internal and _is_message_gap(step)):
            self.steps.append(step)

    def _add_request(self, call_id: str, call: ToolCall, within: Within) -> None:
        call.args, call.within = decode_value(call.args), within
        for pending_id, pending in self._pending if call_id else ():
            if pending_id == call_id and (pending.name, pending.args) == (call.name, call.args):
                return  # a second span shows the same request
        self.steps.append(call)
        self._requests.append(request := (call_id, call))
        if not _has_result(request):
            self._pending.append(request)

    def _add_results(self, results: list[IdentifiedCall]) -> int:
        """Give each of `results` to its request, and return the number that had one."""
        pending_count = len(self._pending)
        for result_id, result in results:
            for index, (call_id, call) in enumerate(self._pending):
                if (
                    result_id == call_id
                    if result_id and call_id
                    else result.name in (call.name, "")
                ):
                    call.output, call.error = decode_value(result.output), result.error
                    del self._pending[index]
                    break
        return pending_count - len(self._pending)

    def _merge_requests(self) -> None:
        """Remove each request that has a span of its own, once it has filled that span's gaps."""
        merged_ids: set[int] = set()
        executions = self._executions
        for get_key in _PAIRING_KEYS:
            if not executions:
                break
            requests_by_key: dict[Any, deque[IdentifiedCall]] = defaultdict(deque)
            for identified in self._requests:
                if id(identified[1]) not in merged_ids and (key := get_key(*identified)):
                    requests_by_key[key].append(identified)
            unpaired = []
            for call_id, call in executions:
                queue = requests_by_key.get(get_key(call_id, call))
                if queue and not (get_key is _PAIRING_KEYS[-1] and call_id and queue[0][0]):
                    merged_ids.add(id(request := queue.popleft()[1]))
                    if not isinstance(call.args, dict) and request.args is not UNSET:
                        call.args = request.args
                    if call.output is UNSET and not call.error:
                        call.output, call.error = request.output, request.error
                else:
                    unpaired.append((call_id, call))
            executions = unpaired
        for _, call in self._requests:
            # Pydantic AI has a model give its structured output as a call.
            if call.name == "final_result" and id(call) not in merged_ids:
                self.model_reply = call.args
                merged_ids.add(id(call))
        self.steps = [step for step in self.steps if id(step) not in merged_ids]
        calls = self._requests + self._executions
        if any(call.name.startswith(_TRANSFER_PREFIX) for _, call in calls):
            self._convert_transfers()

    def _convert_transfers(self) -> None:
        """Make a handoff of each call that names an agent of this trace."""
        handoff_agents = {_fold_name(s.agent or "") for s in self.steps if isinstance(s, Handoff)}
        agents = {_fold_name(s.name): s.name for s in self.steps if isinstance(s, NodeCall)}
        execution_ids = {id(call) for _, call in self._executions}
        steps: list[Step] = []
        for step in self.steps:
            if not (isinstance(step, ToolCall) and step.name.startswith(_TRANSFER_PREFIX)):
                steps.append(step)
                continue
            name = _fold_name(step.name.removeprefix(_TRANSFER_PREFIX))
            agent = agents.get(name)
            if name == "agent" and isinstance(step.args, dict):  # Google's ADK
                agent = step.args.get("agent_name")
            has_handoff = name in handoff_agents
            if id(step) in execution_ids or not (has_handoff or agent):
                steps.append(step)
            if isinstance(agent, str) and not has_handoff and not step.error:
                steps.append(Handoff(agent=agent))
        self.steps = steps


def _count_repeated_messages(reply: list[Any], messages: list[Any]) -> int:
    """Return the length of `reply` if `messages` start with it, and else 0."""
    if len(reply) == 1 and isinstance(reply[0], dict) and "finish_reason" in reply[0]:
        reply = [{key: value for key, value in reply[0].items() if key != "finish_reason"}]
    return len(reply) if messages[: len(reply)] == reply else 0


def _has_result(identified: IdentifiedCall) -> bool:
    return identified[1].output is not UNSET or identified[1].error is not None


def _is_message_gap(step: Step) -> bool:
    return isinstance(step, Unobserved) and step.kinds == ("message",)


def _fold_name(name: str) -> str:
    """Return what remains of an agent's `name` in the name of a tool."""
    return re.sub(r"[^a-z0-9]", "", name.lower())
