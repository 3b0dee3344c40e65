"""What is worth a notification, and the operations on the outbox."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from greenroom.reports.gate import describe_reason
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.extras import require_extra
from greenroom.spec.gate import decide_gate
from greenroom.spec.run import Run
from greenroom.spec.team import Event, channels
from greenroom.store.firings import Firing
from greenroom.store.outbox import Bulletin, Notification, Outbox
from greenroom.store.quota import OVER_QUOTA, Meter
from greenroom.workspace import courier, delivery
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import Count, operation
from greenroom.workspace.outcomes import outcome_of, routine_of
from greenroom.workspace.runs import faults
from greenroom.workspace.wording import cause, counts, line_of, percent, play_name

_NEAR = 0.8  # of the quota
_MOST_DETAILED = 5


class ChannelTest(Struct):
    channel: str
    fault: str | None


@operation("view")
def list_notifications(workspace: Workspace, limit: Count = 20) -> list[Notification]:
    """List the newest notifications, starting with those that have not been sent."""
    return Outbox(workspace.history).newest(limit)


@operation("publish")
def retry_notifications(workspace: Workspace) -> list[Notification]:
    """Try now to send every notification that has not been sent, and return those."""
    Outbox(workspace.history).hasten()
    return delivery.deliver(workspace)


@operation("publish")
def send_test_notification(workspace: Workspace, channel: str | None = None) -> list[ChannelTest]:
    """Send a test to one channel, or to all, and say how each went."""
    require_extra("server", "apprise", "a notification")
    if not (known := channels(workspace.settings.notifications)):
        raise UsageError("there are no channels. Add `notifications:` to greenroom.yaml on main.")
    if channel and channel not in known:
        raise UsageError(f"there is no channel of that name. {suggest(channel, known)}")
    test = Bulletin("Greenroom: a test", "Notifications reach this channel.")
    names = [channel] if channel else known
    return [ChannelTest(name, delivery.send(workspace, name, test)) for name in names]


def announce_run(workspace: Workspace, run: Run) -> None:
    routine, summary = routine_of(run), run.summary
    events: set[Event] = {"finished"} if run.ok else {"finished", "failed"}
    lines = [f"{counts(summary)}. Pass rate {percent(summary.pass_rate)}."]
    if routine:
        outcome = outcome_of(workspace, routine, run)
        lines.append(outcome.change)
        if outcome.regressed:
            events.add("regressed")
    if baseline := run.baseline:
        lines.append(f"Against run {baseline.run}: {len(baseline.broken):,} broken.")
        if baseline.broken:
            events.add("regressed")
    for violation in decide_gate([run]).violations:
        lines.append(f"It {describe_reason(violation.reason, run)}.")
    if OVER_QUOTA in (run.note or ""):
        lines.append(f"{OVER_QUOTA}.")
    lines.append(f"Run {run.id} on {line_of(run.release)}.")
    how = {0: "passed", 1: "failed", 3: "lacks verdicts"}.get(run.exit_status)
    how = how if run.state == "complete" else f"was {run.state}"
    how = "regressed" if "regressed" in events else how
    title = line_of(f"{run.eval} {how}{f' (routine {routine})' if routine else ''}")
    bulletin = Bulletin(f"Greenroom: {title}", "\n".join(lines), f"/runs/{run.id}")
    bulletin.tone = "success" if events == {"finished"} else "failure"
    subject = f"run {run.id} {run.finished}"  # one that is resumed ends again
    _post(workspace, subject, events, bulletin, _details(workspace, run), by_hand=not routine)
    if summary.conversations or summary.skipped:
        announce_quota(workspace)


def announce_misfire(workspace: Workspace, firing: Firing) -> None:
    title = f"Greenroom: routine {line_of(firing.routine)} could not start"
    bulletin = Bulletin(title, "`greenroom routine` says why.", tone="failure")
    subject = f"routine {firing.routine} {firing.slot}"
    _post(workspace, subject, {"failed"}, bulletin, iter([line_of(firing.fault, 500)]))


def announce_quota(workspace: Workspace) -> None:
    """Say once a month that the limit is near, and once that it is reached."""
    if not (workspace.settings.notifications and (quota := workspace.settings.quota)):
        return
    month = Meter(workspace.history, quota).read()
    if month.used >= _NEAR * month.limit:
        how = "reached" if month.used >= month.limit else "near"
        text = f"{month.used:,} of {month.limit:,} simulations used. It resets on {month.resets}."
        bulletin = Bulletin(
            f"Greenroom: the monthly simulation limit is {how}", text, "", "warning"
        )
        _post(workspace, f"quota {month.name} {month.limit} {how}", {"quota"}, bulletin, iter(()))


def _details(workspace: Workspace, run: Run) -> Iterator[str]:
    for result in faults(workspace, run, _MOST_DETAILED):
        yield f"{result.status} {play_name(result, run)}: {cause(result)}"
    if run.note:
        yield line_of(run.note, 500)


def _post(
    workspace: Workspace,
    subject: str,
    events: set[Event],
    bulletin: Bulletin,
    details: Iterator[str],
    by_hand: bool = False,
) -> None:
    wanting = {
        name: channel
        for name, channel in channels(workspace.settings.notifications).items()
        if channel.wants(events) and not (by_hand and channel.only_routines)
    }
    extra = list(details) if any(channel.details for channel in wanting.values()) else []
    detailed = replace(bulletin, text="\n".join([bulletin.text, *extra]))
    outbox = Outbox(workspace.history)
    added = [
        outbox.add(subject, n, detailed if c.details else bulletin) for n, c in wanting.items()
    ]
    if any(added):
        courier.delivery_process.trigger_delivery(workspace.home.root)
