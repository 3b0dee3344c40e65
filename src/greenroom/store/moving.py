"""Copying a whole history from SQLite to PostgreSQL."""

import sqlalchemy as sa

from greenroom.spec.errors import UsageError
from greenroom.store import tables
from greenroom.store.database import Database

_PAGE = 200
_LOCK = 0x67726E76


def copy_history(source: Database, target: Database) -> dict[str, int]:
    """Copy every table, all or nothing, and return the number of rows in each."""
    # Workers belong to a database, and may be waiting at the new one already.
    wanted = [table for table in tables.metadata.sorted_tables if table is not tables.workers]
    with source.begin() as old, target.begin() as new:
        source.lock(old, _LOCK)
        target.lock(new, _LOCK)
        if run := old.scalar(sa.select(tables.runs.c.id).filter_by(state="running")):
            raise UsageError(f"run {run} has not ended. Wait, or `greenroom stop {run}`.")
        for table in wanted:
            if new.scalar(sa.select(sa.exists().select_from(table))):
                raise UsageError(
                    f"the PostgreSQL database has {table.name} already. Name an empty one, or "
                    "add single runs with `greenroom export` and `greenroom import runs`."
                )
        return {table.name: _copy(table, old, new) for table in wanted}


def _copy(table: sa.Table, old: sa.Connection, new: sa.Connection) -> int:
    count = 0
    for page in old.execute(table.select()).mappings().partitions(_PAGE):
        new.execute(table.insert(), [dict(row) for row in page])
        count += len(page)
    if (key := table.autoincrement_column) is not None and count:
        # PostgreSQL's counter knows nothing of keys that were given to it.
        counter = sa.func.pg_get_serial_sequence(f'"{table.name}"', key.name)
        new.execute(sa.select(sa.func.setval(counter, sa.func.max(key))))
    return count
