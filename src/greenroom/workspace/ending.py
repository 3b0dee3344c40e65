"""The one place that every run passes when it ends, in the foreground or on a worker."""

import sys
from collections.abc import Callable

from greenroom.spec.errors import describe
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace


def _notify(workspace: Workspace, run: Run) -> None:
    if workspace.settings.notifications:
        from greenroom.workspace.notifying import announce_run  # which reads runs itself

        announce_run(workspace, run)


# Each is called once for a run that is complete, stopped or interrupted, by the process that
# recorded its end. A resumed run ends again.
AFTER_A_RUN: list[Callable[[Workspace, Run], None]] = [_notify]


def run_ended(workspace: Workspace, run: Run) -> None:
    for action in AFTER_A_RUN:
        try:
            action(workspace, run)
        except Exception as error:  # it must not change how the run came out
            fault = workspace.home.secrets.mask(describe(error))
            print(f"After run {run.id}: {fault}", file=sys.stderr)
