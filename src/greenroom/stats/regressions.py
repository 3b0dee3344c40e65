"""Finding the regressions of a run against its cases' earlier verdicts."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cache

from greenroom.spec.run import Baseline, Options
from greenroom.stats.case_matching import is_generated_id, match_cases
from greenroom.stats.changes import Side, get_language_slices, pair_language_slices
from greenroom.stats.paired import LEVEL, fisher_drop

# A case's status letters for each language of the gated run. Empty where there is no verdict.
Verdicts = tuple[str, ...]


@dataclass
class BaselineVerdicts:
    run_ids: list[str]  # the runs that supplied them, newest first
    verdicts: dict[str, Verdicts] = field(default_factory=dict)  # by case id
    digests: dict[str, str] = field(default_factory=dict)
    # Cases with no verdict, or only a failure that was never accepted. The id may be a new one.
    unconfirmed: set[str] = field(default_factory=set)


def get_run_verdicts(baseline: Side, options: Options) -> BaselineVerdicts:
    """Return the verdicts of the single run `baseline`, for a run made with `options`."""
    slice_pairs = pair_language_slices(baseline.run.options, options)
    old_slices = [
        next((old for old, new in slice_pairs if new == language_slice), slice(0))
        for language_slice in get_language_slices(options).values()
    ]

    @cache
    def split_by_language(statuses: str) -> Verdicts:
        return tuple(statuses[old_slice] for old_slice in old_slices)

    verdicts = {case: split_by_language(statuses) for case, statuses in baseline.plays.items()}
    return BaselineVerdicts([baseline.run.id], verdicts, baseline.digests)


def find_regressions(
    baseline: BaselineVerdicts, side: Side, get_eval_case_ids: Callable[[], Container[str]]
) -> Baseline:
    """Hold each case of `side`, edited or not, to its verdict in `baseline`.

    `get_eval_case_ids` returns all ids of the eval. It tells a removed case from one that the
    run's options did not select.
    """
    options = side.run.options
    slices = list(get_language_slices(options).values())
    is_filtered = bool(options.cases or options.tags or options.languages)
    removed = [case for case in baseline.verdicts if case not in side.plays]
    new_ids = [c for c in side.plays if c not in baseline.verdicts or c in baseline.unconfirmed]
    if is_filtered and removed:
        eval_case_ids = get_eval_case_ids() if new_ids else baseline.verdicts
        removed = [case for case in removed if case not in eval_case_ids]
    predecessors = _find_predecessors(baseline, side, new_ids, removed)

    @cache
    def classify_case(before: Verdicts, after: str) -> str | None:
        kinds = {_classify_change(old, after[new]) for old, new in zip(before, slices, strict=True)}
        if kinds == {"unguarded"}:
            return "unguarded"
        return next((k for k in ("broken", "unsettled", "flaky", "fixed") if k in kinds), None)

    outcome = Baseline(run=next(iter(baseline.run_ids), ""), runs=baseline.run_ids)
    case_lists = {
        "broken": outcome.broken,
        "unsettled": outcome.unsettled,
        "flaky": outcome.flaky,
        "unguarded": outcome.unguarded,
        "fixed": outcome.fixed,
    }
    # Failures that were never accepted are no baseline by themselves, or a rerun would pass.
    has_baseline = bool(predecessors) or len(new_ids) < len(side.plays)
    for case, after in side.plays.items():
        baseline_case = predecessors.get(case, case)
        before = baseline.verdicts.get(baseline_case)
        if before is None:
            outcome.added.append(case)
            continue
        outcome.compared += 1
        old_digest = baseline.digests.get(case)
        if baseline_case != case or (
            old_digest and old_digest != side.digests.get(case, old_digest)
        ):
            outcome.edited.append(case)
        kind = classify_case(before, after) if has_baseline else "unguarded"
        if kind:
            case_lists[kind].append(case)
    replaced = set(predecessors.values())
    outcome.removed = [case for case in removed if case not in replaced]
    return outcome


def has_passed(verdicts: Verdicts) -> bool:
    return any("p" in statuses for statuses in verdicts)


def _find_predecessors(
    baseline: BaselineVerdicts, side: Side, new_ids: list[str], removed: list[str]
) -> dict[str, str]:
    """Return the removed case that each of `new_ids` is held to."""
    old_ids = [case for case in removed if case not in baseline.unconfirmed]
    if not new_ids or not old_ids:
        return {}
    predecessors = match_cases(new_ids, side.digests, old_ids, baseline.digests)
    matched = set(predecessors.values())
    passing = [c for c in old_ids if c not in matched and has_passed(baseline.verdicts[c])]
    generated = [case for case in passing if is_generated_id(case)]
    # Any remaining case might be an edit of one that passed, so it must not fail unnoticed.
    for case in new_ids:
        candidates = passing if is_generated_id(case) else generated
        if candidates and case not in predecessors and set(side.plays[case]) != {"p"}:
            predecessors[case] = candidates[0]
    return predecessors


def _classify_change(before: str, after: str) -> str | None:
    passed, failed = before.count("p"), before.count("f")
    passes, fails = after.count("p"), after.count("f")
    if not passed:
        return "unguarded" if not failed else "fixed" if passes == len(after) else None
    if not failed:
        return "broken" if fails else "unsettled" if passes < len(after) else None

    def is_drop(passes: int) -> bool:
        never = not passes and (failed / (passed + failed)) ** len(after) <= LEVEL
        return never or fisher_drop(passed, passed + failed, passes, len(after)) <= LEVEL

    if is_drop(len(after) - fails):  # even if every play without a verdict had passed
        return "broken"
    return "unsettled" if is_drop(passes) or not passes + fails else "flaky"
