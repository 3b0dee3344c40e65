"""Saying how to install what only some commands need."""

from importlib.util import find_spec

from greenroom.spec.errors import UsageError


def require_extra(extra: str, module: str, purpose: str) -> None:
    if find_spec(module) is None:
        fix = f"In Greenroom's folder, run: pip install '.[{extra}]'"
        raise UsageError(f"{purpose} needs the {extra} extra. {fix}")
