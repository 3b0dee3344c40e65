"""Helper functions that do not depend on evals."""
