"""Plain data and its rules: evals, traces, results, JSON values and the error types."""
