"""Functions that render runs and results."""
