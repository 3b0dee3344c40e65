"""The time, tokens and money that results took."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from math import ceil

from greenroom.spec.result import Result
from greenroom.spec.run import Latency
from greenroom.spec.spending import Spend
from greenroom.spec.trace import Usage

_ROLES = ("target", "customer", "simulator", "judge")


def paid_calls(result: Result) -> Iterator[Usage]:
    """Yield the model calls that were made for `result` in its own run."""
    if not result.reused:
        yield from (step for step in result.trace if isinstance(step, Usage))
    yield from result.usage or ()


class Spending:
    def __init__(self) -> None:
        self._seconds = array("d")
        self._roles: dict[str, Spend] = defaultdict(Spend)

    def go_on_from(self, usage: Mapping[str, Spend]) -> None:
        self._roles.update(deepcopy(usage))

    def add(self, result: Result) -> None:
        if result.latency is not None:
            self._seconds.append(result.latency)
            if not result.reused:
                _time(self._roles["target"], result.latency)
        if result.trace or result.usage:
            for call in paid_calls(result):
                _count(self._roles[call.role if call.role in _ROLES else "target"], call)

    def latency(self) -> Latency | None:
        if not (seconds := sorted(self._seconds)):
            return None
        median, p95 = (seconds[ceil(share * len(seconds)) - 1] for share in (0.5, 0.95))
        return Latency(sum(seconds) / len(seconds), median, p95)

    def usage(self) -> dict[str, Spend]:
        return {role: deepcopy(self._roles[role]) for role in _ROLES if role in self._roles}


def _time(role: Spend, seconds: float) -> None:
    role.timed += 1
    role.seconds += seconds
    if seconds > role.slowest:
        role.slowest = seconds


def _count(role: Spend, call: Usage) -> None:
    for name in ("input_tokens", "output_tokens", "cost"):
        amount = getattr(call, name)
        is_whole = amount is not None and (not role.calls or getattr(role, name) is not None)
        total = round(getattr(role.known, name) + (amount or 0), 12)
        setattr(role.known, name, total)
        setattr(role, name, total if is_whole else None)
    role.calls += 1
    role.known.priced_calls += call.cost is not None
    role.list_price |= call.list_price
    if not call.unanswered:
        role.models[call.model] = role.models.get(call.model, 0) + 1
    if call.role and call.seconds is not None:
        _time(role, call.seconds)
