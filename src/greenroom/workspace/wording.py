"""Runs and results in words, the same for a terminal, a report file and pytest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from click import style, unstyle
from msgspec import UNSET

from greenroom.spec.controls import visible
from greenroom.spec.result import Result, Review, Score
from greenroom.spec.run import Baseline, Run, Summary
from greenroom.spec.spending import dollars
from greenroom.spec.trace import (
    Approval,
    Attribute,
    Call,
    Guardrail,
    Handoff,
    Message,
    RaisedException,
    Step,
    Unobserved,
    Usage,
)
from greenroom.spec.values import as_text
from greenroom.stats.rates import cases_needed

_COLOURS = {"passed": "green", "failed": "red", "errored": "magenta", "pending": "yellow"}
NOT_PASSED = ("failed", "errored", "pending")
_WIDTH = 300
_MOST_NAMED = 50
_AGAINST = {
    "broken": "Broken",
    "unsettled": "Passed before, no verdict now",
    "flaky": "Flaky before, not clearly worse",
    "unguarded": "No verdict in the baseline",
    "fixed": "Fixed",
    "added": "Added",
    "removed": "Removed",
    "edited": "Edited",
}


def line_of(value: Any, limit: int | None = None) -> str:
    """Show any value on one line, and say so when it is cut."""
    text = as_text(value)
    cut = f"… ({len(text) - limit:,} more characters)" if limit and len(text) > limit else ""
    return visible(text[:limit]).replace("\n", "\\n") + cut


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    # 99.9% must not read as all, nor 0.1% as none.
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.2%}"


def words(name: str | None) -> str:
    return (name or "none").replace("_", " ")


def counts(summary: Summary) -> str:
    others = (
        f", {count:,} {status}"
        for status in ("failed", "errored", "pending", "skipped")
        if (count := getattr(summary, status))
    )
    return f"{summary.passed:,}/{summary.total:,} passed{''.join(others)}"


def some_of(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return line_of(", ".join(names[:most])) + more


def added_here(is_new: bool, cases: list[str]) -> str:
    which = "" if is_new else f"{some_of(cases, 3)} "
    return f"{which}added in this release" if is_new or cases else ""


def verdict(run: Run, quote: Callable[[str], str] = str) -> Iterator[str]:
    """Say how a run came out, in lines whose names of files go through `quote`."""
    summary = run.summary
    low, high = map(percent, summary.interval)
    rate = f"Pass rate {percent(summary.pass_rate)} (95% interval {low} to {high})."
    yield f"{style(counts(summary), bold=True)}. {rate}"
    if run.options.repeat > 1:
        chances = (f"pass^{k} {percent(chance)}" for k, chance in summary.pass_k.items())
        yield f"Chance that k plays of a case all pass: {', '.join(chances)}."
    if summary.flaky:
        more = f" and {len(summary.flaky) - 10:,} more" if summary.flaky[10:] else ""
        yield f"Flaky: {line_of(', '.join(summary.flaky[:10]))}{more}."
    cases = summary.total // len(run.options.takes)
    if summary.pass_rate == 1 and cases < cases_needed(0.95):
        claims = (
            f"{cases_needed(c)} for {c:.0%}" for c in (0.9, 0.95, 0.99) if c > summary.interval[0]
        )
        yield (
            f"So few cases cannot rule out a true rate as low as {low}. "
            f"Cases that must all pass to show more: {', '.join(claims)}."
        )
    if summary.pending:
        yield f"Settle what is pending with: greenroom review {run.id}"
    gate = f"The gate of {run.min_pass_rate * 100:g}%"
    if run.state == "running":
        yield "Still running. What has no result yet counts as skipped."
    elif run.state != "complete":
        yield style(f"Incomplete: {run.state}. Go on with: greenroom resume {run.id}", fg="yellow")
    elif run.rate_status == 0 and run.stale:
        yield style(f"{gate} cannot be settled: the results are of earlier code.", fg="yellow")
    elif run.rate_status == 0:
        yield style(f"{gate} is met.", fg="green")
    elif run.rate_status == 1:
        yield style(f"{gate} is missed.", fg="red")
    else:
        yield style(f"{gate} cannot be settled: some results have no verdict.", fg="yellow")
    if run.baseline:
        yield from _against(run.baseline, run.state == "complete")
    if run.stale:
        yield f"Stale: {quote(some_of(run.changed))} changed since."


def _against(baseline: Baseline, is_complete: bool) -> Iterator[str]:
    cases = f"{baseline.compared:,} cases compared with the baseline"
    if baseline.broken:
        yield style(f"Regressions: {len(baseline.broken):,} of {cases}.", fg="red")
    elif baseline.unsettled or not is_complete:
        yield style("Regressions cannot be ruled out: verdicts are wanting.", fg="yellow")
    elif baseline.outdated:
        yield style("Regressions cannot be ruled out: the baseline is unreadable.", fg="yellow")
    elif baseline.is_conclusive:
        yield style(f"No regression in {cases}.", fg="green")
    else:
        yield style("No case has a verdict in the baseline, so none was compared.", fg="yellow")


def baseline_lines(baseline: Baseline, quote: Callable[[str], str] = line_of) -> Iterator[str]:
    older_runs = (
        f", with verdicts from {len(baseline.runs) - 1:,} more" if baseline.runs[1:] else ""
    )
    yield f"Baseline: run {quote(baseline.run)}{older_runs}"
    for name, title in _AGAINST.items():
        if cases := getattr(baseline, name):
            yield listed(title, cases, quote)
    for warning in baseline.warnings:
        yield f"Warning: {quote(warning)}"


def listed(title: str, cases: Sequence[str], quote: Callable[[str], str] = line_of) -> str:
    rest = len(cases) - _MOST_NAMED
    more = f" and {rest:,} more, which --json lists" if rest > 0 else ""
    return f"{title} ({len(cases):,}): {', '.join(map(quote, cases[:_MOST_NAMED]))}{more}"


def play_name(result: Result, run: Run) -> str:
    repeat = f" (repeat {result.repeat})" if run.options.repeat > 1 else ""
    language = f" [{result.language}]" if result.language else ""
    return line_of(f"{result.case}{language}{repeat}")


def cause(result: Result) -> str:
    """Say in a line why a result did not pass."""
    if result.error:
        return line_of(f"{result.error.source}: {result.error.message}", _WIDTH)
    verdict = False if result.status == "failed" else None
    reasons = [f"{s.label}: {s.settled_reason}" for s in result.scores if s.settled is verdict]
    usual = (
        (result.note or "never played") if result.status == "skipped" else "a person must decide"
    )
    return line_of("; ".join(reasons) or usual, _WIDTH)


def plain_report(result: Result, run: Run, detailed: bool, limit: int) -> str:
    """Return `result_report` without colours, and say so when it is cut."""
    text = unstyle("\n".join(result_report(result, run, detailed)))
    return (
        text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
    )


def result_report(result: Result, run: Run, detailed: bool) -> Iterator[str]:
    limit = None if detailed else _WIDTH
    status = style(result.status.upper(), fg=_COLOURS.get(result.status), bold=True)
    yield f"{status} {play_name(result, run)}"
    if result.status == "skipped":
        yield from [f"  {line_of(result.note)}"] if result.note else ()
        return
    if result.inputs != {}:
        yield f"  inputs    {line_of(result.inputs, limit)}"
    talk = result.conversation
    for step in result.trace:
        if detailed or (talk and isinstance(step, Message | Handoff | Guardrail | Approval)):
            yield f"  {step_line(step, limit)}"
    if talk and talk.ended:
        yield f"  outcome   {words(talk.outcome)} (ended: {words(talk.ended)})"
    for retry in talk.retries if talk and detailed else ():
        yield f"  retried   the customer, because {line_of(retry)}"
    if result.expected is not UNSET:
        yield f"  expected  {line_of(result.expected, limit)}"
    if result.unscored and result.error:
        yield f"  error     {result.error.source}: {line_of(result.error.message)}"
        if detailed and result.error.traceback:
            yield from (f"    {line_of(line)}" for line in result.error.traceback.splitlines())
    elif not talk:
        yield f"  actual    {line_of(result.output, limit)}"
    for score in result.scores:
        if detailed or not score.settled:
            yield from _score_lines(score)
    if card := result.scorecard:
        value = "no score" if card.value is None else f"{card.value:.2f}"
        about = f"{card.label}, version {card.version}"
        yield f"  quality   {line_of(f'{value} ({about}): {card.reason}')}"
        for mark in card.marks or () if detailed else ():
            yield " " * 12 + line_of(f"{mark.name}: {mark.rating or 'not rated'} ({mark.reason})")
            if mark.review:
                yield f"              {_review_line(mark.review)}"


def _review_line(review: Review) -> str:
    note = f": {review.note}" if review.note else ""
    return line_of(f"{review.author} says {review.answer} ({review.time:%Y-%m-%d}){note}")


def _score_lines(score: Score) -> Iterator[str]:
    status = {True: "passed", False: "failed", None: "errored" if score.error else "pending"}
    mark = style(f"{status[score.passed]:8}", fg=_COLOURS[status[score.passed]])
    value = "" if score.value in (None, 0, 1) else f" {min(score.value or 0, 0.99):.2f}"
    cached = " (cached)" if score.cached else ""
    yield f"  {mark}  {line_of(score.label)}{value}: {line_of(score.reason)}{cached}"
    if review := score.review:
        yield f"            {_review_line(review)}"
    if score.evidence:
        yield f"            evidence: {line_of(score.evidence)}"


def _call_text(call: Usage) -> str:
    sent, written = ("unknown" if n is None else n for n in (call.input_tokens, call.output_tokens))
    cost = (
        "" if call.cost is None else f", {dollars(call.cost)}{' at list price' * call.list_price}"
    )
    return f"{call.model}, tokens: {sent} in, {written} out{cost}"


def step_line(step: Step, limit: int | None = None) -> str:
    if isinstance(step, Message):
        speaker = {"user": "customer", "assistant": "agent"}.get(step.role, step.role)
        return f"{line_of(speaker):8}  {line_of(step.content, limit)}"
    if isinstance(step, Handoff):
        text = f"to {step}"
    elif isinstance(step, Attribute):
        text = f"{step.name} = {as_text(step.value)}"
    elif isinstance(step, Guardrail | Approval | RaisedException | Unobserved):
        text = str(step)
    elif isinstance(step, Call):
        answer = "" if step.output is UNSET else f" -> {as_text(step.output)}"
        ending = f" raised {step.error}" if step.error else answer
        stand_in = " (simulated)" if step.simulated else " (mocked)" if step.mocked else ""
        # A procedure's arguments and answer are the conversation, which is shown already.
        given = "" if step.args is UNSET else f" {as_text(step.args)}"
        detail = f"{given}{ending}" if step.error or step.kind != "procedure" else ""
        text = f"{'  ' * len(step.within)}{step.name}{detail}{stand_in}"
    else:
        text = _call_text(step)
    return style(f"{step.kind:9} {line_of(text)}", dim=True)
