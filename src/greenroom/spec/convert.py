"""Turning what a file holds into typed objects: Greenroom's own, and a target's parameters."""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from greenroom.spec.cells import Cell, from_json, name_among
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.literals import LiteralSyntaxError
from greenroom.spec.numbers import JsonNumber, Spelled, to_decimal
from greenroom.spec.values import as_text, brief, is_number, leaves

T = TypeVar("T")

_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}
_TYPES_READ_FROM_TEXT = (
    *(types.BoolType, types.DateType, types.DateTimeType),
    *(types.TimeType, types.TimeDeltaType),
)
_ROUNDED_BY_SPREADSHEET = re.compile(r"-?\d[.,]\d{4,5}E\+(?:1[1-9]|[2-9]\d)")
# As Python and pandas print a timedelta.
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII)
_type_info: Callable[[Any], types.Type] = cache(types.type_info)


def build(cls: type[T], raw: Any) -> T:
    """Make one of Greenroom's structs, or raise Invalid at the key that is wrong."""
    try:
        return msgspec.convert(raw, cls)
    except (msgspec.ValidationError, UnicodeError):
        pass  # the slow way below either mends it (`id: 7`) or finds the place
    info = _type_info(cls)
    assert isinstance(info, types.StructType)
    fields = {field.encode_name: field.type for field in info.fields}
    if not isinstance(raw, dict):
        raise Invalid(f"expected a mapping, got {brief(raw)}. Its keys: {', '.join(fields)}.")
    for key in raw:
        if key not in fields:
            raise Invalid(f"unknown key '{key}'. {suggest(key, fields)}", key)
    try:
        return msgspec.convert({k: _fit_at(k, v, fields[k]) for k, v in raw.items()}, cls)
    except UnicodeEncodeError as error:
        raise Invalid(f"{brief(error.object)} holds half of a character. Remove it.") from None
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$.")
        key = re.split(r"[.\[`]", path)[0]
        message = re.sub(
            r"`([a-z |]+)`",
            lambda m: " or ".join(_WORDS.get(word, f"'{word}'") for word in m[1].split(" | ")),
            message.replace("Object missing required field", "missing key"),
        )
        message = message[0].lower() + message[1:].rstrip(".") + "."
        raise (Invalid(f"'{key}': {message}", key) if key else Invalid(message)) from None


def converter(annotation: Any) -> Callable[[Any], Any]:
    """Return a function that makes a fresh value of the type that user code asks for."""
    info = _get_annotation_info(annotation)
    return untyped if isinstance(info, types.AnyType) else partial(_typed, annotation, info)


def _get_annotation_info(annotation: Any) -> types.Type:
    try:
        return types.type_info(annotation)
    except (TypeError, NameError):
        return types.AnyType()


def untyped(value: Any) -> Any:
    """Copy a value, so that no case can change another's, with cells left as text."""
    if type(value) in (str, int, float, bool) or value is None:
        return value
    if type(value) is dict:
        return {untyped(key): untyped(item) for key, item in value.items()}
    if type(value) is list:
        return [untyped(item) for item in value]
    if isinstance(value, Cell):
        return str(value)
    return float(value) if isinstance(value, Spelled) else deepcopy(value)


def _typed(annotation: Any, info: types.Type, value: Any) -> Any:
    if annotation is str and isinstance(value, str):
        return str(value)
    fitted = untyped(_fit(value, info, is_user_type=True))
    try:
        typed = msgspec.convert(fitted, annotation, dec_hook=_validate, str_keys=True)
    except (msgspec.ValidationError, TypeError, UnicodeError) as error:
        if any(isinstance(leaf, Cell) for _, leaf in leaves(value)):
            name = annotation.__name__ if isinstance(annotation, type) else annotation
            raise Invalid(f"{brief(value)} cannot be read as {name}. Correct the cell.") from error
        return fitted  # a case may send the wrong type on purpose
    # A TypedDict would drop the keys that it does not declare.
    return {**fitted, **typed} if isinstance(info, types.TypedDictType) else typed


def _validate(cls: Any, value: Any) -> Any:
    return cls.model_validate(from_json(value)) if hasattr(cls, "model_validate") else value


def _fit_at(key: str | int, value: Any, info: types.Type, is_user_type: bool = False) -> Any:
    try:
        return _fit(value, info, is_user_type)
    except Invalid as error:
        raise error.under(key) from None


def _fit(value: Any, info: types.Type, is_user_type: bool) -> Any:
    """Read numbers as text, and cells as whatever `info` wants, all the way down.

    With `is_user_type`, any text for a boolean, a date or a time is read as a cell is.
    """
    if isinstance(info, types.Metadata):
        return _fit(value, info.type, is_user_type)
    if isinstance(info, types.UnionType):
        return _fit(value, _branch(value, info.types), is_user_type)
    if is_user_type and type(value) is str and isinstance(info, _TYPES_READ_FROM_TEXT):
        return _read_text(value, info)
    if isinstance(value, Cell):
        value = _read_cell(value, info)
    if is_number(value):
        return _fit_number(value, info)
    if isinstance(value, list) and (item_types := _list_item_types(info, len(value))):
        return [_fit_at(i, item, item_types[i], is_user_type) for i, item in enumerate(value)]
    if isinstance(info, types.StructType) and info.forbid_unknown_fields:
        return value if isinstance(value, info.cls) and is_user_type else build(info.cls, value)
    if isinstance(value, dict) and isinstance(info, types.DictType):
        return {k: _fit_at(k, v, info.value_type, is_user_type) for k, v in value.items()}
    if isinstance(value, dict) and (fields := _get_field_types(info)) is not None:
        named = {name_among(key, fields): item for key, item in value.items()}
        return {
            k: _fit_at(k, v, fields.get(k, types.AnyType()), is_user_type) for k, v in named.items()
        }
    return value


