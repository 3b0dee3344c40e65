"""Operations that answer a page's question at once, however much history there is."""

from collections.abc import Iterator

from msgspec import Struct

from greenroom.services.runs.latest import get_latest_runs
from greenroom.spec.errors import UsageError
from greenroom.spec.result import Result, Status
from greenroom.spec.run import Run
from greenroom.store.history import decode_result
from greenroom.workspace.base import Workspace
from greenroom.workspace.browsing import Limit, Offset
from greenroom.workspace.operations import operation
from greenroom.workspace.outlines import CaseRow, case_rows
from greenroom.workspace.runs import get_run

_FAILURES_FIRST: tuple[Status, ...] = ("failed", "errored", "pending", "passed", "skipped")
_RECENT = 12


class EvalRow(Struct):
    id: str
    name: str = ""
    tags: list[str] = []
    target: str | None = None
    cases: int = 0
    fault: str | None = None  # why its file cannot be read
    last: Run | None = None  # its latest complete run
    rates: list[float] = []  # of its recent complete runs, oldest first
    incomplete: Run | None = None  # a newer run that is in progress or was cut short


class Cases(Struct):
    total: int
    rows: list[CaseRow]


class Placed(Struct):
    run: str
    position: int
    result: Result
    release: str | None = None  # of the run, where results of several runs are listed


class Grid(Struct):
    total: int
    rows: list[Placed]


@operation("view")
def eval_overview(workspace: Workspace) -> list[EvalRow]:
    """List every eval with its last result, and those that cannot be read with the reason."""
    project, rows = workspace.project, []
    faults: list[str] = []
    for file in project.evals(faults=faults) if project.paths() else ():
        eval = file.eval
        rows.append(row := EvalRow(file.id, eval.name, eval.tags, project.shown(eval.target)))
        try:
            row.cases = len(case_rows(project, file))
        except UsageError as error:
            row.fault = str(error)
    latest_runs = get_latest_runs(workspace, [row.id for row in rows])
    for row in rows:
        row.last, row.incomplete, row.rates = latest_runs[row.id]
    return rows + [EvalRow("", fault.partition(":")[0], fault=fault) for fault in faults]


@operation("view")
def list_cases(
    workspace: Workspace,
    eval: str,
    text: str = "",
    case: str | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Cases:
    """Return a page of an eval's cases: all, those that mention `text`, or the one named."""
    project = workspace.project
    rows, needle = case_rows(project, project.load(project.path_for(eval))), text.casefold()
    found = [
        row
        for row in rows
        if case in (None, row.id)
        and (not needle or needle in " ".join([row.id, row.opening, *row.tags]).casefold())
    ]
    return Cases(len(found), found[offset : offset + limit])


@operation("view")
def result_grid(
    workspace: Workspace,
    run: str,
    status: Status | None = None,
    text: str = "",
    offset: Offset = 0,
    limit: Limit = 50,
) -> Grid:
    """Return a page of a run's results, failures first. `text` is part of a case's id."""
    id = get_run(workspace, run).id
    total, page = workspace.history.ranked(
        id, [status] if status else _FAILURES_FIRST, text, offset, limit
    )
    return Grid(total, [Placed(id, position, decode_result(body)) for position, body in page])


@operation("view")
def get_result(workspace: Workspace, run: str, position: Offset) -> Result:
    """Return one result, by its place in its run."""
    if not (body := workspace.history.bodies(get_run(workspace, run).id, [position]).get(position)):
        raise UsageError(f"run {run} has no result at {position}.")
    return decode_result(body)


@operation("view")
def case_history(workspace: Workspace, eval: str, case: str) -> list[Placed]:
    """Return a case's first result in each of an eval's recent runs, newest first."""
    return list(_earlier(workspace, eval, case))


def _earlier(workspace: Workspace, eval: str, case: str) -> Iterator[Placed]:
    history = workspace.history
    for run in history.runs(eval, limit=_RECENT):
        if not run.archived and case in (ids := history.case_ids(run.id)):
            at = ids.index(case) * len(run.options.takes)
            for body in history.bodies(run.id, [at]).values():
                yield Placed(run.id, at, decode_result(body), run.release)
