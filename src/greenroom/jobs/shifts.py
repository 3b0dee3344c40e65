"""A shift is one worker's part in one run. It holds batches of cases, and shares of limits.

Whatever a shift writes, it writes only while its row exists. So once its cases are taken over, a
worker that was merely paused can add nothing.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from greenroom.jobs.orders import IS_TO_STOP
from greenroom.spec.errors import HistoryError
from greenroom.spec.values import dump
from greenroom.store.database import Database
from greenroom.store.history import History
from greenroom.store.journal import Journal
from greenroom.store.tables import batches, orders, runs, shifts

_SHARES_LOCK = 0x67726E6C


class Relieved(HistoryError):
    """The shift is over: its run has ended, or its cases were taken over."""


class News(NamedTuple):
    batches: list[range]  # all that the shift holds, since a reply can be lost
    stop_requested: bool
    neighbours: int  # the shifts on its worker, itself included


class Share(NamedTuple):
    """A shift's place among those that use one model."""

    rank: int
    among: int
    taken: int  # the requests that the others may have in flight


class Shift:
    def __init__(self, database: Database, id: str, order: str, worker: str) -> None:
        self._database = database
        self.id, self.order, self.worker = id, order, worker
        self._mine = shifts.c.id == id

    def begin(self, is_solo: bool = False) -> bool:
        """Join the order. Return False if it is gone, or is played by one worker and has one."""
        locked = orders.update().where(orders.c.id == self.order).values(total=orders.c.total)
        others = sa.select(shifts.c.id).where(
            shifts.c.order == self.order, shifts.c.refusal.is_(None), ~self._mine
        )
        with self._database.begin() as connection:
            if not connection.execute(locked).rowcount or (is_solo and connection.scalar(others)):
                return False
            row = {"id": self.id, "order": self.order, "worker": self.worker}
            connection.execute(self._database.insert_new(shifts), row)
            return True

    def has_begun(self) -> bool:
        with self._database.begin() as connection:
            return connection.scalar(sa.select(shifts.c.id).where(self._mine)) is not None

    def end(self, refusal: str | None = None) -> None:
        """Free its batches for others. With a `refusal`, its worker takes no further part."""
        with self._database.begin() as connection:
            connection.execute(sa.select(orders.c.id).filter_by(id=self.order).with_for_update())
            if connection.execute(shifts.delete().where(self._mine)).rowcount and refusal:
                row = {"id": self.id, "order": self.order, "worker": self.worker}
                connection.execute(shifts.insert(), {**row, "refusal": refusal})

    def exchange(self, done: Collection[int], wanted: int) -> News:
        """Hand in the batches that start at `done`, and take about `wanted` more cases."""
        held = (batches.c.order == self.order) & (batches.c.shift == self.id)
        with self._database.begin() as connection:
            news = connection.execute(_NEWS, {"order": self.order, "worker": self.worker}).first()
            stop_requested, neighbours = news or (True, 1)
            if wanted and not stop_requested:
                self._claim(connection, wanted)
            else:
                self.confirm(connection)
            if done:
                connection.execute(batches.delete().where(held, batches.c.start.in_(done)))
            query = sa.select(batches.c.start, batches.c.stop).where(held).order_by(batches.c.start)
            return News([range(*r) for r in connection.execute(query)], stop_requested, neighbours)

    def report(self, note: str | None, stop: bool) -> None:
        """Give the run a note, or have every worker stop it."""
        order = orders.c.id == self.order
        with self._database.begin() as connection:
            if note:
                connection.execute(orders.update().where(order), {"note": note})
            if stop:
                run = sa.select(orders.c.run).where(order).scalar_subquery()
                connection.execute(runs.update().where(runs.c.id == run), {"stop_requested": True})
            self.confirm(connection)

    def share(self, models: Collection[str], settle: Callable[[str, Share], int]) -> None:
        """Publish how many requests to each model it may have in flight, as `settle` decides."""
        query = sa.select(shifts.c.id, shifts.c.shares).where(shifts.c.shares.is_not(None))
        with self._database.begin() as connection:
            self._database.lock(connection, _SHARES_LOCK)
            rows = connection.execute(query.where(~self._mine))
            others = {id: msgspec.json.decode(shares) for id, shares in rows}
            mine = {}
            for model in models:
                taken = {id: shares[model] for id, shares in others.items() if model in shares}
                rank = sum(id < self.id for id in taken)
                mine[model] = settle(model, Share(rank, len(taken) + 1, sum(taken.values())))
            connection.execute(shifts.update().where(self._mine), {"shares": dump(mine)})
            self.confirm(connection)

    def confirm(self, connection: sa.Connection) -> None:
        """Raise Relieved, or else keep the shift from ending until this transaction has."""
        query = sa.select(shifts.c.id).where(self._mine, shifts.c.refusal.is_(None))
        if not connection.scalar(query.with_for_update(read=True, key_share=True)):
            raise Relieved("this worker's cases were taken over.")

    def _claim(self, connection: sa.Connection, wanted: int) -> None:
        order = orders.c.id == self.order
        locked = orders.update().where(order).values(total=orders.c.total)
        cursor = connection.execute(locked.returning(orders.c.claimed, orders.c.total)).first()
        self.confirm(connection)
        assert cursor
        free = (batches.c.order == self.order) & batches.c.shift.is_(None)
        freed = sa.select(batches.c.start, batches.c.stop).where(free).order_by(batches.c.start)
        for start, stop in connection.execute(freed.limit(wanted)).all():
            if wanted > 0:
                taken = batches.update().where(free, batches.c.start == start)
                connection.execute(taken, {"shift": self.id})
                wanted -= stop - start
        start, stop = cursor.claimed, min(cursor.claimed + wanted, cursor.total)
        if start < stop:
            connection.execute(orders.update().where(order), {"claimed": stop})
            row = {"order": self.order, "start": start, "stop": stop, "shift": self.id}
            connection.execute(batches.insert(), row)


class ShiftJournal(Journal):
    """Keeps its results while the database is away, and writes none once it is relieved."""

    def __init__(self, history: History, run_id: str, shift: Shift) -> None:
        super().__init__(history, run_id)
        self._shift = shift

    def recall(self, keys: list[str]) -> dict[str, bytes]:
        try:
            return super().recall(keys)
        except HistoryError:
            return {}

    def _beat_is_due(self) -> bool:
        return False  # the worker has a heartbeat of its own

    def _check_in(self, connection: sa.Connection) -> None:
        self._shift.confirm(connection)

    def _is_fatal(self, error: HistoryError) -> bool:
        return not error.is_passing


_NEWS = (
    sa.select(
        IS_TO_STOP,
        sa.select(sa.func.count())
        .where(shifts.c.worker == sa.bindparam("worker"), shifts.c.refusal.is_(None))
        .scalar_subquery(),
    )
    .join_from(orders, runs, orders.c.run == runs.c.id)
    .where(orders.c.id == sa.bindparam("order"))
)
