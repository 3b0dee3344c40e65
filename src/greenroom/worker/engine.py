"""DBOS: each shift is a durable workflow, which another worker finishes if its own dies."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from greenroom.spec.errors import HistoryError
from greenroom.store.database import Database

# With this set, DBOS would connect to its Conductor and export traces, whatever we configure.
_cloud = os.environ.pop("DBOS__CLOUD", None)
from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID, error  # noqa: E402

if _cloud is not None:
    os.environ["DBOS__CLOUD"] = _cloud

_VERSION = "1"  # raise it when the steps of a workflow change
_KEPT = timedelta(hours=1)


class Engine:
    def __init__(
        self,
        database: Database,
        worker: str,
        play: Callable[[str], str | None],
        leave: Callable[[str, str, str, str | None], None],
        settle: Callable[[str], None],
        forget: Callable[[str], object],
    ) -> None:
        play, leave, settle = (
            DBOS.step(name="play")(_plain(play)),
            DBOS.step(name="leave")(_plain(leave)),
            DBOS.step(name="settle")(_plain(settle)),
        )

        @DBOS.workflow(name="shift")
        def shift(id: str, order: str, worker: str) -> None:
            try:
                leave(id, order, worker, play(id))
                settle(order)
            finally:  # also when DBOS finds that another worker has taken it over
                forget(id)

        self._shift, self._worker = shift, worker
        url, is_sqlite = database.url, database.url.get_backend_name() == "sqlite"
        if is_sqlite:  # a file of its own, so that it never waits behind results
            url = url.set(database=str(Path(str(url.database)).with_suffix(".jobs.db")))
        DBOS(
            config={
                "name": "greenroom",
                "application_version": _VERSION,
                "executor_id": worker,
                "system_database_url": url.render_as_string(hide_password=False),
                "sys_db_pool_size": 3,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "enable_otlp": False,
                "log_level": "CRITICAL",
            }
        )
        with FileLock(f"{url.database}.lock") if is_sqlite else nullcontext():
            try:
                DBOS.launch()
            except (error.DBOSException, DBAPIError) as fault:
                self.close()
                cause = str(getattr(fault, "orig", fault)).strip()
                raise HistoryError(f"the workers' tables cannot be set up: {cause}") from None

    def start(self, shift: str, order: str) -> None:
        with SetWorkflowID(shift):
            DBOS.start_workflow(self._shift, shift, order, self._worker)

    def take_over(self, worker: str) -> None:
        DBOS.recover_workflows([worker])

    def prune(self) -> None:
        before = (datetime.now(UTC) - _KEPT).isoformat()
        old = DBOS.list_workflows(
            status="SUCCESS", end_time=before, load_input=False, load_output=False, limit=1000
        )
        if old:
            DBOS.delete_workflows([workflow.workflow_id for workflow in old])

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True)


def _plain(method: Callable[..., Any]) -> Callable[..., Any]:
    """DBOS sets attributes on a step, which a bound method does not allow."""
    return lambda *arguments: method(*arguments)
