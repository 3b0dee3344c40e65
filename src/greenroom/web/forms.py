"""Convert a form's fields to an operation's arguments, and values to the text of fields.

A field's name gives its key path and its type, as in `case.max_turns:number`. An empty field is
omitted, or with `?` after its type is sent as null. Four types build collections:

- `key`, then `value` or `literal`: one entry of a mapping. A `literal` is always a string.
- `item` or `item:INDEX`: starts a list item. INDEX is its index in the stored list.
- `in:NAME:TYPE`: one key of the current list item.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect as types

from greenroom.checks import CHECKS
from greenroom.project.document import Document
from greenroom.project.dumping import to_yaml
from greenroom.spec.cells import Cell, from_json
from greenroom.spec.errors import UsageError
from greenroom.spec.numbers import Spelled
from greenroom.spec.values import as_text, is_number, quoted

Fields = list[tuple[str, Any]]

_SCALAR_TYPES: dict[type, str] = {
    types.BoolType: "bool",
    types.FloatType: "number",
    types.StrType: "text",
}
_TOOL_NAME_OPTIONS = ("only", "ignore")
_MAX_NUMBER_LENGTH = 15  # a longer one is an identifier, and a float would round it
_YAML_UNSAFE_CHARACTER = re.compile(r"[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_PRIVATE_USE_CODE_POINTS = range(0xE000, 0xF900)


class Option(NamedTuple):
    """One option of a check, as a form shows it."""

    name: str
    type: str
    help: str
    default: Any
    choices: tuple[Any, ...]
    is_main: bool


class ListItem(NamedTuple):
    """A row of a form's list: a check, or with no `check_kind` a plain mapping."""

    stored_index: int | None  # None for a new row
    check_kind: str
    values: dict[str, Any]


def parse_fields(fields: Fields) -> dict[str, Any]:
    """Return the nested values of `fields`. Rows of lists are `ListItem`s."""
    values: dict[str, Any] = {}
    entries: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    entry_key = ""
    for name, text in fields:
        path, _, field_type = name.partition(":")
        parent, key = _get_parent(values, path)
        if field_type == "key":
            entry_key = text.strip()
        elif field_type in ("value", "literal"):
            if entry_key or text.strip():
                entries[path].append((entry_key, field_type, text))
        elif field_type.startswith("item"):
            index = field_type.partition(":")[2]
            item = ListItem(int(index) if index else None, text, {})
            parent[key] = [*(parent.get(key) or []), item]
        elif field_type.startswith("in:"):
            _, option_name, option_type = field_type.split(":")
            _set_option(parent[key][-1], option_name, _parse_field(option_name, option_type, text))
        else:
            value = _parse_field(key, field_type.rstrip("?"), text)
            if value is not None or field_type.endswith("?"):
                parent[key] = value
    for path, rows in entries.items():
        parent, key = _get_parent(values, path)
        parent[key] = _build_mapping(rows)
    if values.get("options") == {}:
        del values["options"]
    # The debug form takes either messages or inputs. A simulation's form always has a customer.
    is_simulation_form = any(name == "case.customer.says" for name, _ in fields)
    if not is_simulation_form and values.get("case", {}).get("customer") == {}:
        del values["case"]["customer"]
    return values


