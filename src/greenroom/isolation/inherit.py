"""Makes threads and thread pools carry their caller's context, as asyncio's tasks do."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context, copy_context
from typing import Any

from greenroom.isolation.background_callers import started_thread
from greenroom.isolation.shared import shared

_Function = Callable[..., Any]
_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")


def _in_this_context(function: _Function) -> _Function:
    context = copy_context()
    # A copy for each call, since a pool may run several at once.
    return lambda *args, **kwargs: context.copy().run(function, *args, **kwargs)


def _starting(start: _Function) -> _Function:
    def start_here(thread: Any) -> None:
        run = thread.run

        def run_marked() -> None:
            started_thread.set(thread)
            run()

        thread.run = _in_this_context(run_marked)
        start(thread)

    return start_here


def _submitting(submit: _Function) -> _Function:
    def submit_here(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        function, *rest = args or [kwargs.pop("func")]
        # The pool's own threads go on to serve other cases, so they start with none.
        return Context().run(submit, pool, _in_this_context(function), *rest, **kwargs)

    return submit_here


@shared
def inherited_context() -> Iterator[None]:
    """Patch the standard library's ways to hand work to a thread, for the length of a run."""
    from multiprocessing.pool import ThreadPool

    patches: list[tuple[type, str, Callable[[_Function], _Function]]] = [
        (threading.Thread, "start", _starting),
        (ThreadPoolExecutor, "submit", _submitting),
        *((ThreadPool, name, _submitting) for name in _POOL_METHODS),
    ]
    with ExitStack() as undo:
        for owner, name, wrap in patches:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, wrap(getattr(owner, name)))
        yield
