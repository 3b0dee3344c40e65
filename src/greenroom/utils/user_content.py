"""Tell users' content from Greenroom's own values in a struct.

Field names, enumerated values, numbers and timestamps are always Greenroom's own. Any other
string is a user's, unless its field is listed here.
"""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import Enum
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import force_setattr

from greenroom.spec.values import snapshot

T = TypeVar("T")
TextFunction = Callable[[str], str | int]

# Identifiers and digests, in whichever struct they appear.
OWN_FIELDS = frozenset({
    "eval", "evals", "file", "release", "commit", "run", "runs", "group", "rescored_from",
    "rescores", "earlier_run", "errand", "files", "changed", "basis", "terms", "played", "judged",
    "asked", "version", "redactions", "role", "by", "language", "rating", "answer", "page",
})  # fmt: skip
# Nested structs that contain nothing of a user's.
OWN_STRUCT_FIELDS = frozenset({"digests", "basis", "sight", "origin"})
OWN_QUALIFIED_FIELDS = frozenset({
    "Run.id", "Compared.id", "Order.id", "Conversation.id", "Span.id", "Span.parent",
    "ToolCall.output_types", "NodeCall.output_types", "ProcedureCall.output_types",
    "SpanSet.deleted_span_ids", "Options.languages",
    "Options.baseline", "Notification.subject", "Notification.channel",
})  # fmt: skip
# These hold a check's kind, which a user's text may follow.
_LABEL_FIELDS = frozenset({"check", "label", "unscored"})


class _FieldKind(Enum):
    DATA = "data"  # any JSON value from a user, whose keys are the user's too
    TEXT = "text"
    LABEL = "label"


def map_user_text(
    function: TextFunction,
    value: T,
    excluded_fields: Iterable[str] = (),
    integer_function: Callable[[int], int | str] | None = None,
) -> T:
    """Return a copy of `value` with `function` applied to each string that is a user's.

    `excluded_fields` names further fields to leave unchanged, as `field` or `Class.field`.
    `integer_function` is applied to each integer in a user's JSON value.
    """
    excluded = frozenset(excluded_fields)

    def visit_item(item: Any, kind: _FieldKind | None) -> Any:
        if isinstance(item, str):
            is_check_kind = kind is _FieldKind.LABEL and _is_identifier(item)
            return item if is_check_kind else function(item)
        if integer_function and kind is _FieldKind.DATA and type(item) is int:
            return integer_function(item)
        if item is None or item is UNSET or isinstance(item, int | float | datetime | Enum):
            return item
        if isinstance(item, Struct):
            duplicate = copy.copy(item)
            for name, field_kind in _get_user_fields(type(item), excluded):
                force_setattr(duplicate, name, visit_item(getattr(item, name), field_kind))
            return duplicate
        if isinstance(item, dict):
            return {visit_key(key, kind): visit_item(child, kind) for key, child in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            children = [visit_item(child, kind) for child in item]
            return tuple(children) if isinstance(item, tuple) else children
        if isinstance(item, msgspec.Raw):
            return visit_item(msgspec.json.decode(item), kind)
        return visit_item(snapshot(item), kind)

    def visit_key(key: Any, kind: _FieldKind | None) -> Any:
        if not isinstance(key, str):
            return key
        # Outside a struct, as in an eval's definition, an identifier is a key of Greenroom's.
        is_users = kind is _FieldKind.DATA or (kind is None and not _is_identifier(key))
        return function(key) if is_users else key

    mapped: T = visit_item(value, None)
    return mapped


def iter_user_values(value: Any, excluded_fields: Iterable[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each of a user's strings and numbers in `value`, with its key in a user's mapping.

    The key is empty outside a mapping. A key whose value is no string or number comes with None.
    """
    excluded = frozenset(excluded_fields)

    def visit_item(item: Any, kind: _FieldKind, key: str) -> Iterator[tuple[str, Any]]:
        if isinstance(item, str):
            if kind is not _FieldKind.LABEL or not _is_identifier(item):
                yield key, item
            return
        if kind is _FieldKind.DATA and (type(item) is int or isinstance(item, float)):
            yield key, item
            return
        if key:
            yield key, None
        if isinstance(item, Struct):
            for name, field_kind in _get_user_fields(type(item), excluded):
                yield from visit_item(getattr(item, name), field_kind, "")
        elif isinstance(item, dict):
            for child_key, child in item.items():
                yield from visit_item(
                    child, kind, str(child_key) if kind is _FieldKind.DATA else ""
                )
        elif isinstance(item, list | tuple):
            for child in item:
                yield from visit_item(child, kind, "")

    return visit_item(value, _FieldKind.DATA, "")


def is_own_field(class_name: str, field_name: str) -> bool:
    return field_name in OWN_FIELDS or f"{class_name}.{field_name}" in OWN_QUALIFIED_FIELDS


@cache
def _get_user_fields(cls: type[Struct], excluded: frozenset[str]) -> list[tuple[str, _FieldKind]]:
    fields = []
    for field in msgspec.structs.fields(cls):
        types = _flatten_type(field.type)
        if excluded & {field.name, f"{cls.__name__}.{field.name}"}:
            continue
        if Any in types:
            fields.append((field.name, _FieldKind.DATA))
        elif field.name in _LABEL_FIELDS:
            fields.append((field.name, _FieldKind.LABEL))
        elif str in types:
            if not is_own_field(cls.__name__, field.name):
                fields.append((field.name, _FieldKind.TEXT))
        elif Literal not in types and field.name not in OWN_STRUCT_FIELDS:
            fields.append((field.name, _FieldKind.TEXT))
    return fields


def _flatten_type(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return [Literal]
    return [annotation, *(part for item in get_args(annotation) for part in _flatten_type(item))]


def _is_identifier(text: str) -> bool:
    return re.fullmatch(r"[a-z_]+", text) is not None
