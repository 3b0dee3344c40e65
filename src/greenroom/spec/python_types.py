"""Recording the Python types that JSON loses, so that a captured mock can return them again.

A trace locates each such value by child indexes, which hold nothing that may need redaction.
A mock names the same values by paths.
"""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec

from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.numbers import to_decimal
from greenroom.spec.paths import Steps, parse_path
from greenroom.spec.values import as_text, brief, is_number, plain

Position = tuple[int, ...]
PositionsByType = dict[str, list[Position]]
PathsByType = dict[str, list[str]]
ConverterFactory = Callable[[Any], Callable[[Any], Any]]

# A subclass comes before its base class.
_TYPES: dict[str, type] = {
    "bool": bool,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "datetime": datetime,
    "date": date,
    "time": time,
    "timedelta": timedelta,
    "uuid": UUID,
    "bytes": bytes,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}
_TYPE_NAME = re.compile(r"(?P<base>\w+)(?:\((?P<scale>\d{1,3})\))?(?P<keys> keys)?")
_CLASS_NAME = re.compile(r"([\w.]+):([\w.]+)")


def find_lost_types(value: Any) -> PositionsByType:
    """Return where `value` holds a type that its JSON form does not show. It never raises."""
    positions: PositionsByType = {}
    try:
        _record_types(value, (), positions)
    except Exception:  # a user's container may be cyclic, or fail when it is read
        return {}
    return positions


def _record_types(value: Any, position: Position, positions: PositionsByType) -> None:
    cls = type(value)
    if cls in (str, int, bool) or value is None or (cls is float and math.isfinite(value)):
        return
    type_names = [] if cls in (dict, list) else [_get_type_name(value)]
    if isinstance(value, Mapping):
        key_types = {_get_type_name(key) for key in value if type(key) is not str}
        if len(key_types) == 1 and str not in map(type, value) and (key_type := key_types.pop()):
            type_names.append(f"{key_type} keys")
    for type_name in filter(None, type_names):
        positions.setdefault(type_name, []).append(position)
    for index, child in enumerate(_list_children(value)):
        _record_types(child, (*position, index), positions)


def _get_type_name(value: Any) -> str | None:
    cls = type(value)
    if _is_data_class(cls):
        is_importable = "<" not in cls.__qualname__
        return f"{cls.__module__}:{cls.__qualname__}" if is_importable else None
    if isinstance(value, Decimal) and value.is_finite():
        return f"decimal({max(0, -int(value.as_tuple().exponent))})"
    if isinstance(value, float) and math.isfinite(value) and cls is not float:
        return None
    return next((name for name, base in _TYPES.items() if isinstance(value, base)), None)


def _is_data_class(cls: type) -> bool:
    markers = ("__dataclass_fields__", "__struct_fields__", "model_validate", "_make")
    return issubclass(cls, Enum) or any(hasattr(cls, marker) for marker in markers)


def _list_children(value: Any) -> list[Any]:
    """Return the items of `value` in the order in which `plain` writes them."""
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: repr(plain(item)))
    if hasattr(type(value), "__dataclass_fields__"):
        from dataclasses import fields

        return [getattr(value, field.name) for field in fields(value) if hasattr(value, field.name)]
    if hasattr(type(value), "model_dump"):
        return list(value.model_dump().values())
    return []


def build_type_paths(value: Any, positions_by_type: PositionsByType) -> PathsByType:
    """Return the path in the JSON `value` of each position, with `[*]` where all items agree."""
    paths_by_type = {}
    for type_name, positions in positions_by_type.items():
        groups: dict[Steps, list[Steps]] = defaultdict(list)
        for position in positions:
            if (steps := _resolve_position(value, position)) is not None:
                groups[tuple(s if isinstance(s, str) else None for s in steps)].append(steps)
        paths: list[str] = []
        for pattern, members in groups.items():
            match_count = sum(1 for _ in _iter_matches([value], (0, *pattern)))
            paths += map(_format_path, [pattern] if match_count == len(members) else members)
        if paths:
            paths_by_type[type_name] = paths
    return paths_by_type


