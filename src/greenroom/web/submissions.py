"""Turn a submitted form into arguments that differ from the stored data only where it was edited.

A form cannot show every value exactly: an input drops line breaks, and 1.10 and "1.10" look the
same. So an editor also submits the stored data (`:stored`) and the fields as they were loaded
(`:initial`), and only the difference between the initial and final fields is applied.
"""

from typing import Any

from greenroom.checks import CHECKS, spelt_out
from greenroom.project.dumping import encode_exact
from greenroom.spec.numbers import Spelled
from greenroom.web.forms import Fields, ListItem, parse_fields, parse_source


def build_arguments(fields: Fields, is_saved: bool = True) -> dict[str, Any]:
    """Return the arguments in `fields`.

    Unless `is_saved`, they go to a child process as JSON, which has no spelling of 1.10. A case's
    checks are then taken from the fields, where text is a string.
    """
    metadata = {name: value for name, value in fields if name.startswith(":")}
    edited = parse_fields([field for field in fields if field[0] not in metadata])
    if ":stored" not in metadata:
        return dict(_convert_new(edited))
    stored = parse_source(metadata[":stored"], "the stored data")
    initial = parse_fields(metadata[":initial"])
    arguments = dict(_convert_new(edited))
    for name, stored_value in stored.items():
        merged = _merge_value(stored_value, initial.get(name, {}), edited.get(name, {}))
        if not is_saved and "checks" in arguments[name]:
            merged = merged | {"checks": arguments[name]["checks"]}
        arguments[name] = merged
    return arguments


def _merge_value(stored: Any, initial: Any, edited: Any) -> Any:
    """Apply the difference between `initial` and `edited` to `stored`."""
    if encode_exact(initial) == encode_exact(edited):
        return stored
    if isinstance(stored, dict) and isinstance(initial, dict) and isinstance(edited, dict):
        merged = {key: item for key, item in stored.items() if key in edited or key not in initial}
        for key, item in edited.items():
            if key not in initial:
                merged[key] = _convert_new(item)
            elif key in stored:
                merged[key] = _merge_value(stored[key], initial[key], item)
            elif encode_exact(item) != encode_exact(initial[key]):
                merged[key] = _convert_new(item)
        return merged
    is_list = isinstance(stored, list) and isinstance(initial, list) and isinstance(edited, list)
    if is_list and len(stored) == len(initial):
        return _merge_list(stored, initial, edited)
    return _convert_new(edited)


def _merge_list(stored: list[Any], initial: list[Any], edited: list[Any]) -> list[Any]:
    unedited = dict(zip(map(encode_exact, initial), stored, strict=True))
    merged = []
    for item in edited:
        if encode_exact(item) in unedited:
            merged.append(unedited[encode_exact(item)])
        elif isinstance(item, ListItem) and item.stored_index is not None:
            index = item.stored_index
            merged.append(_merge_item(stored[index], initial[index], item))
        else:
            merged.append(_convert_new(item))
    return merged


def _merge_item(stored: Any, initial: ListItem, edited: ListItem) -> Any:
    if not edited.check_kind:
        return _merge_value(stored, initial.values, edited.values)
    if isinstance(stored, dict) and isinstance(options := stored[edited.check_kind], dict):
        merged = _merge_value(options, initial.values, edited.values)
        return {edited.check_kind: merged} if merged else edited.check_kind
    merged = _merge_value(spelt_out(stored)[1], initial.values, edited.values)
    return _shorten_check(edited.check_kind, merged)


def _convert_new(value: Any) -> Any:
    """Convert a value that has no stored counterpart to the data that its file will hold."""
    if isinstance(value, ListItem):
        values = _convert_new(value.values)
        return _shorten_check(value.check_kind, values) if value.check_kind else values
    if isinstance(value, dict):
        return {key: _convert_new(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_convert_new, value))
    # With its spelling, a typed 1.1 is distinct from a stored 1.10 that was sent back as JSON.
    return Spelled(repr(value)) if type(value) is float else value


def _shorten_check(check_kind: str, options: dict[str, Any]) -> Any:
    if not options:
        return check_kind
    main_value = options.get(CHECKS[check_kind].shorthand or "")
    is_short = len(options) == 1 and main_value is not None and not isinstance(main_value, dict)
    return {check_kind: main_value if is_short else options}
