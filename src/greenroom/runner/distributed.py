"""Execute the batches of a background run that one worker can claim."""

import asyncio
from functools import partial

from greenroom.jobs.orders import Order, Orders
from greenroom.jobs.patience import PAUSE, patiently
from greenroom.jobs.shifts import Share, Shift, ShiftJournal
from greenroom.models.limits import LimitGrant, LimitState
from greenroom.runner.budget import Budget
from greenroom.runner.executor import RunExecutor, gather_or_cancel
from greenroom.runner.feed import Feed
from greenroom.runner.supervisor import LoadedEval
from greenroom.runner.trace_reuse import StoredTraces
from greenroom.runner.trial_dispatcher import TrialDispatcher
from greenroom.spec.errors import HistoryError
from greenroom.spec.run import Run
from greenroom.store.history import History, decode_result

_LIMIT_SHARING_INTERVAL_SECONDS = 0.25


async def execute_claimed_batches(
    run: Run,
    eval: LoadedEval,
    history: History,
    lease: Shift,
    order: Order,
    worker_concurrency: int | None,
) -> None:
    """Execute batches under `lease` until none is left. The last worker to leave ends the run."""
    concurrency = eval.summary.concurrency
    if worker_concurrency:
        requested = eval.options.concurrency or eval.file.eval.concurrency
        concurrency = min(requested or worker_concurrency, worker_concurrency)
    stored_traces = None
    if order.rescores:
        stored_traces = StoredTraces(history.runs(prefix=order.rescores)[0], eval, history)
    run_key = history.key(run.id)

    def get_concurrency(worker_lease_count: int) -> int:
        if not worker_concurrency:
            return concurrency
        return max(min(concurrency, worker_concurrency // worker_lease_count), 1)

    def list_unfinished_positions(batch: range) -> list[int]:
        finished = history.positions(run_key, batch)
        positions = (position for position in batch if position not in finished)
        return list(stored_traces.prefetch_traces(positions) if stored_traces else positions)

    writer = ShiftJournal(history, run.id, lease)
    feed = Feed(lease, writer, list_unfinished_positions, get_concurrency)
    executor = RunExecutor(
        run,
        eval,
        history,
        writer,
        quota=order.quota,
        budget=_restore_budget(run, order, history),
        load_stored_trial=stored_traces.load_trial if stored_traces else None,
        concurrency=concurrency,
        shares_limits=True,
    )
    async with executor.open():
        task_count = min(concurrency, eval.trial_count)
        trial_loops = [_execute_from_feed(executor, feed) for _ in range(task_count)]
        is_finished = asyncio.Event()

        async def execute_batches() -> None:
            await gather_or_cancel([*trial_loops, feed.supply()])
            is_finished.set()

        limit_sharing = _share_limits(executor.dispatcher, lease, is_finished)
        await gather_or_cancel([limit_sharing, execute_batches()])
    note = executor.get_note()
    new_note = history.secrets.mask(note) if note and note != run.note else None
    if new_note or executor.is_cut_short:
        patiently(partial(lease.report, new_note, executor.is_cut_short))


def _restore_budget(run: Run, order: Order, history: History) -> Budget | None:
    """Return the run's budget, less what earlier workers have spent of it."""
    if run.options.budget is None:
        return None
    budget, kept_positions = Budget(run.options.budget), Orders(history).outset(order.id).kept
    rows = (row for row in history.results(run.id) if row.position not in kept_positions)
    budget.go_on_from(decode_result(row.body) for row in rows)
    return budget


async def _execute_from_feed(executor: RunExecutor, feed: Feed) -> None:
    while claimed := await feed.next():
        batch, position = claimed
        while True:
            try:
                result = await executor.execute_trial(position)
                break
            except HistoryError as error:
                if not error.is_passing:
                    raise
            await asyncio.sleep(PAUSE)
        feed.finish(batch, is_played=result is not None)


async def _share_limits(
    dispatcher: TrialDispatcher, lease: Shift, is_finished: asyncio.Event
) -> None:
    """Keep the executor to this worker's share of each model's limits, until `is_finished`."""
    grants: dict[str, LimitGrant] = {}
    while not is_finished.is_set():
        states = await dispatcher.exchange_limits(grants)
        if states == {}:
            return
        if states is not None:
            try:
                grants = await asyncio.to_thread(_negotiate_limits, lease, states)
            except HistoryError as error:
                if not error.is_passing:
                    raise
            await dispatcher.exchange_limits(grants)
        await asyncio.sleep(_LIMIT_SHARING_INTERVAL_SECONDS)


def _negotiate_limits(lease: Shift, states: dict[str, LimitState]) -> dict[str, LimitGrant]:
    """Return this worker's shares. It takes more slots only once others have given them up."""
    grants = {}

    def reserve_slots(model_name: str, share: Share) -> int:
        max_concurrency, occupied_slots = states[model_name]
        if not max_concurrency:
            grants[model_name] = LimitGrant(None, share.among)
            return 0
        fair_count, remainder = divmod(max_concurrency, share.among)
        if share.rank < remainder:
            fair_count += 1
        slot_count = max(min(fair_count, max_concurrency - share.taken), 0)
        grants[model_name] = LimitGrant(slot_count, share.among)
        return max(slot_count, occupied_slots)

    lease.share(states, reserve_slots)
    return grants
