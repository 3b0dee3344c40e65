"""Store the spans of each OpenTelemetry trace, so that spans that arrive later merge with them."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from greenroom.store.archive import iter_pages
from greenroom.store.tables import spans

# Spans that belong to no stored trace, such as those of a health check, are kept this long.
UNUSED_SPAN_RETENTION_SECONDS = 7 * 86_400


class SpanRow(NamedTuple):
    id: str  # of the stored trace
    trace_id: str  # as the spans give it, which different traces may share
    expires: float | None
    body: bytes


def get_expiry_time() -> float:
    """Return the time at which spans stored now expire, unless their trace is stored by then."""
    return time.time() + UNUSED_SPAN_RETENTION_SECONDS


def read_span_rows(connection: sa.Connection, trace_ids: Sequence[str]) -> dict[str, list[SpanRow]]:
    """Return the rows of each of `trace_ids`, in order of their ids."""
    rows: dict[str, list[SpanRow]] = defaultdict(list)
    query = sa.select(*spans.c[SpanRow._fields]).order_by(sa.func.length(spans.c.id), spans.c.id)
    for page in iter_pages(trace_ids):
        for row in connection.execute(query.where(spans.c.trace_id.in_(page))):
            rows[row.trace_id].append(SpanRow(*row))
    return rows


def write_span_rows(connection: sa.Connection, rows: Sequence[SpanRow]) -> None:
    """Insert or replace `rows`, and delete the rows that have expired."""
    connection.execute(spans.delete().where(spans.c.expires < time.time()))
    for page in iter_pages(rows):
        connection.execute(spans.delete().where(spans.c.id.in_([row.id for row in page])))
        connection.execute(spans.insert(), [row._asdict() for row in page])
