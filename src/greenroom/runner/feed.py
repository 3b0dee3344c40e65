"""A shift's supply of cases: enough to keep it busy, and so few that none waits for long."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic

from greenroom.jobs.patience import patiently
from greenroom.jobs.shifts import News, Shift, ShiftJournal

_AHEAD = 0.4  # seconds of work that are claimed in advance: with slow cases, none at all
_LONGEST_GAP = 0.25  # between looks at the history
_SHORTEST_GAP = 0.01


class Feed:
    """`jobs_in` returns the positions in a batch that have no result yet."""

    def __init__(
        self,
        shift: Shift,
        journal: ShiftJournal,
        jobs_in: Callable[[range], list[int]],
        width_among: Callable[[int], int],
    ) -> None:
        self._shift, self._journal = shift, journal
        self._jobs_in, self._width_among = jobs_in, width_among
        self._width = width_among(1)
        self._queue: deque[tuple[int, int]] = deque()
        self._left: dict[int, int] = {}  # unfinished jobs, by the start of their batch
        self._in_flight = self._finished = 0
        self._recent: deque[tuple[float, int]] = deque([(monotonic(), 0)])
        self._ahead = 0
        self._is_over = self._is_dry = False
        self._supplied, self._needed = asyncio.Event(), asyncio.Event()

    async def next(self) -> tuple[int, int] | None:
        """Return a job with its batch, or None when this shift has no more to start."""
        while not self._is_over:
            if self._queue and self._in_flight < self._width:
                self._in_flight += 1
                return self._queue.popleft()
            await self._supplied.wait()
        return None

    def finish(self, batch: int, is_played: bool) -> None:
        self._in_flight -= 1
        self._finished += 1
        self._left[batch] -= is_played
        self._is_over |= not is_played
        is_low = len(self._queue) <= self._ahead // 2 and not self._is_dry
        if is_low or not self._in_flight + len(self._queue) or self._is_over:
            self._needed.set()

    async def supply(self) -> None:
        """Trade finished batches for new ones, until none is left or the run is stopped."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1) as thread:  # the loop's own may be full of the target's work
            while True:
                self._needed.clear()
                done = [start for start, left in self._left.items() if not left]
                was_idle, wanted = not self._in_flight, self._wanted()
                news, fresh = await loop.run_in_executor(thread, self._trade, done, wanted)
                self._take(news, done, fresh)
                self._is_dry = bool(wanted) and not fresh
                self._is_over |= news.stop_requested or (self._is_dry and not self._left)
                self._supplied.set()
                self._supplied.clear()
                if self._is_over and was_idle and all(self._left.values()):
                    return
                if self._in_flight or self._queue:
                    await asyncio.sleep(_SHORTEST_GAP)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._needed.wait(), _LONGEST_GAP)

    def _wanted(self) -> int:
        now = monotonic()
        self._recent.append((now, self._finished))
        while len(self._recent) > 2 and now - self._recent[1][0] > 1:
            self._recent.popleft()
        then, finished = self._recent[0]
        self._ahead = int((self._finished - finished) / max(now - then, _AHEAD) * _AHEAD)
        room = self._width + self._ahead - self._in_flight - len(self._queue)
        return 0 if self._is_over else max(room, 0)

    def _take(self, news: News, done: list[int], fresh: dict[int, list[int]]) -> None:
        self._width = self._width_among(news.neighbours)
        self._journal.stop_requested = news.stop_requested
        for start in done:
            del self._left[start]
        for start, jobs in fresh.items():
            self._left[start] = len(jobs)
            self._queue.extend((start, job) for job in jobs)

    def _trade(self, done: list[int], wanted: int) -> tuple[News, dict[int, list[int]]]:
        def trade() -> tuple[News, dict[int, list[int]]]:
            if done:
                self._journal.save()  # a batch is done only once its results are in
            news = self._shift.exchange(done, wanted)
            new = (batch for batch in news.batches if batch.start not in self._left)
            return news, {batch.start: self._jobs_in(batch) for batch in new}

        return patiently(trade)
