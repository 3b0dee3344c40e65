"""Operations on stored traces."""
