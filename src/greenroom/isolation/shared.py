"""Process-wide set-up that overlapping runs share."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


def shared(set_up: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Like `contextmanager`, but the first to enter sets up and the last to leave tears down.

    A forked process starts with no users, and so has its own set-up.
    """
    states_by_pid: dict[int, tuple[threading.Lock, ExitStack]] = {}
    user_counts: Counter[int] = Counter()

    @contextmanager
    def enter() -> Iterator[None]:
        pid = os.getpid()
        lock, stack = states_by_pid.setdefault(pid, (threading.Lock(), ExitStack()))
        with lock:
            if not user_counts[pid]:
                stack.enter_context(contextmanager(set_up)())
            user_counts[pid] += 1
        try:
            yield
        finally:
            with lock:
                user_counts[pid] -= 1
                if not user_counts[pid]:
                    stack.close()

    return enter
