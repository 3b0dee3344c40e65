"""Operations that hand a run to the workers, and return at once."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial

from greenroom.isolation.loops import run_sync
from greenroom.jobs.orders import Order, Orders, Origin, Outset
from greenroom.jobs.patience import patiently
from greenroom.jobs.roster import HEARTBEAT, Roster, Worker
from greenroom.project import git
from greenroom.runner.supervisor import LoadedEval
from greenroom.services.runs import preparation
from greenroom.services.runs.eval_loading import is_scoring_eval
from greenroom.services.runs.execution import Preparation
from greenroom.services.runs.groups import list_group_runs
from greenroom.spec.errors import UsageError
from greenroom.spec.extras import require_extra
from greenroom.spec.fingerprints import compute_job_digests
from greenroom.spec.run import Options, Run
from greenroom.spec.spending import Estimate
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.quota import quota_for
from greenroom.workspace.runs import get_run

_USUAL = Options()
_POLL = 0.05


@operation("propose", runs_code=True)
def start_run(workspace: Workspace, evals: list[str] = [], options: Options = _USUAL) -> list[Run]:  # noqa: B006
    """Start the named evals, or all, in the background."""
    files = workspace.project.evals(evals)
    first, *others = [file for file in files if not is_scoring_eval(file)] or files
    _validate_budget(options, run_count=1 + len(others))
    notice = first.document.name, options
    return _enqueue_runs(workspace, preparation.prepare_runs(workspace, evals, options), notice)


@operation("propose", runs_code=True)
def resume_run(workspace: Workspace, run: str, options: Options = _USUAL) -> Run:
    """Play the missing, errored, edited and outdated cases of a run, in the background.

    `last` resumes every run of the newest command, and returns the last of them.
    """
    return enqueue_resumed_runs(workspace, run, options)[-1]


def enqueue_resumed_runs(workspace: Workspace, name: str, options: Options) -> list[Run]:
    _validate_budget(options, run_count=len(list_group_runs(workspace, name)))
    return _enqueue_runs(workspace, preparation.prepare_resumed_runs(workspace, name, options))


@operation("propose", runs_code=True)
def rescore_run(workspace: Workspace, run: str, options: Options = _USUAL) -> Run:
    """Apply today's checks to a run's traces, as a new run in the background."""
    return _enqueue_runs(workspace, preparation.prepare_rescored_run(workspace, run, options))[0]


@operation("propose", changes=False, runs_code=True)
def estimate_run(
    workspace: Workspace, evals: tuple[str, ...] = (), options: Options = _USUAL
) -> list[Estimate]:
    """Say how many cases a run would play, and what it is likely to cost."""
    return run_sync(preparation.estimate_runs(workspace, evals, options))


@operation("view")
def list_workers(workspace: Workspace) -> list[Worker]:
    """List the workers that are alive."""
    return Roster(workspace.history.database).live()


def follow(workspace: Workspace, name: str) -> Iterator[tuple[int, int]]:
    """Yield a run's numbers of results and of passes, until it has ended or has no worker."""
    history, run = workspace.history, get_run(workspace, name)
    checked = counted = 0.0
    doubts = 0
    while patiently(partial(history.is_running, run.id)):
        if time.monotonic() - counted > HEARTBEAT / 2:
            statuses = patiently(partial(history.counts, run.id))
            yield sum(statuses.values()), statuses.get("passed", 0)
            counted = time.monotonic()
        if counted - checked > HEARTBEAT:
            # After the database was away, every worker looks dead until its next heartbeat.
            doubts = 0 if patiently(partial(_is_attended, workspace, run)) else doubts + 1
            if doubts == 3:
                return
            checked = counted
        time.sleep(_POLL)


def _is_attended(workspace: Workspace, run: Run) -> bool:
    orders = Orders(workspace.history)
    for standing in orders.standing(run=run.id):
        return bool(orders.attendants(standing.order))
    return workspace.history.died_at(run.id) is None


def terms_of(run: Run, eval: LoadedEval) -> dict[str, str]:
    """Return digests of what a worker must make of the files, each under a name for messages."""
    summary, language_count = eval.summary, len(eval.options.languages) or 1
    case_digests = zip(summary.input_digests, summary.expectation_digests, strict=True)
    cases = ["".join(digests) for digests in case_digests for _ in range(language_count)]
    return compute_job_digests(run, summary.case_ids, cases)


def _validate_budget(options: Options, run_count: int) -> None:
    if run_count > 1 and options.budget is not None:
        raise UsageError("workers cannot share a budget between runs. Start one eval at a time.")


def _enqueue_runs(
    workspace: Workspace, runs_to_prepare: Preparation, notice: tuple[str, Options] | None = None
) -> list[Run]:
    """Prepare runs as in the foreground, and enqueue them. Workers preload the file in `notice`."""
    require_extra("server", "dbos", "a background run")
    orders, origin = Orders(workspace.history), _origin(workspace)
    jobs: list[tuple[Order, Outset]] = []
    preload = notice and Order(id=_new_id(), origin=origin, file=notice[0], options=notice[1])

    async def build_jobs() -> list[Run]:
        history = workspace.history
        async with runs_to_prepare as prepared_runs:
            for prepared in prepared_runs:
                order = _order(prepared.workspace, origin, prepared.run, prepared.eval)
                if preload and preload.file == order.file:
                    order.id = preload.id
                kept = history.positions(history.key(prepared.run.id), range(order.total))
                jobs.append((order, Outset(kept, prepared.baseline)))
            return [prepared.run for prepared in prepared_runs]

    try:
        if preload:
            orders.enqueue(origin.errand, [(preload, Outset())])
            _see_to_a_worker(workspace, origin)
        runs = run_sync(build_jobs())
    finally:
        orders.enqueue(origin.errand, jobs)
    _see_to_a_worker(workspace, origin)
    return runs


def _origin(workspace: Workspace) -> Origin:
    root = workspace.project.root
    commit = workspace.commit
    origin = partial(Origin, _new_id(), socket.gethostname(), str(workspace.home.root), str(root))
    if not commit:
        return origin("outside git", None)
    return origin("committed" if git.is_committed(root) else "uncommitted", commit)


def _order(workspace: Workspace, origin: Origin, run: Run, eval: LoadedEval) -> Order:
    assert run.file
    today = preparation.build_run(workspace, eval)  # `run` may also rest on earlier code
    return Order(
        id=_new_id(),
        origin=origin,
        file=run.file,
        options=eval.options,
        run=run.id,
        total=run.summary.total,
        rescores=None if eval.summary.loads_target else run.rescored_from,
        files=today.files,
        terms=terms_of(today, eval),
        is_solo=eval.options.budget is not None
        or eval.file.eval.concurrency == 1 == eval.summary.concurrency,
        is_heavy=any(name.partition(":")[0] == "local" for name in run.models.values()),
        quota=quota_for(workspace, eval),
    )


def _see_to_a_worker(workspace: Workspace, origin: Origin) -> None:
    """Start a temporary worker, unless a live one is sure to have the files."""
    roster = Roster(workspace.history.database)
    live = [worker for worker in roster.live() if origin.admits(worker)]
    if any(origin.is_home_of(worker) for worker in live):
        return
    if live and origin.commit and git.is_pushed(workspace.home.root, origin.commit):
        return
    arguments = ["-C", origin.home, "worker", "--errand", origin.errand]
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "greenroom", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    # Listed from now on, so that the run is not shown as having no worker while this one starts.
    roster.beat(Worker(origin.errand, origin.host, process.pid, origin.home, None, origin.errand))


def _new_id() -> str:
    return os.urandom(8).hex()
