"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("eval", sa.Text, nullable=False, index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("release", "state", "host")),
        sa.Column("started", sa.Double, nullable=False, index=True),
        sa.Column("stop_requested", sa.Boolean, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("heartbeat", sa.Double, nullable=False),
        *(sa.Column(n, sa.LargeBinary, nullable=False) for n in ("body", "definition", "case_ids")),
    )
    op.create_table(
        "results",
        sa.Column(
            "run", sa.Integer, sa.ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        *(sa.Column(n, sa.Text, nullable=False) for n in ("case_id", "status", "played", "judged")),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("host", "folder")),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("concurrency", sa.Integer),
        sa.Column("errand", sa.Text),
        sa.Column("heartbeat", sa.Double, nullable=False),
    )
    op.create_table(
        "orders",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("errand", sa.Text, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("run", "note")),
        sa.Column("placed", sa.Double, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("total", "claimed")),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("outset", sa.LargeBinary),
    )
    op.create_table(
        "shifts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("order", sa.Text, sa.ForeignKey("orders.id", ondelete="CASCADE"), nullable=False),
        sa.Column("worker", sa.Text, nullable=False),
        sa.Column("refusal", sa.Text),
        sa.Column("shares", sa.LargeBinary),
    )
    op.create_table(
        "batches",
        sa.Column(
            "order", sa.Text, sa.ForeignKey("orders.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("start", sa.Integer, primary_key=True),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("shift", sa.Text, sa.ForeignKey("shifts.id", ondelete="SET NULL")),
    )
    op.create_table(
        "verdicts",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "traces",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("source", "digest")),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "reviews",
        sa.Column("key", sa.Integer, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("password", sa.Text),
    )
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column(
            "owner", sa.Text, sa.ForeignKey("users.name", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("label", sa.Text),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("expires", sa.Double),
    )
    op.create_table(
        "months",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("used", sa.Integer, nullable=False),
        sa.Column("conversations", sa.Integer),
    )
    op.create_table(
        "schedules",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("routine", "schedule")),
        sa.Column("reached", sa.Text, nullable=False),
    )
    op.create_table(
        "firings",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("routine", "slot")),
        sa.Column("time", sa.Double, nullable=False, index=True),
        sa.Column("runs", sa.Text, nullable=False),
        sa.Column("fault", sa.Text),
    )
    op.create_table(
        "outbox",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("subject", "channel")),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("due", sa.Double, index=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("fault", sa.Text),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
