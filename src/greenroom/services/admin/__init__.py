"""Operations on accounts, connections and data retention."""
