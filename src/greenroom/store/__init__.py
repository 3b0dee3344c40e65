"""The history: runs, their results and cached verdicts, in SQLite or PostgreSQL."""
