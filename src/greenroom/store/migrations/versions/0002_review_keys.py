"""Key each review by the case, trace, state and check of the result that was reviewed.

A review whose result cannot be identified gets a key that matches nothing. It stays in the results
that already hold it, and in calibration.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op

from greenroom.spec.fingerprints import (
    ReviewKeys,
    compute_review_keys,
    compute_revision_1_review_keys,
)
from greenroom.spec.result import Mark, Result, Review, Score
from greenroom.spec.run import Run

revision = "0002"
down_revision = "0001a"

_runs = sa.table("runs", sa.column("key"), sa.column("id"), sa.column("body", sa.LargeBinary))
_results = sa.table(
    "results",
    *map(sa.column, ("run", "case_id", "played", "judged")),
    sa.column("body", sa.LargeBinary),
)
_reviews = sa.table("reviews", sa.column("key"), sa.column("body", sa.LargeBinary))


def upgrade() -> None:
    connection = op.get_bind()
    for key, body in connection.execute(sa.select(_reviews)).all():
        record = msgspec.json.decode(body)
        if "digests" in record:
            continue
        old_key = record.pop("trace", ""), record.pop("asked", "")
        record["digests"] = ReviewKeys(played="", fallback=["/".join(old_key)])
        with suppress(msgspec.DecodeError, KeyError):  # a damaged run identifies no result
            record |= _compute_new_fields(connection, record, old_key)
        update = _reviews.update().where(_reviews.c.key == key)
        connection.execute(update.values(body=msgspec.json.encode(record)))


def _compute_new_fields(
    connection: sa.Connection, record: dict[str, Any], old_key: tuple[str, str]
) -> dict[str, Any]:
    run_row = connection.execute(sa.select(_runs).where(_runs.c.id == record["run"])).first()
    if not run_row:
        return {}
    run = msgspec.json.decode(run_row.body, type=Run)
    review = msgspec.convert(record["review"], Review)
    # Only an ended run can be reviewed, so a later end means that `resume` may have replaced rows.
    if run.finished is None or run.finished > review.time:
        return {}
    matches = list(_iter_matches(connection, run_row.key, run, record["case"], old_key))
    # Repeats that differ only in state or language had one key, so any may be the reviewed one.
    if len({keys.fallback[0] for _, keys in matches}) != 1:
        return {}
    entry, keys = matches[0]
    fields: dict[str, Any] = {"digests": keys}
    if isinstance(entry, Mark) and run.scorecard:
        criterion = {c.name: c for c in run.scorecard.criteria}[entry.name]
        _, fields["judge_level"] = criterion.classify_rating(entry.rating)
        _, fields["person_level"] = criterion.classify_rating(review.answer)
    return fields


def _iter_matches(
    connection: sa.Connection, run_key: int, run: Run, case_id: str, old_key: tuple[str, str]
) -> Iterator[tuple[Score | Mark, ReviewKeys]]:
    """Yield each question that had `old_key`, with its new keys."""
    query = sa.select(_results).where(_results.c.run == run_key, _results.c.case_id == case_id)
    for row in connection.execute(query).all():
        result = msgspec.json.decode(row.body, type=Result)
        old_keys = compute_revision_1_review_keys(run, result)
        if old_key in old_keys:
            index = old_keys.index(old_key)
            keys = compute_review_keys(run, result, row.played, row.judged)[index]
            yield result.list_reviewable()[index], keys
