"""Load evals in an executor, and replace the executor after it has failed."""

import time
from collections.abc import Sequence
from typing import Self

from greenroom.isolation.child_process import StartMethod, describe_exit
from greenroom.isolation.rpc import ConnectionLostError
from greenroom.project.file_tracking import FileUsage
from greenroom.project.folder import Project
from greenroom.runner.executor_client import Executor, LocalExecutor, ProcessExecutor
from greenroom.runner.executor_service import ExecutorService
from greenroom.runner.plan_summary import PlanRequest, PlanSummary
from greenroom.spec.errors import ChildExitError, GreenroomError, UsageError
from greenroom.spec.run import Run
from greenroom.spec.spending import Estimate
from greenroom.store.journal import Journal
from greenroom.utils.environment import Variable, add_observed_variables

# How long an executor has to run exit handlers: normally, and when it is interrupted or replaced.
SHUTDOWN_TIMEOUT_SECONDS = 10
_QUICK_SHUTDOWN_TIMEOUT_SECONDS = 0.5


class ExecutorUnavailableError(GreenroomError):
    """No executor can continue the run."""


class LoadedEval:
    """An eval that `supervisor` has validated. Its trials are numbered by position."""

    def __init__(
        self, supervisor: "Supervisor", key: int, request: PlanRequest, summary: PlanSummary
    ) -> None:
        self.supervisor, self.key = supervisor, key
        self.request, self.summary = request, summary
        self.file, self.options = request.file, request.options
        self.file.source_meanings = summary.source_meanings
        self.takes = self.options.takes
        self.trial_count = len(summary.case_ids) * len(self.takes)

    @property
    def has_simulations(self) -> bool:
        return any(self.summary.is_simulation)


class Supervisor:
    """Owns the executor of one command. With no `start_method`, user code runs in this process.

    Create it before reading the eval files, so that an edit made while they load is detected.
    """

    def __init__(self, project: Project, start_method: StartMethod | None) -> None:
        self.started_ns = time.time_ns()
        self.file_usage = FileUsage()
        self.file_usage_version = 0
        self.verdict_cache: Journal | None = None
        self._project, self._start_method = project, start_method
        self._executor: Executor | None = None
        self._eval_count = 0
        self._loaded_keys: set[int] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        is_interrupted = error_type is not None and not issubclass(error_type, Exception)
        await self._stop_executor(
            _QUICK_SHUTDOWN_TIMEOUT_SECONDS if is_interrupted else SHUTDOWN_TIMEOUT_SECONDS
        )

    async def load_evals(self, requests: Sequence[PlanRequest]) -> list[LoadedEval]:
        """Validate evals in the executor. Raises UsageError if one is invalid."""
        keyed_requests = dict(enumerate(requests, self._eval_count))
        self._eval_count += len(requests)
        for request in requests:
            for target in (request.file.eval.target, request.options.target):
                if isinstance(target, str):
                    self._project.shown(target)  # registers the credentials in a URL as secrets
        summaries = await self._load_in_executor(keyed_requests)
        return [LoadedEval(self, key, keyed_requests[key], summaries[key]) for key in summaries]

    async def estimate_cost(
        self, eval: LoadedEval, earlier_runs: Sequence[Run], finished_positions: set[int]
    ) -> Estimate:
        executor = await self.get_executor(eval)
        try:
            return await executor.connection.call(
                ExecutorService.estimate_cost, eval.key, earlier_runs, finished_positions
            )
        except ConnectionLostError:
            raise await self._build_loading_error() from None

    async def get_executor(self, eval: LoadedEval) -> Executor:
        """Return a usable executor that has loaded `eval`. No trial may be in flight."""
        if self._executor and not self._executor.is_usable:
            await self._stop_executor(_QUICK_SHUTDOWN_TIMEOUT_SECONDS)
        if eval.key not in self._loaded_keys:
            try:
                summaries = await self._load_in_executor({eval.key: eval.request})
            except UsageError as error:
                raise ExecutorUnavailableError(f"The eval cannot be reloaded: {error}") from None
            if not summaries[eval.key].has_same_trials(eval.summary):
                self._loaded_keys.remove(eval.key)
                raise ExecutorUnavailableError("The eval's cases or settings changed in the run.")
        assert self._executor
        return self._executor

    # The methods of SupervisorService

    def record_file_usage(self, usage: FileUsage) -> None:
        self.file_usage.merge(usage)
        self.file_usage_version += 1

    def record_variables(self, variables: list[Variable]) -> None:
        add_observed_variables(variables)

    async def get_cached_verdicts(self, keys: list[str]) -> dict[str, bytes]:
        return self.verdict_cache.recall(keys) if self.verdict_cache else {}

    def cache_verdict(self, key: str, verdict: object) -> None:
        if self.verdict_cache:
            self.verdict_cache.remember(key, verdict)

    async def _load_in_executor(self, requests: dict[int, PlanRequest]) -> dict[int, PlanSummary]:
        try:
            executor = self._executor or await self._start_executor()
            summaries = await executor.connection.call(ExecutorService.load_evals, requests)
        except ConnectionLostError:
            raise await self._build_loading_error() from None
        self._loaded_keys.update(requests)
        return summaries

    async def _start_executor(self) -> Executor:
        if self._start_method is None:
            self._executor = LocalExecutor(self)
        else:
            self._executor = ProcessExecutor(self._start_method)
            await self._executor.connect(self)
        await self._executor.connection.call(ExecutorService.open_project, self._project.root)
        return self._executor

    async def _stop_executor(self, timeout_seconds: float) -> None:
        executor, self._executor = self._executor, None
        self._loaded_keys.clear()
        if executor:
            await executor.stop(timeout_seconds)

    async def _build_loading_error(self) -> ChildExitError:
        assert isinstance(self._executor, ProcessExecutor)
        failure = await self._executor.get_failure()
        return ChildExitError(
            f"the process that imported the project's code {describe_exit(failure.exit_status)}. "
            "Check what the target, the fixture and the Python checks do on import."
        )
