"""The user's files: evals, their data, settings, code and git."""
