"""Other tools' formats, turned into cases and traces."""
