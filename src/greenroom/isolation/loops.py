"""Event loops for callers that are not async."""

import asyncio
import atexit
import os
import signal
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context
from functools import cache
from types import FrameType
from typing import Any, TypeVar

from greenroom.isolation.threads import Lanes

T = TypeVar("T")

_SIGNAL_RETRY_SECONDS = 0.5

# Loops are kept between runs, since a target's HTTP client stays bound to the first that it met.
_idle: list[asyncio.AbstractEventLoop] = []
_side_loop_lock = threading.Lock()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end, even inside a running loop. Ctrl-C cancels it, then is raised."""
    loop = _idle.pop() if _idle else create_event_loop()
    task = loop.create_task(work)
    with _cancel_on_signals(task):
        if asyncio._get_running_loop():
            thread = threading.Thread(target=drive_task, args=(task,), daemon=True)
            thread.start()
            thread.join()
        else:
            drive_task(task)
    _idle.append(loop)
    if task.cancelled():
        raise KeyboardInterrupt
    return task.result()


def run_aside(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start `work` on a loop of its own, so that code on any other loop can block on it."""
    with _side_loop_lock:  # `cache` alone would let each of several threads start a loop
        loop = _side_loop()
    return asyncio.run_coroutine_threadsafe(work, loop)


@contextmanager
def allow_nested_run() -> Iterator[None]:
    """Let the block call `asyncio.run`, as a module may on import, although a loop is running."""
    original_run = asyncio.run

    def run_nested(*args: Any, **kwargs: Any) -> Any:
        outer_loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return original_run(*args, **kwargs)
        finally:
            asyncio._set_running_loop(outer_loop)

    asyncio.run = run_nested
    try:
        yield
    finally:
        if asyncio.run is run_nested:  # nest_asyncio installs its own
            asyncio.run = original_run


@cache
def _side_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Context().run(threading.Thread(target=loop.run_forever, daemon=True).start)
    return loop


def create_event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(Lanes())  # where frameworks run tools that are not async
    atexit.register(lambda: loop.is_running() or loop.close())
    return loop


def drive_task(task: asyncio.Task[Any]) -> None:
    """Run the event loop of `task` until the task is done."""
    loop = task.get_loop()
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        # These break out of the loop from any task that a target started. Its case hears of it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


@contextmanager
def _cancel_on_signals(task: asyncio.Task[Any]) -> Iterator[None]:
    """Cancel `task` on SIGINT or SIGTERM.

    A blocked event loop cannot cancel anything. Then the signal is sent again with the previous
    handler in place, so it has the effect that it would have without Greenroom.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    main_thread_id = threading.get_ident()
    is_received, is_handled = False, threading.Event()

    def cancel_task() -> None:
        is_handled.set()
        task.cancel()

    def resend_while_blocked(signal_number: int) -> None:
        while not is_handled.wait(_SIGNAL_RETRY_SECONDS) and hasattr(signal, "pthread_kill"):
            signal.pthread_kill(main_thread_id, signal_number)

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        nonlocal is_received
        if not is_received:
            is_received = True
            task.get_loop().call_soon_threadsafe(cancel_task)
            threading.Thread(target=resend_while_blocked, args=[signal_number], daemon=True).start()
        elif not is_handled.is_set():
            signal.signal(signal_number, previous_handlers[signal_number])

    previous_handlers = {
        int(number): signal.signal(number, handle_signal)
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        is_handled.set()
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _forget_parent_loops() -> None:
    _parent_loops.extend(_idle)  # closing one would change the selector that the parent shares
    _idle.clear()
    _side_loop.cache_clear()


_parent_loops: list[asyncio.AbstractEventLoop] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_loops)
