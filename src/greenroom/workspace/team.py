"""Operations on accounts and API tokens."""

import re
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.people import Caller, Role
from greenroom.store.accounts import Accounts, digest_of
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation

LOG_IN_SECONDS = 14 * 86400
_SHORTEST_PASSWORD = 10
_NAME = re.compile(r"\w[\w.@+ -]{0,99}(?<! )")


class Token(Struct):
    id: str
    user: str
    label: str
    created: datetime
    expires: datetime | None
    secret: str | None = None  # given once, when it is made


def accounts(workspace: Workspace) -> Accounts:
    return Accounts(workspace.history.database)


def log_in(workspace: Workspace, name: str, password: str) -> str | None:
    """Return a token for a browser, if the password is right."""
    if not _NAME.fullmatch(name) or not accounts(workspace).has_password(name, password):
        return None
    return accounts(workspace).issue(name, None, LOG_IN_SECONDS)


def log_out(workspace: Workspace, token: str) -> None:
    accounts(workspace).revoke(digest_of(token))


@operation("view")
def who_am_i(workspace: Workspace) -> Caller:
    """Return the caller's name and role."""
    return Caller(workspace.author, workspace.caller.role)


@operation("view")
def list_users(workspace: Workspace) -> list[Caller]:
    """List the accounts and their roles."""
    return accounts(workspace).users()


@operation("publish")
def add_user(
    workspace: Workspace, name: str, role: Role = "view", password: str | None = None
) -> Caller:
    """Make an account. Without a password it can only use tokens."""
    if not _NAME.fullmatch(name):
        raise UsageError("a name has up to 100 letters, digits, spaces and . @ + -")
    _vet_password(password)
    for user in accounts(workspace).users():
        if user.name.casefold() == name.casefold():
            raise UsageError(f"there is a user '{user.name}' already.")
    if not accounts(workspace).add(name, role, password):
        raise UsageError(f"there is a user '{name}' already.")
    return Caller(name, role)


@operation("publish")
def change_user(
    workspace: Workspace, name: str, role: Role | None = None, password: str | None = None
) -> Caller:
    """Give an account another role or password."""
    user = _user(workspace, name)
    _vet_password(password)
    if role not in (None, "publish"):
        _keep_a_publisher(workspace, name)
    accounts(workspace).change(name, role or user.role, password)
    return Caller(name, role or user.role)


@operation("publish", destructive=True)
def remove_user(workspace: Workspace, name: str) -> Caller:
    """Delete an account and its tokens. What it did keeps its name."""
    user = _user(workspace, name)
    _keep_a_publisher(workspace, name)
    accounts(workspace).remove(name)
    return user


@operation("view")
def list_tokens(workspace: Workspace) -> list[Token]:
    """List your API tokens, or as a publisher everyone's."""
    caller = workspace.caller
    return [
        Token(
            row.digest[:12],
            row.owner,
            row.label,
            _time(row.created),
            row.expires and _time(row.expires),
        )
        for row in accounts(workspace).api_tokens()
        if caller.may("publish") or row.owner == caller.name
    ]


@operation("publish")
def create_token(
    workspace: Workspace,
    user: str,
    label: Annotated[str, Meta(max_length=100)] = "",
    days: Annotated[int, Meta(ge=1, le=3650)] | None = None,
) -> Token:
    """Make an API token with a user's role. Its secret is shown only now."""
    secret = accounts(workspace).issue(_user(workspace, user).name, label, days and days * 86400)
    token = next(token for token in list_tokens(workspace) if token.id == digest_of(secret)[:12])
    token.secret = secret
    return token


@operation("publish", destructive=True)
def revoke_token(workspace: Workspace, id: str) -> None:
    """End an API token at once."""
    if not (found := [row for row in accounts(workspace).api_tokens() if row.digest[:12] == id]):
        raise UsageError(f"there is no token '{id}'. See `greenroom user list`.")
    accounts(workspace).revoke(found[0].digest)


def _user(workspace: Workspace, name: str) -> Caller:
    users = {user.name: user for user in accounts(workspace).users()}
    if name not in users:
        raise UsageError(f"there is no user '{name}'. {suggest(name, users)}")
    return users[name]


def _vet_password(password: str | None) -> None:
    if password is not None and not _SHORTEST_PASSWORD <= len(password) <= 1000:
        raise UsageError(f"a password needs {_SHORTEST_PASSWORD} to 1,000 characters.")


def _keep_a_publisher(workspace: Workspace, leaving: str) -> None:
    """Whoever has the project's folder can always make another."""
    publishers = [user.name for user in accounts(workspace).users() if user.may("publish")]
    if workspace.caller.name and publishers == [leaving]:
        raise UsageError(f"{leaving} is the last publisher. Make another first.")


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
