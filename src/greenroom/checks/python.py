"""The check that is the user's own function."""

import inspect
from copy import deepcopy
from functools import lru_cache, partial
from typing import Annotated, Any

from msgspec import UNSET

from greenroom.checks.base import Check
from greenroom.isolation.threads import Lane
from greenroom.project.code import load
from greenroom.spec.cells import settle
from greenroom.spec.convert import untyped
from greenroom.spec.errors import CheckError, Invalid, suggest
from greenroom.spec.eval import Case, doc
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace
from greenroom.spec.values import brief, is_number, plain

_OFFERED = ("inputs", "expected", "output", "state", "trace")


class _ReplyText(str):
    """A reply whose message's keys can be read too, as in `output["content"]`."""

    _message: Any

    def __new__(cls, text: str, message: Any = None) -> "_ReplyText":
        reply = super().__new__(cls, text)
        reply._message = message
        return reply

    def __getitem__(self, key: Any) -> Any:
        return self._message[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self._message.get(key, default)


class Python(Check, kw_only=True):
    """Your own function's verdict: a boolean, a number from 0 to 1, or a `greenroom.Score`.

    It is given what it names of `inputs`, `expected`, `output`, `state` and `trace`.
    """

    kind = "python"
    shorthand = "function"

    function: Annotated[Any, doc("`module:function`, sync or async.")]

    @property
    def reads_trace(self) -> bool:
        return "trace" in _parameters(load(self.function))

    def get_expectation_key(self) -> str | None:
        return "expected" if "expected" in _parameters(load(self.function)) else None

    def vet(self, case: Case) -> None:
        required = _parameters(load(self.function))
        for name in (name for name in required if required[name]):
            if name not in _OFFERED:
                raise Invalid(f"its function cannot be given '{name}'. {suggest(name, _OFFERED)}")
            if name == "expected" and case.expected is UNSET:
                raise Invalid("its function takes `expected`, which this case lacks. Add it.")

    async def score(self, case: Case, trace: Trace) -> Score:
        function = load(self.function)
        expected = settle(case.expected, trace.output)
        values = (case.inputs, expected, trace.output, trace.state, trace)
        offered = dict(zip(_OFFERED, values, strict=True))
        arguments = {}
        for name, required in _parameters(function).items():
            if offered.get(name, UNSET) is not UNSET:
                arguments[name] = (deepcopy if name == "trace" else untyped)(offered[name])
            elif required:
                raise CheckError("there is no state to read. Give the eval a `fixture:`.")
        if isinstance(arguments.get("output"), str) and isinstance(trace.raw_output, dict):
            arguments["output"] = _ReplyText(trace.output, untyped(trace.raw_output))
        title = getattr(function, "__name__", "the function")
        with Lane() as lane:
            verdict = await lane.call(partial(function, **arguments))
        given = verdict if isinstance(verdict, Score) else Score(verdict)
        value, passed = plain(given.value), plain(given.passed)
        if not (isinstance(value, bool) or (is_number(value) and 0 <= value <= 1)):
            raise CheckError(
                f"{title} returned {brief(value)}. Return a boolean, 0 to 1, or a Score."
            )
        reason = plain(str(given.reason)) or f"{title} returned {value} for {brief(trace.output)}"
        score = self.scored(value, reason)
        if passed is not None and self.threshold is None:
            score.passed = passed is True
        return score


@lru_cache(maxsize=256)
def _parameters(function: Any) -> dict[str, bool]:
    """Return the names that `function` takes, and whether each is required."""
    taken: dict[str, bool] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            taken = dict.fromkeys(_OFFERED, False) | taken
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            taken[name] = parameter.default is parameter.empty
    return taken
