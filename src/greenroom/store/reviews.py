"""Review records. They are only ever added, and the latest for a question counts."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa

from greenroom.spec.fingerprints import ReviewKeys
from greenroom.spec.result import Result, Review
from greenroom.spec.run import Run
from greenroom.store.history import History, Stored, decode_run
from greenroom.store.tables import results, reviews, runs

_REVIEW_LOCK = 0x67726E77


class ReviewRecord(msgspec.Struct, kw_only=True):
    """A review, with what it applies to and what calibration reads."""

    digests: ReviewKeys
    review: Review
    run: str
    case: str
    question: str
    model: str | None  # the judge, if one gave the verdict
    judged: bool | None  # that verdict. For a rating: whether it is the highest
    passed: bool | None  # and the person's. Either is None for "not applicable"
    # For a rating between the lowest and the highest: its value.
    judge_level: float | None = None
    person_level: float | None = None


_decode_record = msgspec.json.Decoder(ReviewRecord).decode


def list_reviews(history: History) -> list[ReviewRecord]:
    """Return every review, oldest first."""
    with history.database.begin() as connection:
        return _read_reviews(connection)


def get_review_revision(history: History) -> int:
    """Return a number that changes with every review."""
    with history.database.begin() as connection:
        return int(connection.scalar(sa.select(sa.func.max(reviews.c.key))) or 0)


@contextmanager
def edit_reviews(history: History) -> Iterator[list[ReviewRecord]]:
    """Yield every review under a lock, and then store the records appended to that list."""
    with history.database.begin() as connection:
        history.database.lock(connection, _REVIEW_LOCK)
        records = _read_reviews(connection)
        stored_count = len(records)
        yield records
        for record in records[stored_count:]:
            connection.execute(reviews.insert(), {"body": history.secrets.dump(record)})


def get_result_rows(history: History, run_id: str, positions: list[int]) -> dict[int, Stored]:
    """Return the rows of a run that are at `positions`, by position."""
    query = sa.select(*results.c[Stored._fields]).where(
        results.c.run == history.key(run_id), results.c.position.in_(positions)
    )
    with history.database.begin() as connection:
        rows = [Stored(*row) for row in connection.execute(query)]
    return {row.position: row._replace(body=history.redact_result(row.body)) for row in rows}


def list_runs_with_input(history: History, input_digest: str) -> list[Run]:
    """Return the ended runs that have a result with this digest, oldest first."""
    run_keys = sa.select(results.c.run).where(results.c.played == input_digest)
    query = sa.select(runs.c.body).where(runs.c.key.in_(run_keys), runs.c.state != "running")
    with history.database.begin() as connection:
        bodies = connection.scalars(query.order_by(runs.c.started, runs.c.key))
        return [decode_run(body) for body in bodies]


def update_results(history: History, run_id: str, changed: dict[int, Result]) -> None:
    """Rewrite the results of a run at the positions in `changed`."""
    rows = [
        {"at": position, "status": result.status, "body": history.secrets.dump(result)}
        for position, result in changed.items()
    ]
    at = results.c.run == history.key(run_id), results.c.position == sa.bindparam("at")
    with history.database.begin() as connection:
        connection.execute(results.update().where(*at), rows)


def _read_reviews(connection: sa.Connection) -> list[ReviewRecord]:
    query = sa.select(reviews.c.body).order_by(reviews.c.key)
    return [_decode_record(body) for body in connection.scalars(query)]
