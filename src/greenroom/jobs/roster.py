"""The workers, and which of them are alive."""

import socket

import sqlalchemy as sa
from msgspec import Struct

from greenroom.store.database import Database
from greenroom.store.history import is_gone
from greenroom.store.tables import workers

HEARTBEAT = 1.0
SILENCE = 20  # seconds without a heartbeat, after which a worker is taken for dead


class Worker(Struct):
    id: str
    host: str
    pid: int
    folder: str
    concurrency: int | None = None
    errand: str | None = None  # a temporary worker plays the runs of this one command


class Roster:
    def __init__(self, database: Database) -> None:
        self._database = database

    def beat(self, worker: Worker) -> None:
        row = {name: getattr(worker, name) for name in worker.__struct_fields__}
        beat = workers.update().where(workers.c.id == worker.id)
        now = self._database.now
        with self._database.begin() as connection:
            if not connection.execute(beat.values(**row, heartbeat=now)).rowcount:
                connection.execute(self._database.insert_new(workers).values(**row, heartbeat=now))

    def retire(self, id: str) -> None:
        """Count as dead from now on, so that others look for anything left unfinished."""
        with self._database.begin() as connection:
            connection.execute(workers.update().where(workers.c.id == id), {"heartbeat": 0})

    def forget(self, id: str) -> None:
        silent = workers.c.heartbeat < self._database.now - HEARTBEAT
        with self._database.begin() as connection:
            connection.execute(workers.delete().where(workers.c.id == id, silent))

    def live(self) -> list[Worker]:
        return [worker for worker, lives in self._all() if lives]

    def dead(self) -> list[Worker]:
        return [worker for worker, lives in self._all() if not lives]

    def _all(self) -> list[tuple[Worker, bool]]:
        silence = self._database.now - workers.c.heartbeat
        query = sa.select(silence, *workers.c[Worker.__struct_fields__]).order_by(workers.c.id)
        with self._database.begin() as connection:
            found = [(Worker(*row[1:]), float(row[0])) for row in connection.execute(query)]
        return [(worker, _lives(worker, silence)) for worker, silence in found]


def _lives(worker: Worker, silence: float) -> bool:
    # A fresh heartbeat outranks the process table: containers can share a host's name.
    if 2 * HEARTBEAT < silence <= SILENCE and worker.host == socket.gethostname():
        return not is_gone(worker.pid)
    return silence <= SILENCE
