"""Execute prepared runs in the foreground, and finalize each in the history."""

import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime

from greenroom.project.evals import EvalFile
from greenroom.runner.budget import Budget
from greenroom.runner.executor import Observer, RunExecutor, StoredTrialLoader
from greenroom.runner.plan_summary import PlanRequest
from greenroom.services.runs.eval_loading import create_supervisor
from greenroom.services.runs.preparation import PreparedRun, build_run, insert_run, prepare_run
from greenroom.spec.errors import HistoryError
from greenroom.spec.result import Result
from greenroom.spec.run import Options, Run
from greenroom.store.journal import Journal
from greenroom.workspace import basis
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import hold_to_baseline
from greenroom.workspace.courier import delivery_process
from greenroom.workspace.ending import run_ended
from greenroom.workspace.quota import quota_for
from greenroom.workspace.runs import tally_of

_FILE_USAGE_SAVE_INTERVAL_SECONDS = 1

Preparation = AbstractAsyncContextManager[list[PreparedRun]]


async def prepare_and_execute(
    preparation: Preparation, observer: Observer | None = None
) -> list[Run]:
    """Enter `preparation`, such as `prepare_runs(...)`, and execute the runs that it yields."""
    async with preparation as prepared_runs:
        return await execute_runs(prepared_runs, observer)


async def execute_runs(
    prepared_runs: Sequence[PreparedRun], observer: Observer | None = None
) -> list[Run]:
    """Execute a run group in order, under one budget.

    If that is interrupted, the runs that have not finished are stored as `interrupted`.
    """
    limit = prepared_runs[0].run.options.budget
    budget = None if limit is None else Budget(limit)
    unfinished = list(prepared_runs)
    try:
        while unfinished:
            await _execute_run(unfinished[0], budget, observer)
            _finalize_run(unfinished.pop(0), observer)
    except BaseException as error:
        if not isinstance(error, Exception):
            delivery_process.shorten_exit()
        for prepared in unfinished:
            prepared.run.state = "interrupted"
            with suppress(HistoryError):
                # The counts of a run that lost results must come from the history, not the tally.
                if isinstance(error, Exception):
                    prepared.tally = tally_of(prepared.workspace.history, prepared.run)
                _finalize_run(prepared, None if isinstance(error, Exception) else observer)
        raise
    return [prepared.run for prepared in prepared_runs]


async def execute_unsaved_eval(
    workspace: Workspace,
    file: EvalFile,
    options: Options,
    observer: Observer | None = None,
    load_stored_trial: StoredTrialLoader | None = None,
) -> Run:
    """Run an eval that Greenroom has built from data, and store that as a run."""
    async with create_supervisor(workspace) as supervisor:
        [eval] = await supervisor.load_evals([PlanRequest(file, options)])
        prepared = await prepare_run(workspace, build_run(workspace, eval), eval)
        prepared.load_stored_trial = load_stored_trial
        insert_run(prepared)
        return (await execute_runs([prepared], observer))[0]


async def _execute_run(
    prepared: PreparedRun, budget: Budget | None, observer: Observer | None
) -> None:
    workspace, run, eval = prepared.workspace, prepared.run, prepared.eval
    history, supervisor = workspace.history, eval.supervisor
    writer = Journal(history, run.id)
    executor = RunExecutor(
        run,
        eval,
        history,
        writer,
        quota=quota_for(workspace, eval),
        budget=budget,
        load_stored_trial=prepared.load_stored_trial,
    )
    saved_version, next_save_time = supervisor.file_usage_version, 0.0

    def on_result(result: Result) -> None:
        nonlocal saved_version, next_save_time
        prepared.tally.add(result)
        if observer:
            observer.progressed(result)
        if supervisor.file_usage_version != saved_version and time.monotonic() > next_save_time:
            # After `kill -9`, `resume` needs to know which files the stored results rest on.
            basis.record_file_usage(workspace, run, supervisor)
            history.save(run)
            saved_version = supervisor.file_usage_version
            next_save_time = time.monotonic() + _FILE_USAGE_SAVE_INTERVAL_SECONDS

    if observer:
        observer.started(run)
    async with executor.open():
        await executor.execute_trials(prepared.positions, on_result)
    run.state = "stopped" if executor.is_cut_short else "complete"
    run.note = executor.get_note()


def _finalize_run(prepared: PreparedRun, observer: Observer | None) -> None:
    workspace, run = prepared.workspace, prepared.run
    run.summary, run.finished = prepared.tally.summary(), datetime.now(UTC)
    run.note = run.note and workspace.history.secrets.mask(run.note)
    basis.record_end(workspace, run, prepared.eval.supervisor)
    if prepared.baseline:
        hold_to_baseline(workspace, run, prepared.baseline)
    workspace.history.save(run)
    run_ended(workspace, run)
    if observer:
        observer.finished(run)
