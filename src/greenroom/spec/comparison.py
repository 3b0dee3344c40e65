"""How a run B differs from a run A."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from greenroom.spec.run import State

Verdict = Literal["better", "worse", "not enough evidence"]


class Changes(Struct, kw_only=True):
    """Cases by what became of them. None is in two lists, and one that is in none is as it was."""

    fixed: list[str] = []  # every play passes now, and did not before
    broken: list[str] = []
    improved: list[str] = []  # more of its plays pass, but not all
    worsened: list[str] = []
    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
    errored: list[str] = []  # in either run, as are the next two
    pending: list[str] = []
    skipped: list[str] = []


class Shift(Struct):
    """One figure of both runs. What is unknown is None."""

    a: float | None
    b: float | None
    change: float | None

    @classmethod
    def of(cls, a: float | None, b: float | None) -> "Shift":
        return cls(a, b, None if a is None or b is None else b - a)


class CheckShift(Struct):
    check: str
    pass_rate: Shift
    mean: Shift


class SpendShift(Struct):
    input_tokens: Shift
    output_tokens: Shift
    cost: Shift


class Compared(Struct):
    id: str
    eval: str
    release: str
    target: str | None
    state: State
    started: datetime
    total: int
    passed: int


class Comparison(Changes, kw_only=True):
    a: Compared
    b: Compared
    paired: int  # the cases that the test rests on
    difference: float | None  # in their pass rate
    p_value: float
    verdict: Verdict
    warnings: list[str]
    # These are of each whole run.
    checks: list[CheckShift]
    latency: dict[str, Shift]
    usage: dict[str, SpendShift]  # by role
