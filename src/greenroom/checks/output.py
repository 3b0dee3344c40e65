"""Checks that compare the output with what was expected, with no model."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Annotated, Any

from msgspec import UNSET

from greenroom.checks.base import listed
from greenroom.checks.negation import is_blank_output, score_negated
from greenroom.checks.phrases import Phrase, get_phrase
from greenroom.checks.reading import Comparison
from greenroom.checks.texts import iter_decoded_leaves, list_decoded_forms
from greenroom.spec.cells import settle
from greenroom.spec.errors import Invalid
from greenroom.spec.eval import Case, doc
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace
from greenroom.spec.values import (
    align,
    as_text,
    brief,
    composed,
    contrast,
    difference,
    is_blank,
    is_number,
    leaves,
    map_text,
    step_into,
)

Negate = Annotated[bool, doc("Pass when it does not hold.")]
CaseSensitive = Annotated[bool, doc("Tell capitals from small letters.")]

_LONGEST_LABEL = 60
_ALMOST = math.nextafter(1, 0)


class Contains(Comparison, kw_only=True):
    """1 when the text occurs in any value of the output, and not inside a longer number."""

    kind = "contains"
    shorthand = "text"

    text: Annotated[str | None, doc("What to look for. Without it, `expected` is.")] = None
    case_sensitive: CaseSensitive = False
    negate: Negate = False

    def get_expectation_key(self) -> str | None:
        return super().get_expectation_key() if self.text is None else None

    def vet(self, case: Case) -> None:
        text = self.wanted(case) if self.text is None else self.text
        if isinstance(text, dict | list):
            raise Invalid(f"it looks for one text, not {brief(text)}. Give it `text` or `field`.")
        if text is None or text == "":
            raise Invalid("the text to look for is empty, so any output would do. Fill it in.")

    def score(self, case: Case, trace: Trace) -> Score:
        if self.negate:
            return score_negated(self, case, trace, self._score_value)
        return self._score_value(case, self.actual(case, trace))

    def _score_value(self, case: Case, actual: Any) -> Score:
        if self.text is None:
            phrase = Phrase(self.wanted(case), self.case_sensitive, self.negate)
        else:
            phrase = get_phrase(str(self.text), self.case_sensitive, self.negate)
        if (excerpt := _find_excerpt(phrase, actual)) is not None:
            return self.scored(not self.negate, f"found {brief(phrase.text)} in {brief(excerpt)}")
        reason = f"{brief(phrase.text)} is not in {brief(actual)}"
        if phrase.has_digit_edge and type(actual) is str and phrase.text in actual:
            reason += ", except as part of another number"
        return self.scored(self.negate, reason)


def _find_excerpt(phrase: Phrase, value: Any) -> str | None:
    """Return the first occurrence of `phrase` in the decoded text of `value`, with its context."""
    if type(value) in (int, float) and phrase.matches_number(value):
        return repr(value)
    values: Iterable[Any] = [value] if type(value) is str else (leaf for _, leaf in leaves(value))
    if phrase.is_number:  # in JSON text, [1,250] is two numbers
        values = (leaf for item in values for leaf in iter_decoded_leaves(item, with_keys=True))
    for item in values:
        if phrase.is_number and is_number(item) and phrase.matches_number(item):
            return as_text(item)
        if not item and is_blank_output(value):  # its JSON spelling, such as `null`, was not said
            return None
        for text in list_decoded_forms(as_text(item)):
            if (excerpt := phrase.find_excerpt(text)) is not None:
                return excerpt
    return None


class ExactMatch(Comparison, kw_only=True):
    """1 when the output equals what was expected."""

    kind = "exact_match"
    shorthand = "expected"

    case_sensitive: CaseSensitive = True
    negate: Negate = False

    def score(self, case: Case, trace: Trace) -> Score:
        if self.negate:
            return score_negated(self, case, trace, self._score_value)
        return self._score_value(case, self.actual(case, trace))

    def _score_value(self, case: Case, actual: Any) -> Score:
        expected, actual = align(self.wanted(case), actual)
        if isinstance(actual, str) and isinstance(expected, str) and expected != actual:
            expected, actual = _decode_encoded_pair(expected, actual)
        if not self.case_sensitive:
            expected, actual = map_text(str.casefold, expected), map_text(str.casefold, actual)
        fault = difference(expected, actual, self.where)
        reason = fault or f"{self.where or 'the output'} is {brief(actual)}"
        if self.negate:
            return self.scored(fault is not None, f"must differ: {reason}")
        score = self.scored(fault is None, reason)
        if (label := _label(expected)) and (fault is None or label != _label(actual)):
            score.classes = label, label if fault is None else _label(actual) or "(other)"
        return score


def _decode_encoded_pair(expected: str, actual: str) -> tuple[Any, Any]:
    """Return two JSON texts as JSON if escapes or a code fence may be all that differs."""
    if "\\" in actual or "\\" in expected or "```" in actual or "~~~" in actual:
        documents = parse_json_text(expected), parse_json_text(actual)
        if all(isinstance(document, dict | list) for document in documents):
            return documents
    return expected, actual


def _label(value: Any) -> str | None:
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    is_label = isinstance(value, str | int) and len(as_text(value)) <= _LONGEST_LABEL
    return as_text(value) if is_label and not is_blank(value) else None


class JsonSimilarity(Comparison, kw_only=True):
    """The mean credit over the expected leaves. Extra keys and items are free.

    Text earns 1 - edit distance / longer length, and a number max(0, 1 - |e - a| / |e|). Anything
    else, an empty list or object and an expected 0 included, earns 1 when equal.
    """

    kind = "json_similarity"

    def score(self, case: Case, trace: Trace) -> Score:
        expected, actual = both_as_json(self.wanted(case), self.actual(case, trace))
        if difference(expected, actual) is None:
            return self.scored(1, "every value is as expected")
        credits = list(_credits(expected, actual, self.where))
        faults = [fault for _, fault in credits if fault]
        mean = sum(credit for credit, _ in credits) / len(credits)
        if not faults:
            return self.scored(1, "every expected value is there")
        return self.scored(min(mean, _ALMOST), listed(faults))


def both_as_json(expected: Any, actual: Any) -> tuple[Any, Any]:
    """Read each side as JSON if it is text that holds JSON."""
    if isinstance(expected, str) and isinstance(actual, str):
        parsed = parse_json_text(actual)
        return parse_json_text(settle(expected, parsed)), parsed
    return align(expected, actual)


def _credits(expected: Any, actual: Any, at: str) -> Iterator[tuple[float, str | None]]:
    if isinstance(expected, dict) and expected:
        fields = actual if isinstance(actual, dict) else {}
        for key, item in expected.items():
            yield from _credits(item, fields.get(key, UNSET), step_into(at, key))
    elif isinstance(expected, list) and expected:
        items = dict(enumerate(actual)) if isinstance(actual, list) else {}
        for index, item in enumerate(expected):
            yield from _credits(item, items.get(index, UNSET), step_into(at, index))
    elif actual is UNSET:
        yield 0, f"{at} is missing"
    elif difference(expected, actual) is None:
        yield 1, None
    else:
        yield _closeness(expected, actual), contrast(expected, actual, at)


def _closeness(expected: Any, actual: Any) -> float:
    if isinstance(expected, str) and isinstance(actual, str):
        from rapidfuzz.distance import Levenshtein

        return Levenshtein.normalized_similarity(composed(expected), composed(actual))
    if is_number(expected) and is_number(actual) and expected:
        return 1 - float(min(Fraction(1), abs(Fraction(actual) / Fraction(expected) - 1)))
    return 0
