"""Pass rates, and how far they can be trusted."""

from collections import Counter
from math import ceil, comb, hypot, sqrt

Interval = tuple[float, float]
_Z = 1.959963984540054  # 95%, two-sided


def wilson(rate: float, size: float) -> Interval:
    """Return Wilson's 95% interval for a rate seen in `size` independent cases."""
    weight = _Z**2 / size
    centre = (rate + weight / 2) / (1 + weight)
    half = _Z * sqrt((rate * (1 - rate) + weight / 4) / size) / (1 + weight)
    return 0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half


def clustered(cases_by_passes: Counter[int], plays: int) -> Interval:
    """Return the interval for cases that were each played `plays` times.

    It is Wilson's, at the number of independent plays that would give the variance seen between
    cases (Korn and Graubard). That is never below the number of cases nor above that of plays.
    """
    cases = cases_by_passes.total()
    rate = sum(passes * count for passes, count in cases_by_passes.items()) / (cases * plays)
    if plays == 1 or cases == 1 or rate in (0, 1):
        return wilson(rate, cases)
    spread = sum(count * (passes / plays - rate) ** 2 for passes, count in cases_by_passes.items())
    # A few cases can miss a rare one that always fails, so two such are counted in the variance.
    variance = (spread + 2 * max(rate, 1 - rate) ** 2) / cases**2
    return wilson(rate, min(max(rate * (1 - rate) / variance, cases), cases * plays))


def cases_needed(rate: float) -> int:
    """Return how many cases must all pass for the interval to start at `rate`."""
    return ceil(_Z**2 * rate / (1 - rate))


def pass_k(cases_by_passes: Counter[int], plays: int, k: int) -> float:
    """Return the chance that k plays of a case all pass, averaged over the cases."""
    ways = sum(cases * comb(passes, k) for passes, cases in cases_by_passes.items())
    return ways / (comb(plays, k) * cases_by_passes.total())


def corrected(
    rate: float, interval: Interval, sample: list[tuple[bool, bool]]
) -> tuple[float, Interval]:
    """Return the pass rate that people would give, from a random sample of (judge, person).

    It is the judge's rate x the share of its passes that people pass, plus the like for the rest.
    The three Wilson intervals are combined by Zou and Donner's method.
    """
    shares: list[tuple[float, Interval]] = []
    for verdict in (True, False):
        answers = [person for judge, person in sample if judge == verdict]
        share = sum(answers) / len(answers) if answers else float(verdict)
        shares.append((share, wilson(share, len(answers)) if answers else (0, 1)))
    (kept, _), (freed, _) = shares
    estimate = rate * kept + (1 - rate) * freed
    terms = [(rate, *shares[0]), (1 - rate, *shares[1]), (kept - freed, rate, interval)]
    reaches = [sorted(slope * (end - value) for end in ends) for slope, value, ends in terms]
    below, above = (hypot(*side) for side in zip(*reaches, strict=True))
    return estimate, (max(0, estimate - below), min(1, estimate + above))
