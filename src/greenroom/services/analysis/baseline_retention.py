"""The runs that baselines rest on, which pruning must keep."""

from collections.abc import Iterable, Sequence

from greenroom.services.analysis.baseline_sources import LAST, iter_next_run_sources
from greenroom.services.analysis.baseline_verdicts import collect_verdicts
from greenroom.spec.run import Run
from greenroom.stats.changes import Side
from greenroom.stats.regressions import has_passed
from greenroom.workspace.base import Workspace


def find_latest_verdict_run_ids(
    workspace: Workspace, runs: Sequence[Run], kept_ids: set[str]
) -> set[str]:
    """Return the runs that, besides `kept_ids`, protect a case under `last` or in a release.

    `runs` is the whole history, newest first.
    """
    newest_runs = {
        (run.eval, run.release, run.options.target, *run.options.languages): run
        for run in reversed(runs)
        if not run.archived
    }
    run_ids: set[str] = set()
    for run in newest_runs.values():
        side = Side(run, dict.fromkeys(workspace.history.case_ids(run.id), ""), {})
        for name in (run.release, LAST):
            sources = iter_next_run_sources(workspace, name, run)
            current, _ = collect_verdicts(workspace, side, sources)
            sources = iter_next_run_sources(workspace, name, run)
            kept_sources = (source for source in sources if source.run.id in kept_ids)
            after_pruning, _ = collect_verdicts(workspace, side, kept_sources)
            if any(
                has_passed(verdicts) and after_pruning.verdicts.get(case) != verdicts
                for case, verdicts in current.verdicts.items()
            ):
                run_ids.update(current.run_ids)
    return run_ids


def get_baseline_run_ids(runs: Iterable[Run]) -> set[str]:
    """Return the runs that a resume or a review of one of `runs` would compare with."""
    return {
        run_id for run in runs if run.baseline for run_id in (run.baseline.run, *run.baseline.runs)
    }
