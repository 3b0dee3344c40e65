"""Keeping to a provider's limits, alone or as one of several processes."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from time import monotonic
from typing import NamedTuple
from weakref import WeakValueDictionary

from greenroom.isolation.timeouts import pause_timeout
from greenroom.spec.config import ModelConfig


class LimitState(NamedTuple):
    max_concurrency: int | None
    occupied_slots: int  # the requests that this process has, or may have, in flight


class LimitGrant(NamedTuple):
    slot_count: int | None
    process_count: int


class Limit:
    """Of one model at one address. Its users can be on several event loops."""

    def __init__(self) -> None:
        self.max_concurrency: int | None = None
        self.requests_per_minute: float | None = None
        self.in_flight = 0
        self.room: int | None = None  # this process's part of max_concurrency
        self._among = 1
        self._last_start = float("-inf")
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    @property
    def is_set(self) -> bool:
        return bool(self.max_concurrency or self.requests_per_minute)

    def get_state(self) -> LimitState:
        return LimitState(self.max_concurrency, max(self.room or 0, self.in_flight))

    def divide(self, room: int | None, among: int) -> None:
        """Allow `room` requests in flight, and the part of the rate that falls to one process."""
        self.room, self._among = room, among
        self._admit()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self._waiting.append(ticket := Future[None]())
        self._admit()
        try:
            with pause_timeout():
                if not ticket.done():
                    await asyncio.wrap_future(ticket)
                while wait := self._until_next_start():
                    await asyncio.sleep(wait)
            yield
        finally:
            with self._lock:
                self.in_flight -= not ticket.cancel()
            self._admit()

    def _admit(self) -> None:
        with self._lock:
            while self._waiting and (self.room is None or self.in_flight < self.room):
                if (ticket := self._waiting.popleft()).set_running_or_notify_cancel():
                    self.in_flight += 1
                    ticket.set_result(None)

    def _until_next_start(self) -> float:
        if not self.requests_per_minute:
            return 0
        with self._lock:
            wait = self._last_start + 60 * self._among / self.requests_per_minute - monotonic()
            if wait <= 0:
                self._last_start = monotonic()
            return min(max(wait, 0), 1)  # the number of processes may change meanwhile


_open: WeakValueDictionary[str, Limit] = WeakValueDictionary()


def limit_of(model: str, config: ModelConfig) -> Limit:
    """Return the limit that all roles on `model` share: the strictest that any of them names."""
    limit = _open.setdefault(model, Limit())
    if most := config.max_concurrency:
        limit.max_concurrency = limit.room = min(most, limit.max_concurrency or most)
    if rate := config.requests_per_minute:
        limit.requests_per_minute = min(rate, limit.requests_per_minute or rate)
    return limit


def limits_in_use() -> dict[str, Limit]:
    return {model: limit for model, limit in _open.items() if limit.is_set}
