"""Operations that compare runs and apply baselines."""
