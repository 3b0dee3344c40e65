"""Reading and writing runs."""

import os
import socket
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from greenroom.spec.errors import UsageError
from greenroom.spec.numbers import parse_stored_float
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.store.database import Database
from greenroom.store.tables import results, runs, verdicts
from greenroom.utils.redaction import Secrets

# A run on another machine is taken for dead after this long without a heartbeat.
SILENCE = 60
_PAGE = 200

decode_run = msgspec.json.Decoder(Run).decode
decode_result = msgspec.json.Decoder(Result, float_hook=parse_stored_float).decode


class Stored(NamedTuple):
    """A result as its row holds it."""

    position: int
    case_id: str
    status: str
    played: str
    judged: str
    body: bytes


class Whole(NamedTuple):
    """A run with all that the history keeps of it."""

    run: Run
    definition: Any
    case_ids: list[str]
    results: Iterable[Stored]


class History:
    def __init__(self, database: Database, secrets: Secrets) -> None:
        self.database = database
        self.secrets = secrets

    def start(self, run: Run, definition: Any, case_ids: list[str]) -> None:
        with self.database.begin() as connection:
            row = self._claim(run, definition, case_ids)
            connection.execute(runs.insert(), {"id": run.id, "eval": run.eval, **row})

    def adopt(self, wholes: Iterable[Whole]) -> list[str]:
        """Add runs made elsewhere, all or none, and return the ids of those that were new."""
        added = []
        insert = self.database.insert_new(runs).returning(runs.c.key)
        with self.database.begin() as connection:
            for run, definition, case_ids, stored in wholes:
                row = {"id": run.id, "eval": run.eval, **self._claim(run, definition, case_ids)}
                if (key := connection.scalar(insert, row)) is None:
                    continue
                added.append(run.id)
                rows = ({"run": key, **result._asdict()} for result in stored)
                while page := list(islice(rows, _PAGE)):
                    connection.execute(results.insert(), page)
        return added

    def restart(self, run: Run, definition: Any, case_ids: list[str], kept: dict[int, int]) -> None:
        """Take up a run again. `kept` gives the new position of each result that still stands."""
        key = self.key(run.id)
        mine = results.c.run == key
        at = mine & (results.c.position == sa.bindparam("old"))
        with self.database.begin() as connection:
            claim = runs.update().where(runs.c.key == key, runs.c.state != "running")
            if not connection.execute(claim, self._claim(run, definition, case_ids)).rowcount:
                raise UsageError(f"run {run.id} is still running. Wait, or `greenroom stop` it.")
            positions = connection.scalars(sa.select(results.c.position).where(mine))
            if dropped := [{"old": old} for old in positions if old not in kept]:
                connection.execute(results.delete().where(at), dropped)
            # By way of negative numbers, so that no two rows ever share a position.
            if moved := [{"old": old, "new": -1 - new} for old, new in kept.items() if old != new]:
                connection.execute(
                    results.update().where(at).values(position=sa.bindparam("new")), moved
                )
                back = results.update().where(mine, results.c.position < 0)
                connection.execute(back.values(position=-1 - results.c.position))

    def save(
        self, run: Run, unless_alive_since: float | None = None, within: sa.Connection | None = None
    ) -> bool:
        """Return whether it was saved."""
        update = runs.update().where(runs.c.id == run.id)
        if unless_alive_since is not None:
            update = update.where(runs.c.state == "running", runs.c.heartbeat <= unless_alive_since)
        row = {"state": run.state, "body": self.secrets.dump(run)}
        with nullcontext(within) if within else self.database.begin() as connection:
            return bool(connection.execute(update, row).rowcount)

    def request_stop(self, run_id: str) -> None:
        with self.database.begin() as connection:
            connection.execute(runs.update().where(runs.c.id == run_id), {"stop_requested": True})

    def key(self, run_id: str) -> int:
        return int(self._column(run_id, runs.c.key))

    def case_ids(self, run_id: str) -> list[str]:
        return msgspec.json.decode(self._column(run_id, runs.c.case_ids), type=list[str])

    def definition(self, run_id: str) -> Any:
        return msgspec.json.decode(self._column(run_id, runs.c.definition))

    def runs(
        self,
        eval: str | None = None,
        prefix: str = "",
        limit: int | None = None,
        release: str | None = None,
    ) -> list[Run]:
        """Return runs, newest first."""
        query = (
            sa.select(runs.c.body).order_by(runs.c.started.desc(), runs.c.key.desc()).limit(limit)
        )
        if eval is not None:
            query = query.where(runs.c.eval == eval)
        if release is not None:
            query = query.where(runs.c.release == release)
        if prefix:
            query = query.where(runs.c.id.startswith(prefix, autoescape=True))
        with self.database.begin() as connection:
            return [self._decode_run(body) for body in connection.scalars(query)]

    def _decode_run(self, body: bytes) -> Run:
        """Decode `body`, and redact the secrets that were not known when it was stored."""
        run = decode_run(body)
        return decode_run(self.secrets.dump(run)) if self.secrets.is_present(body) else run

    def list_group_runs(self, run: Run) -> list[Run]:
        """Return the runs in the group of `run`, which share its start time, in their order."""
        query = sa.select(runs.c.body).where(runs.c.started == run.started.timestamp())
        with self.database.begin() as connection:
            candidates = map(self._decode_run, connection.scalars(query.order_by(runs.c.key)))
            return [candidate for candidate in candidates if candidate.group == run.group]

    def releases(self) -> set[str]:
        """Return the releases that have runs."""
        with self.database.begin() as connection:
            return set(connection.scalars(sa.select(runs.c.release).distinct()))

    def died_at(self, run_id: str) -> float | None:
        """Return the last heartbeat of a run whose process is gone, or None while it lives."""
        query = sa.select(runs.c.host, runs.c.pid, runs.c.heartbeat).where(runs.c.id == run_id)
        with self.database.begin() as connection:
            host, pid, heartbeat = connection.execute(query).one()
        if host != socket.gethostname():
            return float(heartbeat) if time.time() - heartbeat > SILENCE else None
        return float(heartbeat) if is_gone(pid, heartbeat + SILENCE) else None

    def is_running(self, run_id: str) -> bool:
        return bool(self._column(run_id, runs.c.state) == "running")

    def counts(self, run_id: str) -> dict[str, int]:
        """Return the number of results with each status."""
        query = sa.select(results.c.status, sa.func.count()).group_by(results.c.status)
        query = query.where(results.c.run == self.key(run_id))
        with self.database.begin() as connection:
            return {row.status: row[1] for row in connection.execute(query)}

    def positions(self, key: int, among: range) -> set[int]:
        """Return the positions that have a result."""
        is_among = results.c.position.between(among.start, among.stop - 1)
        query = sa.select(results.c.position).where(results.c.run == key, is_among)
        with self.database.begin() as connection:
            return set(connection.scalars(query))

    def results(
        self, run_id: str, statuses: Sequence[str] = (), cases: Sequence[str] = ()
    ) -> Iterator[Stored]:
        """Yield a run's results in the file's order, a page at a time."""
        query = sa.select(*results.c[Stored._fields]).where(
            results.c.run == self.key(run_id), results.c.position > sa.bindparam("after")
        )
        if statuses:
            query = query.where(results.c.status.in_(statuses))
        if cases:
            query = query.where(results.c.case_id.in_(cases))
        query = query.order_by(results.c.position).limit(_PAGE)
        after = -1
        while True:
            with self.database.begin() as connection:
                page = [Stored(*row) for row in connection.execute(query, {"after": after}).all()]
            if self.secrets.is_present(b"".join(row.body for row in page)):
                page = [row._replace(body=self.redact_result(row.body)) for row in page]
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].position

    def ranked(
        self, run_id: str, statuses: Sequence[str], text: str, offset: int, limit: int
    ) -> tuple[int, list[tuple[int, bytes]]]:
        """Count the results with `statuses`, and return a page of them in that order."""
        rank = sa.case({status: n for n, status in enumerate(statuses)}, value=results.c.status)
        wanted = [results.c.run == self.key(run_id), results.c.status.in_(statuses)]
        wanted += [results.c.case_id.icontains(text, autoescape=True)] if text else []
        query = sa.select(results.c.position).where(*wanted).order_by(rank, results.c.position)
        with self.database.begin() as connection:
            total = connection.scalar(sa.select(sa.func.count()).where(*wanted)) or 0
            positions = list(connection.scalars(query.offset(offset).limit(limit)))
        bodies = self.bodies(run_id, positions)
        return total, [(position, bodies[position]) for position in positions if position in bodies]

    def failed_cases(self, run_id: str) -> set[str]:
        failed = results.c.run == self.key(run_id), results.c.status == "failed"
        with self.database.begin() as connection:
            return set(connection.scalars(sa.select(results.c.case_id).where(*failed)).all())

    def fingerprints(self, run_id: str, cases: Collection[str] | None = None) -> list[Stored]:
        """Return a run's results, or those of some cases, without their bodies."""
        if cases is not None and not cases:
            return []
        query = sa.select(*results.c[Stored._fields[:-1]]).where(results.c.run == self.key(run_id))
        query = query if cases is None else query.where(results.c.case_id.in_(cases))
        with self.database.begin() as connection:
            return [Stored._make((*row, b"")) for row in connection.execute(query).all()]

    def statuses(self, run_id: str) -> Iterator[tuple[Any, ...]]:
        """Yield the position, status and two digests of each result, in no order."""
        columns = results.c["position", "status", "played", "judged"]
        query = sa.select(*columns).where(results.c.run == self.key(run_id))
        with self.database.begin() as connection:
            yield from connection.execute(query).cursor.fetchall()  # bare tuples cost half

    def bodies(self, run_id: str, positions: list[int]) -> dict[int, bytes]:
        query = sa.select(results.c.position, results.c.body).where(
            results.c.run == self.key(run_id), results.c.position.in_(positions)
        )
        with self.database.begin() as connection:
            return {row.position: self.redact_result(row.body) for row in connection.execute(query)}

    def redact_result(self, body: bytes) -> bytes:
        """Return `body` without the secrets that were not known when it was stored."""
        return self.secrets.redact_stored(body, decode_result)

    def verdicts(self, keys: list[str]) -> dict[str, bytes]:
        with self.database.begin() as connection:
            return {row.key: row.body for row in connection.execute(_VERDICTS, {"keys": keys})}

    def _column(self, run_id: str, column: sa.Column[Any]) -> Any:
        with self.database.begin() as connection:
            return connection.scalar(sa.select(column).where(runs.c.id == run_id))

    def _claim(self, run: Run, definition: Any, case_ids: list[str]) -> dict[str, Any]:
        return {
            "release": run.release,
            "state": run.state,
            "started": run.started.timestamp(),
            "stop_requested": False,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "heartbeat": time.time(),
            "body": self.secrets.dump(run),
            "definition": self.secrets.dump(definition),
            "case_ids": self.secrets.dump(case_ids),
        }


def is_gone(pid: int, started_before: float = float("inf")) -> bool:
    import psutil

    try:
        process = psutil.Process(pid)
        is_another = process.create_time() > started_before  # the number was reused
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


_VERDICTS = sa.select(verdicts).where(verdicts.c.key.in_(sa.bindparam("keys", expanding=True)))
