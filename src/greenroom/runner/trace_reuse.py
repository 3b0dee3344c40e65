"""Match a stored run's results with today's cases, for `resume` and `rescore`."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import UNSET

from greenroom.runner.executor_service import StoredTrial
from greenroom.runner.supervisor import LoadedEval
from greenroom.spec.run import Run
from greenroom.store.history import History, Stored, decode_result

_PAGE_SIZE = 200


def find_reusable_results(run: Run, eval: LoadedEval, history: History) -> dict[int, int]:
    """Map the old position to the new one for each verdict whose case and checks are unchanged."""
    if run.digests.checks != eval.summary.digests.checks:
        return {}
    expectation_digests, take_count = eval.summary.expectation_digests, len(eval.takes)
    return {
        row.position: position
        for position, row in _iter_matching_rows(run, eval, history)
        if row.judged == expectation_digests[position // take_count] and row.status != "errored"
    }


class StoredTraces:
    """The traces of `run` for today's cases. A case whose inputs or mocks changed has none."""

    def __init__(self, run: Run, eval: LoadedEval, history: History) -> None:
        self._run, self._history = run, history
        matches = _iter_matching_rows(run, eval, history)
        self._old_positions = {position: row.position for position, row in matches}
        self._bodies: dict[int, bytes] = {}
        self.missing_count = eval.trial_count - len(self._old_positions)

    def prefetch_traces(self, positions: Iterable[int]) -> Iterator[int]:
        """Yield those of `positions` that have a trace, reading each page before it is yielded."""
        available = (position for position in positions if position in self._old_positions)
        while page := list(islice(available, _PAGE_SIZE)):
            old_positions = [self._old_positions[position] for position in page]
            self._bodies |= self._history.bodies(self._run.id, old_positions)
            yield from page

    def load_trial(self, position: int) -> StoredTrial:
        body = self._bodies.pop(self._old_positions[position])
        result = self._history.secrets.restore_trace(decode_result(body))
        result.usage = UNSET  # the earlier run paid for that
        return StoredTrial(result, None if result.unscored else result.as_trace(self._run.sight))


def _iter_matching_rows(
    run: Run, eval: LoadedEval, history: History
) -> Iterator[tuple[int, Stored]]:
    """Yield each of today's positions with the stored row that had the same case and inputs."""
    summary, take_count = eval.summary, len(eval.takes)
    if (run.digests.target, run.digests.setup) != (summary.digests.target, summary.digests.setup):
        return
    rows = {(row.case_id, row.position % take_count): row for row in history.fingerprints(run.id)}
    for position in range(eval.trial_count):
        case_index, take_index = divmod(position, take_count)
        row = rows.get((history.secrets.mask(summary.case_ids[case_index]), take_index))
        if row and row.played == summary.input_digests[case_index] and row.status != "skipped":
            yield position, row
