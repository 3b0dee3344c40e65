"""Which runs supply the verdicts of a baseline that is `last` or a release, and in what order."""

import heapq
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.project.branches import MAIN
from greenroom.services.analysis.renamed_evals import find_previous_eval_id_in_history
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Options, Run
from greenroom.store.history import History
from greenroom.store.run_index import iter_runs_by_heartbeat
from greenroom.workspace.base import Workspace
from greenroom.workspace.sides import incompleteness

LAST = "last"
_RESCORE_OFFSET_SECONDS = 0.001


class Rank(IntEnum):
    """How closely a verdict's run resembles the gated run. A case takes its lowest rank."""

    SAME = 0
    RELATED = 1  # under `last`: another release, or the eval's own target in place of --target
    OTHER_LANGUAGE = 2
    OTHER_TARGET = 3
    UNACCEPTED = 4  # a failure in a run that cannot accept one
    NO_VERDICT = 5


class VerdictSource(NamedTuple):
    run: Run
    rank: Rank
    accepts_failures: bool  # if not, only its passes displace earlier verdicts
    is_gated_run: bool = False  # it then supplies only `passed_before_resume`


def find_newest_baseline_run(
    workspace: Workspace, name: str, eval_id: str, options: Options, excluded_id: str | None
) -> Run | None:
    """Return the newest run of `eval_id` under `name` that has a verdict, or None if it has no run.

    Raises UsageError if it has runs, but none can serve a run with `options`.
    """
    has_runs = False
    for run in _iter_runs_by_verdict_time(workspace.history, eval_id, name):
        if run.id == excluded_id:
            continue
        has_runs = True
        has_verdict = run.summary.passed or run.summary.failed or run.passed_before_resume
        if has_verdict and (name == LAST or run.options.target in (None, options.target)):
            return run
    if has_runs:
        scope = "" if name == LAST else " on its own target"
        raise UsageError(
            f"the baseline '{name}' has no verdict for '{eval_id}'{scope}. "
            "Run the eval there without --baseline, or name a run by its id."
        )
    return None


def iter_verdict_sources(
    workspace: Workspace, name: str, gated_run: Run, is_review: bool = False
) -> Iterator[VerdictSource]:
    """Yield the runs under `name` that may supply verdicts for `gated_run`, newest first.

    A run that ended after `gated_run` started can add protection and never remove it. With
    `is_review`, it is left out unless it has supplied a verdict to `gated_run` before.
    """
    previous_source_ids = set(gated_run.baseline.runs if gated_run.baseline else ())
    baseline_names = {LAST, name}
    if name == MAIN and workspace.branches.main:
        baseline_names.add(workspace.branches.main.name)
    own_source = classify_source(name, gated_run, gated_run, baseline_names)
    if own_source and gated_run.passed_before_resume and name in (LAST, gated_run.release):
        yield own_source._replace(accepts_failures=False, is_gated_run=True)
    for run in _iter_runs_across_rename(workspace, name, gated_run):
        source = classify_source(name, run, gated_run, baseline_names)
        if source is None or run.id == gated_run.id:
            continue
        if run.finished and run.finished.timestamp() <= gated_run.started.timestamp():
            yield source
        elif not is_review or run.id in previous_source_ids:
            yield source._replace(accepts_failures=False)


def iter_next_run_sources(workspace: Workspace, name: str, run: Run) -> Iterator[VerdictSource]:
    """Yield the sources that a run like `run` would have under `name` if it started now."""
    next_run = replace(run, id="", started=datetime.now(UTC), passed_before_resume=UNSET)
    return iter_verdict_sources(workspace, name, next_run)


def classify_source(
    name: str, run: Run, gated_run: Run, baseline_names: Collection[str]
) -> VerdictSource | None:
    """Return what `run` can supply to `gated_run` under the baseline `name`, if anything."""
    accepts_failures = can_accept_failures(run, baseline_names)
    target, gated_target = run.options.target, gated_run.options.target
    if name != LAST:
        if target is None:
            return VerdictSource(run, Rank.SAME, accepts_failures)
        if target == gated_target or run.target == gated_run.target:
            return VerdictSource(run, Rank.OTHER_TARGET, accepts_failures)
        return None
    if run.release not in (gated_run.release, MAIN):
        accepts_failures = False
    if target == gated_target:
        rank = Rank.SAME if run.release == gated_run.release else Rank.RELATED
        return VerdictSource(run, rank, accepts_failures)
    if target is None:
        return VerdictSource(run, Rank.RELATED, accepts_failures)
    if run.target == gated_run.target:
        return VerdictSource(run, Rank.RELATED, accepts_failures=False)
    return VerdictSource(run, Rank.OTHER_TARGET, accepts_failures)


def can_accept_failures(run: Run, baseline_names: Collection[str] = (LAST,)) -> bool:
    """Whether a failure in `run` ends the protection of a case that passed earlier.

    A run with `--baseline` qualifies only if it met one of `baseline_names`, the baselines that
    guard every case in question. Any other baseline may lack the pass.
    """
    options, baseline = run.options, run.baseline
    if options.baseline is not None and options.baseline not in baseline_names:
        return False
    if incompleteness(run) or options.cases or options.tags or run.rescored_from:
        return False
    if options.strict and run.summary.passed < run.summary.total:
        return False
    return not baseline or (baseline.is_conclusive and not (baseline.broken or baseline.unsettled))


def _iter_runs_across_rename(workspace: Workspace, name: str, gated_run: Run) -> Iterator[Run]:
    """Yield the runs of an eval, and then those under its previous id.

    Those are left out once a complete run without a baseline has accepted the new id's results.
    """
    is_accepted = False
    for run in _iter_runs_by_verdict_time(workspace.history, gated_run.eval, name):
        is_accepted |= run.id != gated_run.id and can_accept_failures(run, ())
        yield run
    if is_accepted:
        return
    if workspace.release_name != gated_run.release:
        workspace = workspace.view(gated_run.release)
    release = None if name == LAST else name
    previous_id = find_previous_eval_id_in_history(workspace, gated_run.eval, release)
    if previous_id:
        yield from _iter_runs_by_verdict_time(workspace.history, previous_id, name)


def _iter_runs_by_verdict_time(history: History, eval_id: str, name: str) -> Iterator[Run]:
    """Yield runs by the time at which they last called the target, newest first.

    That time is never after a run's heartbeat, so only as many runs are read as are consumed.
    """
    pending: list[tuple[float, int, Run]] = []
    sequence = count()
    for heartbeat, run in iter_runs_by_heartbeat(history, eval_id, None if name == LAST else name):
        if name == LAST and run.archived:
            continue
        verdict_time = min(heartbeat, _get_trace_time(history, run))
        heapq.heappush(pending, (-verdict_time, next(sequence), run))
        while pending and -pending[0][0] >= heartbeat:
            yield heapq.heappop(pending)[2]
    while pending:
        yield heapq.heappop(pending)[2]


def _get_trace_time(history: History, run: Run) -> float:
    """Return when the traces of `run` were complete. A rescore comes just after its origin."""
    visited_ids = {run.id}
    while run.rescored_from and run.target and run.rescored_from not in visited_ids:
        visited_ids.add(run.rescored_from)
        origins = history.runs(prefix=run.rescored_from, limit=1)
        if not origins:
            return run.basis.since / 1e9
        run = origins[0]
    if run.finished is None:
        return float("inf")
    return run.finished.timestamp() + _RESCORE_OFFSET_SECONDS * (len(visited_ids) - 1)
