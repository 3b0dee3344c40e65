"""JSON values: making them from Python's, comparing them, storing them and showing them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from hashlib import blake2b
from typing import Any

import msgspec

from greenroom.spec.cells import Cell, settle
from greenroom.spec.errors import Trail
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.numbers import JsonNumber, Spelled, from_decimal, is_verbatim, to_decimal


def plain(value: Any) -> Any:
    """Return a copy of any Python value that JSON can hold, and that every database will."""
    kind = type(value)
    if kind is int or (kind is str and value.isascii()) or value is None or kind is bool:
        return value
    if isinstance(value, str):
        return str.__str__(value).encode(errors="backslashreplace").decode()
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if kind is dict or isinstance(value, Mapping):
        return {
            key if type(key) is str and key.isascii() else as_text(plain(key)): plain(item)
            for key, item in value.items()
        }
    if isinstance(value, float | Decimal):
        # As text, because JSON would turn NaN into null, and null can be what a case expects.
        if not math.isfinite(value):
            return "NaN" if math.isnan(value) else str(Decimal(value))
        if isinstance(value, Decimal):
            return from_decimal(value)
        if isinstance(value, Spelled) and value.is_verbatim:
            return JsonNumber(value.json_text, True)
        return float(value)
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if hasattr(type(value), "__dataclass_fields__"):  # msgspec omits defaults left on the class
        from dataclasses import fields

        names = (field.name for field in fields(value))
        return {name: plain(getattr(value, name)) for name in names if hasattr(value, name)}
    return plain(msgspec.to_builtins(value, builtin_types=(Decimal, bytes), enc_hook=_unpack))


def _unpack(value: Any) -> Any:
    if is_verbatim(value):
        return to_decimal(value)
    if isinstance(value, str | float | Mapping):
        return plain(value)
    for method in ("model_dump", "tolist"):  # pydantic, NumPy
        if not isinstance(value, type) and hasattr(value, method):
            return getattr(value, method)()
    if callable(value) and hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    if hasattr(value, "__dict__") and repr(value) == object.__repr__(value):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    return repr(value)


def snapshot(value: Any) -> Any:
    """Like `plain`, for a value that is only being watched, and so must not cause an error."""
    try:
        return plain(value)
    except Exception:
        return f"<{type(value).__name__}>"


def snapshot_input(value: Any) -> Any:
    """Like `snapshot`, but a `Decimal` keeps its trailing zeros, so that it can be replayed."""
    if isinstance(value, Decimal) and value.is_finite() and re.search(r"\.\d*0$", str(value)):
        return JsonNumber(str(value), True)
    return snapshot(value)


def _convert_for_encoder(value: Any) -> Any:
    return msgspec.Raw(value.json_text) if is_verbatim(value) else snapshot(value)


_encode = msgspec.json.Encoder(enc_hook=_convert_for_encoder).encode


def dump(value: Any) -> bytes:
    """Encode as JSON."""
    try:
        return _encode(value)
    except (UnicodeError, TypeError):
        return _encode(plain(value))


def digest(data: bytes, size: int = 12) -> str:
    return blake2b(data, digest_size=size).hexdigest()


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Spelled):
        return value.text
    return quoted(value)


def quoted(value: Any) -> str:
    """Return any value as JSON on one line, so that 7 and "7" differ."""
    data = dump(value)
    return (data if type(value) is str else msgspec.json.format(data, indent=0)).decode()


def brief(value: Any, limit: int = 80) -> str:
    """Quote a value in about `limit` characters."""
    text = quoted(value[: limit + 1] if isinstance(value, str) else value)
    return text if len(text) <= limit + 2 else f"{text[:limit]}…"


def as_number(value: Any) -> int | float | None:
    number = value.number() if isinstance(value, Cell) else parse_json_text(value)
    return number if is_number(number) else None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def leaves(value: Any, trail: Trail = ()) -> Iterator[tuple[Trail, Any]]:
    """Yield every scalar, empty list and empty object in `value`, with the way to it."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*trail, key))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*trail, index))
    else:
        yield trail, value


def is_blank(value: Any) -> bool:
    return all(
        leaf in (None, [], {}) or (isinstance(leaf, str) and not leaf.strip())
        for _, leaf in leaves(value)
    )


def map_text(change: Callable[[str], str], value: Any, *, keys: bool = False) -> Any:
    """Apply `change` to every text in a JSON value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(change, item, keys=keys) for item in value]
    if isinstance(value, dict):
        return {change(k) if keys else k: map_text(change, v, keys=keys) for k, v in value.items()}
    return value


def align(expected: Any, actual: Any, allows_prose: bool = True) -> tuple[Any, Any]:
    """Ready two values for comparison: where just one is text, it is read as JSON.

    With `allows_prose`, text around a code fence in `actual` is dropped.
    """
    if isinstance(actual, Cell | Spelled):
        actual = settle(actual, expected)
    if isinstance(actual, str) and not isinstance(expected, str) and type(expected) is not Spelled:
        actual = parse_json_text(actual, allows_prose)
    settled = settle(expected, actual)
    if type(expected) is str and not isinstance(actual, str):
        settled = parse_json_text(settled, allows_prose)
    return settled, actual


def difference(expected: Any, actual: Any, at: str = "", tolerance: float = 0) -> str | None:
    """Say where two values first differ under JSON's equality, or None when they are equal."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, item in expected.items():
            if key not in actual:
                return f"{step_into(at, key)} is missing: expected {brief(item)}"
            if found := difference(item, actual[key], step_into(at, key), tolerance):
                return found
        for key in actual:
            if key not in expected:
                return f"{step_into(at, key)} is not expected: got {brief(actual[key])}"
        return None
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, item in enumerate(expected):
            if found := difference(item, actual[index], step_into(at, index), tolerance):
                return found
        return None
    if type(expected) is type(actual) and not isinstance(expected, Spelled):
        if expected == actual:
            return None
    elif _are_equal_scalars(expected, actual):
        return None
    if isinstance(expected, str) and isinstance(actual, str):
        if composed(expected) == composed(actual):
            return None
        is_unseen = expected.split() == actual.split()
        return contrast(expected, actual, at) + " (only the spaces differ)" * is_unseen
    if tolerance and is_number(expected) and is_number(actual):
        # In decimal, so that 1.1 is within 0.1 of 1.
        gap = abs(to_decimal(expected) - to_decimal(actual))
        if gap <= Decimal(str(tolerance)):
            return None
    return contrast(expected, actual, at)


def _are_equal_scalars(expected: Any, actual: Any) -> bool:
    if (is_verbatim(expected) or is_verbatim(actual)) and is_number(expected) and is_number(actual):
        return to_decimal(expected) == to_decimal(actual)
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def composed(text: str) -> str:
    """An accent may be saved as part of its letter or after it. Unicode counts both the same."""
    return unicodedata.normalize("NFC", text)


def contrast(expected: Any, actual: Any, at: str = "") -> str:
    """Show two unequal values, long texts from near the place where they part."""
    if isinstance(expected, str) and isinstance(actual, str) and len(expected) > 60:
        pairs = enumerate(zip(expected, actual, strict=False))
        same = next((i for i, (e, a) in pairs if e != a), min(len(expected), len(actual)))
        if same > 60:
            expected, actual = f"…{expected[same - 30 :]}", f"…{actual[same - 30 :]}"
    return f"{at}{at and ': '}expected {brief(expected)}, got {brief(actual)}"


def step_into(path: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{path}[{key}]"
    return f"{path}.{key}" if path else key
