"""Bring stored runs up to date with the stored reviews."""

from greenroom.runner.stored_reviews import ReviewIndex
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.store.history import History, decode_result
from greenroom.store.reviews import (
    get_review_revision,
    list_reviews,
    list_runs_with_input,
    update_results,
)
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import hold_again
from greenroom.workspace.runs import tally_of


def synchronize_run(
    workspace: Workspace, run: Run, *, input_digest: str | None = None, is_outdated: bool = False
) -> None:
    """Apply the reviews to the results of `run`, and update its summary and baseline.

    `input_digest` limits that to the cases that have it. With `is_outdated`, the summary is
    recomputed even if no result changes.
    """
    history = workspace.history
    while True:
        revision = get_review_revision(history)
        if changed := _apply_reviews(history, run, input_digest):
            update_results(history, run.id, changed)
        elif not is_outdated:
            return
        run.summary = tally_of(history, run).summary()
        hold_again(workspace, run)
        history.save(run)
        if get_review_revision(history) == revision:
            return
        # Another person answered meanwhile, and the writes above may have undone theirs.
        input_digest, is_outdated = None, True


def synchronize_identical_results(
    workspace: Workspace, input_digest: str, except_run_id: str
) -> None:
    """Apply the reviews of the case with this `input_digest` to the other runs of it."""
    for run in list_runs_with_input(workspace.history, input_digest):
        if run.id != except_run_id:
            synchronize_run(workspace, run, input_digest=input_digest)


def _apply_reviews(history: History, run: Run, input_digest: str | None) -> dict[int, Result]:
    """Return the results of `run` that reviews change, by position."""
    records = [r for r in list_reviews(history) if input_digest in (None, r.digests.played)]
    if not records:
        return {}
    index = ReviewIndex(history, run, records)
    changed = {}
    for row in history.results(run.id):
        if index.has_input(row.played):
            result = decode_result(row.body)
            if index.apply(result, row.played, row.judged):
                changed[row.position] = result
    return changed
