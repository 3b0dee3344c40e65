"""Store OpenTelemetry spans as traces, merged with the spans that were stored before."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from greenroom.importers import logs
from greenroom.importers.conversation_versions import is_extended_by
from greenroom.importers.otel import otlp
from greenroom.importers.otel.recordings import build_recording
from greenroom.importers.otel.span_sets import SpanSet, create_span_set, decode_span_set
from greenroom.isolation.parallel_map import map_in_parallel
from greenroom.spec.errors import UsageError
from greenroom.store.archive import Stored, TraceRow, decode_recording, find_free_id
from greenroom.store.spans import SpanRow, get_expiry_time, read_span_rows, write_span_rows
from greenroom.workspace.base import Workspace

MAX_REQUEST_BYTES = 128 * 2**20
_REQUEST_NAME = "the request"
# Stands for a rejected span with no id, and for the spans that version 0.1.0 did not store.
_UNKNOWN_SPAN_ID = "unknown"


class _EncodedTrace(NamedTuple):
    spans: SpanRow
    trace: TraceRow | None  # None while no span is of an agent, a model or a tool


class RejectedSpans(NamedTuple):
    span_count: int
    message: str  # why the first of them was rejected


def import_span_files(workspace: Workspace, paths: Sequence[Path]) -> Stored:
    """Store the traces in the files at `paths`, all or none."""
    importer = _SpanImporter(workspace, str(paths[0]))
    readers_by_trace = otlp.index_spans(paths)

    def encode_trace(trace_id: str) -> _EncodedTrace:
        return importer.encode_arrival(
            trace_id, [read() for read in readers_by_trace.pop(trace_id)]
        )

    arrivals = map_in_parallel(encode_trace, list(readers_by_trace))
    readers_by_trace.clear()  # frees the files' contents
    return importer.store_traces(arrivals, required_from=", ".join(map(str, paths)))


def receive_spans(workspace: Workspace, body: bytes) -> RejectedSpans | None:
    """Store the valid spans in the `body` of one request from an OTLP exporter.

    A trace is incomplete while one of its spans is rejected.
    """
    data = logs.unzipped(body, _REQUEST_NAME, MAX_REQUEST_BYTES)
    spans_by_trace: dict[str, list[otlp.Span]] = defaultdict(list)
    rejected_ids: dict[str, list[str]] = defaultdict(list)  # by trace id
    messages = []
    for trace_id, read_span in otlp.spans_in(data, _REQUEST_NAME) if data else ():
        spans = spans_by_trace[trace_id]
        try:
            spans.append(read_span())
        except otlp.InvalidSpanError as error:
            rejected_ids[trace_id].append(error.span_id or _UNKNOWN_SPAN_ID)
            messages.append(str(error))
    spans_by_trace.pop("", None)
    importer, arrivals = _SpanImporter(workspace, _REQUEST_NAME), []
    for trace_id, spans in spans_by_trace.items():
        try:
            arrivals.append(importer.encode_arrival(trace_id, spans, rejected_ids[trace_id]))
        except UsageError as error:
            rejected_ids[trace_id] += [span.id for span in spans]
            arrivals.append(importer.encode_arrival(trace_id, [], rejected_ids[trace_id]))
            messages.append(str(error))
    importer.store_traces(arrivals)
    if not messages:
        return None
    message = workspace.project.secrets.mask(messages[0])
    return RejectedSpans(sum(map(len, rejected_ids.values())), message)


class _SpanImporter:
    def __init__(self, workspace: Workspace, source_name: str) -> None:
        self._archive, self._secrets = workspace.archive, workspace.project.secrets
        self._source_name = source_name

    def encode_arrival(
        self, trace_id: str, spans: list[otlp.Span], rejected_span_ids: Sequence[str] = ()
    ) -> _EncodedTrace:
        """Encode new `spans`. This needs no lock, so that other writers wait only briefly."""
        trace_id, span_set = self._secrets.mask(trace_id), create_span_set(spans)
        span_set.deleted_span_ids += rejected_span_ids
        return self._encode_trace(trace_id, trace_id, span_set)

    def store_traces(
        self, arrivals: list[_EncodedTrace], required_from: str | None = None
    ) -> Stored:
        """Store `arrivals`. `required_from` names files in which finding no trace is an error."""
        trace_ids = [arrival.spans.trace_id for arrival in arrivals]
        with self._archive.lock() as connection:
            span_rows = read_span_rows(connection, trace_ids)
            used_ids = self._archive.list_ids(connection, trace_ids)
            for index, trace_id in enumerate(trace_ids):
                if span_rows[trace_id] or trace_id in used_ids:
                    arrivals[index] = self._merge_arrival(
                        connection, arrivals[index], span_rows[trace_id]
                    )
            trace_rows = [arrival.trace for arrival in arrivals if arrival.trace]
            if required_from and not trace_rows:
                raise UsageError(
                    f"{required_from}: no span is of an agent, a model or a tool. Those have "
                    "the attribute 'gen_ai.operation.name' or 'openinference.span.kind'."
                )
            changed_rows = [a.spans for a in arrivals if a.spans not in span_rows[a.spans.trace_id]]
            write_span_rows(connection, changed_rows)
            return self._archive.write(connection, trace_rows)

    def _merge_arrival(
        self, connection: sa.Connection, arrival: _EncodedTrace, rows: list[SpanRow]
    ) -> _EncodedTrace:
        """Return `arrival` merged into its stored trace, or under a new id if it has none."""
        if arrival.spans in rows:
            return arrival
        trace_id, new_set = arrival.spans.trace_id, self._decode_spans(arrival.spans)
        stored_sets = {row.id: self._decode_spans(row) for row in rows}
        ids = [id for id, stored in stored_sets.items() if not stored.conflicts_with(new_set.spans)]
        if ids:
            linked_ids = [id for id in ids if stored_sets[id].is_linked_to(new_set.spans)]
            stored_id = (linked_ids or ids)[-1]
            return self._encode_trace(stored_id, trace_id, stored_sets[stored_id].merge(new_set))
        if not rows:
            [stored_body] = self._archive.read_bodies(connection, [trace_id]).values()
            stored = decode_recording(stored_body)
            if arrival.trace and is_extended_by(stored, decode_recording(arrival.trace.body)):
                return arrival
            new_set.deleted_span_ids = [_UNKNOWN_SPAN_ID]
        return self._encode_trace(
            find_free_id(trace_id, {trace_id, *stored_sets}), trace_id, new_set
        )

    def _decode_spans(self, row: SpanRow) -> SpanSet:
        return self._secrets.restore_trace(decode_span_set(row.body))

    def _encode_trace(self, stored_id: str, trace_id: str, span_set: SpanSet) -> _EncodedTrace:
        recording = build_recording(
            stored_id, span_set.spans, self._source_name, span_set.is_incomplete
        )
        try:
            body = self._secrets.dump(span_set)
        except RecursionError:
            message = f"{self._source_name}: the trace {trace_id} has a value nested too deeply."
            raise UsageError(message) from None
        if recording is None:
            return _EncodedTrace(SpanRow(stored_id, trace_id, get_expiry_time(), body), None)
        if span_set.redactions:
            recording.redactions = span_set.redactions
        span_row = SpanRow(stored_id, trace_id, None, body)
        return _EncodedTrace(span_row, self._archive.encode(recording))
