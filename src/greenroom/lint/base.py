"""What the rules read, and what they say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from greenroom.checks.base import Check
from greenroom.spec.eval import Case

# Users write these in their files, so a name never changes.
Rule = Literal[
    "few-cases",
    "duplicate-cases",
    "conflicting-cases",
    "one-label",
    "no-edge-cases",
    "empty-passes",
    "compound-criterion",
    "unreached-node",
    "unreached-tool",
    "unreached-procedure",
    "never-run",
    "stale-run",
]
RULES: tuple[Rule, ...] = get_args(Rule)


class Sample(NamedTuple):
    """A case, with all the checks that it is held to: the eval's and its own."""

    case: Case
    checks: list[Check]


class Weakness(NamedTuple):
    rule: Rule
    cause: str
    fix: str
    cases: Sequence[str] = ()  # the ids of those at fault, unless it is the eval as a whole
    check: Check | None = None  # the one at fault


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
