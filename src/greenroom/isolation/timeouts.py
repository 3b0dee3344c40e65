"""Per-case timeouts that charge each case for its own time only.

A case is not charged for waiting on Greenroom's models, or for another case that blocks the event
loop. Nothing here interrupts blocking code: the supervisor sees it on the `StatusBoard`, and
kills the process.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from time import monotonic, thread_time
from typing import Any, Generic, Self, TypeVar
from weakref import WeakKeyDictionary

from greenroom.isolation.status_board import StatusBoard
from greenroom.spec.errors import GreenroomError

T = TypeVar("T")

_TICK_SECONDS = 0.05
_STALL_SECONDS = 0.25  # an event loop that has not ticked for this long is blocked


class CaseTimeoutError(GreenroomError):
    """User code exceeded its timeout."""


def describe_timeout(timeout_seconds: float) -> str:
    return f"timed out after {timeout_seconds:g} s. Raise it with --timeout."


class _Timer(Generic[T]):
    __slots__ = (
        "last_charged",
        "outcome",
        "pause_depth",
        "paused_seconds",
        "remaining_seconds",
        "timeout_seconds",
    )

    def __init__(self, timeout_seconds: float, outcome: asyncio.Future[T | BaseException]) -> None:
        self.timeout_seconds = self.remaining_seconds = timeout_seconds
        self.outcome = outcome
        self.last_charged = monotonic()
        self.pause_depth = 0
        self.paused_seconds = 0.0

    def deduct_elapsed(self, seconds: float) -> None:
        self.last_charged = monotonic()
        if not self.pause_depth:
            self.remaining_seconds -= seconds

    def set_outcome(self, outcome: T | BaseException | None) -> None:
        """Resolve the future with `outcome`, or with a timeout error if no time remains."""
        if self.outcome.done():
            return
        if self.remaining_seconds <= 0:
            outcome = CaseTimeoutError(describe_timeout(self.timeout_seconds))
        self.outcome.set_result(outcome)  # type: ignore[arg-type]


_current_timer: ContextVar[_Timer[Any] | None] = ContextVar("timer", default=None)
# Another thread cannot read a task's context variables, so the monitor thread uses this.
_timers_by_task: WeakKeyDictionary[asyncio.Task[Any], _Timer[Any]] = WeakKeyDictionary()
_active_boards: set[StatusBoard] = set()


@contextmanager
def pause_timeout() -> Iterator[None]:
    """Stop the current case's timer for the duration of the block."""
    timer = _current_timer.get()
    if timer is None:
        yield
        return
    if not timer.pause_depth:
        timer.paused_seconds -= monotonic()
    timer.pause_depth += 1
    try:
        yield
    finally:
        timer.pause_depth -= 1
        if not timer.pause_depth:
            timer.last_charged = monotonic()
            timer.paused_seconds += timer.last_charged


def get_timeout_extender() -> Callable[[float], None]:
    """Return a function that adds seconds to the current case's timeout, from any thread."""
    timer = _current_timer.get()

    def extend_timeout(seconds: float) -> None:
        if timer is not None and not timer.pause_depth:
            timer.remaining_seconds = min(timer.remaining_seconds + seconds, timer.timeout_seconds)

    return extend_timeout


@contextmanager
def report_model_loading() -> Iterator[None]:
    """Tell the supervisor that the block holds the GIL to load a model, which is not a hang."""
    boards = list(_active_boards)
    for board in boards:
        board.is_loading_model = True
    try:
        yield
    finally:
        for board in boards:
            board.record_heartbeat()
            board.is_loading_model = False


def get_case_time() -> float:
    """Return seconds on a clock that stops while the current case's timeout is paused."""
    timer = _current_timer.get()
    if timer is None:
        return monotonic()
    return -timer.paused_seconds if timer.pause_depth else monotonic() - timer.paused_seconds


