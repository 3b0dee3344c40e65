"""Ending a background run."""

from datetime import UTC, datetime

from greenroom.jobs.orders import Orders, Standing
from greenroom.spec.run import Run, Summary
from greenroom.stats.tally import Tally
from greenroom.store.history import History, decode_result
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import hold_to_baseline
from greenroom.workspace.ending import run_ended


def close_order(workspace: Workspace, standing: Standing) -> Run | None:
    """Sum a run up from its stored results. Of several callers, only one is given the run."""
    history, order = workspace.history, standing.order
    orders = Orders(history)
    assert order.run
    refusals, outset = orders.refusals(order.id), orders.outset(order.id)
    with history.database.begin() as connection:
        if not orders.close(connection, order.id):
            return None
        [run] = history.runs(prefix=order.run)
        if run.state != "running":
            return None
        run.state, run.note = "complete", standing.note or run.note
        if standing.has_unclaimed or standing.playing:
            run.state = "stopped" if standing.stop_requested else "interrupted"
        if run.state == "interrupted" and refusals:
            reasons = "; ".join(dict.fromkeys(text.rstrip(".") for text in refusals.values()))
            run.note = f"No worker could play it: {reasons}. `greenroom resume {run.id}` goes on."
        run.summary, run.finished = _summary(history, run, outset.kept), datetime.now(UTC)
        if outset.baseline:
            hold_to_baseline(workspace, run, outset.baseline)
        history.save(run, within=connection)
    run_ended(workspace, run)
    return run


def _summary(history: History, run: Run, kept: set[int]) -> Summary:
    options = run.options
    tally = Tally(run.summary.total // len(options.takes), options.repeat, options.languages)
    for row in history.results(run.id) if kept else ():
        if row.position in kept:
            tally.add(decode_result(row.body))
    tally.spending.go_on_from(run.summary.usage)  # what a resume plays again was paid for too
    for row in history.results(run.id):
        if row.position not in kept:
            tally.add(decode_result(row.body))
    return tally.summary()


def close_if_unattended(workspace: Workspace, run: Run) -> None:
    """Take a run from the workers, if none is alive to go on with it or it has ended otherwise."""
    orders = Orders(workspace.history)
    for standing in orders.standing(run=run.id):
        if run.state != "running" or not orders.attendants(standing.order):
            close_order(workspace, standing)
