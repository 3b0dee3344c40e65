"""Operations that read and edit evals."""
