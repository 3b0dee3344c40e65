"""Connecting to the database, and bringing its tables up to date."""

import importlib
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from greenroom.spec.errors import HistoryError, UsageError
from greenroom.spec.private import private_folder
from greenroom.store import tables

URL_VARIABLE = "GREENROOM_DATABASE_URL"
_FILE = Path(".greenroom/history.db")
_PATIENCE = 30  # seconds to wait for another writer
_MIGRATION_LOCK = 0x67726E6D
_PASSING = (sa.exc.OperationalError, sa.exc.InterfaceError, sqlite3.OperationalError)


class Database:
    def __init__(self, root: Path, own: bool = False) -> None:
        """With `own`, open the project's file even if the environment names another database."""
        try:
            url = sa.make_url((not own and os.environ.get(URL_VARIABLE)) or _default_url(root))
            if url.drivername in ("postgres", "postgresql"):
                url = url.set(drivername="postgresql+psycopg")
            self._engine = sa.create_engine(url, hide_parameters=True, max_overflow=-1)
        except (sa.exc.ArgumentError, ValueError):
            example = "postgresql://user:password@host/name"
            raise UsageError(f"{URL_VARIABLE} is not a database URL such as {example}.") from None
        except ImportError:
            fix = "In Greenroom's folder, run: pip install '.[server]'"
            raise UsageError(f"PostgreSQL needs the server extra. {fix}") from None
        self._name = url.database if url.get_backend_name() == "sqlite" else URL_VARIABLE
        if self._engine.name == "sqlite":
            sa.event.listen(self._engine, "connect", _set_up_sqlite)
        self._upgrade()

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = str(getattr(error, "orig", error)).strip()
            failure = HistoryError(f"the history ({self._name}) cannot be used: {cause}")
            failure.is_passing = isinstance(error, _PASSING)
            raise failure from None

    @property
    def url(self) -> sa.URL:
        return self._engine.url

    @property
    def now(self) -> sa.ColumnElement[float]:
        """Seconds since 1970 by the database's clock, which all machines share."""
        if self._engine.name == "sqlite":
            return sa.literal_column("((julianday('now') - 2440587.5) * 86400)", sa.Double)
        return sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)

    def lock(self, connection: sa.Connection, number: int) -> None:
        """Make transactions that begin with the same `number` take turns."""
        lock = f"SELECT pg_advisory_xact_lock({number})"
        connection.exec_driver_sql("BEGIN IMMEDIATE" if self._engine.name == "sqlite" else lock)

    def insert_new(self, table: sa.Table) -> sa.Insert:
        """Return an INSERT that passes over rows which are there already."""
        dialect = importlib.import_module(f"sqlalchemy.dialects.{self._engine.name}")
        statement: sa.Insert = dialect.insert(table).on_conflict_do_nothing()
        return statement

    def close(self) -> None:
        self._engine.dispose()

    def _upgrade(self) -> None:
        with self.begin() as connection:
            if _revision(connection) == tables.REVISION:
                return
        with self.begin() as connection:
            # One migrator at a time. Whoever waited finds the work done.
            self.lock(connection, _MIGRATION_LOCK)
            revision = _revision(connection)
            if revision is None:
                tables.metadata.create_all(connection, checkfirst=False)
                tables.version.create(connection)
                connection.execute(tables.version.insert(), {"version_num": tables.REVISION})
            elif revision > tables.REVISION:
                raise UsageError(f"a newer Greenroom wrote the history ({self._name}). Upgrade.")
            elif revision < tables.REVISION:
                migrate(connection)


def own_file(root: Path) -> Path:
    return root / _FILE


def has_history(root: Path) -> bool:
    """Whether there is a database, for those who only read and so need not make one."""
    return bool(os.environ.get(URL_VARIABLE)) or (root / _FILE).exists()


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "greenroom.store:migrations")
    command.upgrade(settings, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not connection.dialect.has_table(connection, tables.version.name):
        return None
    revision: str | None = connection.scalar(sa.select(tables.version.c.version_num))
    return revision


def _default_url(root: Path) -> sa.URL:
    private_folder(root, fix=f"Allow that, or set {URL_VARIABLE}.")
    return sa.URL.create("sqlite", database=str(root / _FILE))


def _set_up_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = NORMAL")  # with WAL, a crash corrupts nothing
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # The switch to WAL is the one step that does not honour busy_timeout.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
