"""Build a recording from the spans of one trace, with what they do not show."""

from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET

from greenroom.importers.otel.attribute_values import is_truncated_json
from greenroom.importers.otel.deduplication import distinct_activities
from greenroom.importers.otel.guardrails import find_tripwire_name
from greenroom.importers.otel.otlp import Span
from greenroom.importers.otel.semantic_conventions import Activity, failure_of
from greenroom.importers.otel.span_messages import (
    TRUNCATED_REASON,
    UNRECORDED_REASON,
    declares_provider_tools,
    get_finish_reason,
)
from greenroom.importers.otel.trace_builder import TraceBuilder
from greenroom.importers.otel.trace_output import extract_output
from greenroom.spec.errors import UsageError
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Guardrail, Handoff, Message, Sight, Step, ToolCall, Unobserved

_TOOL_FINISH_REASONS = ("tool_call", "tool_calls", "tool-calls", "tool_use", "function_call")
_DROPPED_REASON = (
    "a span's attributes or events were dropped at a limit. Raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT"
)
_PROVIDER_TOOL_REASON = "a model had tools that its provider runs, and its span omits their calls"
_MISSING_CALL_REASON = "a model's span ends with a tool call that no span records"


def build_recording(
    id: str, spans: list[Span], source_name: str, is_incomplete: bool
) -> Recording | None:
    """Return None if no span is of an agent, a model or a tool."""
    try:
        activities = distinct_activities(spans)
        return _build_recording(id, spans, activities, is_incomplete) if activities else None
    except RecursionError:
        raise UsageError(f"{source_name}: the trace {id} has a value nested too deeply.") from None


def _build_recording(
    id: str, spans: list[Span], activities: list[Activity], is_incomplete: bool
) -> Recording:
    _name_handoffs(activities)
    builder = TraceBuilder(activities)
    steps = builder.steps
    top_activities = [activity for activity in activities if not activity.parent]
    agents = [top for top in top_activities if top.kind == "node"]
    outermost = agents[0] if len(agents) == 1 and agents[0] is activities[0] else None
    if outermost and any(top.span.start > outermost.span.end for top in top_activities):
        outermost = None
    inputs, output = (outermost.input, outermost.output) if outermost else (UNSET, UNSET)
    if is_truncated_json(output):
        steps.append(Unobserved(TRUNCATED_REASON, ("message",) if builder.has_replies else ()))
    raw_output = output if isinstance(output, dict | list) else UNSET
    if output is not UNSET:
        output = extract_output(output, builder.model_reply)
    question = inputs if isinstance(inputs, str) and not is_truncated_json(inputs) else ""
    if question and not any(isinstance(s, Message) and s.role == "user" for s in steps):
        steps.insert(0, Message("user", question))

    root = next((span for span in spans if not span.has_parent), top_activities[0].span)
    error = failure_of(root) or (outermost.error if outermost else None)
    if _add_tripwires(steps, spans) or _ends_with_block(activities):
        error = None
        if output is UNSET:
            output = ""
            _remove_reply(steps, builder.model_reply)
    steps += [gap for gap in _list_gaps(spans, activities, output) if gap not in steps]
    start = min((span.start for span in spans if span.start), default=0)
    end = max(span.end for span in spans)
    return Recording(
        id=id,
        source="otlp",
        name=(agents or top_activities)[0].name,
        started=datetime.fromtimestamp(start / 1e9, UTC) if start else None,
        inputs=inputs if isinstance(inputs, dict) else UNSET,
        output=builder.model_reply if output is UNSET else output,
        raw_output=UNSET if raw_output is output else raw_output,
        trace=steps,
        error=error,
        latency=(end - start) / 1e9 if 0 < start <= end else None,
        sight=Sight(_list_observed_kinds(activities, builder), incomplete=is_incomplete),
    )


def _name_handoffs(activities: list[Activity]) -> None:
    """Name each handoff that lacks its destination after the agent that runs next."""
    for index, activity in enumerate(activities):
        if activity.kind == "handoff" and not activity.name:
            names = (later.name for later in activities[index:] if later.kind == "node")
            activity.name = next(names, "unknown")


def _add_tripwires(steps: list[Step], spans: list[Span]) -> bool:
    """Add the guardrails that a span's status names, and return whether there is one."""
    names = [name for span in spans if span.failure and (name := find_tripwire_name(span))]
    steps += [block for block in map(Guardrail, dict.fromkeys(names)) if block not in steps]
    return bool(names)


def _ends_with_block(activities: list[Activity]) -> bool:
    """Return whether no model was called after a guardrail had blocked."""
    block_times = [activity.span.end for activity in activities if activity.is_triggered]
    if not block_times:
        return False
    return all(a.span.start < max(block_times) for a in activities if a.kind == "model")


def _remove_reply(steps: list[Step], reply: Any) -> None:
    """Remove the `reply` that a guardrail kept from the customer."""
    indexes = [i for i, step in enumerate(steps) if step == Message("assistant", reply)]
    if indexes:
        del steps[indexes[-1]]


def _list_gaps(spans: list[Span], activities: list[Activity], output: Any) -> list[Unobserved]:
    """Return what was not observed, beyond what the message reader has found."""
    gaps = {}
    if any(span.dropped_count for span in spans):
        gaps["dropped"] = Unobserved(_DROPPED_REASON)
    for index, model in enumerate(activities):
        if model.kind != "model" or (model.error and not model.reply):
            continue
        omits_provider_calls = not model.reply or model.span.scope == "logfire.openai"
        if omits_provider_calls and declares_provider_tools(model.span):
            gaps["provider"] = Unobserved(_PROVIDER_TOOL_REASON, ("tool",))
        if model.reply and model.reply.calls:
            continue
        if not model.reply:
            if output is UNSET and not model.is_internal:
                gaps["message"] = Unobserved(UNRECORDED_REASON, ("message",))
            if not any(activity.kind == "tool" for activity in activities):
                gaps["tool"] = Unobserved(UNRECORDED_REASON, ("tool", "handoff"))
        if get_finish_reason(model.span).lower() in _TOOL_FINISH_REASONS:
            kinds = (a.kind for a in activities[index + 1 :] if a.kind != "node")
            if next(kinds, None) not in ("tool", "handoff", "guardrail"):
                gaps.setdefault("tool", Unobserved(_MISSING_CALL_REASON, ("tool", "handoff")))
    return list(gaps.values())


def _list_observed_kinds(activities: list[Activity], builder: TraceBuilder) -> frozenset[str]:
    kinds = {"tool", "node", "model"}.intersection(activity.kind for activity in activities)
    step_types = set(map(type, builder.steps))
    if builder.has_replies or ToolCall in step_types:  # a call would have shown in a reply
        kinds.add("tool")
    if Handoff in step_types or activities[0].span.scope.endswith("openai_agents"):
        kinds.add("handoff")
    if outcomes := [a.is_triggered for a in activities if a.kind == "guardrail"]:
        kinds.add("node")
    if Guardrail in step_types or (outcomes and None not in outcomes):
        kinds.add("guardrail")
    return frozenset(kinds)
