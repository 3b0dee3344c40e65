"""Plan deletions from the history, and execute them in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from greenroom.spec.errors import HistoryError
from greenroom.store.archive import iter_pages
from greenroom.store.database import Database
from greenroom.store.tables import results, runs, spans, traces

# DBOS's tables that hold what a worker's steps returned or raised.
_WORKFLOW_TABLES = ("operation_outputs", "workflow_status")


@dataclass
class DeletionPlan:
    """Changes to the history. Nothing changes before `execute_plan`."""

    run_ids: set[str] = field(default_factory=set)
    trace_ids: set[str] = field(default_factory=set)
    result_positions: dict[str, set[int]] = field(default_factory=dict)  # by run that remains
    statements: list[sa.Executable] = field(default_factory=list)  # executed after the deletions
    overwrites_content: bool = False  # in case the file cannot be compacted afterwards

    @property
    def result_count(self) -> int:
        return sum(map(len, self.result_positions.values()))


def iter_rows(database: Database, query: sa.Select[Any]) -> Iterator[Any]:
    with database.begin() as connection:
        yield from connection.execute(query.execution_options(yield_per=200))


def execute_plan(connection: sa.Connection, plan: DeletionPlan) -> None:
    if plan.overwrites_content and connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")
    for column, ids in (
        (runs.c.id, plan.run_ids),
        (traces.c.id, plan.trace_ids),
        (spans.c.id, plan.trace_ids),
    ):
        for page in iter_pages(list(ids)):
            connection.execute(sa.delete(column.table).where(column.in_(page)))
    for run_id, positions in plan.result_positions.items():
        run_key = sa.select(runs.c.key).where(runs.c.id == run_id).scalar_subquery()
        for positions_page in iter_pages(list(positions)):
            is_selected = results.c.run == run_key, results.c.position.in_(positions_page)
            connection.execute(results.delete().where(*is_selected))
    for statement in plan.statements:
        connection.execute(statement)


def delete_workflow_records(database: Database, is_match: Callable[[str], bool]) -> None:
    """Delete the workers' records of the workflows whose output or error satisfies `is_match`."""
    with _connect_to_jobs_database(database) as (connection, schema):
        if not connection or not sa.inspect(connection).has_table(_WORKFLOW_TABLES[0], schema):
            return
        columns = ("workflow_uuid", "output", "error")
        tables = [sa.table(n, *map(sa.column, columns), schema=schema) for n in _WORKFLOW_TABLES]
        workflow_ids = [
            row.workflow_uuid
            for table in tables
            for row in connection.execute(sa.select(table))
            if is_match(f"{row.output} {row.error}")
        ]
        for table in tables:
            for page in iter_pages(workflow_ids):
                connection.execute(table.delete().where(table.c.workflow_uuid.in_(page)))
        connection.commit()
        compact_connection(connection)


def compact_connection(connection: sa.Connection) -> None:
    """Rewrite a SQLite file and empty its log. PostgreSQL does that when it next vacuums."""
    if connection.dialect.name != "sqlite":
        return
    try:
        connection.exec_driver_sql("VACUUM")
    finally:
        is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    if is_busy:
        raise HistoryError("another process is still reading the database")


@contextmanager
def _connect_to_jobs_database(
    database: Database,
) -> Iterator[tuple[sa.Connection | None, str | None]]:
    """Yield a connection to the workers' database, if there is one, and its schema's name."""
    url = database.url
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite:
        path = Path(str(url.database)).with_suffix(".jobs.db")
        if not path.exists():
            yield None, None
            return
        url = url.set(database=str(path))
    engine = sa.create_engine(url, hide_parameters=True)
    try:
        with engine.connect() as connection:
            yield connection, None if is_sqlite else "dbos"
    except sa.exc.DBAPIError as error:
        raise HistoryError(f"the workers' database cannot be used: {error.orig}") from None
    finally:
        engine.dispose()
