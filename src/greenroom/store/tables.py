"""Today's tables. A change here needs a migration, and REVISION raised to it."""

import sqlalchemy as sa

REVISION = "0003"

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("eval", sa.Text, nullable=False, index=True),
    sa.Column("release", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False, index=True),
    sa.Column("stop_requested", sa.Boolean, nullable=False),
    # Who is playing it, so that a run whose process was killed can be told from a live one.
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("heartbeat", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # the Run, as JSON
    sa.Column("definition", sa.LargeBinary, nullable=False),  # the eval's file, as JSON
    sa.Column("case_ids", sa.LargeBinary, nullable=False),  # in the file's order, as JSON
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("run", sa.Integer, sa.ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),  # among the run's plays
    sa.Column("case_id", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    # Digests of what the case asked of the target, and of what it expected.
    sa.Column("played", sa.Text, nullable=False),
    sa.Column("judged", sa.Text, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # the Result, as JSON
)

verdicts = sa.Table(
    "verdicts",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

traces = sa.Table(
    "traces",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),  # rises with time
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),  # of the body
    sa.Column("body", sa.LargeBinary, nullable=False),  # the Recording, as JSON
)

spans = sa.Table(
    "spans",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # of the trace that is built from them
    sa.Column("trace_id", sa.Text, nullable=False, index=True),  # as the spans give it
    sa.Column("expires", sa.Double, index=True),  # set while they make no trace
    sa.Column("body", sa.LargeBinary, nullable=False),  # the SpanSet, as JSON
)

reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),  # rises with time
    sa.Column("body", sa.LargeBinary, nullable=False),  # the ReviewRecord, as JSON
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("folder", sa.Text, nullable=False),
    sa.Column("concurrency", sa.Integer),
    sa.Column("errand", sa.Text),
    sa.Column("heartbeat", sa.Double, nullable=False),  # by the database's clock
)

# The next three hold background runs that have not ended. See jobs/.
orders = sa.Table(
    "orders",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("errand", sa.Text, nullable=False),
    sa.Column("run", sa.Text),
    sa.Column("placed", sa.Double, nullable=False),
    sa.Column("total", sa.Integer, nullable=False),
    sa.Column("claimed", sa.Integer, nullable=False),  # the positions below it are handed out
    sa.Column("note", sa.Text),
    sa.Column("body", sa.LargeBinary, nullable=False),  # the Order, as JSON
    sa.Column("outset", sa.LargeBinary),  # the Outset, as JSON: large, and seldom read
)

shifts = sa.Table(
    "shifts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("order", sa.Text, sa.ForeignKey("orders.id", ondelete="CASCADE"), nullable=False),
    sa.Column("worker", sa.Text, nullable=False),
    sa.Column("refusal", sa.Text),
    sa.Column("shares", sa.LargeBinary),  # requests in flight by model, as JSON
)

batches = sa.Table(
    "batches",
    metadata,
    sa.Column("order", sa.Text, sa.ForeignKey("orders.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("start", sa.Integer, primary_key=True),
    sa.Column("stop", sa.Integer, nullable=False),
    sa.Column("shift", sa.Text, sa.ForeignKey("shifts.id", ondelete="SET NULL")),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("password", sa.Text),  # an Argon2 hash. Without one, only tokens work
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    sa.Column("label", sa.Text),  # none for a browser's log-in
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("expires", sa.Double),
)

months = sa.Table(
    "months",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),  # 2026-01
    sa.Column("used", sa.Integer, nullable=False),  # simulations started under a quota
    sa.Column("conversations", sa.Integer),  # that set its tier
)

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("routine", sa.Text, primary_key=True),
    sa.Column("schedule", sa.Text, primary_key=True),  # its cron and time zone
    sa.Column("reached", sa.Text, nullable=False),  # no slot up to this one is owed
)

firings = sa.Table(
    "firings",
    metadata,
    sa.Column("routine", sa.Text, primary_key=True),
    sa.Column("slot", sa.Text, primary_key=True),
    sa.Column("time", sa.Double, nullable=False, index=True),
    sa.Column("runs", sa.Text, nullable=False),  # their ids, with spaces between
    sa.Column("fault", sa.Text),
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("due", sa.Double, index=True),  # none once it is sent or given up
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("fault", sa.Text),
    sa.Column("body", sa.LargeBinary, nullable=False),  # the Bulletin, as JSON
)

# Alembic's own table, so that a new or current history opens without importing Alembic.
version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)
