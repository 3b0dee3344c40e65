"""Operations on human reviews."""
