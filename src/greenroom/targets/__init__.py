"""One small adapter for each kind of thing under test."""
