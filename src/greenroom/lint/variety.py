"""Whether there are enough cases, and whether they differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import msgspec
from msgspec import UNSET

from greenroom.checks.events import Handoff
from greenroom.checks.output import ExactMatch
from greenroom.checks.reading import Comparison
from greenroom.lint.base import Sample, Weakness, counted, some
from greenroom.spec.eval import Case
from greenroom.spec.values import align, as_text, brief, difference, digest, map_text, plain
from greenroom.stats.rates import wilson

ENOUGH = 10
_LOPSIDED = 0.9


def few_cases(samples: Sequence[Sample]) -> Iterator[Weakness]:
    if 0 < (size := len(samples)) < ENOUGH:
        for_ninety = next(n for n in count(1) if wilson(1, n)[0] >= 0.9)
        yield Weakness(
            "few-cases",
            f"Only {counted(size, 'case')}. Even with no failure, the true pass rate could be as "
            f"low as {wilson(1, size)[0]:.0%} (95% interval).",
            f"Add cases: {ENOUGH} can show at least {wilson(1, ENOUGH)[0]:.0%}, "
            f"and {for_ninety} at least 90%.",
        )


def duplicates(samples: Sequence[Sample]) -> Iterator[Weakness]:
    """Find the cases that play what an earlier one does, and those that contradict it too."""
    firsts: dict[str, Sample] = {}
    repeats: dict[str, str] = {}
    conflicts: dict[str, str] = {}
    for sample in samples:
        first = firsts.setdefault(_key(map_text(_loosely, _given(sample.case))), sample)
        if first is sample:
            continue
        if not _contradict(first, sample):
            repeats[sample.case.id] = first.case.id
        elif _key(_given(first.case)) == _key(_given(sample.case)):
            conflicts[sample.case.id] = first.case.id
    if repeats:
        yield Weakness(
            "duplicate-cases",
            f"{_pairs(repeats)}. A duplicate adds no evidence, yet narrows the interval.",
            "Remove it, or move its checks to the first. To play a case again, use --repeat.",
            list(repeats),
        )
    if conflicts:
        yield Weakness(
            "conflicting-cases",
            f"{_pairs(conflicts)}, but expects another answer. No answer passes both.",
            "Decide which answer is right, and remove the other case.",
            list(conflicts),
        )


def one_label(samples: Sequence[Sample], gate: float = 1) -> Iterator[Weakness]:
    """Find an eval whose gate would be met by giving the same answer every time."""
    tally: Counter[str] = Counter()
    examples: dict[str, Sample] = {}
    for sample in samples:
        if labels := _labels(sample):
            tally[key := _key([labels, _demands(sample.case)])] += 1
            examples.setdefault(key, sample)
    for key, most in tally.most_common(1):
        if most > 1 and most / len(samples) >= max(gate, _LOPSIDED):
            share = "All" if most == len(samples) else f"{most:,} of"
            yield Weakness(
                "one-label",
                f"{share} {len(samples):,} cases expect {brief(_labels(examples[key])[0])}, so a "
                "target that always gives that answer meets the gate.",
                "Add cases whose right answer is another.",
            )


def _key(value: Any) -> str:
    return digest(msgspec.json.encode(plain(value), enc_hook=as_text, order="sorted"))


def _given(case: Case) -> Any:
    given = [case.inputs, case.mocks, case.now]
    if case.customer:
        given += [case.customer, case.history, case.data, case.max_turns]
    elif case.output is not UNSET or case.transcript is not None:
        # Nothing is played, so one recording may well be held to several standards.
        values = (case.output, case.transcript, case.expected)
        given += [[value for value in values if value is not UNSET], _demands(case)]
    return plain(given)


def _demands(case: Case) -> list[Any]:
    return [case.tools, case.behavior, [(check.kind, check) for check in case.checks]]


def _loosely(text: str) -> str:
    """Capitals and spacing do not make a new sentence. In a short text they may be the point."""
    return " ".join(words).casefold() if len(words := text.split()) > 2 else text


def _contradict(one: Sample, other: Sample) -> bool:
    mine, theirs = _exact_answers(one), _exact_answers(other)
    return any(difference(*align(mine[at], theirs[at])) for at in mine.keys() & theirs.keys())


def _exact_answers(sample: Sample) -> dict[str, Any]:
    answers = {}
    for check in sample.checks:
        if isinstance(check, ExactMatch) and not check.negate:
            wanted = plain(check.wanted(sample.case))
            answers[check.where] = wanted if check.case_sensitive else map_text(str.lower, wanted)
    return answers


def _pairs(repeats: dict[str, str]) -> str:
    (later, first), *others = repeats.items()
    more = f" (likewise {some([id for id, _ in others])})" if others else ""
    return f"'{later}' duplicates '{first}'{more}"


def _labels(sample: Sample) -> list[Any]:
    """Return the parts of the case's `expected` that are read, and the handoff that it wants."""
    case, labels = sample.case, []
    for check in sample.checks:
        if isinstance(check, Handoff) and check.to not in ("none", "ignore"):
            labels.append({"handoff": check.team or check.workflow or check.to})
        elif case.expected is UNSET:
            continue
        elif check.kind == "python":
            labels.append(case.expected)
        elif isinstance(check, Comparison) and _reads_expected(check):
            labels.append(check.wanted(case))
    return labels


def _reads_expected(check: Comparison) -> bool:
    has_own = check.expected is not UNSET or getattr(check, "text", None) is not None
    return not has_own and getattr(check, "compares", True)
