"""Making one activity of the several spans on which a call shows.

Instrumentations stack, so a call can be wrapped by a second span or mirrored beside it. But an
agent also makes the same call twice, and some providers reuse their ids.
"""

from collections import defaultdict
from typing import Any

from msgspec import UNSET

from greenroom.importers.otel.otlp import Span
from greenroom.importers.otel.semantic_conventions import Activity, read_activity
from greenroom.spec.trace import Message

_NEARBY = 32  # a mirror starts with its original, so only so many calls are looked back on


def deduplicate_spans(spans: list[Span]) -> dict[str, Span]:
    """Return `spans` by id. Of a span that was sent twice, the finished copy is kept."""
    by_id: dict[str, Span] = {}
    for span in spans:
        if (duplicate := by_id.get(span.id)) is None or _fullness(span) >= _fullness(duplicate):
            by_id[span.id] = span
    return by_id


def distinct_activities(spans: list[Span]) -> list[Activity]:
    """Return a trace's activities in the order that they began, each linked to its parent."""
    activities = _linked(deduplicate_spans(spans))
    kept: list[Activity] = []
    merged: dict[str, Activity] = {}  # by the id of the span that was dropped
    answered: dict[tuple[str | None, str], Activity] = {}
    models_under: dict[str, int] = defaultdict(int)
    for activity in activities:
        if activity.parent and activity.kind == "model":
            models_under[activity.parent.span.id] += 1
    has_one_scope = len({activity.span.scope for activity in activities}) == 1
    recent: dict[str, list[Activity]] = defaultdict(list)
    for activity in activities:
        is_only_model = activity.parent and models_under[activity.parent.span.id] == 1
        if parent := activity.parent:
            parent = activity.parent = merged.get(parent.span.id, parent)
        peers = [] if has_one_scope else recent[activity.kind][-_NEARBY:]
        same = None
        if activity.kind == "model":
            if parent and parent.kind == "model" and is_only_model:
                same = parent
            elif models_under[activity.span.id] > 1:  # a loop, whose tokens are its calls' sum
                activity.kind, activity.usage = "plumbing", None
            elif peers:
                same = next((peer for peer in peers if _mirrors(peer, activity)), None)
            for call_id, call in activity.reply.calls if activity.reply else ():
                answered.pop((call_id, call.name), None)
        elif activity.kind == "tool":
            key = activity.call_id, activity.name
            candidates = [answered.get(key), parent, *(p for p in peers if _mirrors(p, activity))]
            same = next((c for c in candidates if c and _is_same_call(c, activity)), None)
            if activity.call_id:
                answered[key] = same or activity
        elif parent and (parent.kind, parent.name) == (activity.kind, activity.name):
            same = parent
        if same:
            _absorb(same, activity)
            merged[activity.span.id] = same
        else:
            kept.append(activity)
            recent[activity.kind].append(activity)
    return kept


def _fullness(span: Span) -> tuple[int, int]:
    return span.end, len(span.attributes)


def _linked(spans: dict[str, Span]) -> list[Activity]:
    children: dict[str, list[Span]] = defaultdict(list)
    for span in spans.values():
        children[span.parent].append(span)
    found: list[tuple[int, int, Activity]] = []
    seen: set[str] = set()
    # Roots come first. What they do not reach has parents that go round in a circle.
    for top in sorted(spans.values(), key=lambda span: span.parent in spans):
        if top.id in seen:
            continue
        stack: list[tuple[Span, Activity | None, int]] = [(top, None, top.start)]
        while stack:
            span, parent, earliest = stack.pop()
            if span.id in seen:
                continue
            seen.add(span.id)
            start = max(span.start, earliest)  # clocks differ between machines
            if (activity := read_activity(span)) and activity.kind != "plumbing":
                activity.parent, parent = parent, activity
                found.append((start, len(found), activity))
            if span.id in children:
                stack += [(child, parent, start) for child in reversed(children[span.id])]
    return [activity for _, _, activity in sorted(found)]


def _mirrors(earlier: Activity, later: Activity) -> bool:
    """Whether another instrumentation saw the same thing at the same time."""
    if earlier.span.scope == later.span.scope or later.span.start >= earlier.span.end:
        return False
    if later.kind == "tool":
        return later.input is not UNSET and bool(earlier.input == later.input)
    return later.reply is not None and _summarize_reply(earlier) == _summarize_reply(later)


def _summarize_reply(model: Activity) -> list[Any]:
    if not model.reply:
        return []
    texts = [step.content for step in model.reply.steps if isinstance(step, Message)]
    return [texts, [(call.name, call.args) for _, call in model.reply.calls]]


def _is_same_call(one: Activity, other: Activity) -> bool:
    if (one.kind, one.name) != (other.kind, other.name):
        return False
    if one.call_id and other.call_id and one.call_id != other.call_id:
        return False
    are_known = isinstance(one.input, dict) and isinstance(other.input, dict)
    return not are_known or bool(one.input == other.input)


def _absorb(kept: Activity, twin: Activity) -> None:
    kept.call_id = kept.call_id or twin.call_id
    kept.prompt = kept.prompt or twin.prompt
    if twin.reply and (not kept.reply or len(twin.reply.calls) > len(kept.reply.calls)):
        kept.reply, kept.raw_reply = twin.reply, twin.raw_reply
    kept.is_triggered = kept.is_triggered or twin.is_triggered
    if not isinstance(kept.input, dict) and twin.input is not UNSET:
        kept.input = twin.input
    if kept.output is UNSET and twin.output is not UNSET:
        kept.output, kept.error = twin.output, twin.error
    elif kept.output is UNSET:
        kept.error = kept.error or twin.error
    if kept.usage and twin.usage:
        for field in ("input_tokens", "output_tokens", "cost"):
            if getattr(kept.usage, field) is None:
                setattr(kept.usage, field, getattr(twin.usage, field))
