"""Criteria that a judge could read in two ways, or that no answer could meet together."""

import re
from collections.abc import Iterable, Iterator
from itertools import combinations

from greenroom.checks.events import Handoff
from greenroom.checks.judged import Criterion
from greenroom.lint import Sample
from greenroom.lint.criteria import asks_several_things
from greenroom.spec.values import brief

_VAGUE = re.compile(
    r"(?i)\b(appropriate(ly)?|proper(ly)?|adequate(ly)?|correctly|reasonabl[ey]|accordingly"
    r"|as (needed|expected)|if necessary|etc|good (job|answer|response|reply)"
    r"|handles? \w+( \w+)? well)\b"
)
_DENIAL = re.compile(r"(?i)n['\u2019]t\b|\b(not|never|no|refuses?|declines?)\b")
_FILLER = {"the", "a", "an", "any", "agent", "it", "doe", "do", "to", "should", "must", "alway"}
_HANDS_OFF = re.compile(
    r"(?i)\b(hands?\b.{0,25}\b(off|over)|escalat\w+|transfers?\b.*\b(human|team))"
)


def unclear(criterion: str) -> str | None:
    if vague := _VAGUE.search(criterion):
        return f"'{vague[0]}' leaves the standard to the judge. Say what the agent must say or do"
    return "it asks several things. Ask one" if asks_several_things(criterion) else None


def concerns(samples: Iterable[Sample]) -> list[str]:
    """Say each thing once, with the first case that shows it."""
    found: dict[str, str] = {}
    for sample in samples:
        for concern in _of_one(sample):
            found.setdefault(concern, sample.case.id)
    return [f"{case}: {concern}." for concern, case in found.items()]


def _of_one(sample: Sample) -> Iterator[str]:
    criteria = [check.text for check in sample.checks if isinstance(check, Criterion)]
    stays = any(isinstance(check, Handoff) and check.to == "none" for check in sample.checks)
    for text in criteria:
        if fault := unclear(text):
            yield f"{brief(text, 120)} is unclear: {fault}"
        if stays and _HANDS_OFF.search(text) and not _DENIAL.search(text):
            yield f"{brief(text, 120)} conflicts with the check that there is no handoff"
    for one, other in combinations(criteria, 2):
        if _conflict(one, other):
            yield f"{brief(one, 120)} conflicts with {brief(other, 120)}"


def _conflict(one: str, other: str) -> bool:
    """Whether they say the same but for a denial, or for a number."""
    if _gist(one) != _gist(other):
        return False
    numbers = [re.findall(r"\d+", text) for text in (one, other)]
    denials = [bool(_DENIAL.search(text)) for text in (one, other)]
    if numbers[0] == numbers[1]:
        return denials[0] != denials[1]
    return all(numbers) and not any(denials)


def _gist(text: str) -> set[str]:
    words = re.findall(r"[^\W\d]+", _DENIAL.sub(" ", text).casefold())
    return {word.removesuffix("s") for word in words} - _FILLER
