"""Finding a phrase in a text, however it is typed, and never as part of a longer number."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from greenroom.spec.cells import Cell, normalize_number
from greenroom.spec.numbers import Spelled, to_decimal
from greenroom.spec.values import as_text, composed, is_number

_REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02b9\u02bb\u02bc\u2032\u00b4\uff07", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    "\u066b": ".",  # Arabic decimal separator
    "\u066c": ",",  # Arabic thousands separator
    "\ufe0e": "",  # variation selectors
    "\ufe0f": "",
}
# Compatibility forms that mean something else than their decomposition: 5² is not 52.
_DISTINCT_FORMS = ("<super>", "<sub>", "<fraction>", "<circle>", "<square>")
_BACKTICK_APOSTROPHE = re.compile(r"(?<=[^\W\d])`(?=[^\W\d])")
_FULLWIDTH_LIST_COMMA = re.compile(r"(?<=\d)\uff0c(?=\d)(?!\d{3}(?!\d))")

_NUMBER = re.compile(
    r"(?:(?<![\w.,)\]])\.)?(?:[1-9]\d{0,2}(?:[ ']\d{3}(?!\d))+|\d+)(?:[.,]\d+)*"
    r"(?:[eE][-+]?\d{1,3}(?!\w))?",
    re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_RANGE_START = re.compile(r"\d[^\s\d,:=]{0,2}$|-$")
_ZERO_FRACTION = re.compile(r"[.,](?:00?|0000+)")
_IDENTIFIER = re.compile(r"[^\W\d][-_]?\d|\d{4}|\d{3}[ -]\d")
_DIGITS = frozenset("0123456789")


class _CharacterTable(dict[int, str]):
    """A table for `str.translate` that is filled as characters are met."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        category = unicodedata.category(character)
        if character in _REPLACEMENTS:
            replacement = _REPLACEMENTS[character]
        elif category == "Nd":
            replacement = str(unicodedata.decimal(character))
        elif category == "Cf":  # soft hyphens, zero-width spaces, direction marks
            replacement = ""
        elif category == "No" or unicodedata.decomposition(character).startswith(_DISTINCT_FORMS):
            replacement = character
        else:
            replacement = unicodedata.normalize("NFKC", character)
        self[code_point] = replacement
        return replacement


_CHARACTER_TABLE = _CharacterTable()


def normalize_text(text: str, is_case_sensitive: bool) -> str:
    """Return `text` with one spelling for each apostrophe, quote, hyphen, space and digit."""
    if "`" in text:
        text = _BACKTICK_APOSTROPHE.sub("'", text)
    if text.isascii():
        return text if is_case_sensitive else text.lower()
    text = composed(_FULLWIDTH_LIST_COMMA.sub(", ", text).translate(_CHARACTER_TABLE))
    # The lower case of a Turkish dotted I is an i with a second dot.
    return text if is_case_sensitive else composed(text.casefold().replace("i\u0307", "i"))


class _NumberToken(NamedTuple):
    start: int  # of its minus sign, if it has one
    end: int
    value: Decimal | None  # None if it has a leading zero, or a multiplier or fraction follows


class Phrase:
    """What a `contains` check looks for."""

    def __init__(self, value: Any, is_case_sensitive: bool, is_forbidden: bool) -> None:
        """`is_forbidden` lets the start or end of an identifier match inside a longer one."""
        self.text = as_text(value)
        self._is_case_sensitive = is_case_sensitive
        # A phrase of punctuation alone is about the very character, such as a curly quote.
        self._is_literal = not (self.text[:1].isalnum() or any(map(str.isalnum, self.text)))
        self._needle = needle = self._normalize(self.text)
        self.has_digit_edge = needle[:1] in _DIGITS or needle[-1:] in _DIGITS
        self._number: Decimal | None = None
        self._min_fraction_length = 0
        if not self.has_digit_edge:
            return
        if is_number(value):
            self._number = to_decimal(value)
        elif _PLAIN_NUMBER.fullmatch(needle):
            self._number = Decimal(needle)
        elif isinstance(value, Cell) and value.decimal_mark == "," and "," in value:
            number_text = value.get_number_text()
            self._number = None if number_text is None else Decimal(number_text)
        if self._number is not None and (isinstance(value, str) or type(value) is Spelled):
            self._min_fraction_length = _count_fraction_digits(self._number)  # 1.10 is not in 1.1
        is_text = type(value) is str or self._number is None
        self._matches_inside = is_forbidden and is_text and bool(_IDENTIFIER.search(needle))
        self._ignores_sign = is_forbidden and self._number is None  # "-50%" offers "50%"

    @property
    def is_number(self) -> bool:
        return self._number is not None

    def _normalize(self, text: str) -> str:
        if self._is_literal:
            return composed(text)
        return normalize_text(text, self._is_case_sensitive)

    def matches_number(self, number: int | float) -> bool:
        return to_decimal(number) == self._number

    def find_excerpt(self, text: str) -> str | None:
        """Return the first occurrence in `text` with its context, or None if there is none."""
        normalized = self._normalize(text)
        if (index := self._find_index(normalized)) < 0:
            return None
        source = text if len(text) == len(normalized) else normalized
        return source[max(0, index - 20) : index + len(self._needle) + 20]

    def _find_index(self, text: str) -> int:
        needle = self._needle
        index = text.find(needle)
        if not self.has_digit_edge:
            if index >= 0 and not needle.isascii() and needle.isnumeric():
                return _find_numeral(needle, text)
            return index
        if index < 0 and self._number is None:
            return -1
        if index >= 0 and (self._matches_inside or _is_isolated(text, index, index + len(needle))):
            return index
        tokens = list(_iter_number_tokens(text))
        for token in tokens if self._number is not None else ():
            is_equal = token.value is not None and token.value == self._number
            if is_equal and _count_fraction_digits(token.value) >= self._min_fraction_length:
                return token.start
        return self._find_unsplit_index(text, tokens)

    def _find_unsplit_index(self, text: str, tokens: list[_NumberToken]) -> int:
        """Return the index of the first occurrence that has no end inside one of `tokens`."""
        needle = self._needle
        token_ends = {i: token.end for token in tokens for i in range(token.start + 1, token.end)}
        signs = {token.start for token in tokens}
        for index in _iter_occurrences(needle, text):
            end = index + len(needle)
            is_after_sign = index - 1 in signs and text[index - 1] == "-"
            is_inside = index in token_ends and not (is_after_sign and self._ignores_sign)
            if is_inside and (needle[0] in _DIGITS or needle[1:2] in _DIGITS):
                continue
            if self._number is not None and "." in needle and _is_in_version(text, index, end):
                continue
            if self._number is not None and needle[0] == "-" and index not in signs:
                continue  # the hyphen of a range
            ends_inside = needle[-1] in _DIGITS and end in token_ends
            if not ends_inside or _ZERO_FRACTION.fullmatch(text, end, token_ends[end]):
                return index
        return -1


