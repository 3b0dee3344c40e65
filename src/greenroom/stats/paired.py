"""Exact tests of whether the same cases fared differently in two runs."""

from collections import Counter
from collections.abc import Mapping
from math import comb, exp, lgamma, log

LEVEL = 0.05
_SMALL = 1000  # up to here, whole numbers are quick
_ROUNDING = 1e-10  # more than the transform can lose


def mcnemar(fixed: int, broken: int) -> float:
    """Return the two-sided chance of so uneven a split, were each flip a fair coin's."""
    flips, fewer = fixed + broken, min(fixed, broken)
    if flips <= _SMALL:
        tail: float = sum(comb(flips, k) for k in range(fewer + 1)) / 2**flips
    else:
        scale = lgamma(flips + 1) - flips * log(2)
        tail = sum(exp(scale - lgamma(k + 1) - lgamma(flips - k + 1)) for k in range(fewer + 1))
    return min(1.0, 2 * tail)


def sign_flip(gains: Mapping[int, int]) -> float:
    """Return the two-sided chance of so large a total gain, were each case's sign a fair coin's.

    `gains` counts the cases by how many more of their plays passed. Both runs must have played a
    case equally often. A case is one coin however often that was, since its plays are alike.
    """
    sizes: Counter[int] = Counter()
    for gain, cases in gains.items():
        if gain and cases:
            sizes[abs(gain)] += cases
    if len(sizes) <= 1:
        size = next(iter(sizes), 1)
        return mcnemar(gains.get(size, 0), gains.get(-size, 0))
    import numpy as np

    # The distribution of what the rising cases add up to is a convolution, so a product here.
    most = sum(size * cases for size, cases in sizes.items())
    length = 1 << most.bit_length()
    angles = np.arange(length // 2 + 1) * (np.pi / length)
    spectrum = np.exp(-1j * most * angles)
    for size, cases in sizes.items():
        spectrum *= np.cos(size * angles) ** cases
    rise = sum(gain * cases for gain, cases in gains.items() if gain > 0)
    tail = np.fft.irfft(spectrum, length)[: min(rise, most - rise) + 1].sum()
    return min(1.0, 2 * max(float(tail), 0) + _ROUNDING)


def fisher_drop(passed: int, plays: int, passed_now: int, plays_now: int) -> float:
    """Return the one-sided chance of so few passes now, were one case's plays all alike."""
    passes, total = passed + passed_now, plays + plays_now
    ways = (comb(passes, k) * comb(total - passes, plays_now - k) for k in range(passed_now + 1))
    return sum(ways) / comb(total, plays_now)
