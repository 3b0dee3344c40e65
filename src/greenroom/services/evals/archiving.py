"""Keeping a new eval from inheriting the runs of a deleted eval that had its id."""

from greenroom.project.branches import MAIN
from greenroom.project.folder import Project
from greenroom.workspace.base import Workspace


def list_eval_ids(project: Project) -> set[str]:
    return set(map(project.id_of, project.paths()))


def archive_inherited_runs(workspace: Workspace, new_eval_ids: set[str]) -> None:
    """Archive the runs stored under `new_eval_ids`, in this release and, if free, on main."""
    from greenroom.store.run_index import archive_runs  # SQLAlchemy is slow to import

    for eval_id in new_eval_ids:
        archive_runs(workspace.history, workspace.release_name, eval_id)
    if workspace.release is not None:
        for eval_id in new_eval_ids - list_eval_ids(workspace.view(None).project):
            archive_runs(workspace.history, MAIN, eval_id)
