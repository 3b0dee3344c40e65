"""Whether a question for the judge asks one thing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from greenroom.checks.base import Check
from greenroom.checks.judged import Criterion
from greenroom.checks.scorecard import Scorecard
from greenroom.lint.base import Sample, Weakness
from greenroom.runner.wording import claims_in
from greenroom.spec.values import brief

_SUBJECT = r"(?:the )?(?:agent|assistant|bot|reply|response|answer|output|tone)"
_TWO_QUESTIONS = re.compile(r"\?\s+\w[^?]*\?")
_TWO_QUALITIES = re.compile(
    rf"(?i)(?:{_SUBJECT} (?:is|was)|(?:is|was) {_SUBJECT})(?: both)? \w+(?:, \w+)*,? and \w+\W*"
)
_SECOND_CLAUSE = re.compile(r"(?i)(also|never|is|was|does|did|doesn't|it (is|was)) ")
# After one of these, an "and" is probably part of what is said or of a condition.
_EMBEDS = re.compile(
    r"(?i)\b(if|whether|that|when|before|after|unless|until|who|which|what|why|how|between|or)\b"
)
_QUOTED = re.compile(r'"[^"]*"|\u201c[^\u201c\u201d]*\u201d|(?<!\w)\'[^\']*\'(?!\w)')


def compound_criteria(samples: Sequence[Sample]) -> Iterator[Weakness]:
    checks: dict[str, Check] = {}
    cases: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        for text, check in {t: c for c in sample.checks for t in _questions(c)}.items():
            checks.setdefault(text, check)
            cases[text].append(sample.case.id)
    for text, check in checks.items():
        if asks_several_things(text):
            claims = claims_in(text)
            parts = ": " + " ".join(map(brief, claims)) if claims[1:] else "."
            yield Weakness(
                "compound-criterion",
                f"{brief(text, 120)} asks several things, and a judge may pass it on one part.",
                f"Write one criterion for each{parts}",
                cases[text],
                check,
            )


def asks_several_things(text: str) -> bool:
    text = _QUOTED.sub("it", " ".join(text.split()))
    if claims_in(text)[1:] or _TWO_QUESTIONS.search(text) or _TWO_QUALITIES.fullmatch(text):
        return True
    first, _, rest = text.partition(" and ")
    # Whatever the first half is, see whether the second would stand as an action of its own.
    is_clause = _SECOND_CLAUSE.match(rest) or claims_in(f"It says so and {rest}")[1:]
    return bool(rest and is_clause and not _EMBEDS.search(first))


def _questions(check: Check) -> list[str]:
    if isinstance(check, Scorecard):
        return [aspect.question for aspect in check.card.criteria if aspect.scored_by == "model"]
    return [check.text] if isinstance(check, Criterion) else []
