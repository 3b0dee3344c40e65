"""Run a run's trials concurrently, within its budget and quota, and store each result."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Protocol

from msgspec import UNSET

from greenroom.runner.budget import Budget
from greenroom.runner.executor_service import StoredTrial
from greenroom.runner.stored_reviews import ReviewIndex
from greenroom.runner.supervisor import ExecutorUnavailableError, LoadedEval
from greenroom.runner.trial_dispatcher import TrialDispatcher
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.spec.team import Quota
from greenroom.store.history import History
from greenroom.store.journal import Journal
from greenroom.store.quota import OVER_QUOTA, Meter, refusal

# Returns the stored trace to score for a position, in place of calling the target.
StoredTrialLoader = Callable[[int], StoredTrial]

# Trials sent ahead, so that the executor works while the supervisor writes results.
_QUEUE_LENGTH = 100


class Observer(Protocol):
    def started(self, run: Run) -> None: ...

    def progressed(self, result: Result) -> None: ...

    def finished(self, run: Run) -> None:
        """Called for every run of a command, also one that was interrupted before it started."""


class RunExecutor:
    """Executes trials of `run`, which is in `history` already, and adds results to `writer`."""

    def __init__(
        self,
        run: Run,
        eval: LoadedEval,
        history: History,
        writer: Journal,
        *,
        quota: Quota | None = None,
        budget: Budget | None = None,
        load_stored_trial: StoredTrialLoader | None = None,
        concurrency: int | None = None,
        shares_limits: bool = False,
    ) -> None:
        self._concurrency = concurrency or eval.summary.concurrency
        self.dispatcher = TrialDispatcher(eval, self._concurrency, shares_limits=shares_limits)
        self.is_cut_short = False
        self._run, self._eval, self._writer = run, eval, writer
        self._budget, self._load_stored_trial = budget, load_stored_trial
        self._reviews = ReviewIndex(history, run)
        self._meter = Meter(history, quota) if quota and not load_stored_trial else None
        self._is_over_quota = False
        self._unavailable_error: str | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Allow `execute_trial` in the block. Raises HistoryError if a result was not stored."""
        if self._budget:
            self._budget.begin(self._run.estimate or None)
        supervisor = self._eval.supervisor
        supervisor.verdict_cache = self._writer
        self._writer.on_stop = self.dispatcher.stop
        try:
            with self._writer:
                async with self.dispatcher:
                    yield
        finally:
            supervisor.verdict_cache = None
        if self._writer.failure:
            raise self._writer.failure

    async def execute_trials(
        self, positions: Iterable[int], on_result: Callable[[Result], None]
    ) -> None:
        """Execute the trials at `positions` concurrently, until the run is stopped."""
        remaining_positions = iter(positions)

        async def execute_remaining() -> None:
            for position in remaining_positions:
                result = await self.execute_trial(position)
                if result is None:
                    return
                on_result(result)

        # A budget and a quota count each trial as it is dispatched, and a stored one may be large.
        can_queue = not (self._budget or self._meter or self._load_stored_trial)
        queue_length = _QUEUE_LENGTH if can_queue else 0
        task_count = min(self._concurrency + queue_length, self._eval.trial_count)
        await gather_or_cancel(execute_remaining() for _ in range(task_count))

    async def execute_trial(self, position: int) -> Result | None:
        """Execute one trial and store its result. Returns None if the run starts no more trials."""
        budget, result = self._budget, None
        if budget and not await budget.admit():
            self.is_cut_short = True
            return None
        try:
            if not self._is_stopping():
                result = await self._get_result(position)
        except ExecutorUnavailableError as error:
            self._unavailable_error = str(error)
            self.dispatcher.stop()
        finally:
            if budget and result and result.status != "skipped":
                budget.settle(result)
            elif budget:
                budget.release()
        if result is None:
            self.is_cut_short = True
            return None
        summary, case_index = self._eval.summary, position // len(self._eval.takes)
        digests = summary.input_digests[case_index], summary.expectation_digests[case_index]
        self._reviews.apply(result, *digests)
        self._writer.add(position, result, *digests)
        return result

    def get_note(self) -> str | None:
        """Return the run's note, with why trials were skipped or repeated."""
        notes: list[str | None] = []
        if self._is_over_quota:
            resume_advice = f"`greenroom resume {self._run.id}` then plays what was skipped."
            notes.append(f"{refusal()} {resume_advice}")
        notes += [
            self._budget.note() if self._budget else None,
            self._unavailable_error,
            self.dispatcher.describe_unexplained_failure(),
            self.dispatcher.provider_quota_error or self._run.note,
        ]
        return " ".join(filter(None, notes)) or None

    def _is_stopping(self) -> bool:
        return self._writer.stop_requested or self.dispatcher.is_stopped

    async def _get_result(self, position: int) -> Result | None:
        if self._load_stored_trial:
            result = await self.dispatcher.run_trial(position, self._load_stored_trial(position))
            if result:
                result.reused = True
            return result
        summary = self._eval.summary
        case_index, take_index = divmod(position, len(self._eval.takes))
        if self._meter and summary.is_simulation[case_index] and not self._meter.claim():
            self._is_over_quota = True
            language, repeat = self._eval.takes[take_index]
            case_id = summary.case_ids[case_index]
            return Result(case=case_id, repeat=repeat, language=language or UNSET, note=OVER_QUOTA)
        return await self.dispatcher.run_trial(position)


async def gather_or_cancel(coroutines: Iterable[Awaitable[None]]) -> None:
    """Await all of `coroutines`. If one raises, cancel the others and raise that same error."""
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
