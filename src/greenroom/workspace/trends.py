"""How an eval and its cases have fared over time."""

from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from msgspec import Struct

from greenroom.services.runs.latest import is_complete
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import Count, operation


class Point(Struct):
    run: str
    started: datetime
    commit: str | None
    pass_rate: float
    interval: tuple[float, float]
    models: dict[str, list[str]]  # by role, as the providers reported them


class Drift(Struct):
    """Verdicts that changed between two runs of the same code on the same eval."""

    before: str
    after: str
    cases: list[str]
    model_changes: list[str]


class Trend(Struct):
    eval: str
    runs: list[Point]  # oldest first
    cases: dict[str, list[str | None]]  # each one's status in those runs
    drift: list[Drift]


@operation("view")
def trends(
    workspace: Workspace, eval: str | None = None, limit: Count = 15, every_case: bool = True
) -> list[Trend]:
    """Return the trend of one eval, or of each, over its last complete runs.

    Without `every_case`, it reads only the first 500 of those that failed in some runs but not all.
    """
    by_eval: dict[str, list[Run]] = defaultdict(list)
    for run in workspace.history.runs(eval, release=workspace.release_name):
        if is_complete(run):
            by_eval[run.eval].append(run)
    for id, runs in by_eval.items():  # a few cases, or another target, would look like a change
        by_eval[id] = ([run for run in runs if run.is_usual] or runs)[:limit][::-1]
    if eval and not by_eval:
        raise UsageError(f"'{eval}' has no complete run. See `greenroom runs`.")
    return [
        _trend(workspace, runs, None if every_case else _unsteady(workspace, runs))
        for _, runs in sorted(by_eval.items())
    ]


def _unsteady(workspace: Workspace, runs: list[Run]) -> list[str]:
    """Drift comes first, and the latest before the earlier."""
    failed = {run.id: workspace.history.failed_cases(run.id) for run in runs}
    pairs = sorted(pairwise(reversed(runs)), key=lambda pair: _setup(pair[0]) != _setup(pair[1]))
    changed = (case for a, b in pairs for case in sorted(failed[a.id] ^ failed[b.id]))
    return list(dict.fromkeys(changed))[:500]


def _trend(workspace: Workspace, runs: list[Run], only: list[str] | None) -> Trend:
    tables = {run.id: _cases_of(workspace, run, only) for run in runs}
    ids = dict.fromkeys(id for run in reversed(runs) for id in tables[run.id])
    cases = {id: [t[id][0] if id in t else None for t in tables.values()] for id in ids}
    drift = []
    for before, after in pairwise(runs):
        old, new = tables[before.id], tables[after.id]
        flipped = [
            id
            for id, (status, definition) in new.items()
            if id in old and old[id][1] == definition and {old[id][0], status} == _OPPOSITE
        ]
        if flipped and _setup(before) == _setup(after):
            drift.append(Drift(before.id, after.id, flipped, _model_changes(before, after)))
    points = [
        Point(r.id, r.started, r.commit, r.summary.pass_rate, r.summary.interval, _models(r))
        for r in runs
    ]
    return Trend(runs[0].eval, points, cases, drift)


_OPPOSITE = {"passed", "failed"}


def _cases_of(workspace: Workspace, run: Run, only: list[str] | None) -> dict[str, tuple[str, str]]:
    """Return each case's status over all of its plays, and a digest of its definition."""
    found: dict[str, tuple[str, str]] = {}
    for row in workspace.history.fingerprints(run.id, only):
        if row.status == "skipped":
            continue
        status = found[row.case_id][0] if row.case_id in found else row.status
        found[row.case_id] = (
            row.status if status == row.status else "mixed",
            row.played + row.judged,
        )
    return found


def _setup(run: Run) -> object:
    files = run.files | run.basis.meanings | run.basis.nearby
    return files, run.basis.agent, run.target, run.target_version, run.models, run.options.languages


def _models(run: Run) -> dict[str, list[str]]:
    return {role: sorted(spent.models) for role, spent in (run.summary.usage or {}).items()}


def _model_changes(before: Run, after: Run) -> list[str]:
    old, new = _models(before), _models(after)
    return [
        f"{role}: {', '.join(old[role])} became {', '.join(new[role])}"
        for role in new
        if old.get(role) and new[role] and old[role] != new[role]
    ]
