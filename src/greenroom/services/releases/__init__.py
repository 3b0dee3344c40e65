"""Operations on releases."""