def _resolve_position(value: Any, position: Position) -> Steps | None:
    steps: list[str | int] = []
    for index in position:
        if not isinstance(value, dict | list) or index >= len(value):
            return None
        steps.append(list(value)[index] if isinstance(value, dict) else index)
        value = value[steps[-1]]  # type: ignore[index]
    return tuple(steps)


def _format_path(steps: Steps) -> str:
    path = ""
    for step in steps:
        if not isinstance(step, str):
            path += f"[{'*' if step is None else step}]"
        elif re.fullmatch(r"[\w-]+", step):
            path += f".{step}"
        else:
            path += f"['{step}']" if '"' in step else f'["{step}"]'
    return path.removeprefix(".") or "$"


def _iter_matches(container: Any, steps: Steps) -> Iterator[tuple[Any, Any]]:
    """Yield the container and key of each value at `steps` that is not null."""
    step, rest = steps[0], steps[1:]
    keys: Any = ()
    if isinstance(container, dict) and step in container:
        keys = [step]
    elif isinstance(container, list) and not isinstance(step, str):
        keys = range(len(container)) if step is None else [step] * (0 <= step < len(container))
    for key in keys:
        if rest:
            yield from _iter_matches(container[key], rest)
        elif container[key] is not None:
            yield container, key


def restore_types(value: Any, paths_by_type: PathsByType, get_converter: ConverterFactory) -> Any:
    """Convert the values at the given paths, in place, and return `value`. Raises Invalid.

    `get_converter` returns the function that builds an instance of a user's class.
    """
    root = [value]
    entries = [(parse_path(p), name, p) for name, paths in paths_by_type.items() for p in paths]
    # The deepest come first, since a converted container no longer has its JSON paths.
    for steps, type_name, path in sorted(entries, key=lambda entry: -len(entry[0])):
        convert = _get_type_converter(type_name, get_converter)
        if not (matches := list(_iter_matches(root, (0, *steps)))):
            raise Invalid(f"`returns` has no value at '{path}'. Remove that path from `types`.")
        for container, key in matches:
            try:
                container[key] = convert(container[key])
            except (ValueError, TypeError, AttributeError, ArithmeticError):
                raise Invalid(
                    f"{brief(container[key])} at '{path}' cannot be read as {type_name}. "
                    "Correct it, or remove that path from `types`."
                ) from None
    return root[0]


def _get_type_converter(type_name: str, get_converter: ConverterFactory) -> Callable[[Any], Any]:
    if (key_type := type_name.removesuffix(" keys")) != type_name:
        convert_key = _get_type_converter(key_type, get_converter)
        return lambda mapping: {convert_key(key): item for key, item in mapping.items()}
    if class_name := _CLASS_NAME.fullmatch(type_name):
        cls: Any = sys.modules.get(class_name[1])
        for attribute in class_name[2].split("."):
            cls = getattr(cls, attribute, None)
        # A class that has since moved is left to the function's return annotation.
        is_known = isinstance(cls, type) and _is_data_class(cls)
        return get_converter(cls) if is_known else lambda value: value
    match = _TYPE_NAME.fullmatch(type_name)
    if not match or match["base"] not in _TYPES:
        raise Invalid(f"`types` has the unknown type '{type_name}'. {suggest(type_name, _TYPES)}")
    cls = _TYPES[match["base"]]
    if cls is Decimal:
        return lambda value: _convert_decimal(value, int(match["scale"] or 0))
    if cls is bytes:
        return lambda value: as_text(value).encode()
    if cls in (tuple, set, frozenset):
        return lambda value: cls(msgspec.convert(value, list))
    return lambda value: msgspec.convert(value, cls, strict=False)


def _convert_decimal(value: Any, min_scale: int) -> Decimal:
    """Return `value` with at least `min_scale` digits after the point. None is removed."""
    number = to_decimal(value) if is_number(value) else Decimal(value)
    if number.is_finite() and -int(number.as_tuple().exponent) < min_scale:
        return Decimal(f"{number:.{min_scale}f}")
    return number
