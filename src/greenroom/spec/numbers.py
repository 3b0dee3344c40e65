"""Numbers that keep their digits, where a float alone would lose some."""

import math
import re
from decimal import Decimal
from typing import Any, Self

# A float holds any decimal with 15 significant digits, so a text this long is always exact.
_MAX_EXACT_LENGTH = 15
_FLOAT_PRINT_DIGITS = 17  # C's `%.17g`, which prints 0.1 as 0.10000000000000001


class Spelled(float):
    """An unquoted YAML number such as 1.10, which is that text wherever text is expected.

    If `is_verbatim`, then `text` and not the float is what JSON encoding and comparisons use.
    """

    text: str
    is_verbatim: bool

    def __new__(cls, text: str, is_verbatim: bool | None = None) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        if is_verbatim is None:
            is_verbatim = _exceeds_float_precision(text, float(number))
        number.is_verbatim = is_verbatim
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str, bool]]:
        return type(self), (self.text, self.is_verbatim)

    @property
    def json_text(self) -> str:
        return re.sub(r"^(-?)\.", r"\g<1>0.", self.text)  # YAML allows .5


class JsonNumber(Spelled):
    """A number with its source text, like `Spelled`, that is never compared as text."""


def _exceeds_float_precision(text: str, number: float) -> bool:
    if len(text) <= _MAX_EXACT_LENGTH or not math.isfinite(number):
        return False
    try:
        exact = Decimal(text)
    except ArithmeticError:  # the exponent is out of range
        return False
    return exact not in (Decimal(repr(number)), Decimal(f"{number:.{_FLOAT_PRINT_DIGITS}g}"))


def parse_exact_float(text: str) -> float:
    """Parse a JSON number, keeping its text only if a float would change its value."""
    number = float(text)
    if len(text) <= _MAX_EXACT_LENGTH or repr(number) == text:
        return number
    return JsonNumber(text, True) if _exceeds_float_precision(text, number) else number


def parse_spelled_float(text: str) -> float:
    """Parse a JSON number, keeping its text if a float would change its value or spelling."""
    number = float(text)
    if len(text) <= _MAX_EXACT_LENGTH and text[-1] != "0":
        return number
    return number if repr(number) == text or not math.isfinite(number) else JsonNumber(text)


def parse_stored_float(text: str) -> float:
    """Parse a number from Greenroom's own JSON, where only a verbatim one ends in a spare zero."""
    if text[-1] == "0" and text[-2] != "." and "e" not in text.lower():
        return JsonNumber(text, True)
    return parse_exact_float(text)


def is_verbatim(value: Any) -> bool:
    return isinstance(value, Spelled) and value.is_verbatim


def to_decimal(number: int | float) -> Decimal:
    """Return the decimal that `number` was written as."""
    if isinstance(number, Spelled):
        return Decimal(number.text)
    return Decimal(repr(number) if isinstance(number, float) else number)


def from_decimal(number: Decimal) -> int | float:
    """Return the finite `number` as a JSON number with the same value."""
    if number == int(number):
        return int(number)
    nearest = float(number)
    return nearest if Decimal(repr(nearest)) == number else JsonNumber(str(number), True)
