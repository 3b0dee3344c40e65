"""Adding the files that one worker's executor used to the stored run, which workers share."""

import sqlalchemy as sa

from greenroom.jobs.shifts import Shift
from greenroom.spec.run import Run
from greenroom.store.history import History, decode_run
from greenroom.store.tables import runs
from greenroom.workspace.basis import merge_file_usage


def save_file_usage(history: History, lease: Shift, run: Run, written: set[str]) -> None:
    """Merge the worker's copy `run` into the history. Raises Relieved if `lease` has ended."""
    # An update, unlike a select, locks the row in both SQLite and PostgreSQL.
    lock_row = runs.update().where(runs.c.id == run.id).values(state=runs.c.state)
    with history.database.begin() as connection:
        lease.confirm(connection)
        connection.execute(lock_row)
        body = connection.execute(sa.select(runs.c.body).where(runs.c.id == run.id)).scalar_one()
        stored_run = decode_run(body)
        merge_file_usage(stored_run, run, written)
        history.save(stored_run, within=connection)
