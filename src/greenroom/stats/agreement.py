"""How often a judge says what people say."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct


class VerdictPair(NamedTuple):
    """A judge's verdict, if it gave one, and a person's. Only the highest rating is a pass."""

    judged: bool | None
    passed: bool
    # The values of ratings that are neither the lowest nor the highest.
    judge_level: float | None = None
    person_level: float | None = None


class Agreement(Struct, kw_only=True):
    model: str
    criterion: str | None  # None for all of them together
    total: int
    decided: int
    agreement: float | None  # among those decided
    kappa: float | None
    false_passes: int
    false_fails: int
    false_pass_rate: float | None  # among all that people rejected
    false_fail_rate: float | None  # and among all that they accepted


def compute_agreement(model: str, criterion: str | None, pairs: list[VerdictPair]) -> Agreement:
    """Compare the verdicts in `pairs`. Two ratings agree only if they have the same value."""
    decided = [pair for pair in pairs if pair.judged is not None]
    judge_classes = [(bool(pair.judged), pair.judge_level) for pair in decided]
    person_classes = [(pair.passed, pair.person_level) for pair in decided]
    agreed_count = sum(a == b for a, b in zip(judge_classes, person_classes, strict=True))
    # Cohen's kappa, with both terms multiplied by the square of the count.
    person_counts = Counter(person_classes)
    by_chance = sum(person_counts[judge_class] for judge_class in judge_classes)
    kappa = _compute_ratio(agreed_count * len(decided) - by_chance, len(decided) ** 2 - by_chance)
    false_passes = sum(1 for pair in decided if pair.judged and not pair.passed)
    false_fails = sum(1 for pair in decided if pair.passed and not pair.judged)
    accepted_count = sum(pair.passed for pair in pairs)
    return Agreement(
        model=model,
        criterion=criterion,
        total=len(pairs),
        decided=len(decided),
        agreement=_compute_ratio(agreed_count, len(decided)),
        kappa=kappa,
        false_passes=false_passes,
        false_fails=false_fails,
        false_pass_rate=_compute_ratio(false_passes, len(pairs) - accepted_count),
        false_fail_rate=_compute_ratio(false_fails, accepted_count),
    )


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
