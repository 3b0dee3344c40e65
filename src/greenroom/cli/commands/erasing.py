"""Commands that delete from the history."""

from typing import TYPE_CHECKING

import click

from greenroom.cli.base import command
from greenroom.cli.session import Session
from greenroom.spec.controls import visible

if TYPE_CHECKING:
    from greenroom.services.admin.customer_search import Match
    from greenroom.services.admin.retention import Erased

_MAX_PRINTED_MATCHES = 50
_yes = click.option("--yes", is_flag=True, help="Delete. Otherwise it is a dry run.")


@command()
@click.option("--days", type=click.IntRange(0, 36_500), required=True, help="Keep this many.")
@_yes
def prune(session: Session, days: int, yes: bool) -> None:
    """Delete old runs and traces, but for each eval's baseline."""
    from greenroom.services.admin import retention

    _report(session, retention.prune(session.workspace, days, yes))


@command()
@click.argument("text")
@_yes
def forget(session: Session, text: str, yes: bool) -> None:
    """Delete every trace and result that mentions a customer's address, id or name."""
    from greenroom.services.admin import retention

    def print_matches(matches: list["Match"]) -> None:
        if not session.as_json:
            # Deleted matches cannot be listed afterwards.
            max_count = len(matches) if yes else _MAX_PRINTED_MATCHES
            session.console.print(_format_matches(matches, max_count))

    _report(session, retention.forget_customer(session.workspace, text, yes, print_matches))


def _report(session: Session, erased: "Erased") -> None:
    lines = []
    if erased.traces or erased.runs or erased.results or erased.matches:
        lines += [
            f"Traces: {erased.traces:,}. Whole runs: {erased.runs:,}. "
            f"Results of other runs: {erased.results:,}.",
            "Deleted." if erased.done else "Add --yes to delete them.",
        ]
    else:
        lines.append("No trace or run matches.")
    session.answer(erased, [*lines, erased.warning] if erased.warning else lines)


def _format_matches(matches: list["Match"], max_count: int) -> list[str]:
    lines = []
    for match in matches[:max_count]:
        location = f" in run {match.run}" if match.run else ""
        lines.append(visible(f"{match.kind} {match.id}{location}: {match.excerpt}"))
    if hidden_count := len(matches) - len(lines):
        lines.append(f"And {hidden_count:,} more matches. --json lists more.")
    return lines
