"""Sorting a run's failures by cause, and saying whose fault each is. No model takes part."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct

from greenroom.checks.events import NO_HANDOFF
from greenroom.spec.result import Result, Score
from greenroom.spec.trace import Call, Message, Usage
from greenroom.spec.values import as_text, brief, digest, dump, is_blank, map_text

Blame = Literal["agent", "test", "judge", "customer", "nobody"]
_EXAMPLES = 3
# What differs from case to case in a reason: quoted values, structures and numbers.
_PARTICULAR = re.compile(r""""(?:[^"\\]|\\.)*(?:"|$)|[\[{].*[\]}]|(?<!:)\b\w*\d[\w.]*""")
_FIXES = {
    "target": "Mend the error in the agent, then resume the run.",
    "check": "Mend the check, the mock or the case. The agent got no verdict.",
    "judge": "See to the judge's model, then resume the run. The agent got no verdict.",
    "customer": "Give the customer the facts that it lacks, or a stronger model, then resume.",
}


class Cause(Struct):
    blame: Blame
    check: str
    summary: str
    fix: str
    count: int = 0  # of results. Each counts under one cause, by its first check that did not pass
    cases: list[str] = []  # the first few
    example: str = ""  # the first one's reason
    advice: str | None = None  # a model's suggestion


class Before(NamedTuple):
    """A case that passed in the last good run."""

    behaviour: str
    is_edited: bool


class _Sign(NamedTuple):
    """Something that failures may have in common."""

    blame: Blame
    check: str
    summary: str
    fix: str
    is_enough: bool = False  # even for one result


def behaviour_of(result: Result) -> str:
    return digest(dump([result.output, [s for s in result.trace if not isinstance(s, Usage)]]))


def causes(results: Iterable[Result], before: Mapping[str, Before]) -> list[Cause]:
    """Put each result under its most telling sign that enough others share. Largest first."""
    interned: dict[_Sign, _Sign] = {}
    signed = [
        (result.case, _reason(result), [interned.setdefault(s, s) for s in _signs(result, before)])
        for result in results
    ]
    shared = Counter(sign for _, _, signs in signed for sign in signs)
    found: dict[_Sign, Cause] = {}
    for case, reason, signs in signed:
        least = max(2, shared[signs[-1]] // 20)
        sign = next(sign for sign in signs if sign.is_enough or shared[sign] >= least)
        cause = found.setdefault(sign, Cause(*sign[:4], example=reason))
        cause.count += 1
        if len(cause.cases) < _EXAMPLES and case not in cause.cases:
            cause.cases.append(case)
    return sorted(found.values(), key=lambda cause: (cause.blame == "nobody", -cause.count))


def _deciding(result: Result) -> Score | None:
    wanted = False if result.status == "failed" else None
    return next((score for score in result.scores if score.settled is wanted), None)


def _reason(result: Result) -> str:
    score = _deciding(result)
    return (result.error.message if result.error else score.settled_reason if score else "")[:400]


def _signs(result: Result, before: Mapping[str, Before]) -> Iterator[_Sign]:
    """Yield the most telling first. The last is always enough."""
    score = _deciding(result)
    check = score.label if score else ""
    if error := result.error:
        source = "check" if error.code == "mock" else error.source
        blames: dict[str, Blame] = {"target": "agent", "check": "test", "judge": "judge"}
        summary = _error_pattern(error.message)
        yield _Sign(blames.get(source, "customer"), check, summary, _FIXES[source], True)
    elif score and result.status == "failed":
        yield from _failure_signs(result, score, before.get(result.case))
    elif score and score.question and not score.choices:
        fix = "Settle them in the review queue, make the question plainer, or use a stronger judge."
        yield _Sign("judge", check, "the judge is unsure", fix, True)
    else:
        yield _Sign("nobody", check, "they wait for a person's rating", "Review them.", True)


def _failure_signs(result: Result, score: Score, before: Before | None) -> Iterator[_Sign]:
    def agent(summary: str, fix: str, is_enough: bool = False) -> _Sign:
        return _Sign("agent", score.label, summary, fix, is_enough)

    if score.review:
        yield agent(f"a person says {score.review.answer}", "Read their notes.", True)
    if before and before.behaviour == behaviour_of(result):
        same = "the agent did just what passed in the last good run"
        if before.is_edited:
            fix = "If the edit was meant, the agent has yet to catch up. Otherwise undo it."
            yield _Sign("test", score.label, f"{same}, and the test was edited", fix, True)
        elif score.question:
            fix = "Review one, and see whether the judge's model has changed."
            yield _Sign("judge", score.label, f"{same}, and the judge now says no", fix, True)
    talk = result.conversation
    if talk and talk.ended in ("goal_met", "gave_up") and _was_left_asking(result):
        fix = "Read one. Give the customer the fact that is asked for, or a stronger model."
        summary = "the customer left while the agent's first question was open"
        yield _Sign("customer", score.label, summary, fix, True)
    for step in result.trace:
        if isinstance(step, Call) and step.error and not step.mocked and step.kind == "tool":
            yield agent(f"{step.name} raised {_error_pattern(step.error)}", "Mend that call.", True)
    if score.label == NO_HANDOFF.name:
        yield agent(
            score.reason.partition(". ")[0], "If that is right, add a `handoff` check.", True
        )
    elif is_blank(result.output):
        yield agent("the answer is empty", "Find where the agent returns nothing.", True)
    pair = score.classes or (result.expected, result.output)
    if score.check == "exact_match" and pair[0] is not UNSET and _same_but_for_case(*pair):
        summary = "the answer differs only in capitals or spacing"
        fix = "Correct the case, or for capitals set `case_sensitive: false`. Or mend the agent."
        yield _Sign("test", score.label, summary, fix, True)
    if score.classes:
        given = brief(score.classes[1])
        yield agent(
            f"it answers {given} in place of another label", f"Narrow the rule for {given}."
        )
    elif score.question:
        last = _last_words(result)
        yield agent(f"it gives the same answer, {brief(last, 120)}", "See what leads to it.")
        yield agent(f"it fails {brief(score.question, 160)}", "Tell the agent this rule.")
    fix = "Read an example: mend the agent, or the case if it expects the wrong thing."
    yield agent("the judge says no" if score.question else _pattern(score.reason), fix, True)


def _last_words(result: Result) -> str:
    is_list = result.conversation and isinstance(result.output, list) and result.output
    return as_text(result.output[-1] if is_list else result.output)


def _was_left_asking(result: Result) -> bool:
    """Whether the agent never got an answer to the one question that it asked."""
    replies = [s.content for s in result.trace if isinstance(s, Message) and s.role == "assistant"]
    return len(replies) == 1 and replies[0].rstrip().endswith("?")


def _same_but_for_case(expected: object, actual: object) -> bool:
    one, other = (map_text(lambda t: " ".join(t.casefold().split()), v) for v in (expected, actual))
    return bool(expected != actual and one == other)


def _pattern(reason: str) -> str:
    return _PARTICULAR.sub("…", reason[:400].partition("\n")[0])[:200]


def _error_pattern(message: str) -> str:
    """Python puts values in single quotes, which in a check's reason hold a field's name."""
    return _pattern(re.sub(r"(?<!\w)'[^']*'", "…", message[:400]))
