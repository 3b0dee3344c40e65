"""Send one eval's trials to an executor, and find the trial that crashes or hangs it."""

import asyncio
import signal
import threading
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple, Self

from greenroom.isolation.rpc import ConnectionLostError
from greenroom.isolation.status_board import StatusBoard, TrialPhase
from greenroom.models.limits import LimitGrant, LimitState
from greenroom.runner.executor_client import Executor, ExecutorFailure, ProcessExecutor
from greenroom.runner.executor_service import ExecutorService, StoredTrial
from greenroom.runner.supervisor import (
    SHUTDOWN_TIMEOUT_SECONDS,
    ExecutorUnavailableError,
    LoadedEval,
)
from greenroom.spec.result import Fault, Result
from greenroom.store.history import decode_result

_MAX_IDLE_FAILURES = 3


class _Retry(Enum):
    NOT_STARTED = auto()  # the executor failed before it began the trial
    ALONE = auto()  # the trial is one of several that may have caused a failure


class _Session(NamedTuple):
    """An executor that has started the eval."""

    executor: Executor
    status: StatusBoard


class TrialDispatcher:
    """Runs `concurrency` trials of `eval` at once. Others wait in the executor's queue.

    A background run `shares_limits` on models with other workers.
    """

    def __init__(
        self, eval: LoadedEval, concurrency: int = 1, *, shares_limits: bool = False
    ) -> None:
        self.provider_quota_error: str | None = None
        self._eval, self._concurrency, self._shares_limits = eval, concurrency, shares_limits
        self.is_stopped = False
        self._session: _Session | None = None
        self._limit_grants: dict[str, LimitGrant] = {}
        self._in_flight: set[int] = set()
        self._dispatch_lock = asyncio.Lock()  # held throughout a restart, or a trial run alone
        self._idle = asyncio.Event()
        self._idle.set()
        self._suspects: set[int] | None = None  # the trials that a failed executor had started
        self._unexplained_failures: list[tuple[ExecutorFailure, set[int]]] = []
        self._idle_failure_count = 0
        self._unavailable_error: ExecutorUnavailableError | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._session is None or error_type is not None:
            return
        executor = self._session.executor
        try:
            async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS):
                await executor.connection.call(ExecutorService.finish_eval)
        except (ConnectionLostError, TimeoutError):
            executor.mark_unusable()
        executor.set_status_board(None)

    async def run_trial(self, position: int, stored: StoredTrial | None = None) -> Result | None:
        """Return the result of a trial, or of scoring `stored`. A crash or a hang is an error.

        If the executor fails with several trials in flight, each is run again alone. Returns None
        if `stop` came first. Raises ExecutorUnavailableError if no executor can run the trial.
        """
        attempt_count = 1
        while True:
            if self.is_stopped:
                return None
            outcome = await self._attempt_trial(position, stored, is_alone=attempt_count > 1)
            if outcome is _Retry.ALONE:
                attempt_count += 1
            elif outcome is not _Retry.NOT_STARTED:
                break
        if isinstance(outcome, Fault):
            outcome = await self._build_error_result(position, outcome)
        assert isinstance(outcome, Result)
        if attempt_count > 1:
            outcome.attempts = attempt_count
            if outcome.status == "errored":
                failures = self._unexplained_failures
                failures[:] = [entry for entry in failures if position not in entry[1]]
        return outcome

    def stop(self) -> None:
        """Start no more trials, including those in the executor's queue."""
        self.is_stopped = True
        if self._session:
            self._session.status.close_queue()

    async def exchange_limits(self, grants: dict[str, LimitGrant]) -> dict[str, LimitState] | None:
        """Send `grants` to the executor, and return its limits' states, or None if it is down."""
        self._limit_grants = grants
        if self._session is None:
            async with self._dispatch_lock:
                await self._get_session()
        assert self._session
        with suppress(ConnectionLostError):
            connection = self._session.executor.connection
            return await connection.call(ExecutorService.exchange_limits, grants)
        return None

    def describe_unexplained_failure(self) -> str | None:
        """Return a note if an executor failed, and no trial caused that again when run alone."""
        if not self._unexplained_failures:
            return None
        failure, suspects = self._unexplained_failures[0]
        return (
            f"One of {len(suspects):,} cases in flight broke off: {failure.describe_cause()} "
            "Each ran again alone, and none did that again."
        )

    async def _attempt_trial(
        self, position: int, stored: StoredTrial | None, *, is_alone: bool
    ) -> Result | Fault | _Retry:
        async with self._dispatch_lock:
            if is_alone:
                await self._idle.wait()
                return await self._call_executor(await self._get_session(), position, stored)
            session = await self._get_session()
        return await self._call_executor(session, position, stored)

    async def _call_executor(
        self, session: _Session, position: int, stored: StoredTrial | None
    ) -> Result | Fault | _Retry:
        executor = session.executor
        self._in_flight.add(position)
        self._idle.clear()
        try:
            reply = await executor.connection.call(ExecutorService.run_trial, position, stored)
        except ConnectionLostError:
            return await self._attribute_failure(session, position)
        finally:
            self._in_flight.remove(position)
            if not self._in_flight:
                self._idle.set()
        if reply is None:
            return _Retry.NOT_STARTED
        result_json, quota_error, has_abandoned_work = reply
        self._idle_failure_count = 0
        if quota_error:
            self.provider_quota_error = quota_error
            self.stop()
        if has_abandoned_work or result_json is None:
            executor.mark_unusable()
        return _Retry.ALONE if result_json is None else decode_result(result_json)

    async def _attribute_failure(self, session: _Session, position: int) -> Fault | _Retry:
        """Return an error if only the trial at `position` can have caused the failure."""
        executor, status = session
        assert isinstance(executor, ProcessExecutor)
        failure = await executor.get_failure()
        if failure.exit_status == -signal.SIGINT:
            await self._forward_interrupt()
        if self._suspects is None:
            self._suspects = {other for other in self._in_flight if status.get_phase(other)}
            if not self._suspects:
                self._count_idle_failure(failure)
            elif len(self._suspects) > 1:
                self._unexplained_failures.append((failure, self._suspects))
        if position not in self._suspects:
            return _Retry.NOT_STARTED
        if len(self._suspects) > 1 or failure.had_abandoned_work:
            return _Retry.ALONE
        is_scoring = status.get_phase(position) == TrialPhase.SCORING
        return Fault("check" if is_scoring else "target", failure.describe_cause())

    async def _forward_interrupt(self) -> None:
        """Treat a SIGINT that was sent to a foreground run's executor as Ctrl-C."""
        if not self._shares_limits and threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(1)  # the handler cancels this

    async def _build_error_result(self, position: int, error: Fault) -> Result:
        async with self._dispatch_lock:
            while True:
                connection = (await self._get_session()).executor.connection
                with suppress(ConnectionLostError):
                    return decode_result(
                        await connection.call(ExecutorService.build_error_result, position, error)
                    )

    async def _get_session(self) -> _Session:
        """Return the session, after replacing an unusable executor. The caller holds the lock."""
        while self._session is None or not self._session.executor.is_usable:
            if self._unavailable_error:
                raise self._unavailable_error
            await self._idle.wait()
            try:
                await self._start_session(await self._eval.supervisor.get_executor(self._eval))
            except ExecutorUnavailableError as error:
                self._unavailable_error = error
        return self._session

    async def _start_session(self, executor: Executor) -> None:
        status = StatusBoard.create(self._eval.trial_count)
        executor.set_status_board(status, self._eval.summary.timeout_seconds)
        try:
            await executor.connection.call(
                ExecutorService.start_eval,
                self._eval.key,
                status.path,
                self._concurrency,
                self._shares_limits,
            )
            if self._limit_grants:
                await executor.connection.call(ExecutorService.exchange_limits, self._limit_grants)
            self._session, self._suspects = _Session(executor, status), None
            if self.is_stopped:
                status.close_queue()
        except ConnectionLostError:
            assert isinstance(executor, ProcessExecutor)
            self._count_idle_failure(await executor.get_failure())
        finally:
            status.remove_file()

    def _count_idle_failure(self, failure: ExecutorFailure) -> None:
        self._idle_failure_count += 1
        if self._idle_failure_count >= _MAX_IDLE_FAILURES:
            raise ExecutorUnavailableError(
                f"The project's code keeps failing between cases: {failure.describe_cause()}"
            )
