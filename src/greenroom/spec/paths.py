"""Paths into a JSON value: `a.b[0]`, `items[*].id`, `["a key.with dots"]`."""

import re
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from greenroom.spec.cells import name_among
from greenroom.spec.errors import Invalid
from greenroom.spec.json_text import parse_json_text

# A key, an index, or None for every item.
Steps = tuple[str | int | None, ...]

_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(-?[0-9]{1,9}|\*)\]|\[(["'])(.*?)\3\]""")


@lru_cache(maxsize=1024)
def parse_path(path: str) -> Steps:
    text = re.sub(r"^\$(?=$|[.\[])|^\*$", "", path)
    steps: list[str | int | None] = []
    position = 0
    while position < len(text):
        if not (found := _STEP.match(text, position)):
            raise Invalid(f"'{path}' is not a path. Write it like a.b[0] or items[*].id.")
        key, index, _, quoted = found.groups()
        steps.append(None if index == "*" else int(index) if index else key or quoted)
        position = found.end()
    return tuple(steps)


def select(value: Any, path: str) -> Any:
    """Return what `path` names in `value`, or UNSET."""
    if isinstance(value, dict) and path in value:
        return value[path]
    return follow(value, parse_path(path))


def follow(value: Any, steps: Steps) -> Any:
    for position, step in enumerate(steps):
        value = parse_json_text(value)  # models answer with JSON as text
        if isinstance(step, str) and isinstance(value, dict):
            if step not in value:
                step = next((key for key in value if name_among(key, [step]) == step), step)
            value = value.get(step, UNSET)
        elif isinstance(step, str) or not isinstance(value, list):
            return UNSET
        elif step is None:
            items = [follow(item, steps[position + 1 :]) for item in value]
            return UNSET if any(item is UNSET for item in items) else items
        else:
            value = value[step] if -len(value) <= step < len(value) else UNSET
    return value