def _fit_number(number: int | float, info: types.Type) -> Any:
    if isinstance(info, types.StrType):
        return as_text(number)
    if isinstance(info, types.DecimalType):
        return to_decimal(number)
    if isinstance(info, types.IntType) and isinstance(number, float) and number.is_integer():
        exact = to_decimal(number)  # pandas saves 7 as 7.0 in a column with a gap
        return int(exact) if exact == int(exact) else number
    is_spelled_float = isinstance(info, types.FloatType) and isinstance(number, Spelled)
    return float(number) if is_spelled_float else number


def _list_item_types(info: types.Type, item_count: int) -> Sequence[types.Type]:
    if isinstance(info, types.CollectionType):
        return [info.item_type] * item_count
    if isinstance(info, types.NamedTupleType) and len(info.fields) == item_count:
        return [field.type for field in info.fields]
    is_tuple = isinstance(info, types.TupleType) and len(info.item_types) == item_count
    return info.item_types if is_tuple else ()  # type: ignore[attr-defined]


def _get_field_types(info: types.Type) -> dict[str, types.Type] | None:
    if hasattr(info, "fields"):
        return {field.encode_name: field.type for field in info.fields}
    if isinstance(info, types.CustomType) and hasattr(info.cls, "model_fields"):
        return _get_pydantic_field_types(info.cls)
    return None


@cache
def _get_pydantic_field_types(model: Any) -> dict[str, types.Type]:
    """Return the types of the fields of `model`, unless a validator may expect the raw input."""
    decorators = model.__pydantic_decorators__
    validators = [*decorators.field_validators.values(), *decorators.model_validators.values()]
    raw_names = {
        name
        for validator in validators
        if validator.info.mode != "after"
        for name in getattr(validator.info, "fields", ["*"])
    }
    field_types = {}
    for name, field in model.model_fields.items():
        has_validator = raw_names & {name, "*"} or any(hasattr(m, "func") for m in field.metadata)
        annotation = Any if has_validator else field.annotation
        field_types[field.alias or name] = _get_annotation_info(annotation)
    return field_types


def _branch(value: Any, options: tuple[types.Type, ...]) -> types.Type:
    """Pick the member of a union that `value` is meant as."""
    preferred_types: tuple[type[types.Type], ...] = (types.NoneType,)
    if isinstance(value, Cell):
        preferred_types = (types.StrType, types.NoneType if value.is_null() else types.FloatType)
    elif isinstance(value, str):
        preferred_types = (types.StrType, types.LiteralType, types.EnumType, types.FloatType)
    elif isinstance(value, list):
        preferred_types = (types.CollectionType,)
    elif isinstance(value, dict):
        preferred_types = (types.StructType, types.DictType)
    elif value is not None:
        preferred_types = (types.FloatType, types.IntType, types.StrType)
    preferred = (o for kind in preferred_types for o in options if isinstance(o, kind))
    return next(preferred, next(o for o in options if not isinstance(o, types.NoneType)))


def _read_text(text: str, info: types.Type) -> Any:
    """Read text from YAML or JSON. What is no date at all may be sent on purpose, and is kept."""
    value = _read_cell(Cell(text), info)
    if isinstance(info, types.BoolType) and not isinstance(value, bool):
        raise Invalid(
            f"{brief(text)} is neither true nor false, and Python would not check that. "
            "Write true or false, or annotate it as `bool | str`."
        )
    return str(value) if isinstance(value, Cell) else value


def _read_cell(cell: Cell, info: types.Type) -> Any:
    if isinstance(info, types.FloatType):
        return cell.like(0)
    if isinstance(info, types.IntType | types.DecimalType):
        if _ROUNDED_BY_SPREADSHEET.fullmatch(cell):
            raise Invalid(
                f"'{cell}' is a number that a spreadsheet has rounded. "
                "Format the column as text, and enter all of its digits."
            )
        number_text = cell.get_number_text()
        if number_text is None:
            return str(cell)
        return JsonNumber(number_text) if "." in number_text else int(number_text)
    if isinstance(info, types.BoolType):
        return cell.like(True)
    if isinstance(info, types.NoneType):
        return None
    if isinstance(info, types.DateType | types.DateTimeType) and (moment := cell.moment()):
        return (moment.date() if isinstance(info, types.DateType) else moment).isoformat()
    if isinstance(info, types.TimeType) and (time_of_day := cell.parse_time()):
        return time_of_day.isoformat()
    if isinstance(info, types.TimeDeltaType) and (duration := _DURATION.fullmatch(cell.strip())):
        return "P{}DT{}H{}M{}S".format(*duration.groups("0"))
    if isinstance(info, types.LiteralType):
        return cell.like(info.values[0])
    if isinstance(info, types.EnumType):
        return cell.like(next((member.value for member in info.cls), ""))
    is_container = isinstance(info, types.CollectionType | types.DictType | types.TupleType)
    if is_container or _get_field_types(info) is not None:
        return _read_structure(cell)
    return cell


def _read_structure(cell: Cell) -> Any:
    try:
        value = cell.parse_structure(as_json=False)
    except LiteralSyntaxError as error:
        if cell.lstrip()[:1] in ("[", "{"):
            raise Invalid(f"{brief(cell)} cannot be read as a list or mapping: {error}") from None
        value = None
    return value if isinstance(value, dict | list) else str(cell)
