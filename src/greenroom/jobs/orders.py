"""An order asks the workers to play one run. It is deleted when the run ends."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from greenroom.jobs.roster import Roster, Worker
from greenroom.spec.run import Options
from greenroom.spec.team import Quota
from greenroom.stats.changes import Side
from greenroom.store.history import History
from greenroom.store.tables import batches, orders, runs, shifts

_LONGEST_VETTING = 600
IS_TO_STOP = runs.c.stop_requested | (runs.c.state != "running")


class Origin(Struct):
    """Where a command's runs were started, and from what."""

    errand: str  # names the command
    host: str
    home: str
    folder: str  # the home, or a release's checkout
    files: Literal["committed", "uncommitted", "outside git"]
    commit: str | None

    def is_home_of(self, worker: Worker) -> bool:
        return (worker.host, worker.folder) == (self.host, self.home)

    def admits(self, worker: Worker) -> bool:
        if worker.errand:
            return worker.errand == self.errand
        return self.files != "uncommitted" or self.is_home_of(worker)


class Order(Struct, kw_only=True):
    """Without a `run` it is advance notice: workers load the code while it is being vetted."""

    id: str
    origin: Origin
    file: str
    options: Options
    run: str | None = None
    total: int = 0
    rescores: str | None = None  # the run whose traces are scored
    files: dict[str, str] = {}  # the digests that a worker's files must have
    terms: dict[str, str] = {}  # and what must come of them there
    is_solo: bool = False  # one worker at a time
    is_heavy: bool = False  # it loads the embedded model
    quota: Quota | None = None  # as its starter read it, since a worker's main may be behind


class Outset(Struct):
    """What a run began with, and is summed up against."""

    kept: set[int] = set()  # the positions of the results that a resumed run had already
    baseline: Side | None = None  # it may come from a file that no worker has


class Standing(NamedTuple):
    """An order as it stands."""

    order: Order
    stop_requested: bool
    has_unclaimed: bool
    playing: int  # shifts
    refused: int
    note: str | None

    @property
    def is_wanting(self) -> bool:
        """Whether one more worker could be of use."""
        if self.order.run is None:
            return True
        is_taken = self.order.is_solo and self.playing
        return self.has_unclaimed and not self.stop_requested and not is_taken

    @property
    def is_over(self) -> bool:
        return not self.playing and not self.is_wanting


class Orders:
    def __init__(self, history: History) -> None:
        self._database, self._secrets = history.database, history.secrets

    def enqueue(self, errand: str, wanted: Sequence[tuple[Order, Outset]]) -> None:
        """Make `wanted` a command's orders, in place of any advance notice."""
        ids = [order.id for order, _ in wanted]
        with self._database.begin() as connection:
            connection.execute(
                orders.delete().where(orders.c.errand == errand, orders.c.id.not_in(ids))
            )
            for order, outset in wanted:
                row = {"run": order.run, "total": order.total, "body": self._secrets.dump(order)}
                row["outset"] = self._secrets.dump(outset)
                if not connection.execute(orders.update().filter_by(id=order.id), row).rowcount:
                    new = {"id": order.id, "errand": errand, "placed": self._database.now}
                    connection.execute(orders.insert().values(**row, **new, claimed=0))

    def standing(self, id: str | None = None, run: str | None = None) -> list[Standing]:
        """Return the orders, oldest first, or just the one with `id` or of `run`."""
        query = _STANDING.where(orders.c.id == id) if id else _STANDING
        with self._database.begin() as connection:
            rows = connection.execute(query.where(orders.c.run == run) if run else query).all()
        return [
            Standing(
                _decode(self._secrets.restore(body)), bool(stop), bool(left), playing, refused, note
            )
            for body, stop, left, playing, refused, note in rows
        ]

    def attendants(self, order: Order) -> list[Worker]:
        """Return the live workers that could play `order`, and have not refused to."""
        refused = self.refusals(order.id)
        live = Roster(self._database).live()
        return [w for w in live if order.origin.admits(w) and w.id not in refused]

    def refusals(self, id: str) -> dict[str, str]:
        query = sa.select(shifts.c.worker, shifts.c.refusal).where(
            shifts.c.order == id, shifts.c.refusal.is_not(None)
        )
        with self._database.begin() as connection:
            return {row.worker: row.refusal for row in connection.execute(query)}

    def outset(self, id: str) -> Outset:
        with self._database.begin() as connection:
            body = connection.scalar(sa.select(orders.c.outset).filter_by(id=id))
        return msgspec.json.decode(body, type=Outset) if body else Outset()

    def close(self, connection: sa.Connection, id: str) -> bool:
        """Delete an order, and return whether it was there. No worker adds a result after this."""
        return bool(connection.execute(orders.delete().where(orders.c.id == id)).rowcount)

    def drop_old_notices(self) -> None:
        """A command that is killed while it vets leaves its notice behind."""
        is_old = orders.c.placed < self._database.now - _LONGEST_VETTING
        with self._database.begin() as connection:
            connection.execute(orders.delete().where(orders.c.run.is_(None), is_old))


def _shifts(*which: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
    query = sa.select(sa.func.count()).where(shifts.c.order == orders.c.id, *which)
    return query.scalar_subquery()


_decode = msgspec.json.Decoder(Order).decode
_STANDING = (
    sa.select(
        orders.c.body,
        IS_TO_STOP,
        (orders.c.claimed < orders.c.total)
        | sa.exists().where(batches.c.order == orders.c.id, batches.c.shift.is_(None)),
        _shifts(shifts.c.refusal.is_(None)),
        _shifts(shifts.c.refusal.is_not(None)),
        orders.c.note,
    )
    .outerjoin_from(orders, runs, orders.c.run == runs.c.id)
    .order_by(orders.c.placed, runs.c.key)
)
