"""A history in which version 0.1.0 redacted Greenroom's own fields is repaired when it opens."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from support import start_postgres

from greenroom.spec.values import map_text
from greenroom.store import tables
from greenroom.store.repair import repair_redacted_history

RELEASED = Path(__file__).with_name("released") / "0.1.0"
MARKER = "[secret RETURN_URL status]"
RUN_ID = json.loads((RELEASED / "printed.json").read_bytes())["runs"]["runs"][0]["id"]
START_DATE = re.search(r'"started": "([\d-]{10})', (RELEASED / "printed.json").read_text())[1]


def write_history(project, secret=None):
    """Write the released history, redacting `secret` from every key and value as 0.1.0 did."""
    shutil.copytree(RELEASED / "project", project.root, dirs_exist_ok=True)
    shutil.rmtree(project.root / ".greenroom", ignore_errors=True)
    with closing(sqlite3.connect(project.write(".greenroom/history.db", b""))) as database:
        database.executescript((RELEASED / "history.sql").read_text("utf-8"))
        for table in ("runs", "results", "traces", "reviews", "verdicts") if secret else ():
            for row_id, body in database.execute(f"SELECT rowid, body FROM {table}").fetchall():
                damaged = map_text(lambda t: t.replace(secret, MARKER), json.loads(body), keys=True)
                update = f"UPDATE {table} SET body = ? WHERE rowid = ?"
                database.execute(update, (json.dumps(damaged).encode(), row_id))
        database.commit()


def read_history(project):
    runs = project.json("runs")["runs"]
    exports = [project.json("export", run["id"]) for run in runs]
    return json.dumps([runs, exports, project.json("traces")])


@pytest.mark.parametrize(
    "secret",
    ["complete", "pass_rate", "finished", "expected", "assistant", "conversation", "answered"],
)
def test_damaged_keys_and_enumerated_values_are_repaired(project, secret):
    write_history(project)
    expected = read_history(project)
    write_history(project, secret)
    actual = read_history(project)
    assert f'{MARKER}":' not in actual
    assert actual.replace(MARKER, secret) == expected  # users' values keep their markers


@pytest.mark.parametrize("secret", [RUN_ID, START_DATE], ids=["run id", "date"])
def test_damaged_ids_and_timestamps_are_repaired(project, secret):
    write_history(project)
    expected = read_history(project)
    write_history(project, secret)
    assert read_history(project) == expected


def test_repair_works_on_postgresql():
    with start_postgres() as create_database:
        engine = sa.create_engine(create_database().replace("postgresql:", "postgresql+psycopg:"))
        body = json.dumps({"id": "a", "source": MARKER, "output": MARKER}).encode()
        with engine.begin() as connection:
            tables.metadata.create_all(connection)
            row = {"id": "a", "source": "conversation", "digest": "", "body": body}
            connection.execute(tables.traces.insert(), row)
            repair_redacted_history(connection)
            repaired = json.loads(connection.scalar(sa.select(tables.traces.c.body)))
        engine.dispose()
    assert repaired == {"id": "a", "source": "conversation", "output": MARKER}
