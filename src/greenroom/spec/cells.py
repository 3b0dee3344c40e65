"""Values whose type the file left open, and how they take one."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time
from functools import lru_cache
from typing import Any, ClassVar

from greenroom.spec.errors import Invalid, NestingError
from greenroom.spec.literals import parse_literal
from greenroom.spec.numbers import JsonNumber, Spelled, parse_exact_float, parse_spelled_float
from greenroom.utils.nesting import exceeds_max_depth, may_exceed_max_depth

_TIMESTAMP_START = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = (
        rf"[1-9]\d{{0,2}}(?:[{group} '\u2019\u00a0\u202f]\d{{3}})+"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # lakhs and crores
        rf"|\d{{1,300}}|(?=[{decimal}]\d)"
    )
    return re.compile(rf"([-+\u2212]?)({whole})(?:[{decimal}](\d*))?([eE][-+]?\d+)?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "t", "y", "1", "1.0"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "f", "n", "0", "0.0"), False)
# Unlike an identifier or a phone number, it has no leading zero, plus sign or bare groups.
_PLAIN_NUMBER = re.compile(
    r"[-\u2212]?(?:0|[1-9]\d*)(?:[\u00a0\u202f'\u2019]\d{3}|(?: \d{3})*+[.,]\d+)*(?:[eE][-+]\d+)?",
    re.ASCII,
)
# These do not make a column text, in which 'false' would be truthy. They are null or an error.
_MISSING_VALUES = frozenset({"", "null", "none", "nan", "na", "n/a", "#n/a", "<na>"})
_TIME = re.compile(
    r"\s*\d\d?(:\d\d(:\d\d([.,]\d+)?)?|(?= ?[ap]))( ?[ap]\.?m\.?)?\s*", re.IGNORECASE
)
_JSON_START_CHARACTERS = frozenset('{["-0123456789tfn \t\r\n')


def normalize_number(text: str, decimal_mark: str) -> str | None:
    """Return `text` in JSON's spelling, or None if it is no number with that `decimal_mark`."""
    if not (match := _NUMBERS[decimal_mark].fullmatch(text.strip())):
        return None
    sign, whole, fraction, exponent = match.groups()
    digits = ("-" if sign not in "+" else "") + (re.sub(r"\D", "", whole).lstrip("0") or "0")
    if fraction is None and exponent is None:
        return digits
    number_text = f"{digits}.{fraction or 0}{exponent or ''}"
    return number_text if math.isfinite(float(number_text)) else None


def _parse_number(number_text: str) -> int | float:
    return parse_exact_float(number_text) if "." in number_text else int(number_text)


