"""An eval as a test runner wants it: the names of its cases, and what is wrong with each."""

from collections.abc import Sequence
from pathlib import Path

from greenroom.isolation.loops import run_sync
from greenroom.services.runs.execution import prepare_and_execute
from greenroom.services.runs.preparation import prepare_runs
from greenroom.spec.result import Result
from greenroom.spec.run import Options, Run
from greenroom.workspace import runs
from greenroom.workspace.base import Workspace
from greenroom.workspace.wording import plain_report


def list_cases(workspace: Workspace, path: Path) -> dict[str, list[str]]:
    """Return the tags of each case, by its id. No code of the project is imported."""
    if workspace.project.holds_cases(path):
        return {}
    file = workspace.project.load(path)
    return {case.id: [*file.eval.tags, *case.tags] for case, _ in file.cases()}


def play(
    workspace: Workspace, path: Path, cases: Sequence[str], model: str | None, most_faults: int
) -> str:
    """Run `cases`, or else all, and return the run's id. Stop after `most_faults`, unless 0."""
    options = Options(cases=list(cases), model=model, strict=True)
    brake = _Brake(workspace, most_faults)
    return run_sync(prepare_and_execute(prepare_runs(workspace, [str(path)], options), brake))[0].id


def outcomes(workspace: Workspace, run_id: str) -> dict[str, tuple[str, str]]:
    """Return the status of each case, and a report if it did not pass."""
    run = runs.get_run(workspace, run_id)

    def report(result: Result) -> str:
        text = plain_report(result, run, detailed=True, limit=20_000)
        note = f"\n{run.note}" if run.note else ""
        return f"{text}{note}\nSee the run with: greenroom show {run.id}"

    return {
        result.case: (result.status, "" if result.status == "passed" else report(result))
        for result in runs.results(workspace, run)
    }


class _Brake:
    def __init__(self, workspace: Workspace, most_faults: int) -> None:
        self._workspace, self._left = workspace, most_faults

    def started(self, run: Run) -> None:
        self._run = run

    def progressed(self, result: Result) -> None:
        if result.status != "passed":
            self._left -= 1
            if self._left == 0:
                self._workspace.history.request_stop(self._run.id)

    def finished(self, run: Run) -> None:
        """The results are read from the history."""
