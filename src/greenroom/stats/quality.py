"""A scorecard's formula."""

from greenroom.spec.result import Mark, Score
from greenroom.spec.scorecard import NOT_APPLICABLE, Card


def quality(card: Card, marks: list[Mark]) -> Score:
    """Return the weighted mean of the ratings' values, and whether the card is passed.

    While a rating is missing there is no value, and a verdict only if no rating could change it.
    """
    low = high = weight = 0.0
    critical, waiting, lost = [], [], []
    is_safe = True
    for aspect, mark in zip(card.criteria, marks, strict=True):
        if mark.settled == NOT_APPLICABLE:
            continue
        scale = aspect.values.values()
        possible = scale if mark.settled is None else [aspect.values[mark.settled]]
        weight += aspect.weight
        low, high = low + aspect.weight * min(possible), high + aspect.weight * max(possible)
        if mark.settled is None:
            waiting.append(aspect.name)
            is_safe = is_safe and not aspect.critical
        elif aspect.critical and max(possible) == min(scale):
            critical.append(aspect.name)
        elif max(possible) < max(scale):
            lost.append(f"{aspect.name}: {mark.settled}")
    if not weight and not critical:
        return Score(None, "no criterion with a weight applies, so there is no score", marks=marks)
    bar = (card.pass_mark - 1e-9) * weight
    passed = False if critical or high < bar else True if is_safe and low >= bar else None
    notes = [
        *(f"the critical criterion {name} failed" for name in critical),
        *lost,
        *(f"{name} is not rated yet" for name in waiting),
        f"the pass mark is {card.pass_mark:g}",
    ]
    value = None if waiting else low / weight if weight else 0.0
    return Score(value, "; ".join(notes), passed, marks=marks)
