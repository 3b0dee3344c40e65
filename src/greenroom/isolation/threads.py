"""Daemon threads for blocking code. One that hangs is left behind, and holds up no exit."""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

from greenroom.isolation.timeouts import call_with_cpu_limit

_Outcome = tuple[Any, BaseException | None]
_Inbox = SimpleQueue[tuple[Context, Callable[[], Any], asyncio.Future[_Outcome]]]
_idle: list[_Inbox] = []
_abandoned_calls: set[asyncio.Future[_Outcome]] = set()  # cancelled while their threads go on

if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_abandoned_calls.clear)


def has_abandoned_calls() -> bool:
    """Return whether a thread is still running a call whose caller was cancelled."""
    return bool(_abandoned_calls)


class Lane:
    """Runs calls one after another on one thread, as objects such as a SQLite connection need."""

    __slots__ = ("_inbox",)

    def __init__(self) -> None:
        self._inbox: _Inbox | None = None

    async def call(self, function: Callable[[], Any]) -> Any:
        """Call `function` on the lane's thread, and await what it returns if that can be."""
        inbox, self._inbox = self._inbox or _lease(), None
        done: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        inbox.put((copy_context(), partial(call_with_cpu_limit, function), done))
        try:
            value, error = await done
        except asyncio.CancelledError:
            if done.cancelled():
                _abandoned_calls.add(done)
            raise
        self._inbox = inbox  # not after a cancellation, when the thread may be stuck
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value

    def __enter__(self) -> "Lane":
        return self

    def __exit__(self, *_: object) -> None:
        if self._inbox:
            _idle.append(self._inbox)
            self._inbox = None


class Lanes(ThreadPoolExecutor):
    """An event loop's executor in which no call queues behind another case's."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        async def call() -> Any:
            with Lane() as lane:  # in a list, so that the lane awaits nothing
                return (await lane.call(lambda: [function(*args, **kwargs)]))[0]

        return asyncio.ensure_future(call())


def _lease() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = SimpleQueue()
        Context().run(threading.Thread(target=_serve, args=(inbox,), daemon=True).start)
        return inbox


def _serve(inbox: _Inbox) -> None:
    while True:
        context, function, done = inbox.get()
        outcome: _Outcome
        try:
            outcome = context.run(function), None
        except BaseException as error:  # sys.exit included
            outcome = None, error
        with suppress(RuntimeError):  # the loop has closed
            done.get_loop().call_soon_threadsafe(_deliver, done, outcome)
        del context, function, done, outcome


def _deliver(done: asyncio.Future[_Outcome], outcome: _Outcome) -> None:
    _abandoned_calls.discard(done)
    if not done.done():
        done.set_result(outcome)
