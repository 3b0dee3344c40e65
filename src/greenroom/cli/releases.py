"""Releases as text."""

from collections.abc import Iterator

from click import style

from greenroom.cli.report import line_of, table
from greenroom.workspace.merging import Merge, Release
from greenroom.workspace.progress import EvalStatus, ReleaseStatus, Worry
from greenroom.workspace.wording import added_here, counts, some_of


def releases_table(releases: list[Release]) -> Iterator[str]:
    if not releases:
        yield "No releases yet. Start one with: greenroom release new NAME"
        return
    rows = [
        (line_of(r.name), f"{r.ahead:,}", f"{r.behind:,}", "checked out" * r.checked_out)
        for r in releases
    ]
    yield from table([("Release", "Unmerged commits", "Behind main", ""), *rows])


def status_report(status: ReleaseStatus) -> Iterator[str]:
    about = (
        f"{status.commit[:8]} | commits: {status.ahead:,} ahead of main, {status.behind:,} behind"
    )
    yield f"{style(line_of(status.release), bold=True)}  {style(about, dim=True)}"
    if status.files:
        rows = [(line_of(f.file), f.change, line_of(", ".join(f.authors))) for f in status.files]
        yield from ["", *table([("File", "Change", "By"), *rows])]
    if status.uncommitted:
        yield f"Not committed: {some_of(status.uncommitted)}"
    yield from ["", *table([("Eval", "Result", "Against main", ""), *map(_row, status.evals)])]
    yield from ["", style(status.progress, bold=True), *map(_concern, status.concerns)]


def merge_report(merge: Merge) -> Iterator[str]:
    yield from map(_concern, merge.concerns)
    yield from merge.notes
    if merge.merged:
        yield f"Merged {line_of(merge.release)} into main, which is at {merge.commit[:8]}."
    else:
        yield style("Not merged: `releases.gate` in main's greenroom.yaml forbids it.", fg="red")


def _row(one: EvalStatus) -> tuple[str, ...]:
    result = counts(one.run.summary) + ", stale" * one.stale if one.run else "not run"
    against = ""
    if change := one.comparison:
        against = f"{len(change.fixed):,} fixed, {len(change.broken):,} broken: {change.verdict}"
    return line_of(one.eval), result, against, added_here(one.added, one.added_cases)


def _concern(worry: Worry) -> str:
    text = ": ".join(filter(None, [worry.kind.capitalize(), worry.eval, worry.detail]))
    blocks = " This blocks the merge." * worry.blocks
    return style(f"{line_of(text).rstrip('.')}.{blocks}", fg="red" if blocks else "yellow")
