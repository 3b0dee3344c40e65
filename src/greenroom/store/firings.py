"""The times at which routines have fired.

A `slot` is a time on the routine's own clock, so an hour that comes twice has its slots once.
"""

from datetime import UTC, datetime

import sqlalchemy as sa
from msgspec import Struct

from greenroom.spec.run import Run
from greenroom.store.history import History
from greenroom.store.tables import firings, runs, schedules

_LOOKED_BACK = 50  # firings


class Firing(Struct):
    """With neither runs nor a fault, it is starting."""

    routine: str
    slot: str
    time: datetime
    runs: list[str] = []
    fault: str | None = None


class Firings:
    def __init__(self, history: History) -> None:
        self._database, self._secrets = history.database, history.secrets

    def reached(self, routine: str, schedule: str, now: str) -> str:
        """Return the slot up to which all is done. A new schedule owes nothing before `now`."""
        key = {"routine": routine, "schedule": schedule}
        query = sa.select(schedules.c.reached).filter_by(**key)
        with self._database.begin() as connection:
            if found := connection.scalar(query):
                return str(found)
        with self._database.begin() as connection:
            connection.execute(self._database.insert_new(schedules), key | {"reached": now})
        return now

    def forget_schedules(self, routine: str, but: str = "") -> None:
        others = schedules.c.routine == routine, schedules.c.schedule != but
        with self._database.begin() as connection:
            connection.execute(schedules.delete().where(*others))

    def claim(self, routine: str, slot: str, schedule: str = "") -> Firing | None:
        """Of all who claim a slot, one is given the firing."""
        firing = Firing(routine, slot, datetime.now(UTC))
        row = {"routine": routine, "slot": slot, "time": firing.time.timestamp(), "runs": ""}
        insert = self._database.insert_new(firings).returning(firings.c.slot)
        mine = schedules.update().filter_by(routine=routine, schedule=schedule)
        with self._database.begin() as connection:
            connection.execute(mine.where(schedules.c.reached < slot), {"reached": slot})
            return firing if connection.scalar(insert, row) else None

    def settle(self, firing: Firing) -> None:
        firing.fault = firing.fault and self._secrets.mask(firing.fault).replace("\0", "")
        update = firings.update().filter_by(routine=firing.routine, slot=firing.slot)
        with self._database.begin() as connection:
            connection.execute(update, {"runs": " ".join(firing.runs), "fault": firing.fault})

    def latest(self, routine: str, limit: int, with_runs: bool = False) -> list[Firing]:
        """Newest first."""
        query = firings.select().filter_by(routine=routine).order_by(firings.c.time.desc())
        query = query.where(firings.c.runs != "") if with_runs else query
        with self._database.begin() as connection:
            return [
                Firing(
                    routine, r.slot, datetime.fromtimestamp(r.time, UTC), r.runs.split(), r.fault
                )
                for r in connection.execute(query.limit(limit))
            ]

    def runs_before(self, routine: str, run: Run) -> list[str]:
        """Return the ids of the routine's recent runs of the same eval, newest first."""
        recent = self.latest(routine, _LOOKED_BACK, with_runs=True)
        ids = {id for firing in recent for id in firing.runs}
        earlier = runs.c.eval == run.eval, runs.c.started < run.started.timestamp()
        query = sa.select(runs.c.id).where(*earlier).order_by(runs.c.started.desc())
        with self._database.begin() as connection:
            return [id for id in connection.scalars(query) if id in ids]
