"""Operations, grouped by feature."""
