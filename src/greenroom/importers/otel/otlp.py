"""Files of OpenTelemetry spans: OTLP as JSON or protobuf, and what the console exporter prints."""

import base64
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from greenroom.importers import logs
from greenroom.spec.errors import UsageError
from greenroom.spec.values import plain

_LATEST = 2**63  # nanoseconds
_REMOTE_PARENT_FLAG = 0x200
_HEX = re.compile(r"(?:0x)?([0-9a-fA-F-]+)")


class Span(Struct, gc=False, omit_defaults=True):
    id: str
    parent: str
    name: str
    start: int  # in nanoseconds
    end: int
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]
    failure: str | None  # the status's message, perhaps empty, if the status is an error
    scope: str  # the instrumentation that wrote it
    has_remote_parent: bool = False  # its parent is in another service
    dropped_count: int = 0  # the attributes and events that its SDK discarded at a limit

    @property
    def has_parent(self) -> bool:
        return bool(self.parent.strip("0"))


class InvalidSpanError(UsageError):
    """One span is invalid. The others in its file or request can still be read."""

    def __init__(self, message: str, span_id: str = "") -> None:
        super().__init__(message)
        self.span_id = span_id


# A span stays in its file's bytes until its trace's turn, so that memory stays near their size.
Unread = Callable[[], Span]


def spans_in(data: bytes, name: str) -> Iterator[tuple[str, Unread]]:
    """Yield each span with its trace's id. Reading an invalid span raises InvalidSpanError."""
    return (_protobuf if _is_protobuf(data) else _json)(data, name)


def index_spans(paths: Iterable[Path]) -> dict[str, list[Unread]]:
    """Return, by trace id, a function that reads each span."""
    traces: dict[str, list[Unread]] = defaultdict(list)
    for path in paths:
        is_empty = True
        for trace, span in spans_in(logs.read_bytes(path), str(path)):
            traces[trace].append(span)
            is_empty = False
        if is_empty:
            raise UsageError(
                f"{path}: found no spans. OTLP has them under 'resourceSpans'. "
                "For chat logs, use `import conversations`."
            )
    return traces


# JSON. Writers spell keys in camel case, as the standard asks, or as the .proto files do.


class _Pair(Struct, gc=False):
    key: str = ""
    value: Any = None


_Attributes = list[_Pair] | dict[str, Any] | None
_Time = int | float | str | None
_Count = int | str | None


class _Event(Struct, gc=False):
    name: str = ""
    attributes: _Attributes = None
    droppedAttributesCount: _Count = None
    dropped_attributes_count: _Count = None


class _Ids(Struct, gc=False):
    traceId: str | None = None
    trace_id: str | None = None
    context: dict[str, Any] | None = None


class _Span(_Ids, gc=False):
    spanId: str | None = None
    span_id: str | None = None
    parentSpanId: str | None = None
    parent_span_id: str | None = None
    parent_id: str | None = None
    name: str = ""
    startTimeUnixNano: _Time = None
    start_time_unix_nano: _Time = None
    start_time: _Time = None
    endTimeUnixNano: _Time = None
    end_time_unix_nano: _Time = None
    end_time: _Time = None
    attributes: _Attributes = None
    events: list[_Event] | None = None
    status: dict[str, Any] | None = None
    flags: Any = None
    droppedAttributesCount: _Count = None
    dropped_attributes_count: _Count = None
    droppedEventsCount: _Count = None
    dropped_events_count: _Count = None

    def count_dropped(self) -> int:
        count = int(self.droppedAttributesCount or self.dropped_attributes_count or 0)
        for event in self.events or ():
            count += int(event.droppedAttributesCount or event.dropped_attributes_count or 0)
        return count + int(self.droppedEventsCount or self.dropped_events_count or 0)


class _Holder(_Ids, gc=False):
    """Any level above a span: a request, a resource or a scope. With a trace id, it is a span."""

    resourceSpans: "list[_Holder] | None" = None
    resource_spans: "list[_Holder] | None" = None
    batches: "list[_Holder] | None" = None  # Tempo
    trace: "_Holder | None" = None  # Tempo
    result: "_Holder | None" = None  # Jaeger
    scopeSpans: "list[_Holder] | None" = None
    scope_spans: "list[_Holder] | None" = None
    instrumentationLibrarySpans: "list[_Holder] | None" = None
    scope: dict[str, Any] | None = None
    instrumentationLibrary: dict[str, Any] | None = None
    spans: list[Raw] | None = None

    def held(self) -> Iterator[tuple[list[Raw], str]]:
        """Yield the spans of each scope, with its name."""
        if self.spans:
            yield self.spans, str((self.scope or self.instrumentationLibrary or {}).get("name", ""))
        resources = self.resourceSpans or self.resource_spans or self.batches
        scopes = self.scopeSpans or self.scope_spans or self.instrumentationLibrarySpans
        for inner in resources or scopes or filter(None, (self.trace, self.result)):
            yield from inner.held()


_IDS, _SPAN = msgspec.json.Decoder(_Ids), msgspec.json.Decoder(_Span)
_HOLDER, _LIST = msgspec.json.Decoder(_Holder), msgspec.json.Decoder(list[Raw])


def _json(data: bytes, name: str) -> Iterator[tuple[str, Unread]]:
    for line, document in logs.documents(data, name):
        number = 0
        try:
            is_list = document[0] == ord("[")
            for item in logs.decode(document, _LIST, name, line) if is_list else [document]:
                holder = logs.decode(item, _HOLDER, name, line)
                is_span = _trace_id(holder) and holder.spans is None
                for spans, scope in [([item], "")] if is_span else holder.held():
                    for span in spans:
                        number += 1
                        read_span = partial(_from_json, span, scope, name, line, number)
                        yield _read_trace_id(span, name, line), read_span
        except ValueError as error:
            raise UsageError(f"{name}:{line}: this is not valid OTLP: {error}.") from None


