"""`{{placeholders}}` in a target's settings. They are filled once, so values stay data."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from greenroom.spec.cells import fold
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.paths import follow, parse_path
from greenroom.spec.values import as_text, leaves

Values = dict[str, Any]

# A path, so that JSON such as {{"a": 1}} in a prompt is left alone.
_PLACEHOLDER = re.compile(r"\{\{\s*(\w[\w .\[\]*\"'-]*?)(\??)\s*\}\}")


def names_in(template: Any) -> set[str]:
    """Return the first name of each placeholder in a text or a JSON value."""
    texts = (leaf for _, leaf in leaves(template) if isinstance(leaf, str))
    return {str(parse_path(path)[0]) for text in texts for path, _ in _PLACEHOLDER.findall(text)}


def fill(template: Any, values: Values) -> Any:
    """Fill a JSON value. A text that is just one placeholder takes its value's type."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    alone = _PLACEHOLDER.fullmatch(template)
    return _value(alone, values) if alone else fill_text(template, values)


def fill_text(template: str, values: Values, escape: Callable[[str], str] = str) -> str:
    def text_of(found: re.Match[str]) -> str:
        value = _value(found, values)
        return "" if value is None else escape(as_text(value))

    return _PLACEHOLDER.sub(text_of, template)


def _value(found: re.Match[str], values: Values) -> Any:
    first, *rest = parse_path(found[1])
    name = str(first)
    if name not in values:  # a table's header may be spelt another way
        name = next((key for key in values if fold(key) == fold(name)), name)
    if name == "previous" and values.get(name) is None:  # there is none before the first reply
        return None
    value = follow(values.get(name, UNSET), tuple(rest))
    if value is UNSET and not found[2]:
        fix = f"Write {{{{{found[1]}?}}}} if it may be absent."
        known = "" if name in values else f" {suggest(name, values)}"
        raise Invalid(f"the target's template has no value for {found[0]}.{known} {fix}")
    return None if value is UNSET else value
