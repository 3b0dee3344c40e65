"""Repair the rows in which version 0.1.0 redacted Greenroom's own fields."""

from alembic import op

from greenroom.store.repair import repair_redacted_history

revision = "0001a"
down_revision = "0001"


def upgrade() -> None:
    repair_redacted_history(op.get_bind())
