"""Reading and writing the traces that belong to no run."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from typing import NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from greenroom.spec.errors import UsageError
from greenroom.spec.numbers import parse_stored_float
from greenroom.spec.recording import Recording
from greenroom.spec.values import digest
from greenroom.store.database import Database
from greenroom.store.tables import traces
from greenroom.utils.redaction import Secrets

T = TypeVar("T")

_PAGE = 500
_TRACE_LOCK = 0x67726E74

decode_recording = msgspec.json.Decoder(Recording, float_hook=parse_stored_float).decode


class Stored(msgspec.Struct):
    bodies: list[bytes]  # of every trace that was given, new or not
    added: int = 0
    replaced: int = 0


class TraceRow(NamedTuple):
    id: str
    source: str
    digest: str
    body: bytes


def iter_pages(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield `items` in slices that fit the parameters of one statement."""
    return (items[start : start + _PAGE] for start in range(0, len(items), _PAGE))


def find_free_id(base_id: str, used_ids: Container[str]) -> str:
    """Return `base_id`, or if it is used the first of `base_id-2`, `base_id-3`… that is not."""
    candidates = chain([base_id], (f"{base_id}-{number}" for number in count(2)))
    return next(candidate for candidate in candidates if candidate not in used_ids)


class Archive:
    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database, self._secrets = database, secrets

    def store(self, recordings: Iterable[Recording]) -> Stored:
        """Store `recordings`, whose ids Greenroom generated, all or none."""
        rows = [self.encode(recording) for recording in recordings]
        with self._database.begin() as connection:
            return self.write(connection, rows)

    @contextmanager
    def lock(self) -> Iterator[sa.Connection]:
        """Begin a transaction that excludes other imports and deletions of traces."""
        with self._database.begin() as connection:
            self._database.lock(connection, _TRACE_LOCK)
            yield connection

    def encode(self, recording: Recording) -> TraceRow:
        body = self._secrets.dump(recording)
        return TraceRow(self._secrets.mask(recording.id), recording.source, digest(body), body)

    def write(self, connection: sa.Connection, rows: Sequence[TraceRow]) -> Stored:
        """Insert `rows`. One whose id is stored with another body replaces that row."""
        stored = Stored([row.body for row in rows])
        for page in iter_pages(rows):
            query = sa.select(traces.c.id, traces.c.digest)
            query = query.where(traces.c.id.in_([row.id for row in page]))
            digests = {row.id: row.digest for row in connection.execute(query)}
            changed = [row for row in page if digests.get(row.id) != row.digest]
            if replaced_ids := [row.id for row in changed if row.id in digests]:
                connection.execute(traces.delete().where(traces.c.id.in_(replaced_ids)))
            if changed:
                connection.execute(traces.insert(), [row._asdict() for row in changed])
            stored.added += len(changed) - len(replaced_ids)
            stored.replaced += len(replaced_ids)
        return stored

    def list_ids(self, connection: sa.Connection, among: Sequence[str] | None = None) -> set[str]:
        """Return the ids of all stored traces, or those that are in `among`."""
        query = sa.select(traces.c.id)
        if among is None:
            return set(connection.scalars(query))
        queries = (query.where(traces.c.id.in_(page)) for page in iter_pages(among))
        return {id for page_query in queries for id in connection.scalars(page_query)}

    def read_bodies(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, bytes]:
        query = sa.select(traces.c.id, traces.c.body)
        queries = (query.where(traces.c.id.in_(page)) for page in iter_pages(ids))
        return {
            row.id: row.body for page_query in queries for row in connection.execute(page_query)
        }

    def bodies(self, source: str | None = None, offset: int = 0) -> Iterator[bytes]:
        """Yield the traces as JSON, the last stored first, a page at a time."""
        query = sa.select(traces.c.key, traces.c.body).order_by(traces.c.key.desc()).limit(_PAGE)
        query = query.where(traces.c.source == source) if source else query
        paged = query.offset(offset)
        while True:
            with self._database.begin() as connection:
                page = connection.execute(paged).all()
            yield from (self._secrets.redact_stored(row.body, decode_recording) for row in page)
            if len(page) < _PAGE:
                return
            paged = query.where(traces.c.key < page[-1].key)

    def get(self, name: str) -> Recording:
        """Return the trace whose id is or starts with `name`, or for `last` the newest."""
        query = sa.select(traces.c.body)
        tries = [
            query.where(traces.c.id == name),
            query.order_by(traces.c.key.desc()).limit(1)
            if name == "last"
            else query.where(traces.c.id.startswith(name or "?", autoescape=True)).limit(2),
        ]
        with self._database.begin() as connection:
            found = next(filter(None, (connection.scalars(q).all() for q in tries)), ())
        if len(found) != 1:
            subject = "more than one trace" if found else "no trace"
            raise UsageError(f"{subject} goes by '{name}'. See `greenroom traces`.")
        return decode_recording(self._secrets.redact_stored(found[0], decode_recording))
