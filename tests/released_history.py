"""Dumps a history as SQL, and loads such a dump into SQLite or PostgreSQL without upgrading it."""

import os
import re
import sqlite3
from contextlib import closing

import sqlalchemy as sa
from alembic import command, config


def dump_history(project):
    """Return the SQLite history of `project` as SQL, with its JSON readable and no host name."""

    def format_blob(match):
        text = bytes.fromhex(match[1]).decode().replace("'", "''")
        return f"CAST('{text}' AS BLOB)"

    with closing(sqlite3.connect(project.root / ".greenroom/history.db")) as database:
        database.execute("UPDATE runs SET host = 'host'")
        return re.sub(r"X'([0-9A-F]*)'", format_blob, "\n".join(database.iterdump()))


def load_history(project, sql):
    """Create the history of `project` from the SQLite dump `sql`, in the configured database."""
    path = project.write(".greenroom/history.db", b"")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(sql)
    if url := os.environ.get("GREENROOM_DATABASE_URL"):
        _copy_database(f"sqlite:///{path}", url.replace("postgresql:", "postgresql+psycopg:", 1))
        path.unlink()


def _copy_database(source_url, target_url):
    engines = [sa.create_engine(url, poolclass=sa.NullPool) for url in (source_url, target_url)]
    with engines[0].begin() as source, engines[1].begin() as target:
        settings = config.Config(attributes={"connection": target})
        settings.set_main_option("script_location", "greenroom.store:migrations")
        command.upgrade(settings, source.scalar(sa.text("SELECT version_num FROM alembic_version")))
        metadata = sa.MetaData()
        metadata.reflect(target)
        for table in metadata.sorted_tables:
            rows = [dict(row) for row in source.execute(table.select()).mappings()]
            if not rows or table.name == "alembic_version":
                continue
            target.execute(table.insert(), rows)
            if (key := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
