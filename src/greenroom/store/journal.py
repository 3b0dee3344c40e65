"""Writing a live run's results in small batches, soon enough that `kill -9` costs next to none."""

import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import sqlalchemy as sa
from msgspec import UNSET

from greenroom.spec.errors import HistoryError
from greenroom.spec.result import Result
from greenroom.store.history import History
from greenroom.store.late_redaction import redact_stored_run
from greenroom.store.tables import results, runs, verdicts

_DELAY = 0.05
_HEARTBEAT = 0.25
_MOST_BYTES = 8 * 2**20
_GROUP_HEARTBEAT_SECONDS = 15

# A process that is forked during a write would inherit SQLite's own locks, held for good.
_write_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_write_lock.acquire,
        after_in_parent=_write_lock.release,
        after_in_child=_write_lock.release,
    )


class Journal:
    """`add` writes when a batch is due. A thread writes what is left when results stop coming."""

    def __init__(self, history: History, run_id: str) -> None:
        self.stop_requested = False
        self.on_stop: Callable[[], None] = lambda: None  # on a stop request or a fatal error
        self.failure: HistoryError | None = None
        self._history = history
        self._secret_count = history.secrets.count_secrets()
        self._verdict_keys: list[str] = []
        self._key = history.key(run_id)
        self._inserts = {table: history.database.insert_new(table) for table in (results, verdicts)}
        self._rows: dict[sa.Table, list[dict[str, Any]]] = {results: [], verdicts: []}
        self._bytes = 0
        self._flushed = self._group_heartbeat_time = time.monotonic()
        self._beat = float("-inf")
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._sweep, daemon=True)

    def __enter__(self) -> Self:
        self._flush()  # the run may have been stopped while it waited for its turn
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        if not self._flush() and self._history.secrets.count_secrets() > self._secret_count:
            try:
                redact_stored_run(self._history, self._key, self._verdict_keys)
            except HistoryError as error:
                self.failure = error

    def add(self, position: int, result: Result, played: str, judged: str) -> None:
        secrets = self._history.secrets
        body = secrets.dump_result(result)
        is_redacted = result.redactions is not UNSET
        row = {
            "run": self._key,
            "position": position,
            "case_id": secrets.mask(result.case) if is_redacted else result.case,
            "status": result.status,
            "played": played,
            "judged": judged,
            "body": body,
        }
        self._append(results, row)

    def recall(self, keys: list[str]) -> dict[str, bytes]:
        return self._history.verdicts(keys)

    def save(self) -> None:
        """Write all that has been added, or raise HistoryError."""
        if error := self._flush():
            raise error

    def remember(self, key: str, verdict: object) -> None:
        self._verdict_keys.append(key)
        self._append(verdicts, {"key": key, "body": self._history.secrets.dump(verdict)})

    def _append(self, table: sa.Table, row: dict[str, Any]) -> None:
        with self._lock:
            self._rows[table].append(row)
            self._bytes += len(row["body"])
        if self._bytes > _MOST_BYTES or time.monotonic() - self._flushed > _DELAY:
            self._flush()

    def _sweep(self) -> None:
        while not self._closed.wait(_DELAY):
            if time.monotonic() - self._flushed > _DELAY:
                self._flush()

    def _flush(self) -> HistoryError | None:
        with _write_lock, self._lock:
            if self.failure or not (self._bytes or self._beat_is_due()):
                return self.failure
            try:
                with self._history.database.begin() as connection:
                    for table, rows in self._rows.items():
                        if rows:
                            connection.execute(self._inserts[table], rows)
                    self._check_in(connection)
            except HistoryError as error:
                if not self._is_fatal(error):
                    self._flushed = time.monotonic()
                    return error
                self.failure = error
            self._rows, self._bytes = {results: [], verdicts: []}, 0
            self._flushed = time.monotonic()
            if self.stop_requested or self.failure:
                self.on_stop()
            return self.failure

    def _beat_is_due(self) -> bool:
        return time.monotonic() - self._beat > _HEARTBEAT

    def _check_in(self, connection: sa.Connection) -> None:
        if self._beat_is_due():
            beat = {"run": self._key, "heartbeat": time.time()}
            self.stop_requested = bool(connection.scalar(_BEAT, beat))
            self._beat = time.monotonic()
            if self._beat - self._group_heartbeat_time > _GROUP_HEARTBEAT_SECONDS:
                connection.execute(_GROUP_HEARTBEAT, beat)
                self._group_heartbeat_time = self._beat

    def _is_fatal(self, error: HistoryError) -> bool:
        return True


_BEAT = runs.update().where(runs.c.key == sa.bindparam("run")).returning(runs.c.stop_requested)
# The runs of a group share their start time. Those that wait for their turn are alive too.
_GROUP_START = sa.select(runs.c.started).where(runs.c.key == sa.bindparam("run")).correlate(None)
_GROUP_HEARTBEAT = runs.update().where(
    runs.c.started == _GROUP_START.scalar_subquery(),
    runs.c.state == "running",
    runs.c.host == socket.gethostname(),
)
