"""Commands for routines, notifications and the quota."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.base import command, group, tags_option
from greenroom.cli.session import Session

if TYPE_CHECKING:
    from greenroom.store.outbox import Notification
    from greenroom.workspace.routines import Routines

routine = group("routine", "Evals that run on a schedule. Alone, it lists them.", "list")
notifications = group("notifications", "What was sent, and what failed. Alone, it lists.", "list")


@command()
def quota(session: Session) -> None:
    """Show this month's limit on simulations, and how much of it is used."""
    from greenroom.workspace.quota import get_quota

    use = get_quota(session.workspace)
    if use.limit is None:
        fix = "To set one, add to greenroom.yaml on main: quota: {simulations_per_month: 250}"
        session.answer(use, ["There is no quota, so simulations are not counted.", fix])
        return
    lines = [
        f"{use.used:,} of {use.limit:,} simulations used this month, {use.remaining:,} remaining.",
        f"It resets on {use.resets} (UTC).",
    ]
    if use.conversations is not None:
        lines.append(f"The limit is the tier for {use.conversations:,} conversations in 30 days.")
    session.answer(use, lines)


@command("list", routine)
def list_routines(session: Session) -> None:
    """List the routines, with their next times and their last outcome."""
    from greenroom.workspace import routines

    found = routines.list_routines(session.workspace)
    session.answer(found, _routine_lines(found))


@command("add", routine)
@click.argument("name")
@click.argument("evals", nargs=-1, metavar="[EVAL]...")
@click.option("--cron", required=True, metavar="'M H D M W'", help="Such as '30 6 * * mon-fri'.")
@click.option("--timezone", default="UTC", metavar="ZONE", help="Such as Europe/Dublin [UTC].")
@tags_option
@click.option("--release", metavar="NAME", help="Run this release, not main.")
@click.option("--repeat", default=1, metavar="N", help="Play each case N times.")
@click.option("--language", "languages", multiple=True, metavar="L", help="The customer speaks it.")
@click.option(
    "--model", metavar="SPEC", help="local, openai:NAME, openai-responses:NAME or anthropic:NAME."
)
@click.option("--budget", type=float, metavar="USD", help="For each time, with a single eval.")
@click.option("--replace", is_flag=True, help="In place of the routine of this name.")
def add_routine(session: Session, name: str, replace: bool, **given: Any) -> None:
    """Add a routine to main's greenroom.yaml, for the named evals or else all."""
    from greenroom.spec.convert import build
    from greenroom.spec.team import Routine
    from greenroom.workspace import routines

    saved = routines.save_routine(session.workspace, name, build(Routine, given), replace)
    session.answer(saved, ["Saved in greenroom.yaml on main.", *_routine_lines(saved)])


@command("remove", routine)
@click.argument("name")
def remove_routine(session: Session, name: str) -> None:
    """Take a routine out of main's greenroom.yaml. Its runs stay."""
    from greenroom.workspace import routines

    routines.remove_routine(session.workspace, name)
    session.answer({"removed": name}, [f"Removed {name} from greenroom.yaml on main."])


@command("run", routine)
@click.argument("name")
def run_routine(session: Session, name: str) -> None:
    """Fire a routine now, in the background."""
    from greenroom.workspace import routines

    session.report_started(routines.run_routine(session.workspace, name))


@command("list", notifications)
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, metavar="N", help="[20]")
def list_notifications(session: Session, limit: int) -> None:
    """List the newest notifications, starting with those that have not been sent."""
    from greenroom.workspace import notifying

    found = notifying.list_notifications(session.workspace, limit)
    session.answer({"notifications": found}, _notification_lines(found, "No notifications yet."))


@command("retry", notifications)
def retry_notifications(session: Session) -> int:
    """Try now to send all that has not been sent."""
    from greenroom.workspace import notifying

    tried = notifying.retry_notifications(session.workspace)
    session.answer({"notifications": tried}, _notification_lines(tried, "Nothing is waiting."))
    return 3 if any(notification.fault for notification in tried) else 0


@command("test", notifications)
@click.argument("channel", required=False)
def send_test(session: Session, channel: str | None) -> int:
    """Send a test to one channel, or to all."""
    from greenroom.workspace import notifying
    from greenroom.workspace.wording import line_of

    tests = notifying.send_test_notification(session.workspace, channel)
    lines = (line_of(f"{test.channel}: {test.fault or 'sent'}") for test in tests)
    session.answer({"channels": tests}, lines)
    return 3 if any(test.fault for test in tests) else 0


def _routine_lines(found: "Routines") -> Iterator[str]:
    from greenroom.workspace.wording import counts, line_of

    if not found.routines:
        yield "No routines yet. Add one with: greenroom routine add nightly --cron '0 3 * * *'"
    for status in found.routines:
        spec, last = status.routine, status.last
        tags = f" tagged {', '.join(tags_)}" if (tags_ := spec.options.tags) else ""
        what = f"{', '.join(spec.eval_ids) or 'all evals'}{tags} on {spec.release or 'main'}"
        title = click.style(line_of(status.name), bold=True)
        yield f"{title}  {line_of(f'{spec.cron} ({spec.timezone}), {what}')}"
        times = ", ".join(f"{time:%a %Y-%m-%d %H:%M %Z}" for time in status.next)
        yield f"  next  {times or line_of(f'never: {status.fault}')}"
        if last:
            how = (
                f", could not start: {last.fault}" if last.fault else ", starting" * (not last.runs)
            )
            yield f"  last  {last.time.astimezone():%a %Y-%m-%d %H:%M %Z}{line_of(how)}"
        for outcome in status.runs:
            run = outcome.run
            about = f"{line_of(run.eval)}, run {run.id}, {run.state}: {counts(run.summary)}."
            yield f"        {about} {outcome.change}"
    if found.warning:
        yield click.style(found.warning, fg="yellow")


def _notification_lines(found: "list[Notification]", if_none: str) -> Iterator[str]:
    from greenroom.cli.report import table
    from greenroom.workspace.wording import line_of

    rows = [
        (
            f"{n.created.astimezone():%Y-%m-%d %H:%M}",
            *map(line_of, (n.channel, n.state, n.attempts, n.bulletin.title, n.fault or "")),
        )
        for n in found
    ]
    header = ("Written", "Channel", "State", "Attempts", "Title", "Fault")
    yield from table([header, *rows]) if rows else [if_none]
    if any(notification.state != "sent" for notification in found):
        yield "A worker retries what is waiting. To try all now: greenroom notifications retry"
