"""The executor's side of a run: it imports user code, validates evals and runs trials."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.checks import CHECKS
from greenroom.isolation.inherit import inherited_context
from greenroom.isolation.loops import run_aside
from greenroom.isolation.rpc import Connection
from greenroom.isolation.status_board import StatusBoard, TrialPhase
from greenroom.isolation.subprocess_guard import guard_python_subprocesses
from greenroom.isolation.threads import has_abandoned_calls
from greenroom.isolation.timeouts import Watchdog
from greenroom.isolation.tool_guard import get_guard_path, guard_process_tree
from greenroom.models.limits import LimitGrant, LimitState, limits_in_use
from greenroom.project.code import importing_from, unload_project_modules
from greenroom.project.file_tracking import FileUsage, FileUsageReporter
from greenroom.project.folder import Project
from greenroom.runner.budget import validate_prices
from greenroom.runner.estimate import estimate
from greenroom.runner.import_recorder import record_imports
from greenroom.runner.judge import Cache, Judge
from greenroom.runner.plan import Job, Plan
from greenroom.runner.plan_summary import PlanRequest, PlanSummary, summarize_plan
from greenroom.runner.player import Player
from greenroom.spec.errors import UsageError
from greenroom.spec.result import Fault, Result
from greenroom.spec.run import Run
from greenroom.spec.spending import Estimate
from greenroom.spec.trace import Trace
from greenroom.spec.values import dump
from greenroom.utils.environment import Variable, get_observed_variables

# How long timed-out code has to react to its cancellation, such as by tearing down a fixture.
_CANCELLATION_TIMEOUT_SECONDS = 0.3


class StoredTrial(NamedTuple):
    """A result to score again. `trace` is None if the target raised an error."""

    result: Result
    trace: Trace | None


# The result as JSON, or None if the trial must run again alone; the error of a provider whose quota
# is spent; and whether code that timed out is still running. A plain tuple pickles fastest.
TrialReply = tuple[bytes | None, str | None, bool]


class SupervisorService(Protocol):
    """The methods that an executor calls on its supervisor."""

    def record_file_usage(self, usage: FileUsage) -> None: ...

    def record_variables(self, variables: list[Variable]) -> None: ...

    async def get_cached_verdicts(self, keys: list[str]) -> dict[str, bytes]: ...

    def cache_verdict(self, key: str, verdict: object) -> None: ...


class ExecutorService:
    """The methods that a supervisor calls. Evals are named by the keys given to `load_evals`."""

    def __init__(self, supervisor: Connection, *, is_separate_process: bool) -> None:
        self._supervisor = supervisor
        self._is_separate_process = is_separate_process
        self._resources = ExitStack()
        self._plans: dict[int, Plan] = {}
        self._guard_path = get_guard_path(os.getpid())
        self._eval_resources = ExitStack()
        self._active_plan: Plan | None = None
        self._running_count = self._started_count = 0
        self._published_variable_count = len(get_observed_variables())

    async def open_project(self, root: Path) -> None:
        """Put the project at `root` on the import path. Call this first."""
        if self._is_separate_process:
            unload_project_modules(root)
        self._project = Project(root, CHECKS)
        self._file_usage = FileUsageReporter(root)
        self._resources.enter_context(guard_process_tree())
        self._resources.enter_context(importing_from(root))

    async def load_evals(self, requests: dict[int, PlanRequest]) -> dict[int, PlanSummary]:
        """Import the evals' code and validate their cases. Raises UsageError if one is invalid."""
        files = [request.file for request in requests.values()]
        try:
            with record_imports(files, self._project.root) as import_recorder:
                for key, request in requests.items():
                    self._plans[key] = plan = Plan(self._project, *request)
                    self._resources.callback(plan.close)
                    if import_recorder.refusal:
                        raise UsageError(f"{request.file.document.name}: {import_recorder.refusal}")
                    if request.options.budget is not None:
                        validate_prices(plan)
        finally:
            self._publish_changes()
        return {key: summarize_plan(self._plans[key]) for key in requests}

    async def estimate_cost(
        self, key: int, earlier_runs: Sequence[Run], finished_positions: set[int]
    ) -> Estimate:
        return estimate(self._plans[key], earlier_runs, finished_positions)

    async def start_eval(
        self, key: int, status_path: str, concurrency: int, shares_limits: bool
    ) -> None:
        """Get ready to run `concurrency` trials at once, and to queue any others.

        With `shares_limits`, requests to a limited model wait for `exchange_limits`.
        """
        self._guard_size = Path(self._guard_path).stat().st_size
        self._trial_slots = asyncio.Semaphore(concurrency)
        self._active_plan = plan = self._plans[key]
        self._status = StatusBoard(status_path)
        self._eval_resources.enter_context(inherited_context())
        if plan.subject and plan.subject.target.guarded_functions:
            self._eval_resources.enter_context(
                guard_python_subprocesses(plan.subject.target.guarded_functions, self._guard_path)
            )
        self._watchdog = self._eval_resources.enter_context(Watchdog(self._status))
        cache = Cache(self._get_cached_verdicts, self._cache_verdict)
        model = plan.models.get("judge")
        judge = Judge(model, cache if plan.options.cache else None) if model else None
        self._player = Player(plan, self._watchdog, judge, self._status)
        for limit in limits_in_use().values() if shares_limits else ():
            limit.divide(0, 1)

    async def exchange_limits(self, grants: dict[str, LimitGrant]) -> dict[str, LimitState]:
        """Apply this process's share of each model's limit, and return the limits' states."""
        limits = limits_in_use()
        for model_name, grant in grants.items():
            limits[model_name].divide(*grant)
        return {model_name: limit.get_state() for model_name, limit in limits.items()}

    async def run_trial(self, position: int, stored: StoredTrial | None) -> TrialReply | None:
        """Run the trial at `position`, or score `stored`. Returns None if it was not started."""
        async with self._trial_slots:
            if self._status.is_queue_closed:
                return None
            result_json, quota_error, has_abandoned_work = await self._run_trial(position, stored)
            needs_new_process = result_json is None or has_abandoned_work
            if quota_error or (needs_new_process and self._is_separate_process):
                self._status.close_queue()
            return result_json, quota_error, has_abandoned_work

    async def _run_trial(self, position: int, stored: StoredTrial | None) -> TrialReply:
        assert self._active_plan
        job = self._active_plan.get_job(position)
        self._status.set_phase(position, TrialPhase.CALLING_TARGET)
        guard_size = self._guard_size
        started_alone = self._running_count == 0
        self._running_count += 1
        self._started_count += 1
        started_count = self._started_count
        try:
            if stored is None:
                result = await self._player.play(job)
            else:
                await asyncio.sleep(0)  # synchronous checks never yield to a cancellation
                result = await self._player.rescore(job, *self._restore_case_keys(stored, job))
            has_abandoned_work = await self._wait_for_timed_out_work()
        finally:
            self._running_count -= 1
            self._publish_changes()
        refusal = self._read_refusal(guard_size)
        ran_alone = started_alone and started_count == self._started_count
        if refusal and ran_alone:
            result.error, result.scores, result.scorecard = (
                Fault("target", refusal, "mock"),
                [],
                UNSET,
            )
            self._player.without_scores(result, job.planned.case)
        # A refusal outside any case cannot be traced to one of several concurrent trials.
        result_json = None if refusal and not ran_alone else dump(result)
        return result_json, self._player.quota_spent, has_abandoned_work

    async def build_error_result(self, position: int, error: Fault) -> bytes:
        """Return, as JSON, the result of a trial that has nothing but `error`."""
        assert self._active_plan
        return dump(self._player.build_error_result(self._active_plan.get_job(position), error))

    async def finish_eval(self) -> None:
        """Close the connections of the active eval's models and target."""
        plan, self._active_plan = self._active_plan, None
        if plan is None:
            return
        with self._eval_resources:
            for role, model in plan.models.items():
                if role == "simulator":
                    await asyncio.wrap_future(run_aside(model.close()))
                else:
                    await model.close()
            if plan.subject:
                await plan.subject.close()
        self._publish_changes()

    async def close(self) -> None:
        with self._resources:
            if self._active_plan:
                await self._wait_for_cancelled_tasks()
            await self.finish_eval()

    def _restore_case_keys(self, stored: StoredTrial, job: Job) -> StoredTrial:
        """Restore the redacted keys that are written in the case, which only this process reads."""
        result, trace = stored
        if not result.redactions or trace is None:
            return stored
        result = self._project.secrets.restore_trace(result, job.planned.case)
        output = UNSET if trace.output is UNSET else result.output
        trace = replace(trace, output=output, steps=result.trace, state=result.state)
        return StoredTrial(result, replace(trace, raw_output=result.raw_output))

    async def _wait_for_timed_out_work(self) -> bool:
        """Return whether code that has timed out is still running after a short wait."""
        if not self._watchdog.has_timed_out:
            return False
        self._watchdog.has_timed_out = False
        await self._wait_for_cancelled_tasks()
        return bool(self._watchdog.cancelled_tasks) or has_abandoned_calls()

    async def _wait_for_cancelled_tasks(self) -> None:
        if self._watchdog.cancelled_tasks:
            await asyncio.wait(
                self._watchdog.cancelled_tasks, timeout=_CANCELLATION_TIMEOUT_SECONDS
            )

    def _read_refusal(self, offset: int) -> str | None:
        """Return the first refusal that was recorded after `offset` in the guard file."""
        self._guard_size = os.stat(self._guard_path).st_size  # noqa: PTH116 (once for each trial)
        if self._guard_size == offset:
            return None
        with Path(self._guard_path).open("rb") as file:
            file.seek(offset)
            return file.readline().decode(errors="replace").strip()

    def _publish_changes(self) -> None:
        """Tell the supervisor what user code has done, before any reply that depends on it."""
        variables = get_observed_variables()[self._published_variable_count :]
        if variables:
            self._published_variable_count += len(variables)
            self._supervisor.notify(SupervisorService.record_variables, variables)
        usage = self._file_usage.collect_new_usage()
        if usage:
            self._supervisor.notify(SupervisorService.record_file_usage, usage)

    async def _get_cached_verdicts(self, keys: list[str]) -> dict[str, bytes]:
        return await self._supervisor.call(SupervisorService.get_cached_verdicts, keys)

    def _cache_verdict(self, key: str, verdict: object) -> None:
        self._publish_changes()
        self._supervisor.notify(SupervisorService.cache_verdict, key, verdict)
