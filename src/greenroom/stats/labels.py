"""Precision, recall and confusions of a classifier."""

from collections import Counter

from greenroom.spec.run import ClassSummary, Confusion

Pairs = Counter[tuple[str, str]]  # how often each expected label met each actual one


def class_summaries(pairs: Pairs) -> list[ClassSummary]:
    """Describe each expected label, the commonest first. None when they are not labels."""
    expected: Counter[str] = Counter()
    given: Counter[str] = Counter()
    for (want, got), count in pairs.items():
        expected[want] += count
        given[got] += count
    if len(expected) == pairs.total():  # free answers, none of which recurs
        return []
    return [
        ClassSummary(
            name,
            support,
            precision=pairs[name, name] / given[name] if given[name] else None,
            recall=pairs[name, name] / support,
        )
        for name, support in sorted(expected.items(), key=lambda item: (-item[1], item[0]))
    ]


def commonest_confusions(pairs: Pairs, most: int = 10) -> list[Confusion]:
    wrong = [Confusion(want, got, count) for (want, got), count in pairs.items() if want != got]
    return sorted(wrong, key=lambda c: (-c.count, c.expected, c.actual))[:most]
