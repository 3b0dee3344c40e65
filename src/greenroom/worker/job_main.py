"""The entry point of a job process: it finds a run's files, and supervises an executor on them."""

import asyncio
import gc
import importlib
import logging
import os
import signal
import threading
import time
from contextlib import suppress
from functools import partial

from greenroom.checks import CHECKS
from greenroom.isolation.child_process import Channel, get_start_method
from greenroom.isolation.loops import run_sync
from greenroom.jobs.orders import Order, Orders
from greenroom.jobs.patience import patiently
from greenroom.jobs.shifts import Relieved, Shift
from greenroom.project.folder import Project
from greenroom.runner.distributed import execute_claimed_batches
from greenroom.runner.plan_summary import PlanRequest
from greenroom.runner.supervisor import LoadedEval, Supervisor
from greenroom.services.runs.preparation import build_run
from greenroom.services.runs.worker_file_usage import save_file_usage
from greenroom.spec.errors import HistoryError, UsageError, describe
from greenroom.spec.run import Run
from greenroom.worker.folders import find_folder, vet_files, vet_imports
from greenroom.worker.job_process import SHUTDOWN_TIMEOUT_SECONDS, Assignment, Outcome
from greenroom.workspace.background import terms_of
from greenroom.workspace.base import Workspace
from greenroom.workspace.basis import record_end, record_file_usage

_POLL_INTERVAL_SECONDS = 0.02
_FILE_USAGE_SAVE_INTERVAL_SECONDS = 0.5
_MAX_REASON_LENGTH = 2000


def run_job_process(channel: Channel) -> None:
    os.dup2(2, 1)  # the worker's stdout may carry JSON, so user code prints to stderr
    importlib.import_module("greenroom.models.hosted")  # while this process is still idle
    logging.getLogger("psycopg").addHandler(logging.NullHandler())  # the worker logs outages
    gc.freeze()
    try:
        assignment = channel.receive_message()
    except EOFError:
        return
    threading.Thread(target=_exit_on_shutdown_request, args=(channel,), daemon=True).start()
    channel.send_message(_get_outcome(assignment))


def _exit_on_shutdown_request(channel: Channel) -> None:
    """Wait until the worker closes the channel or dies, then interrupt the job."""
    with suppress(EOFError):
        channel.receive_message()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(0)


def _get_outcome(assignment: Assignment) -> Outcome:
    try:
        run_sync(_execute_job(assignment))
    except (Relieved, KeyboardInterrupt):
        pass
    except UsageError as error:
        return Outcome("unfit", str(error)[:_MAX_REASON_LENGTH])
    except Exception as error:
        if not (isinstance(error, HistoryError) and error.is_passing):
            return Outcome("crashed", describe(error)[:_MAX_REASON_LENGTH])
    return Outcome()


async def _execute_job(assignment: Assignment) -> None:
    worker = assignment.worker
    home = Workspace(worker.folder)
    history = patiently(lambda: home.history)
    lease = Shift(history.database, assignment.shift, assignment.order, worker.id)

    def read_order() -> Order:
        for standing in patiently(partial(Orders(history).standing, assignment.order)):
            return standing.order
        raise Relieved("the order is gone.")

    first_order = read_order()
    directory = find_folder(first_order, worker)
    workspace = home.view()
    workspace.project = Project(directory, CHECKS)
    os.chdir(directory)
    async with Supervisor(workspace.project, get_start_method()) as supervisor:
        eval = None
        is_preload = first_order.run is None
        if is_preload:
            with suppress(UsageError):  # the command that is validating the eval reports that
                eval = await _load_eval(workspace, supervisor, first_order)
        while not patiently(lease.has_begun) or not (order := read_order()).run:
            read_order()
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        if is_preload and not (eval and _matches_preload(workspace, first_order, order)):
            return  # the next job process starts with the whole order
        eval = eval or await _load_eval(workspace, supervisor, order)
        _validate_job(workspace, eval, order)
        run = patiently(lambda: history.runs(prefix=order.run or "")[0])
        saver = asyncio.create_task(_keep_file_usage_saved(workspace, lease, run, supervisor))
        try:
            await execute_claimed_batches(
                run, eval, workspace.history, lease, order, worker.concurrency
            )
        except BaseException:
            with suppress(HistoryError):
                written = record_end(workspace, run, supervisor)
                save_file_usage(workspace.history, lease, run, written)
            raise
        finally:
            saver.cancel()
        written = record_end(workspace, run, supervisor)
        patiently(partial(save_file_usage, workspace.history, lease, run, written))


async def _keep_file_usage_saved(
    workspace: Workspace, lease: Shift, run: Run, supervisor: Supervisor
) -> None:
    """Save new file usage at intervals, since the results of a killed worker still count."""
    saved_version = supervisor.file_usage_version
    while True:
        await asyncio.sleep(_FILE_USAGE_SAVE_INTERVAL_SECONDS)
        version = supervisor.file_usage_version
        if version != saved_version:
            written = record_file_usage(workspace, run, supervisor)
            with suppress(HistoryError):
                save_file_usage(workspace.history, lease, run, written)
                saved_version = version


async def _load_eval(workspace: Workspace, supervisor: Supervisor, order: Order) -> LoadedEval:
    project = workspace.project
    sight = workspace.history.runs(prefix=order.rescores)[0].sight if order.rescores else None
    [file] = project.evals([str(project.root / order.file)])
    [eval] = await supervisor.load_evals([PlanRequest(file, order.options, sight)])
    return eval


def _matches_preload(workspace: Workspace, preload: Order, order: Order) -> bool:
    if (preload.options, preload.is_solo) != (order.options, order.is_solo) or order.is_heavy:
        return False
    try:
        vet_files(order, workspace.project.root)
    except UsageError:
        return False
    return True


def _validate_job(workspace: Workspace, eval: LoadedEval, order: Order) -> None:
    vet_files(order, workspace.project.root)  # again: one may have changed while it was loading
    vet_imports(order, workspace.home.root, eval.supervisor.file_usage)
    for name, digest in terms_of(build_run(workspace, eval), eval).items():
        if order.terms.get(name) != digest:
            raise UsageError(f"the {name} would not be those of the run. Compare the settings.")
