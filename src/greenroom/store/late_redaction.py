"""Redact the secrets that became known only after part of a run was stored."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from greenroom.spec.values import dump
from greenroom.store.archive import iter_pages
from greenroom.store.history import History, decode_result
from greenroom.store.tables import results, runs, verdicts

_PAGE_SIZE = 200


def redact_stored_run(history: History, run_key: int, verdict_keys: Sequence[str]) -> None:
    """Rewrite the run's results and definition, and delete its verdicts that hold a secret."""
    secrets = history.secrets
    is_run, is_result = runs.c.key == run_key, results.c.run == run_key
    with history.database.begin() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        if is_sqlite:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        statements: list[sa.Executable] = []
        query = sa.select(*results.c["position", "case_id", "body"]).where(is_result)
        for row in connection.execute(query.execution_options(yield_per=_PAGE_SIZE)):
            if secrets.is_present(row.body):
                result = decode_result(secrets.dump_result(decode_result(row.body)))
                result.case = row.case_id  # which the run's list of ids must still match
                update = results.update().where(is_result, results.c.position == row.position)
                statements.append(update.values(body=dump(result)))
        definition = connection.scalar(sa.select(runs.c.definition).where(is_run))
        if definition and secrets.is_present(definition):
            definition = secrets.dump(msgspec.json.decode(definition))
            statements.append(runs.update().where(is_run).values(definition=definition))
        for page in iter_pages(verdict_keys):
            rows = connection.execute(verdicts.select().where(verdicts.c.key.in_(page)))
            if keys := [row.key for row in rows if secrets.is_present(row.body)]:
                statements.append(verdicts.delete().where(verdicts.c.key.in_(keys)))
        for statement in statements:
            connection.execute(statement)
    if statements and is_sqlite:
        with history.database.begin() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
