"""Detect a thread or task that made recorded calls for a case, and outlives that case.

Such a worker keeps the context of the case that started it, so the calls that it makes for other
cases are recorded in the wrong trace.
"""

import asyncio
import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

WORKER_ADVICE = (
    "Have the target wait for its background work. Give a long-lived worker "
    "`contextvars.copy_context()` with each job, and run the job in that."
)

_EXIT_TIMEOUT_SECONDS = 0.5
_POLL_INTERVAL_SECONDS = 0.005

# Set in a thread's own context, and so not in a context that is passed to the thread.
started_thread: ContextVar[threading.Thread | None] = ContextVar("started_thread", default=None)


class BackgroundCallers:
    """The threads and tasks from which one case's calls were made."""

    def __init__(self) -> None:
        self._threads: set[threading.Thread] = set()
        self._tasks: set[asyncio.Task[Any] | None] = set()

    def record_current_caller(self) -> None:
        thread = started_thread.get()
        if thread is threading.current_thread():
            self._threads.add(thread)
        elif thread is None:
            with suppress(RuntimeError):  # this thread has no event loop
                self._tasks.add(asyncio.current_task())

    async def wait_until_finished(self) -> bool:
        """Return whether all of the callers finish within a short time."""
        if not self._threads and not self._tasks:
            return True
        for _ in range(round(_EXIT_TIMEOUT_SECONDS / _POLL_INTERVAL_SECONDS)):
            is_task_running = any(task and not task.done() for task in list(self._tasks))
            if not is_task_running and not any(each.is_alive() for each in list(self._threads)):
                return True
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        return False