def call_with_cpu_limit(function: Callable[[], T]) -> T:
    """Call `function` on this thread, and expire the case's timer if its CPU time exceeds that.

    No other thread can charge a case while it holds the GIL.
    """
    timer = _current_timer.get()
    if timer is None or timer.pause_depth:
        return function()
    start_cpu_seconds = thread_time()
    try:
        return function()
    finally:
        if thread_time() - start_cpu_seconds > timer.timeout_seconds:
            timer.remaining_seconds = 0


def hide_task(task: asyncio.Task[T]) -> asyncio.Task[T]:
    """Leave `task` out of `asyncio.all_tasks()`, which user code may cancel or wait for."""
    asyncio._unregister_task(task)
    return task


def create_timed_task(
    loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any
) -> asyncio.Task[Any]:
    """A task factory that charges a case when a task that it created blocks the event loop."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    timer = _current_timer.get()
    if timer is not None:
        _timers_by_task[task] = timer
    return task


class Watchdog:
    """Enforces the timeout of each coroutine passed to `run`."""

    def __init__(self, status: StatusBoard) -> None:
        self.cancelled_tasks: set[asyncio.Task[None]] = set()  # cancelled, but still running
        self.has_timed_out = False
        self._status = status
        self._loop = asyncio.get_running_loop()
        self._timers: set[_Timer[Any]] = set()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        _active_boards.add(self._status)
        self._update_timers()
        Context().run(threading.Thread(target=self._monitor_loop, daemon=True).start)
        return self

    def __exit__(self, *_: object) -> None:
        _active_boards.discard(self._status)
        self._closed.set()
        self._next_tick.cancel()

    async def run(self, work: Coroutine[Any, Any, T], timeout_seconds: float) -> T | BaseException:
        """Return what `work` returns or raises, or CaseTimeoutError after `timeout_seconds`."""
        timer = _Timer[T](timeout_seconds, self._loop.create_future())
        task = hide_task(self._loop.create_task(self._run_timed(timer, work)))
        _timers_by_task[task] = timer
        self._timers.add(timer)
        try:
            return await timer.outcome
        finally:
            self._timers.remove(timer)
            if task.cancel():
                self.has_timed_out = True
                self.cancelled_tasks.add(task)
                task.add_done_callback(self.cancelled_tasks.discard)

    @staticmethod
    async def _run_timed(timer: _Timer[T], work: Coroutine[Any, Any, T]) -> None:
        _current_timer.set(timer)
        timer.last_charged = monotonic()
        try:
            timer.set_outcome(await work)
        except BaseException as error:  # including SystemExit
            timer.set_outcome(error)

    def _update_timers(self) -> None:
        self._last_tick = now = monotonic()
        self._status.record_heartbeat()
        for timer in self._timers:
            # A longer gap was a stall, which the monitor thread charged to the case that caused it.
            gap_seconds = now - timer.last_charged
            timer.deduct_elapsed(gap_seconds if gap_seconds < _STALL_SECONDS else _TICK_SECONDS)
            if timer.remaining_seconds <= 0:
                timer.set_outcome(None)
        self._next_tick = self._loop.call_later(_TICK_SECONDS, self._update_timers)

    def _monitor_loop(self) -> None:
        """While the event loop is blocked, charge the case whose task is running on it."""
        last_sample = 0.0
        while not self._closed.wait(_TICK_SECONDS):
            now = monotonic()
            if now - self._last_tick <= _STALL_SECONDS:
                continue
            task = asyncio.current_task(self._loop)
            timer = _timers_by_task.get(task) if task else None
            if timer is not None:
                # The cap excludes time in which the whole process was suspended.
                elapsed_seconds = now - max(timer.last_charged, last_sample)
                timer.deduct_elapsed(min(elapsed_seconds, 2 * _STALL_SECONDS))
                if timer.remaining_seconds > 0:
                    self._status.record_heartbeat()
                else:
                    self._status.record_blocked_loop()
            last_sample = now
