"""Commands for releases."""

import click

from greenroom.cli.base import command, group
from greenroom.cli.session import Session

release = group("release", "Draft changes on a git branch, test them, and merge them.")


@command("new", release)
@click.argument("name")
def new(session: Session, name: str) -> None:
    """Start a release from main. Your files stay as they are."""
    from greenroom.workspace.merging import create_release

    made = create_release(session.workspace, name)
    session.answer(made, [f"Started {name}. Check it out to edit it, or use --release {name}."])


@command("list", release)
def list_all(session: Session) -> None:
    """List the releases: every branch but main."""
    from greenroom.cli.releases import releases_table
    from greenroom.workspace.merging import list_releases

    found = list_releases(session.workspace)
    session.answer({"releases": found}, releases_table(found))


@command("status", release)
@click.argument("name", required=False)
def status(session: Session, name: str | None) -> None:
    """Show what a release changes, and how its evals compare with main's."""
    from greenroom.cli.releases import status_report
    from greenroom.workspace.progress import release_status

    found = release_status(session.workspace, name)
    session.answer(found, status_report(found))


@command("merge", release)
@click.argument("name")
@click.option("--commit", metavar="ID", help="Merge only if the release is still at this commit.")
def merge(session: Session, name: str, commit: str | None) -> int:
    """Merge a release into main, and say what is unrun, stale or worse."""
    from greenroom.cli.releases import merge_report
    from greenroom.workspace.merging import merge_release

    done = merge_release(session.workspace, name, commit)
    session.answer(done, merge_report(done))
    return 0 if done.merged else 1


@command("drop", release)
@click.argument("name")
@click.option("--force", is_flag=True, help="Even if it has work that main lacks.")
def drop(session: Session, name: str, force: bool) -> None:
    """Delete a release's branch. Its runs are kept."""
    from greenroom.workspace.merging import drop_release

    gone = drop_release(session.workspace, name, force)
    undo = f" Get its unmerged work back with: git branch {name} {gone.commit[:12]}"
    session.answer(gone, [f"Dropped {name}.{undo * bool(gone.ahead)}"])
