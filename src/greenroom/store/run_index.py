"""Queries that select runs without decoding them, and archiving of runs."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa

from greenroom.spec.run import Run
from greenroom.store.history import History, decode_run
from greenroom.store.tables import results, runs

_PAGE_SIZE = 32


def get_archive_name(name: str) -> str:
    """Return the index value for archived runs of `name`. No branch or eval id has a `~`."""
    return f"{name}~archived"


def iter_runs_by_heartbeat(
    history: History, eval_id: str, release: str | None
) -> Iterator[tuple[float, Run]]:
    """Yield each run of `eval_id` with its last heartbeat, latest first, decoding on demand.

    Unlike its start time, a run's heartbeat advances when the run is resumed.
    """
    query = sa.select(runs.c.key, runs.c.heartbeat).where(runs.c.eval == eval_id)
    if release is not None:
        query = query.where(runs.c.release == release)
    query = query.order_by(runs.c.heartbeat.desc(), runs.c.key.desc())
    offset, page_size = 0, _PAGE_SIZE
    while True:
        with history.database.begin() as connection:
            page = connection.execute(query.offset(offset).limit(page_size)).all()
        for key, heartbeat in page:
            with history.database.begin() as connection:
                body = connection.scalar(sa.select(runs.c.body).where(runs.c.key == key))
            if body is not None:
                yield heartbeat, decode_run(body)
        if len(page) < page_size:
            return
        offset, page_size = offset + page_size, page_size * 4


def list_newest_runs(history: History, releases: Collection[str]) -> list[Run]:
    """Return the newest run of each eval in `releases`, newest first. None is archived."""
    keys = sa.select(sa.func.max(runs.c.key)).where(runs.c.release.in_(releases))
    query = sa.select(runs.c.body).where(runs.c.key.in_(keys.group_by(runs.c.eval)))
    with history.database.begin() as connection:
        bodies = connection.scalars(query.order_by(runs.c.key.desc())).all()
    return [run for run in map(decode_run, bodies) if not run.archived]


def read_statuses_at(history: History, run_id: str, positions: list[int]) -> list[tuple[Any, ...]]:
    """Return the rows of `History.statuses` for `positions` only."""
    query = sa.select(*results.c["position", "status", "played", "judged"]).where(
        results.c.run == history.key(run_id), results.c.position.in_(positions)
    )
    with history.database.begin() as connection:
        return [tuple(row) for row in connection.execute(query)]


def archive_runs(history: History, release: str, eval_id: str | None = None) -> None:
    """Detach the runs of `release`, or only its runs of `eval_id`, from that name.

    They keep their ids and stay readable, but lookups by the name no longer return them.
    """
    query = sa.select(runs.c.key, runs.c.body).where(runs.c.release == release)
    if eval_id is None:
        index_values = {"release": get_archive_name(release)}
    else:
        query = query.where(runs.c.eval == eval_id)
        index_values = {"eval": get_archive_name(eval_id)}
    with history.database.begin() as connection:
        for key, body in connection.execute(query).all():
            run = decode_run(body)
            run.archived = True
            update = runs.update().where(runs.c.key == key)
            connection.execute(update, {**index_values, "body": history.secrets.dump(run)})
