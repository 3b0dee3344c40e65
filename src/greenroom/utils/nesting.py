"""The limit on how deeply lists and mappings may nest."""

from typing import Any

MAX_DEPTH = 100
NESTING_ERROR = f"nested more than {MAX_DEPTH} levels deep"


def exceeds_max_depth(value: Any) -> bool:
    """Return whether `value` is cyclic, or has a container more than MAX_DEPTH levels below it."""
    if not isinstance(value, (dict, list, tuple)):
        return False
    containers = [value]
    for _ in range(MAX_DEPTH + 1):
        # By id, so that a shared or cyclic container is visited once on each level.
        children = {
            id(child): child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, (dict, list, tuple))
        }
        if not children:
            return False
        containers = list(children.values())
    return True


def may_exceed_max_depth(json_text: str) -> bool:
    """Return False if `json_text` has too few brackets to exceed MAX_DEPTH. It does not parse."""
    return json_text.count("[") + json_text.count("{") > MAX_DEPTH
