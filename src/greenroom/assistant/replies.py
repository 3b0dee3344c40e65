"""An operation's result in words. Code writes them, so every figure is the history's own."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from click import unstyle

from greenroom.spec.run import Run
from greenroom.spec.spending import Estimate, dollars
from greenroom.workspace.explaining import explanation_lines
from greenroom.workspace.wording import counts, line_of, percent, some_of, verdict

_MOST_LINES = 120


def reply_lines(operation: str, result: Any) -> list[str]:
    lines = list(_REPLIES[operation](result)) if operation in _REPLIES else ["Done."]
    more = [f"And {len(lines) - _MOST_LINES:,} more."] if lines[_MOST_LINES:] else []
    return [line_of(unstyle(line), 600) for line in lines[:_MOST_LINES] + more] or [
        "There are none."
    ]


def cost_lines(estimates: list[Estimate]) -> Iterator[str]:
    for one in estimates:
        known = f"at least {dollars(one.known_cost)}" if one.known_cost else "unknown"
        cost = known if one.cost is None else f"about {dollars(one.cost)}"
        why = "; ".join(f"{role}: {of.unknown}" for role, of in one.roles.items() if of.unknown)
        yield line_of(f"{one.eval}: {one.plays:,} to play, cost {cost}{why and f' ({why})'}.")


def _run(run: Run) -> str:
    state = counts(run.summary) if run.state == "complete" else run.state
    return f"{run.eval}, run {run.id} on {run.release}: {state}{', stale' * run.stale}"


def _started(runs: list[Run]) -> Iterator[str]:
    return (f"Started {run.eval} as run {run.id}." for run in runs)


def _evals(rows: list[Any]) -> Iterator[str]:
    for row in rows:
        last = row.fault or (counts(row.last.summary) if row.last else "not run")
        yield f"{row.id or row.name}: {row.cases:,} cases, {last}"


def _comparison(found: Any) -> Iterator[str]:
    yield f"Run {found.b.id} against {found.a.id}: {found.verdict} (p = {found.p_value:.2g})."
    for name in ("broken", "fixed", "errored", "pending", "edited", "added", "removed"):
        if cases := getattr(found, name):
            yield f"{name.capitalize()}: {some_of(cases, 10)}"
    yield from found.warnings


def _status(status: Any) -> Iterator[str]:
    yield f"{status.release}: {status.progress}."
    yield from (f"{file.file} is {file.change}." for file in status.files)
    yield from (f"{worry.eval} {worry.kind}: {worry.detail}" for worry in status.concerns)


def _routines(found: Any) -> Iterator[str]:
    for one in found.routines:
        yield f"{one.name}: {one.fault or f'next on {one.next[0]:%A %d %B at %H:%M %Z}'}"
    yield from filter(None, [found.warning])


def _quota(use: Any) -> Iterator[str]:
    yield (
        "No quota is set."
        if use.limit is None
        else f"{use.remaining:,} of {use.limit:,} simulations are left until {use.resets}."
    )


def _added(done: Any) -> list[str]:
    return [f"Added {len(done.added):,} cases to {done.file}.", *done.notes]


_REPLIES: dict[str, Callable[[Any], Iterable[str]]] = {
    "add_cases": _added,
    "add_template": _added,
    "compare": _comparison,
    "create_release": lambda release: [f"Started the release {release.name}."],
    "draft_cases": lambda done: [f"Drafted {len(done.cases)} cases.", *done.notes, *done.concerns],
    "eval_overview": _evals,
    "explain_run": explanation_lines,
    "get_quota": _quota,
    "get_run": lambda run: [f"{run.eval}, run {run.id} on {run.release}:", *verdict(run)],
    "lint": lambda found: [
        *(f"{f.eval}: {f.cause} {f.fix}" for f in found.findings),
        *found.errors,
    ],
    "list_cases": lambda page: [
        f"{page.total:,} cases.",
        *(f"{r.id}: {r.opening}" for r in page.rows),
    ],
    "list_releases": lambda releases: (release.name for release in releases),
    "list_routines": _routines,
    "list_runs": lambda runs: map(_run, runs),
    "merge_release": lambda done: ["Merged." if done.merged else "The gate refused.", *done.notes],
    "release_status": _status,
    "rescore_run": lambda run: _started([run]),
    "resume_run": lambda run: _started([run]),
    "save_routine": _routines,
    "start_run": _started,
    "trends": lambda trends: (
        f"{one.eval}, oldest first: {', '.join(percent(point.pass_rate) for point in one.runs)}"
        for one in trends
    ),
}