class Cell(str):
    """Text from a table. It takes the type of whatever it is passed to or compared with."""

    __slots__ = ()
    decimal_mark: ClassVar[str | None] = None
    # What each cell of the column is, for a target that declares no types.
    column_type: ClassVar[str] = "text"

    def get_number_text(self) -> str | None:
        """Return this cell as a JSON number with all of its digits, or None if it is no number."""
        point, comma = normalize_number(self, "."), normalize_number(self, ",")
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if self.decimal_mark is None and "," in self:
            readings = f"{_parse_number(point)} or {_parse_number(comma)}"
            raise Invalid(f"'{self}' could be {readings}. Write it as one of those.")
        return comma if self.decimal_mark == "," else point

    def number(self) -> int | float | None:
        number_text = self.get_number_text()
        return None if number_text is None else _parse_number(number_text)

    def boolean(self) -> bool | None:
        return _BOOLEANS.get(self.strip().lower())

    def is_null(self) -> bool:
        return self.strip().lower() in ("", "null")

    def moment(self) -> datetime | None:
        """Read a date in any spelling that names one whole day and only one."""
        from dateutil import parser

        year_first = re.match(r"\s*\d{4}", self) is not None
        text = re.sub(r"(?:UTC|GMT)(?=[-+]\d)", "", self)  # dateutil reverses the sign of UTC+3
        try:
            readings = {
                parser.parse(
                    text,
                    default=default,
                    dayfirst=day_first and not year_first,
                    tzinfos=self._get_utc_offset,
                )
                for day_first, default in ((False, datetime(4, 1, 1)), (True, datetime(8, 3, 3)))
            }
        except (ValueError, OverflowError):
            return None
        if len(readings) > 1:
            raise Invalid(f"'{self}' could be more than one date. Write it as YYYY-MM-DD.")
        return readings.pop()

    def _get_utc_offset(self, zone_name: str | None, offset_seconds: int | None) -> int | None:
        if zone_name and offset_seconds is None:
            raise Invalid(
                f"the time zone '{zone_name}' in '{self}' is ambiguous. Write its offset: -05:00."
            )
        return offset_seconds

    def parse_time(self) -> time | None:
        """Read a time of day such as 9:30 or 9:30 PM."""
        timestamp = _TIME.fullmatch(self) and Cell(f"2000-01-01 {self}").moment()
        return timestamp.time() if timestamp else None

    def parse_structure(self, as_json: bool = True) -> Any:
        """Read JSON, or a list or mapping as Python prints it. Raises Invalid with the cause.

        With `as_json`, the result holds JSON values only.
        """
        validate_json_depth(self)
        try:
            return _SPELLED_JSON.decode(self)
        except ValueError:
            return parse_literal(self, as_json)

    def like(self, other: object) -> Any:
        """Return this cell as the type of `other`, or as text when it does not read so."""
        value: Any = None
        if isinstance(other, bool):
            value = self.boolean()
        elif isinstance(other, int | float):
            value = self.number()
        elif other is None and self.is_null():
            return None
        elif isinstance(other, dict | list):
            validate_json_depth(self)
            value = from_json(self)
        elif isinstance(other, str) and other != self and _is_same_timestamp(self, other):
            return other
        return str(self) if value is None or isinstance(value, str) else value


class PointCell(Cell):
    """A cell in a column that writes one and a half as 1.5."""

    __slots__ = ()
    decimal_mark = "."


class CommaCell(Cell):
    """A cell in a column that writes one and a half as 1,5."""

    __slots__ = ()
    decimal_mark = ","


class _NumberCell(Cell):
    __slots__ = ()
    column_type = "number"


class _PointNumberCell(_NumberCell, PointCell):
    __slots__ = ()


class _CommaNumberCell(_NumberCell, CommaCell):
    __slots__ = ()


class _BooleanCell(Cell):
    __slots__ = ()
    column_type = "boolean"


class _JsonCell(Cell):
    __slots__ = ()
    column_type = "json"


_NUMBER_CELL_TYPES = {None: _NumberCell, ".": _PointNumberCell, ",": _CommaNumberCell}


def _is_same_timestamp(first: str, second: str) -> bool:
    """Return whether two texts spell one ISO date and time, with the same UTC offset."""
    if not (_TIMESTAMP_START.match(first) and _TIMESTAMP_START.match(second)):
        return False
    try:
        spellings = {datetime.fromisoformat(text).isoformat() for text in (first, second)}
    except ValueError:
        return False
    return len(spellings) == 1


def cell_type(column: Sequence[str], default: type[Cell]) -> type[Cell]:
    """Return the class of a column's cells, which says what they have in common."""
    if _is_column_of(column, lambda text: text.lower() in ("true", "false")):
        return _BooleanCell
    if _is_column_of(column, _is_structure):
        return _JsonCell
    cls = _infer_decimal_mark(column, default)
    return _NUMBER_CELL_TYPES[cls.decimal_mark] if _is_column_of(column, _is_plain_number) else cls


def _is_column_of(column: Iterable[str], predicate: Callable[[str], bool]) -> bool:
    """Return whether `column` has values, and `predicate` holds for all that are not missing."""
    has_values = False
    for text in map(str.strip, column):
        if predicate(text):
            has_values = True
        elif text.lower() not in _MISSING_VALUES:
            return False
    return has_values


def _is_structure(text: str) -> bool:
    return text[:1] in ("[", "{") and not isinstance(from_json(Cell(text)), str)


def _is_plain_number(text: str) -> bool:
    if not _PLAIN_NUMBER.fullmatch(text) or len(text) > 300:
        return False
    return text.isdigit() or any(normalize_number(text, mark) for mark in ".,")


