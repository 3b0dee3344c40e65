"""Keep the spans of OpenTelemetry traces, so that later spans can merge with them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "spans",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("trace_id", sa.Text, nullable=False, index=True),
        sa.Column("expires", sa.Double, index=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
