"""Run groups: the runs that one command started."""

from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import as_of_now, get_run


def list_group_runs(workspace: Workspace, name: str) -> list[Run]:
    """Return the run with the id `name`, or for `last` all runs of the newest run's group."""
    run = get_run(workspace, name)
    if name != "last" or run.group is None:
        return [run]
    return as_of_now(workspace, workspace.history.list_group_runs(run))
