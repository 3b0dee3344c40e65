"""Recognizing a renamed eval, so that its cases keep the verdicts they had under its old id."""

from collections.abc import Callable, Iterable

from greenroom.project.branches import MAIN
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Run
from greenroom.store.run_index import list_newest_runs
from greenroom.workspace.base import Workspace
from greenroom.workspace.outlines import ids_in


def find_previous_eval_id(
    workspace: Workspace,
    eval_id: str,
    runs: Iterable[Run],
    read_case_ids: Callable[[Run], Iterable[str]],
) -> str | None:
    """Return the eval in `runs` whose file is gone and that shares most cases with `eval_id`."""
    try:
        project = workspace.project
        candidates = [
            run
            for run in runs
            if run.eval != eval_id and run.file and not (project.root / run.file).exists()
        ]
        if not candidates:
            return None
        case_ids = set(map(project.secrets.mask, ids_in(project, project.evals([eval_id])[0])))
    except (UsageError, OSError):  # the eval was built in code, or its release was dropped
        return None
    shared_counts = [(len(case_ids.intersection(read_case_ids(run))), run) for run in candidates]
    shared_count, run = max(shared_counts, key=lambda entry: entry[0])
    return run.eval if shared_count else None


def find_previous_eval_id_in_history(
    workspace: Workspace, eval_id: str, release: str | None
) -> str | None:
    """Search the runs of `release`, or for None those of main and of the workspace's release."""
    history = workspace.history
    runs = list_newest_runs(history, {release} if release else {MAIN, workspace.release_name})
    return find_previous_eval_id(workspace, eval_id, runs, lambda run: history.case_ids(run.id))