def _read_trace_id(raw: Any, name: str, line: int) -> str:
    try:
        return _trace_id(logs.decode(raw, _IDS, name, line))
    except msgspec.ValidationError:  # raised again when the span is read
        return ""


def _from_json(raw: Any, scope: str, name: str, line: int, number: int) -> Span:
    id = ""
    try:
        span = logs.decode(raw, _SPAN, name, line)
        if not (span.traceId or span.trace_id or (span.context or {}).get("trace_id")):
            raise ValueError("it has no 'traceId'")
        if not (id := _id(span.spanId or span.span_id or (span.context or {}).get("span_id"))):
            raise ValueError("it has no 'spanId'")
        status = span.status or {}
        failed = status.get("code", status.get("status_code")) in (2, "STATUS_CODE_ERROR", "ERROR")
        return Span(
            id,
            _id(span.parentSpanId or span.parent_span_id or span.parent_id),
            span.name,
            _time(span.startTimeUnixNano or span.start_time_unix_nano or span.start_time),
            _time(span.endTimeUnixNano or span.end_time_unix_nano or span.end_time),
            _attributes(span.attributes),
            [(e.name, _attributes(e.attributes)) for e in span.events] if span.events else [],
            str(status.get("message") or status.get("description") or "") if failed else None,
            scope,
            isinstance(span.flags, int) and bool(span.flags & _REMOTE_PARENT_FLAG),
            span.count_dropped(),
        )
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        message = f"{name}:{line}: span {number} is not valid OTLP: {error}."
        raise InvalidSpanError(message, id) from None


def _trace_id(ids: _Ids) -> str:
    return _id(ids.traceId or ids.trace_id or (ids.context or {}).get("trace_id"))


def _id(given: Any) -> str:
    """Return an id in hex. Protobuf's own JSON writes it in base64."""
    return _parse_id(str(given)) if given else ""


@lru_cache(maxsize=256)  # nearby spans have the same trace id and parent
def _parse_id(text: str) -> str:
    if match := _HEX.fullmatch(text):
        return match[1].lower()
    with suppress(ValueError):
        if len(raw := base64.b64decode(text, b"-_", validate=True)) in (8, 16):
            return raw.hex()
    return text


def _time(value: _Time) -> int:
    try:
        time = int(value or 0)
    except ValueError:
        time = round(found.timestamp() * 1e6) * 1000 if (found := logs.moment(value)) else -1
    if not 0 <= time < _LATEST:
        raise ValueError(f"'{value}' is not a time in nanoseconds")
    return time


def _attributes(given: _Attributes) -> dict[str, Any]:
    if not isinstance(given, list):
        return given or {}
    attributes = {}
    for pair in given:
        value = pair.value
        text = type(value) is dict and value.get("stringValue")
        attributes[pair.key] = text or _value(value)
    return attributes


def _value(value: Any) -> Any:
    if type(value) is not dict:
        return value
    for kind, inner in value.items():
        if kind == "stringValue":
            return inner
        if inner is None:
            continue
        if kind.startswith("int"):
            return int(inner)
        if kind.startswith("bytes"):
            return plain(base64.b64decode(inner, b"-_"))
        if kind.startswith("array"):
            return [_value(item) for item in inner.get("values") or ()]
        if kind.startswith("kvlist"):
            return {p.get("key", ""): _value(p.get("value")) for p in inner.get("values") or ()}
        return inner
    return None


# Protobuf: the bodies of requests, or the Collector's file, which puts a length before each.


def _is_protobuf(data: bytes) -> bool:
    has_tag = data[:1] == b"\n" or (data[:1] < b"\t" and data[4:5] == b"\n")
    return has_tag and re.search(rb"[\x01-\x08\x0e-\x1f]", data[:100_000]) is not None


def _protobuf(data: bytes, name: str) -> Iterator[tuple[str, Unread]]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    at = 0
    while at < len(data):
        is_framed = data[:1] != b"\n"
        start = at + 4 * is_framed
        end = start + int.from_bytes(data[at:start]) if is_framed else len(data)
        try:
            if end > len(data):
                raise DecodeError
            request = TracesData.FromString(data[start:end])
        except DecodeError:
            raise UsageError(
                f"{name}: the protobuf message at byte {at} is cut short, or is not OTLP traces."
            ) from None
        for scope in (scope for r in request.resource_spans for scope in r.scope_spans):
            scope_name = scope.scope.name
            for span in scope.spans:
                yield span.trace_id.hex(), partial(_from_protobuf, span, scope_name, name)
        at = end


def _from_protobuf(span: Any, scope: str, name: str) -> Span:
    id, start = span.span_id.hex(), span.start_time_unix_nano
    if not (span.trace_id and id and start < _LATEST):
        raise InvalidSpanError(f"{name}: the span '{span.name}' has no valid id or time.", id)
    events, dropped_count = [], span.dropped_attributes_count + span.dropped_events_count
    for event in span.events:
        events.append((event.name, _fields(event.attributes)))
        dropped_count += event.dropped_attributes_count
    return Span(
        id,
        span.parent_span_id.hex(),
        span.name,
        start,
        span.end_time_unix_nano,
        _fields(span.attributes),
        events,
        span.status.message if span.status.code == 2 else None,
        scope,
        bool(span.flags & _REMOTE_PARENT_FLAG),
        dropped_count,
    )


def _fields(pairs: Any) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _field(value) for pair in pairs}


def _field(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_field(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _fields(value.kvlist_value.values)
    return kind and plain(getattr(value, kind))
