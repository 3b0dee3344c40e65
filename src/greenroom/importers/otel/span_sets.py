"""The spans of one trace as they are stored, and the rules for merging more spans into them."""

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from greenroom.importers.otel.deduplication import deduplicate_spans
from greenroom.importers.otel.otlp import Span
from greenroom.importers.otel.semantic_conventions import is_agent_span, read_activity
from greenroom.utils.redaction import is_equal_when_redacted

# Some exporters round times to microseconds or milliseconds.
_TIME_TOLERANCE_NANOSECONDS = 10**6
_INFRASTRUCTURE_PREFIXES = ("http.", "url.", "db.", "rpc.", "messaging.")


class SpanSet(Struct):
    spans: list[Span]
    # Spans that belong to the trace but were deleted or rejected. They are missing until resent.
    deleted_span_ids: list[str] = []
    redactions: dict[str, str] | UnsetType = UNSET

    @property
    def is_incomplete(self) -> bool:
        """Whether a span is known to be missing. A parent in another service is not expected."""
        expected_ids = {s.parent for s in self.spans if s.has_parent and not s.has_remote_parent}
        return not {span.id for span in self.spans} >= {*expected_ids, *self.deleted_span_ids}

    def merge(self, other: "SpanSet") -> "SpanSet":
        # The stored spans keep their order, and win a tie, since they may be redacted.
        merged = list(deduplicate_spans([*self.spans, *other.spans, *self.spans]).values())
        missing_ids = list(dict.fromkeys([*self.deleted_span_ids, *other.deleted_span_ids]))
        return SpanSet(merged, missing_ids, self.redactions)

    def is_linked_to(self, spans: list[Span]) -> bool:
        """Return whether any of `spans` is one of these, or a parent or child of one."""
        own_ids = {span.id for span in self.spans}
        related_ids = own_ids | {span.parent for span in self.spans}
        return any(span.id in related_ids or span.parent in own_ids for span in spans)

    def conflicts_with(self, spans: list[Span]) -> bool:
        """Return whether `spans` are those of another trace that has the same trace id."""
        own_spans = {span.id: span for span in self.spans}
        if any(s.id in own_spans and not _is_same_span(own_spans[s.id], s) for s in spans):
            return True
        own_root_ids, root_ids = _get_root_ids(self.spans), _get_root_ids(spans)
        return bool(own_root_ids and root_ids and own_root_ids.isdisjoint(root_ids))


decode_span_set = msgspec.json.Decoder(SpanSet).decode


def create_span_set(spans: list[Span]) -> SpanSet:
    """Return `spans` without duplicates, and without the attributes that no step is read from."""
    distinct = deduplicate_spans(spans).values()
    return SpanSet([span if is_agent_span(span) else _strip_span(span) for span in distinct])


def _strip_span(span: Span) -> Span:
    attributes = {key: value for key, value in span.attributes.items() if key == "error.type"}
    events = [event for event in span.events if event[0] == "exception"]
    # A span may have lost the very attribute that marks it as an agent's.
    dropped_count = span.dropped_count
    if dropped_count and any(key.startswith(_INFRASTRUCTURE_PREFIXES) for key in span.attributes):
        dropped_count = 0
    return replace(span, attributes=attributes, events=events, dropped_count=dropped_count)


def _is_same_span(stored: Span, span: Span) -> bool:
    if abs(stored.start - span.start) > _TIME_TOLERANCE_NANOSECONDS:
        return False
    if not stored.end or not span.end:  # an unfinished span can still change
        return True
    keys = [key for key in stored.attributes if key in span.attributes]
    return is_equal_when_redacted(
        [stored.name, *(stored.attributes[key] for key in keys)],
        [span.name, *(span.attributes[key] for key in keys)],
    )


def _get_root_ids(spans: list[Span]) -> set[str]:
    """Return the ids of the spans that have no parent and enclose a run."""
    parent_ids = {span.parent for span in spans}
    root_ids = set()
    for span in spans:
        if not span.has_parent:
            activity = read_activity(span)
            if span.id in parent_ids or (activity and activity.kind == "node"):
                root_ids.add(span.id)
    return root_ids
