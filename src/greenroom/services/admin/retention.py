"""Delete old history, or all that the history holds about one customer."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
import sqlalchemy as sa
from msgspec import UNSET, Meta, Struct, UnsetType

from greenroom.project.branches import MAIN
from greenroom.services.admin.customer_search import CustomerSearch, Match
from greenroom.services.admin.erasure_plan import plan_erasure
from greenroom.services.analysis.baseline_retention import (
    find_latest_verdict_run_ids,
    get_baseline_run_ids,
)
from greenroom.spec.errors import HistoryError, UsageError
from greenroom.spec.run import Options, Run
from greenroom.store import tables
from greenroom.store.deletion import (
    DeletionPlan,
    compact_connection,
    delete_workflow_records,
    execute_plan,
    iter_rows,
)
from greenroom.utils.text_search import TextSearch
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import list_runs
from greenroom.workspace.sides import clear_side_cache, incompleteness, stands_for_release

MAX_REPORTED_MATCHES = 1_000
MIN_TEXT_LENGTH = 3


class Erased(Struct):
    runs: int
    results: int  # of runs that stay
    traces: int
    done: bool
    matches: list[Match] | UnsetType = UNSET  # the first MAX_REPORTED_MATCHES of them
    match_count: int | UnsetType = UNSET
    warning: str | UnsetType = UNSET  # the rows are deleted, but their space is not freed


class _TraceStart(Struct):
    started: datetime | None = None


@operation("publish", destructive=True)
def prune(
    workspace: Workspace, days: Annotated[int, Meta(ge=0, le=36_500)], confirm: bool = False
) -> Erased:
    """Delete runs and traces older than `days`. Without `confirm`, only count them.

    Reviews stay, and so does every run that a baseline or a release's gate rests on.
    """
    cutoff, history = datetime.now(UTC) - timedelta(days), workspace.history
    runs = list_runs(workspace)
    old_ids = {run.id for run in runs if run.started < cutoff}
    unused_ids = old_ids - _find_kept_run_ids(workspace, runs, old_ids)
    plan = DeletionPlan({run_id for run_id in unused_ids if not history.is_running(run_id)})
    for row in iter_rows(history.database, sa.select(*tables.traces.c["id", "body"])):
        started = msgspec.json.decode(row.body, type=_TraceStart).started
        if started and started.replace(tzinfo=started.tzinfo or UTC) < cutoff:
            plan.trace_ids.add(row.id)
    erased = Erased(len(plan.run_ids), 0, len(plan.trace_ids), confirm)
    if confirm:
        with workspace.archive.lock() as connection:
            execute_plan(connection, plan)
        try:
            _compact_history(workspace)
        except HistoryError as error:
            erased.warning = f"The file was not made smaller, and new runs reuse its space: {error}"
    return erased


@operation("publish", destructive=True)
def forget(workspace: Workspace, text: str, confirm: bool = False) -> Erased:
    """Delete all that mentions a customer's address, id or name. Without `confirm`, list it."""
    return forget_customer(workspace, text, confirm)


def forget_customer(
    workspace: Workspace,
    text: str,
    confirm: bool,
    on_matches: Callable[[list[Match]], None] | None = None,
) -> Erased:
    """Like `forget`. `on_matches` is called with every match before anything is deleted."""
    if len(text := text.strip()) < MIN_TEXT_LENGTH:
        raise UsageError("give the customer's address, id or name, of three characters or more.")
    search = CustomerSearch(workspace, TextSearch(text), list_runs(workspace))
    plan = plan_erasure(workspace, search)
    if on_matches:
        on_matches(search.matches)
    if confirm:
        with workspace.archive.lock() as connection:
            execute_plan(connection, plan)
        clear_side_cache()
        try:
            delete_workflow_records(workspace.history.database, search.is_in_message)
            _compact_history(workspace)
        except HistoryError as error:
            raise HistoryError(
                "the matches were deleted, but copies may remain in the database's files "
                f"({error}). Correct that, and run the same command again."
            ) from None
    return Erased(
        runs=len(plan.run_ids),
        results=plan.result_count,
        traces=len(plan.trace_ids),
        done=confirm,
        matches=search.matches[:MAX_REPORTED_MATCHES],
        match_count=len(search.matches),
    )


def _find_kept_run_ids(workspace: Workspace, runs: list[Run], old_ids: set[str]) -> set[str]:
    """Return the ids of the runs that pruning must keep. `runs` is newest first."""
    baseline_runs = [run for run in runs if stands_for_release(run, Options())]
    # Without a release's latest run, an earlier one that passed would decide its gate.
    release_runs = [
        run
        for run in runs
        if run.release != MAIN and not run.archived and (run.erasures or not incompleteness(run))
    ]
    kept_ids = _select_newest_ids(baseline_runs) | _select_newest_ids(release_runs)
    kept_ids |= _select_newest_ids([run for run in release_runs if run.is_usual])
    kept_ids |= find_latest_verdict_run_ids(workspace, runs, kept_ids)
    remaining_runs = [run for run in runs if run.id in kept_ids or run.id not in old_ids]
    return kept_ids | get_baseline_run_ids(remaining_runs)


def _select_newest_ids(runs: list[Run]) -> set[str]:
    return set({(r.eval, r.release, *r.options.languages): r.id for r in reversed(runs)}.values())


def _compact_history(workspace: Workspace) -> None:
    with workspace.history.database.begin() as connection:
        compact_connection(connection)
