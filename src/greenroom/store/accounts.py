"""Users and their tokens. Neither a password nor a token is kept, only what can recognise it."""

import secrets
import time
from functools import cache
from typing import Any

import sqlalchemy as sa

from greenroom.spec.extras import require_extra
from greenroom.spec.fingerprints import compute_token_digest
from greenroom.spec.people import Caller, Role
from greenroom.store.database import Database
from greenroom.store.tables import tokens, users


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def users(self) -> list[Caller]:
        query = sa.select(users.c.name, users.c.role).order_by(users.c.name)
        return [Caller(*row) for row in self._rows(query)]

    def add(self, name: str, role: Role, password: str | None) -> bool:
        row = {"name": name, "role": role, "password": password and _hasher().hash(password)}
        return bool(
            self._rows(self._database.insert_new(users).values(row).returning(users.c.name))
        )

    def change(self, name: str, role: Role, password: str | None) -> None:
        changes = {"role": role} | ({"password": _hasher().hash(password)} if password else {})
        with self._database.begin() as connection:
            connection.execute(users.update().where(users.c.name == name), changes)
            if password:  # whoever knew the old one is logged out
                log_ins = tokens.c.owner == name, tokens.c.label.is_(None)
                connection.execute(tokens.delete().where(*log_ins))

    def remove(self, name: str) -> None:
        self._rows(users.delete().where(users.c.name == name).returning(users.c.name))

    def has_password(self, name: str, password: str) -> bool:
        from argon2.exceptions import VerificationError

        rows = self._rows(sa.select(users.c.password).where(users.c.name == name))
        known = rows[0].password if rows else None
        try:
            # An unknown name takes as long as a known one.
            return bool(_hasher().verify(known or _decoy(), password) and known)
        except VerificationError:
            return False

    def issue(self, name: str, label: str | None, seconds: float | None) -> str:
        token, now = f"gr_{secrets.token_urlsafe(32)}", time.time()
        row = {"digest": digest_of(token), "owner": name, "label": label, "created": now}
        with self._database.begin() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires < now))
            connection.execute(tokens.insert(), row | {"expires": seconds and now + seconds})
        return token

    def holder(self, token: str) -> Caller | None:
        is_live = sa.or_(tokens.c.expires.is_(None), tokens.c.expires > time.time())
        query = sa.select(users.c.name, users.c.role).join_from(users, tokens)
        rows = self._rows(query.where(tokens.c.digest == digest_of(token), is_live))
        return Caller(*rows[0]) if rows else None

    def api_tokens(self) -> list[Any]:
        query = sa.select(tokens).where(tokens.c.label.is_not(None)).order_by(tokens.c.created)
        return self._rows(query)

    def revoke(self, digest: str) -> None:
        self._rows(tokens.delete().where(tokens.c.digest == digest).returning(tokens.c.owner))

    def _rows(self, statement: sa.Executable) -> list[Any]:
        with self._database.begin() as connection:
            return list(connection.execute(statement))


def digest_of(token: str) -> str:
    """A token is 256 random bits, so a quick hash is enough."""
    return compute_token_digest(token)


@cache
def _hasher() -> Any:
    require_extra("server", "argon2", "A password")
    from argon2 import PasswordHasher

    return PasswordHasher()


@cache
def _decoy() -> str:
    return str(_hasher().hash(secrets.token_hex()))
