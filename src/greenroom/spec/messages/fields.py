"""Reading the fields of a mapping or of an SDK's object, without importing the SDK."""

from collections.abc import Mapping
from enum import Enum
from types import SimpleNamespace
from typing import Any

Fields = dict[str, Any]


def get_fields(value: Any) -> Fields:
    """Return the top-level fields of `value`, or none if it is not a record."""
    value_type = type(value)
    if value_type is dict:
        return value  # type: ignore[no-any-return]
    if value is None or value_type in (str, list, tuple, int, float, bool):
        return {}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value_type, "__pydantic_fields__") or value_type is SimpleNamespace:
        attributes = getattr(value, "__dict__", {})
        fields = attributes | (getattr(value, "__pydantic_extra__", None) or {})
    elif (names := getattr(value_type, "__dataclass_fields__", None)) or (
        names := getattr(value_type, "__struct_fields__", None)
    ):
        fields = {name: getattr(value, name, None) for name in names}
    elif get_package(value) in ("google", "vertexai") and hasattr(value_type, "to_dict"):
        fields = value_type.to_dict(value)
    else:
        return {}
    return {name: item for name, item in fields.items() if item is not None}


def get_package(value: Any) -> str:
    """Return the top-level package that defines the class of `value`."""
    return str(type(value).__module__).partition(".")[0]


def get_first(fields: Fields, *keys: str, default: Any = None) -> Any:
    """Return the first value among `keys` that is not None."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return default


def get_string(fields: Fields, *keys: str) -> str:
    """Return the first string or string enum among `keys`, or an empty string."""
    for key in keys:
        value = fields.get(key)
        if value is None:
            continue
        if type(value) is not str and isinstance(value, Enum):
            value = value.value
        if isinstance(value, str) and value:
            return value
    return ""


def get_list(fields: Fields, *keys: str) -> list[Any]:
    """Return the first value among `keys` as a list. A single item is a list of one."""
    value = get_first(fields, *keys, default=[])
    return list(value) if isinstance(value, list | tuple) else [value]
