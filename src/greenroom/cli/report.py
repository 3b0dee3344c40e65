"""Runs and results as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from click import style, unstyle

from greenroom.cli.spending import usage_lines, usage_rows
from greenroom.spec.result import Result
from greenroom.spec.run import CheckSummary, Run, Summary
from greenroom.workspace.wording import (
    baseline_lines,
    counts,
    line_of,
    percent,
    result_report,
    step_line,
    verdict,
    words,
)

__all__ = ["counts", "line_of", "percent", "run_report", "runs_table", "step_line", "table"]

_MOST_CLASSES = 12


def table(rows: Sequence[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Align columns, under a dim header."""
    widths = [max(len(unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = (cell + " " * (w - len(unstyle(cell))) for cell, w in zip(row, widths, strict=True))
        line = indent + "  ".join(cells).rstrip()
        yield line if number else style(line, dim=True)


def run_report(run: Run, shown: Iterable[Result], detailed: bool, hidden: int) -> Iterator[str]:
    parts = [run.node and f"node {run.node}", run.procedure and f"procedure {run.procedure}"]
    subject = " ".join(filter(None, [run.target or "recorded", *parts]))
    subject += f" | release {run.release}" * (run.release != "main")
    title = style(line_of(run.name or run.eval), bold=True)
    yield f"{title}  {style(line_of(f'{run.eval} | {subject} | run {run.id}'), dim=True)}"
    for result in shown:
        yield ""
        yield from result_report(result, run, detailed)
    if hidden > 0:
        yield f"\n… and {hidden:,} more. See them all with: greenroom show {run.id}"
    for check in run.summary.checks:
        yield from _label_report(check)
    if run.summary.checks:
        yield ""
        yield from table([("Check", "Mean", "Passed", ""), *map(_check_row, run.summary.checks)])
    # A recorded answer has no target to time.
    usage = {role: used for role, used in run.summary.usage.items() if run.target or used.calls}
    if rows := usage_rows(usage):
        yield ""
        yield from table(rows)
    yield ""
    yield from usage_lines(usage)
    yield from _beside_the_verdict(run.summary)
    if run.baseline:
        yield from baseline_lines(run.baseline)
    yield from verdict(run)
    if run.note:
        yield f"Note: {line_of(run.note)}"


def _beside_the_verdict(summary: Summary) -> Iterator[str]:
    if card := summary.scorecard:
        label, mean, passed, gap = _check_row(card)
        yield f"Quality ({label}): mean {mean}, {passed} reach the pass mark{gap and f', {gap}'}."
    if talks := summary.conversations:
        outcomes, endings = (
            ", ".join(f"{count:,} {words(key)}" for key, count in tally.items()) or "none"
            for tally in (talks.outcomes, talks.endings)
        )
        yield f"Outcomes: {outcomes}. Endings: {endings}."
        yield f"Customer retries: {talks.retries:,} in {talks.turns:,} turns."
    for language, part in (summary.languages or {}).items():
        yield f"{language}: {counts(part)}"


def _check_row(check: CheckSummary) -> tuple[str, ...]:
    mean = "-" if check.mean is None else f"{min(check.mean, 0.99) if check.mean < 1 else 1:.2f}"
    gap = f"{check.scored:,} of {check.total:,} scored" if check.scored < check.total else ""
    return line_of(check.check), mean, f"{check.passed:,}/{check.total:,}", gap


def _label_report(check: CheckSummary) -> Iterator[str]:
    if not check.classes:
        return
    classes = check.classes
    if len(classes) > _MOST_CLASSES:
        classes = sorted(classes, key=lambda label: label.recall or 0)[:_MOST_CLASSES]
    rows = [
        (line_of(label.name), str(label.support), percent(label.precision), percent(label.recall))
        for label in classes
    ]
    yield ""
    yield from table([(f"Label ({line_of(check.check)})", "Cases", "Precision", "Recall"), *rows])
    if len(classes) < len(check.classes):
        yield f"These have the lowest recall of {len(check.classes)} labels. --json has them all."
    if check.confusions:
        mix_ups = (f"{c.expected} taken for {c.actual} ({c.count})" for c in check.confusions[:5])
        yield f"Confused: {line_of(', '.join(mix_ups))}"


def runs_table(runs: list[Run]) -> Iterator[str]:
    if not runs:
        yield "No runs yet. Make one with: greenroom run"
        return
    rows = [
        (
            run.id,
            f"{run.started.astimezone():%Y-%m-%d %H:%M}",
            line_of(f"{run.eval} on {run.target}" if run.options.target else run.eval),
            line_of(run.release),
            run.state + ", stale" * run.stale,
            counts(run.summary),
            (run.commit or "")[:8],
            line_of(run.author),
        )
        for run in runs
    ]
    yield from table(
        [("Run", "Started", "Eval", "Release", "State", "Result", "Commit", "By"), *rows]
    )
