"""Select the run that stands for an eval's latest result."""

from typing import NamedTuple

from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import as_of_now

RECENT_RUN_COUNT = 12


class LatestRuns(NamedTuple):
    complete: Run | None  # of all cases on the eval's own target, if there is such a run
    incomplete: Run | None  # the newest run, if it is in progress or was cut short
    pass_rates: list[float]  # of recent complete runs, oldest first


def is_complete(run: Run) -> bool:
    """Return whether every trial of `run` was executed. The quota skips trials without stopping."""
    return run.state == "complete" and not run.summary.skipped


def get_latest_runs(workspace: Workspace, eval_ids: list[str]) -> dict[str, LatestRuns]:
    """Return the latest runs of each eval in the workspace's release, with staleness marked."""
    recent_runs = {eval_id: _list_recent_runs(workspace, eval_id) for eval_id in eval_ids}
    selected = {
        run.id: run
        for runs in recent_runs.values()
        for run in (*runs[:1], *_select_complete_runs(runs)[:1])
    }
    # One call for all evals, because it runs git.
    refreshed = {run.id: run for run in as_of_now(workspace, list(selected.values()))}
    latest = {}
    for eval_id, stored_runs in recent_runs.items():
        runs = [refreshed.get(run.id, run) for run in stored_runs]
        complete_runs = _select_complete_runs(runs)[:RECENT_RUN_COUNT]
        latest[eval_id] = LatestRuns(
            complete=next(iter(complete_runs), None),
            incomplete=runs[0] if runs and not is_complete(runs[0]) else None,
            pass_rates=[run.summary.pass_rate for run in reversed(complete_runs) if run.is_usual],
        )
    return latest


def _list_recent_runs(workspace: Workspace, eval_id: str) -> list[Run]:
    """Return an eval's newest runs, going back to a complete run of all cases if it has one."""
    limit = RECENT_RUN_COUNT
    while True:
        runs = workspace.history.runs(eval_id, limit=limit, release=workspace.release_name)
        if len(runs) < limit or any(is_complete(run) and run.is_usual for run in runs):
            return runs
        limit *= 8


def _select_complete_runs(runs: list[Run]) -> list[Run]:
    complete_runs = list(filter(is_complete, runs))
    return [run for run in complete_runs if run.is_usual] or complete_runs