def _infer_decimal_mark(column: Iterable[str], default: type[Cell]) -> type[Cell]:
    """Let a column's first unmistakable number say what 1,234 and 1.234 mean in it."""
    for text in column:
        if len(text) < 40 and ("," in text or "." in text):
            point, comma = normalize_number(text, "."), normalize_number(text, ",")
            if (point is None) != (comma is None):
                return PointCell if comma is None else CommaCell
    return default


def convert_cell(cell: Cell, column_type: str) -> Any:
    """Return `cell` as a `text`, `number`, `boolean` or `json` value. A blank one is None."""
    if column_type == "text":
        return str(cell)
    if cell.is_null():
        return None
    value: Any
    if column_type == "json":
        try:
            return cell.parse_structure()
        except Invalid as error:
            raise Invalid(f"'{cell[:80]}' is not JSON: {error}") from None
    if column_type == "boolean":
        value = cell.boolean()
    elif (value := cell.get_number_text()) is not None:
        value = parse_spelled_float(value) if "." in value else int(value)
    if value is None:
        raise Invalid(f"'{cell[:80]}' is not a {column_type}. Correct the cell.")
    return value


def attribute_value(text: str) -> Any:
    """Read a customer's attribute as YAML would. Nothing says its type, and 'FALSE' is truthy."""
    value = from_json(text.lower() if text.lower() in ("true", "false") else text)
    is_exact = type(value) in (int, float) and str(value) == text and len(text) < 16
    return value if isinstance(value, bool) or is_exact else text


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Reduce a column's name to what survives retyping: 'Order ID' is 'order_id'."""
    return re.sub(r"[ \n\u00a0_-]+", "", name.strip()).casefold()


def from_json(value: Any) -> Any:
    """Read text as JSON if it is JSON. Anything else is returned as it is.

    A cell may also hold a list or a mapping as Python prints it.
    """
    if not isinstance(value, str) or value[:1] not in _JSON_START_CHARACTERS:
        return value
    try:
        return EXACT_JSON.decode(value)
    except (ValueError, RecursionError):
        pass
    if isinstance(value, Cell) and value.lstrip()[:1] in ("[", "{"):
        try:
            return parse_literal(value, as_json=True)
        except Invalid:
            pass
    return value


def validate_json_depth(text: str) -> None:
    """Raise NestingError if `text` is JSON that is nested more deeply than the limit."""
    if not may_exceed_max_depth(text):
        return
    try:
        value = EXACT_JSON.decode(text)
    except ValueError:
        return
    except RecursionError:
        raise NestingError from None
    if exceeds_max_depth(value):
        raise NestingError


def _parse_finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number if len(text) < 16 else parse_exact_float(text)


def _parse_finite_spelled(text: str) -> float:
    _parse_finite(text)
    return parse_spelled_float(text)


EXACT_JSON = json.JSONDecoder(parse_constant=_parse_finite, parse_float=_parse_finite)
_SPELLED_JSON = json.JSONDecoder(parse_constant=_parse_finite, parse_float=_parse_finite_spelled)


def settle(expected: Any, actual: Any) -> Any:
    """Give every open value in `expected` the type, and every header the name, in `actual`."""
    if type(expected) in (str, int, float):
        return expected
    if isinstance(expected, Cell):
        return expected.like(actual)
    if isinstance(expected, Spelled):
        if isinstance(actual, str) and not isinstance(expected, JsonNumber):
            return expected.text
        return expected if expected.is_verbatim or isinstance(actual, Spelled) else float(expected)
    if isinstance(expected, list):
        items = actual if isinstance(actual, list) else []
        return [settle(e, items[i] if i < len(items) else ...) for i, e in enumerate(expected)]
    if isinstance(expected, dict):
        fields = actual if isinstance(actual, dict) else {}
        names = [name_among(key, fields) for key in expected]
        return {
            name: settle(value, fields.get(name, ...))
            for name, value in zip(names, expected.values(), strict=True)
        }
    return expected


def name_among(key: str, names: Iterable[str]) -> str:
    """Return the name that `key` stands for. Only a header may differ from it in spelling."""
    if not isinstance(key, Cell):
        return key
    if key in names:
        return str(key)
    folded = fold(key)
    return next((name for name in names if fold(name) == folded), str(key))
