"""The supervisor's handle on one executor: start it, detect a crash or a hang, and stop it."""

import asyncio
from dataclasses import dataclass
from time import monotonic

from greenroom.isolation.child_process import ChildProcess, StartMethod, describe_exit
from greenroom.isolation.rpc import Connection, LocalConnection, RpcConnection
from greenroom.isolation.status_board import StatusBoard
from greenroom.isolation.timeouts import describe_timeout
from greenroom.isolation.tool_guard import remove_guard
from greenroom.runner.executor_main import run_executor
from greenroom.runner.executor_service import ExecutorService, SupervisorService

# An executor is hung once it has shown no heartbeat for the timeout plus this.
_HANG_MARGIN_SECONDS = 1.5
_MODEL_LOADING_MARGIN_SECONDS = 600
_POLL_INTERVAL_SECONDS = 0.1
_EXIT_TIMEOUT_SECONDS = 1


@dataclass
class ExecutorFailure:
    """Why an executor process ended."""

    exit_status: int
    hang_timeout_seconds: float | None  # set if the supervisor killed it for exceeding this
    had_abandoned_work: bool  # so the cause may be a trial that had ended already

    def describe_cause(self) -> str:
        if self.hang_timeout_seconds is None:
            return f"its process {describe_exit(self.exit_status)}."
        timeout = describe_timeout(self.hang_timeout_seconds)
        return f"{timeout} It blocked its process, which was killed."


class LocalExecutor:
    """Runs user code in this process, for objects that were passed from Python."""

    is_usable = True

    def __init__(self, supervisor: SupervisorService) -> None:
        self._service = ExecutorService(LocalConnection(supervisor), is_separate_process=False)
        self.connection: Connection = LocalConnection(self._service)

    def mark_unusable(self) -> None:
        """Do nothing: this process cannot be replaced."""

    def set_status_board(self, status: StatusBoard | None, timeout_seconds: float = 0) -> None:
        """Do nothing: this process cannot be killed."""

    async def stop(self, timeout_seconds: float) -> None:
        await self._service.close()


class ProcessExecutor:
    """Runs user code in a child process. Call `connect` before anything else."""

    def __init__(self, start_method: StartMethod) -> None:
        entry_point = f"{run_executor.__module__}:{run_executor.__name__}"
        self._process = ChildProcess(entry_point, start_method)
        self.connection = RpcConnection()
        self._is_marked_unusable = False
        self._status: StatusBoard | None = None
        self._timeout_seconds = 0.0
        self._is_hung = self._is_reaped = False
        self._monitor_task: asyncio.Task[ExecutorFailure] | None = None

    @property
    def is_usable(self) -> bool:
        return not (self._is_marked_unusable or self.connection.closed.done())

    async def connect(self, supervisor: SupervisorService) -> None:
        await self.connection.connect(self._process.channel, supervisor)
        self._monitor_task = asyncio.create_task(self._wait_until_failed())

    def mark_unusable(self) -> None:
        """Give this process no more trials."""
        self._is_marked_unusable = True

    def set_status_board(self, status: StatusBoard | None, timeout_seconds: float = 0) -> None:
        """Kill the process if `status` shows a hang beyond `timeout_seconds`. None stops that."""
        self._status, self._timeout_seconds = status, timeout_seconds

    async def get_failure(self) -> ExecutorFailure:
        """Return why the process ended. Call this after a ConnectionLostError."""
        assert self._monitor_task
        return await asyncio.shield(self._monitor_task)

    async def stop(self, timeout_seconds: float) -> None:
        """Give the process `timeout_seconds` to exit, then kill it and all that it started."""
        has_exited = False
        try:
            if self._monitor_task and not self._monitor_task.done():
                self._monitor_task.cancel()
                self.connection.abort()
                has_exited = await self._wait_for_exit(timeout_seconds)
        finally:
            # An executor that exits by itself has killed its descendants.
            self._kill_and_reap(includes_detached=not has_exited or self._process.poll() != 0)

    async def _wait_until_failed(self) -> ExecutorFailure:
        silent_seconds = 0.0
        closed = self.connection.closed
        while not closed.done():
            has_exited = self._process.poll() is not None
            await asyncio.wait([closed], timeout=_POLL_INTERVAL_SECONDS)
            if has_exited:  # a process that it started still holds the socket
                break
            if self._status is None or self._status.consume_heartbeat():
                silent_seconds = 0
            else:
                # Counted in polls, so that a suspended machine does not look like a hang.
                silent_seconds += _POLL_INTERVAL_SECONDS
            if self._status and self._shows_hang(self._status, silent_seconds):
                self._is_hung = True
                break
        had_abandoned_work = self._is_marked_unusable
        self.mark_unusable()
        if not self._is_hung:
            await self._wait_for_exit(_EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        await asyncio.wait([closed], timeout=_POLL_INTERVAL_SECONDS)  # replies may still be unread
        self.connection.abort()
        await closed
        self._kill_and_reap(includes_detached=False)
        hang_timeout_seconds = self._timeout_seconds if self._is_hung else None
        return ExecutorFailure(self._process.wait(), hang_timeout_seconds, had_abandoned_work)

    def _shows_hang(self, status: StatusBoard, silent_seconds: float) -> bool:
        if status.is_loading_model:
            return silent_seconds > self._timeout_seconds + _MODEL_LOADING_MARGIN_SECONDS
        return (
            status.is_loop_blocked or silent_seconds > self._timeout_seconds + _HANG_MARGIN_SECONDS
        )

    async def _wait_for_exit(self, timeout_seconds: float) -> bool:
        deadline = monotonic() + timeout_seconds
        while self._process.poll() is None:
            if monotonic() > deadline:
                return False
            await asyncio.sleep(0.001)
        return True

    def _kill_and_reap(self, *, includes_detached: bool) -> None:
        if not self._is_reaped:
            self._is_reaped = True
            self._process.kill(includes_detached=includes_detached)
            self._process.wait()
            self._process.close()
            remove_guard(self._process.pid)


Executor = LocalExecutor | ProcessExecutor