def _get_parent(values: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    *parent_keys, key = path.split(".")
    for parent_key in parent_keys:
        values = values.setdefault(parent_key, {})
    return values, key


def _set_option(item: ListItem, name: str, value: Any) -> None:
    """Set an option of `item`, unless it is empty or a checkbox in its default state."""
    if item.check_kind and isinstance(value, bool):
        option = next(option for option in get_options(item.check_kind) if option.name == name)
        if option.type == "bool" and value is option.default:
            return
    if value is not None:
        item.values[name] = value


def _build_mapping(rows: list[tuple[str, str, str]]) -> Any:
    """Return a mapping of the named rows, or the value of a single row that has no name."""
    mapping: dict[str, Any] = {}
    for key, field_type, text in rows:
        value = text if field_type == "literal" else parse_value(text)
        if not key and len(rows) == 1:
            return value
        if not key:
            raise UsageError(
                f"the row with the value '{text[:80]}' has no name. Name it, or remove the row."
            )
        if key in mapping:
            raise UsageError(f"two rows have the name '{key}'. Rename or remove one.")
        mapping[key] = value
    return mapping


def _parse_field(name: str, field_type: str, text: Any) -> Any:
    if field_type == "file":
        return text
    if not text.strip():
        return None
    match field_type:
        case "lines":
            return _split_items(text, "\n")
        case "list":
            return _split_items(text, ",")
        case "number":
            if (number := Cell(text).number()) is None:
                raise UsageError(f"{name} must be a number, not '{text.strip()}'.")
            return number
        case "yaml":
            return parse_yaml(text, name)
        case "inputs":
            return _keep_spelling_as_text(parse_yaml(text, name))
        case "names":
            if text.lstrip().startswith(("[", "{", "- ")):
                return parse_yaml(text, name)
            return _split_items(text, "[,\n]")
        case "texts":
            with suppress(UsageError):
                if text.lstrip().startswith("[") and isinstance(
                    items := parse_yaml(text, name), list
                ):
                    return items
            return text
        case "typed" | "bool":
            return parse_value(text)
    return text


def _split_items(text: str, separator_pattern: str) -> list[str]:
    return [item.strip() for item in re.split(separator_pattern, text) if item.strip()]


def parse_value(text: str) -> Any:
    """Parse `text` as JSON, unless that would respell a scalar: 2.10 and 12E3 stay strings."""
    value = from_json(text)
    if isinstance(value, dict | list):
        return parse_source(text, "value")
    if is_number(value) and (quoted(value) != text.strip() or len(text) > _MAX_NUMBER_LENGTH):
        return text
    return value


def _is_yaml_compatible(text: str) -> bool:
    """Return whether `text` avoids the JSON that YAML rejects or reads differently."""
    return "\\ud" not in text.lower() and not _YAML_UNSAFE_CHARACTER.search(text)


def parse_yaml(text: str, name: str) -> Any:
    """Parse a field as YAML without comments, so `order #12` keeps its number."""
    placeholder = next(c for c in map(chr, _PRIVATE_USE_CODE_POINTS) if c not in text)

    def restore_hashes(value: Any) -> Any:
        if isinstance(value, dict):
            return {restore_hashes(key): restore_hashes(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(restore_hashes, value))
        return value.replace(placeholder, "#") if type(value) is str else value

    return restore_hashes(parse_source(text.replace("#", placeholder), name))


def parse_source(text: str, name: str) -> Any:
    """Parse `text` as an eval file's YAML, which keeps the spelling of 2.10 even inside braces."""
    if text.lstrip().startswith(("{", "[")) and _is_yaml_compatible(text):
        text = f"--- {text}"  # without the marker, Document would parse it as JSON
    return Document.parse(text, name).data


def _keep_spelling_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _keep_spelling_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_keep_spelling_as_text, value))
    return value.text if isinstance(value, Spelled) else value


@cache
def get_options(check_kind: str) -> list[Option]:
    """Return a check's options from its class, the main ones first."""
    check_class, options = CHECKS[check_kind], []
    struct_info = types.type_info(check_class)
    assert isinstance(struct_info, types.StructType)
    for field in struct_info.fields:
        metadata = field.type
        assert isinstance(metadata, types.Metadata)
        members = [
            getattr(member, "type", member)
            for member in getattr(metadata.type, "types", [metadata.type])
            if not isinstance(member, types.NoneType)
        ]
        choices = getattr(members[0], "values", ())
        field_type = "text" if choices else _get_field_type(field.name, members)
        is_main = field.required or field.name in (check_class.shorthand, "team", "ends")
        is_main = is_main or (field.name == "field" and check_kind != "criterion")
        is_main = is_main or (
            field.name == "expected" and check_kind in ("tool_count", "attribute")
        )
        help = (metadata.extra_json_schema or {}).get("description", "").replace("`", "")
        default = None if field.default in (msgspec.NODEFAULT, msgspec.UNSET) else field.default
        options.append(Option(field.encode_name, field_type, help, default, choices, is_main))
    return sorted(options, key=lambda option: not option.is_main)


def _get_field_type(option_name: str, members: list[Any]) -> str:
    member_types = set(map(type, members))
    if member_types == {types.DictType}:
        return "yaml"
    if member_types == {types.ListType} or option_name in _TOOL_NAME_OPTIONS:
        return "names"
    if member_types == {types.ListType, types.StrType}:
        return "texts"
    return _SCALAR_TYPES.get(type(members[0]), "typed") if len(members) == 1 else "typed"


def format_value(value: Any) -> str:
    """Format `value` for `parse_value`. A string is quoted only if it would parse differently."""
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, str):
        with suppress(UsageError):
            if value.strip() and parse_value(value) == value:
                return value
    if isinstance(value, dict):
        entries = (f"{quoted(key)}: {_format_nested(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_nested, value))}]"
    return quoted(value)


def _format_nested(value: Any) -> str:
    return quoted(value) if isinstance(value, str) else format_value(value)


def format_option(value: Any, field_type: str) -> str:
    """Format the value of a check's option for a field of `field_type`."""
    if field_type == "typed":
        return format_value(value)
    if isinstance(value, dict | list):
        return to_yaml(value, flow=True).strip()
    return "" if value is None else as_text(value)


def format_yaml(value: Any) -> str:
    if value is None:
        return ""
    text = to_yaml(value, compact=True).removesuffix("\n...\n")
    # A block scalar's final line break is part of its value.
    return text if "|" in text else text.rstrip("\n")


def has_simple_keys(mapping: dict[str, Any]) -> bool:
    """Return whether a one-line field shows every key of `mapping` unchanged."""
    return all(key and key == key.strip() and key.isprintable() for key in mapping)