get_phrase = lru_cache(maxsize=256)(Phrase)


def _count_fraction_digits(number: Decimal | None) -> int:
    return 0 if number is None else max(0, -int(number.as_tuple().exponent))


def _iter_occurrences(needle: str, text: str) -> Iterator[int]:
    index = -1
    while (index := text.find(needle, index + 1)) >= 0:
        yield index


def _is_isolated(text: str, start: int, end: int) -> bool:
    """Return True if the characters around `text[start:end]` rule out a longer number."""
    if start and (text[start - 1] != " " or (start > 1 and text[start - 2] in _DIGITS)):
        return False
    following = text[end : end + 2]
    return not following or (following[0] in " .,!?" and following[1:] not in _DIGITS)


def _is_in_version(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` has another dotted number beside it, as 2.5 in 2.5.1."""
    return bool(
        re.fullmatch(r"\d\.", text[max(0, start - 2) : start])
        or re.match(r"\.\d", text[end : end + 2])
    )


def _find_numeral(needle: str, text: str) -> int:
    """Find a numeral that is written without digits, as in Chinese, and is not part of another."""
    for index in _iter_occurrences(needle, text):
        end = index + len(needle)
        if not (text[max(0, index - 1) : index].isnumeric() or text[end : end + 1].isnumeric()):
            return index
    return -1


def _iter_number_tokens(text: str) -> Iterator[_NumberToken]:
    for match in _NUMBER.finditer(text):
        for start, end in _split_list(match[0], match.start()):
            digits = text[start:end]
            number_text = normalize_number(digits, ".") or normalize_number(digits, ",")
            has_leading_zero = digits[0] == "0" and digits[1:2] in _DIGITS
            value = None if number_text is None or has_leading_zero else Decimal(number_text)
            if _is_magnitude(text[end : end + 1]):
                end, value = end + 1, None
            if start > 1 and _is_magnitude(text[start - 1]) and text[start - 2] in _DIGITS:
                start, value = start - 1, None
            elif (sign_index := _find_minus_sign(text, start)) >= 0:
                start, value = sign_index, value and value.copy_negate()
            yield _NumberToken(start, end, value)


def _split_list(digits: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the span of `digits` if it is one number, or else its items', as in 1,2,3 or a date."""
    separator = next((mark for mark in ",. '" if mark in digits), "")
    if not separator or normalize_number(digits, ".") or normalize_number(digits, ","):
        yield start, start + len(digits)
        return
    for item in digits.split(separator):
        if item:
            yield from _split_list(item, start)
        start += len(item) + 1


def _is_magnitude(character: str) -> bool:
    """Return whether `character` changes the digits before it, like a fraction or a CJK myriad."""
    if not character.isnumeric() or character in _DIGITS:
        return False
    return unicodedata.category(character) == "No" or unicodedata.numeric(character) >= 10


def _find_minus_sign(text: str, digit_index: int) -> int:
    """Return the index of the sign of the number at `digit_index`, or -1. A hyphen is no sign."""
    index = digit_index - 1
    if index > 0 and unicodedata.category(text[index]) == "Sc":  # a currency symbol
        index -= 1
    if index < 0 or text[index] != "-":
        return -1
    preceding = text[max(0, index - 3) : index]
    is_after_word = preceding[-1:].lower() != preceding[-1:].upper()
    return -1 if is_after_word or _RANGE_START.search(preceding) else index
