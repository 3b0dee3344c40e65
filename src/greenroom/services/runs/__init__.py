"""Operations that start, execute and finalize runs."""
