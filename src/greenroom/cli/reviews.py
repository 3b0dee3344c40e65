"""The review queue at a keyboard, and what reviews and history show."""

import sys
from collections.abc import Iterator

import click
from click import style

from greenroom.cli.report import table
from greenroom.cli.session import Session
from greenroom.services.reviews.calibration import Calibration
from greenroom.services.reviews.queue import Item, ReviewConflictError, record_answer
from greenroom.spec.run import Run
from greenroom.workspace.trends import Trend
from greenroom.workspace.wording import counts, line_of, percent, result_report

_POOR_REASONS = (
    "wrong content",
    "no clarifying question",
    "content misapplied",
    "tone",
    "length",
    "language",
)
_SYMBOLS = {"passed": "+", "failed": "x", "errored": "!", "pending": "?", "mixed": "~", None: " "}
_MOST_CASES = 30


def work_through(session: Session, run: Run, items: list[Item]) -> None:
    """Ask each item in turn. Every answer is saved as it is given."""
    say = session.console.print
    if not items:
        say([f"Nothing in run {run.id} waits for a person. Check the judge with --sample 20."])
        return
    at, note = 0, ""
    while at < len(items):
        item = items[at]
        keys = {str(number): answer for number, answer in enumerate(item.answers, 1)}
        if item.verdict:
            keys |= {"a": "agree"} | ({"d": "disagree"} if len(item.answers) == 2 else {})
        moves = {"n": "note", "s": "skip", "b": "back", "q": "quit"}
        if not note:
            say(["", *result_report(item.result, run, detailed=True), ""])
            say([style(line_of(f"{at + 1}/{len(items)} {item.check}: {item.question}"), bold=True)])
            if item.review:
                say(
                    [line_of(f"{item.review.author} says {item.review.answer}. Yours replaces it.")]
                )
        say(["  ".join(line_of(f"[{key}] {what}") for key, what in (keys | moves).items())])
        while (key := _key()) not in keys | moves:
            say([f"Press one of: {' '.join(keys | moves)}"])
        if key == "q":
            break
        if key == "n":
            note = _line(session, "Note:")
            continue
        if keys.get(key) == "Poor" and not note:
            note = _reason(session)
        if key in keys:
            shown_author = item.review.author if item.review else ""
            try:
                record_answer(session.workspace, run, item.id, keys[key], note, shown_author)
            except ReviewConflictError as error:  # answered after the queue was listed
                say([line_of(str(error))])
        at, note = max(0, at - 1) if key == "b" else at + 1, ""
    say(["", f"Run {run.id}: {counts(run.summary)}."])


def _key() -> str:
    typed = click.getchar() if sys.stdin.isatty() else sys.stdin.readline() or "q"
    return typed.strip().lower()


def _line(session: Session, prompt: str) -> str:
    session.console.print([prompt])
    return sys.stdin.readline().strip()


def _reason(session: Session) -> str:
    menu = {str(number): reason for number, reason in enumerate(_POOR_REASONS, 1)}
    listed = "  ".join(f"[{key}] {reason}" for key, reason in menu.items())
    typed = _line(session, f"Why? {listed}, or your own words, then Enter:")
    return menu.get(typed) or typed or "other"


def calibration_report(found: Calibration) -> Iterator[str]:
    if not found.judges and not found.corrected:
        yield "No judge's verdict has been reviewed. Start with: greenroom review --sample 20"
        return
    rows = [
        (
            f"  {line_of(a.criterion)[:60]}" if a.criterion else line_of(a.model),
            f"{a.decided:,}/{a.total:,}",
            percent(a.agreement),
            "-" if a.kappa is None else f"{a.kappa:.2f}",
            f"{a.false_passes:,} ({percent(a.false_pass_rate)})",
            f"{a.false_fails:,} ({percent(a.false_fail_rate)})",
        )
        for a in found.judges
    ]
    yield from table(
        [("Judge", "Decided", "Agrees", "Kappa", "False passes", "False fails"), *rows]
    )
    if found.errors:
        yield f"The judge gave no verdict on {found.errors:,} rows. See: greenroom show last"
    for fix in found.corrected:
        low, high = map(percent, fix.interval)
        yield (
            f"{line_of(fix.eval)}, run {fix.run}: the checks pass {percent(fix.judged_rate)}. "
            f"Going by {fix.sample:,} random results, people would pass {percent(fix.pass_rate)} "
            f"(95% interval {low} to {high})."
        )


def trend_report(trend: Trend, detailed: bool) -> Iterator[str]:
    rates = " ".join(percent(point.pass_rate) for point in trend.runs)
    yield f"{style(line_of(trend.eval), bold=True)}  {rates}"
    uneven = [(id, s) for id, s in trend.cases.items() if set(s) - {"passed", None}]
    if detailed and uneven:
        rows = [
            (line_of(id), "".join(map(_SYMBOLS.__getitem__, s))) for id, s in uneven[:_MOST_CASES]
        ]
        legend = "Oldest first: + passed, x failed, ! errored, ? pending, ~ mixed"
        yield from table([("Case", legend), *rows], "  ")
        more = f" {len(uneven) - len(rows):,} more did not." if uneven[_MOST_CASES:] else ""
        yield f"  {len(trend.cases) - len(uneven):,} always passed.{more}"
    points = {point.run: point for point in trend.runs}
    for drift in trend.drift:
        more = f" and {len(drift.cases) - 5:,} more" if drift.cases[5:] else ""
        reported = "; ".join(f"{r}: {', '.join(m)}" for r, m in points[drift.after].models.items())
        same = f"No model's version changed ({reported})" if reported else "No model was reported"
        yield style(
            line_of(
                f"  Drift from run {drift.before} to {drift.after}, with the same code and eval: "
                f"{', '.join(drift.cases[:5])}{more}. {'; '.join(drift.model_changes) or same}."
            ),
            fg="yellow",
        )
