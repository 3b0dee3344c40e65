"""Pairing what was expected with what happened, when order does not count."""

from collections.abc import Callable, Sequence
from typing import TypeVar

E = TypeVar("E")
A = TypeVar("A")


def best_pairing(
    expected: Sequence[E], actual: Sequence[A], fits: Callable[[E, A], bool]
) -> dict[int, int]:
    """Return the most pairs possible, by index. First come, first served can miss some."""
    candidates = [[j for j, a in enumerate(actual) if fits(e, a)] for e in expected]
    partner: dict[int, int] = {}
    owner: dict[int, int] = {}
    for start in range(len(expected)):
        # Search for a chain of swaps that ends at something unpaired.
        reached_from: dict[int, int] = {}
        queue = [start]
        free = None
        for i in queue:
            new = [j for j in candidates[i] if j not in reached_from]
            reached_from |= dict.fromkeys(new, i)
            if (free := next((j for j in new if j not in owner), None)) is not None:
                break
            queue += (owner[j] for j in new)
        while free is not None:
            i = owner[free] = reached_from[free]
            partner[i], free = free, partner.get(i)
    return partner
