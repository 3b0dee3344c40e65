"""Collecting each case's latest verdict from a sequence of runs."""

from collections.abc import Iterable

from greenroom.services.analysis.baseline_sources import Rank, VerdictSource
from greenroom.spec.run import Run
from greenroom.stats.changes import Side, get_language_slices
from greenroom.stats.regressions import BaselineVerdicts
from greenroom.store.run_index import read_statuses_at
from greenroom.workspace.base import Workspace
from greenroom.workspace.sides import stored_side

# A case that this many consecutive complete runs lack is new, so older runs are not read for it.
MAX_ABSENT_RUNS = 20
_MAX_POSITIONS_PER_QUERY = 500
_NO_VERDICT = Rank.NO_VERDICT, "", ""


def collect_verdicts(
    workspace: Workspace, side: Side, sources: Iterable[VerdictSource]
) -> tuple[BaselineVerdicts, Run | None]:
    """Return the latest verdicts for the cases of `side`, and the newest run that supplied one.

    The verdicts also cover the baseline's cases that `side` lacks. `sources` is consumed only
    until every case is resolved, which usually takes one run.
    """
    collector = _VerdictCollector(workspace, side)
    for source in sources:
        collector.add_source(source)
        if collector.is_done:
            break
    verdicts = collector.build_verdicts()
    return verdicts, collector.runs[verdicts.run_ids[0]] if verdicts.run_ids else None


class _VerdictCollector:
    def __init__(self, workspace: Workspace, side: Side) -> None:
        self._workspace, self._side = workspace, side
        self._languages = list(get_language_slices(side.run.options))
        # For each language, the rank, status letters and run id of each case's verdict.
        self._verdicts: list[dict[str, tuple[Rank, str, str]]] = [{} for _ in self._languages]
        self._digests: dict[str, str] = {}
        self._known_ids: dict[str, None] = {}
        self._unresolved_ids = set(side.plays)
        self._absence_counts: dict[str, int] = {}
        self._has_read_accepted_run = False
        self.runs: dict[str, Run] = {}

    @property
    def is_done(self) -> bool:
        return self._has_read_accepted_run and not self._unresolved_ids

    def add_source(self, source: VerdictSource) -> None:
        run = source.run
        case_ids = self._workspace.history.case_ids(run.id)
        if not source.is_gated_run:
            if self._may_have_replaced_cases(source, case_ids):
                self._unresolved_ids.update(c for c in case_ids if c not in self._known_ids)
            self._add_results(source, case_ids)
        for case in run.passed_before_resume or ():
            if case in self._unresolved_ids:
                self._known_ids[case] = None
                self._add_verdicts(source, {case: "p" * len(run.options.takes)})
        self._unresolved_ids = {
            case for case in self._unresolved_ids if self._get_worst_rank(case) is not Rank.SAME
        }
        if not source.is_gated_run and self._lists_all_cases(source):
            self._count_absences(set(case_ids))
            self._has_read_accepted_run |= source.accepts_failures

    def build_verdicts(self) -> BaselineVerdicts:
        used_ids = {entry[2] for verdicts in self._verdicts for entry in verdicts.values()}
        run_ids = [run_id for run_id in self.runs if run_id in used_ids]
        baseline = BaselineVerdicts(run_ids, digests=self._digests)
        for case in self._known_ids:
            entries = [verdicts.get(case, _NO_VERDICT) for verdicts in self._verdicts]
            baseline.verdicts[case] = tuple([statuses for _, statuses, _ in entries])
            if min(entries)[0] >= Rank.UNACCEPTED:
                baseline.unconfirmed.add(case)
        return baseline

    def _get_worst_rank(self, case: str) -> Rank:
        return max([verdicts.get(case, _NO_VERDICT) for verdicts in self._verdicts])[0]

    def _lists_all_cases(self, source: VerdictSource) -> bool:
        options = source.run.options
        is_filtered = bool(options.cases or options.tags) and not source.accepts_failures
        if source.rank is not Rank.SAME or is_filtered:
            return False
        return not options.languages or not set(options.languages).isdisjoint(self._languages)

    def _may_have_replaced_cases(self, source: VerdictSource, case_ids: list[str]) -> bool:
        """Whether cases that only this run has still matter, as removed or as edited since."""
        if not self._has_read_accepted_run:
            return True
        # A case that has had no verdict since its id appeared may replace a case of this run.
        undecided_ids = {
            case
            for case in self._unresolved_ids
            if case in self._known_ids and case in self._side.plays
            if case not in self._absence_counts
        }
        return self._lists_all_cases(source) and not undecided_ids.issubset(case_ids)

    def _count_absences(self, case_ids: set[str]) -> None:
        for case in self._unresolved_ids - case_ids:
            self._absence_counts[case] = self._absence_counts.get(case, 0) + 1
            if self._absence_counts[case] >= MAX_ABSENT_RUNS:
                self._unresolved_ids.remove(case)

    def _add_results(self, source: VerdictSource, case_ids: list[str]) -> None:
        run, trial_count = source.run, len(source.run.options.takes)
        indexes = [index for index, case in enumerate(case_ids) if case in self._unresolved_ids]
        if not indexes:
            return
        selected_ids = [case_ids[index] for index in indexes]
        if len(indexes) * trial_count > _MAX_POSITIONS_PER_QUERY:
            side = stored_side(self._workspace, run)
        else:
            positions = [i * trial_count + trial for i in indexes for trial in range(trial_count)]
            side = Side.of(
                run, case_ids, read_statuses_at(self._workspace.history, run.id, positions)
            )
        self._known_ids.update(dict.fromkeys(selected_ids))
        for case in self._add_verdicts(source, {c: side.plays.get(c, "") for c in selected_ids}):
            if case in side.digests:
                self._digests[case] = side.digests[case]

    def _add_verdicts(self, source: VerdictSource, statuses_by_case: dict[str, str]) -> list[str]:
        """Keep each verdict that outranks the one held so far, and return those cases' ids."""
        run, updated_ids = source.run, []
        slices = get_language_slices(run.options)
        tolerated_ids = set(run.baseline.flaky if run.baseline else ())
        for language, verdicts in zip(self._languages, self._verdicts, strict=True):
            source_rank = source.rank
            if language not in slices:
                source_rank = max(source_rank, Rank.OTHER_LANGUAGE)
            language_slice = slices.get(language, slice(run.options.repeat))
            for case, all_statuses in statuses_by_case.items():
                statuses, rank = all_statuses[language_slice], source_rank
                held_rank = verdicts.get(case, _NO_VERDICT)[0]
                if "f" in statuses:
                    is_tolerated = case in tolerated_ids and "p" not in statuses
                    if is_tolerated or not source.accepts_failures:
                        rank = Rank.UNACCEPTED
                elif "p" not in statuses:
                    continue
                elif rank is Rank.RELATED and held_rank > Rank.RELATED:
                    rank = Rank.SAME  # the latest verdict is a pass, so nothing older can matter
                if rank < held_rank:
                    verdicts[case] = rank, statuses, run.id
                    updated_ids.append(case)
        if updated_ids and not source.is_gated_run:
            self.runs[run.id] = run
        return updated_ids
