"""Commands for a team: the server, and who may use it."""

import sys
from typing import Any

import click

from greenroom.cli.base import command, group
from greenroom.cli.session import Session

user = group("user", "Accounts and API tokens.")
_ROLE = click.Choice(["view", "propose", "publish"])
_password = click.option(
    "--password", "asks", is_flag=True, help="Ask for a password, or read it from stdin."
)


def _typed_password(asks: bool) -> str | None:
    """It is never an argument, which other users of the machine could read."""
    if asks and sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n") if asks else None


@command()
@click.option("--port", type=click.IntRange(0, 65535), default=8642, metavar="N", help="[8642]")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs accounts [127.0.0.1].")
@click.option("--url", metavar="URL", help="The address at which people reach it, behind a proxy.")
@click.option("--worker/--no-worker", default=True, help="Play runs in this process too.")
def serve(session: Session, **given: Any) -> None:
    """Serve the pages, the REST API and the receiver of traces."""
    from greenroom.spec.extras import require_extra

    require_extra("server", "uvicorn", "serve")
    from greenroom.web.server import serve

    def announce(link: str) -> None:
        session.answer({"url": link}, [f"Greenroom is at {link}"])

    serve(session.workspace, announce, **given)


@command("add", user)
@click.argument("name")
@click.option("--role", type=_ROLE, default="view", help="[view]")
@_password
def add_user(session: Session, name: str, role: Any, asks: bool) -> None:
    """Make an account. Without --password it can only use tokens."""
    from greenroom.workspace import team

    made = team.add_user(session.workspace, name, role, _typed_password(asks))
    session.answer({"users": [made]}, [f"Added {made.name}, who may {made.role}."])


@command("set", user)
@click.argument("name")
@click.option("--role", type=_ROLE)
@_password
def change_user(session: Session, name: str, role: Any, asks: bool) -> None:
    """Give an account another role or password."""
    from greenroom.workspace import team

    made = team.change_user(session.workspace, name, role, _typed_password(asks))
    session.answer({"users": [made]}, [f"Saved {made.name}, who may {made.role}."])


@command("remove", user)
@click.argument("name")
def remove_user(session: Session, name: str) -> None:
    """Delete an account and its tokens."""
    from greenroom.workspace import team

    gone = team.remove_user(session.workspace, name)
    session.answer({"users": [gone]}, [f"Removed {gone.name}."])


@command("list", user)
def list_users(session: Session) -> None:
    """List the accounts and their tokens."""
    from greenroom.cli.report import table
    from greenroom.workspace import team
    from greenroom.workspace.wording import line_of

    users, tokens = team.list_users(session.workspace), team.list_tokens(session.workspace)
    rows = [
        (
            u.name,
            u.role,
            line_of(", ".join(f"{t.id} {t.label}".strip() for t in tokens if t.user == u.name)),
        )
        for u in users
    ]
    lines = table([("User", "Role", "Tokens"), *rows]) if rows else ["No accounts yet."]
    session.answer({"users": users, "tokens": tokens}, lines)


@command("token", user)
@click.argument("name")
@click.option("--label", default="", help="What it is for.")
@click.option("--days", type=click.IntRange(1, 3650), metavar="N", help="Until it expires.")
def create_token(session: Session, name: str, label: str, days: int | None) -> None:
    """Make an API token with a user's role, and print it once."""
    from greenroom.workspace import team

    token = team.create_token(session.workspace, name, label, days)
    session.answer({"token": token.secret, "id": token.id}, [str(token.secret)])


@command("revoke", user)
@click.argument("id")
def revoke_token(session: Session, id: str) -> None:
    """End an API token, by the id that `user list` shows."""
    from greenroom.workspace import team

    team.revoke_token(session.workspace, id)
    session.answer({"revoked": id}, [f"Revoked {id}."])
