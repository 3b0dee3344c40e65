"""The history in pages and as plain data, for callers outside this process."""

from itertools import islice
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from greenroom.isolation.loops import run_sync
from greenroom.services.traces import ad_hoc_runs
from greenroom.spec.errors import UsageError
from greenroom.spec.recording import Recording
from greenroom.spec.result import Result, Status
from greenroom.spec.run import Options, Run
from greenroom.store.history import decode_result
from greenroom.workspace import export, traces
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import get_run, result_bodies

Offset = Annotated[int, Meta(ge=0, le=10**9)]
Limit = Annotated[int, Meta(ge=1, le=1000)]
_LARGEST_EXPORT = 64 * 2**20


class Export(Struct):
    text: str


@operation("view")
def list_results(
    workspace: Workspace,
    run: str,
    statuses: tuple[Status, ...] = (),
    cases: tuple[str, ...] = (),
    offset: Offset = 0,
    limit: Limit = 50,
) -> list[Result]:
    """Return a page of a run's results, in the file's order."""
    bodies = result_bodies(workspace, get_run(workspace, run), cases, statuses)
    return list(map(decode_result, islice(bodies, offset, offset + limit)))


@operation("view")
def export_run(
    workspace: Workspace, run: str, format: Literal["json", "csv", "junit", "markdown"] = "json"
) -> Export:
    """Write a run out as the text of a file."""
    text = bytearray()
    for piece in export.render(workspace, [get_run(workspace, run)], format):
        text += piece
        if len(text) > _LARGEST_EXPORT:
            raise UsageError("this export is over 64 MB. Use `greenroom export`.")
    return Export(text.decode())


@operation("view")
def list_traces(
    workspace: Workspace, source: str | None = None, offset: Offset = 0, limit: Limit = 50
) -> list[Recording]:
    """Return a page of the stored traces, newest first."""
    bodies = islice(workspace.archive.bodies(source, offset), limit)
    return list(map(traces.decode_recording, bodies))


@operation("propose", runs_code=True)
def try_case(
    workspace: Workspace,
    eval: str,
    case: dict[str, Any],
    options: Options | None = None,
    with_checks: bool = False,
) -> ad_hoc_runs.DebugRun:
    """Play one unsaved case on an eval's subject, and keep its trace.

    With `with_checks`, or if the case has `checks`, `result` has the verdicts of all its checks.
    """
    return run_sync(ad_hoc_runs.try_once(workspace, eval, case, options or Options(), with_checks))


@operation("propose", runs_code=True)
def score_traces(
    workspace: Workspace, eval: str, traces: tuple[str, ...] = (), source: str | None = None
) -> Run:
    """Apply an eval's checks to stored traces, as a run."""
    return run_sync(ad_hoc_runs.score_traces(workspace, eval, traces, source, Options()))
