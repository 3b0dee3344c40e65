"""Adapting to a server that processes fewer requests at once than it is sent.

Such a server either queues the others, as Ollama does, or refuses them. A queued request's timeout
restarts whenever the server completes another one. After a refusal, fewer requests are sent.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar
from weakref import WeakValueDictionary

from greenroom.isolation.timeouts import get_timeout_extender
from greenroom.models.limits import Limit

T = TypeVar("T")


@dataclass(eq=False)
class PendingRequest:
    extend_case_timeout: Callable[[float], None] = field(default_factory=get_timeout_extender)
    start_time: float = field(default_factory=monotonic)  # of its timeout
    restart_count: int = 0
    max_peer_count: int = 0  # the most other requests that were in flight with it

    async def wait_for(self, response: Awaitable[T], timeout_seconds: float | None) -> T:
        """Await `response`. Raises TimeoutError at `timeout_seconds` after `start_time`."""
        if timeout_seconds is None:
            return await response
        task = asyncio.ensure_future(response)
        try:
            while (remaining_seconds := self.start_time + timeout_seconds - monotonic()) > 0:
                await asyncio.wait([task], timeout=remaining_seconds)
                if task.done():
                    return task.result()
            raise TimeoutError
        finally:
            task.cancel()


class ServerQueue:
    """This process's requests to one server, over all of its models and event loops."""

    def __init__(self) -> None:
        self.success_count = 0
        self._pending: set[PendingRequest] = set()
        self._window = Limit()  # unlimited until the server refuses a request
        self._lock = threading.Lock()

    @asynccontextmanager
    async def admit_request(self) -> AsyncIterator[PendingRequest]:
        async with self._window.turn():
            request = PendingRequest()
            with self._lock:
                self._pending.add(request)
                for pending in self._pending:
                    pending.max_peer_count = max(pending.max_peer_count, len(self._pending) - 1)
            try:
                yield request
            finally:
                with self._lock:
                    self._pending.remove(request)

    def record_success(self, request: PendingRequest) -> None:
        now = monotonic()
        with self._lock:
            self.success_count += 1
            for pending in self._pending - {request}:
                # The bound lets a request that hangs on a parallel server time out. It is twice
                # the length of the queue, because a server may not keep the order of arrival.
                if pending.restart_count < 2 * pending.max_peer_count:
                    pending.restart_count += 1
                    pending.extend_case_timeout(now - pending.start_time)
                    pending.start_time = now
        if self._window.room is not None:
            self._window.divide(self._window.room + 1, 1)

    def record_overload(self) -> None:
        """Allow only as many requests as are in flight apart from the refused one."""
        self._window.divide(max(1, len(self._pending) - 1), 1)


_queues: WeakValueDictionary[str, ServerQueue] = WeakValueDictionary()


def get_server_queue(origin: str) -> ServerQueue:
    return _queues.setdefault(origin, ServerQueue())
