"""Checks on the two ways in which a target ends without a reply: a guardrail and an exception."""

import sys
from typing import Annotated

from greenroom.checks.base import StepCheck
from greenroom.checks.phrases import get_phrase
from greenroom.checks.reading import require_sight
from greenroom.spec.eval import Case, doc
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace
from greenroom.spec.values import brief


class Guardrail(StepCheck, kw_only=True):
    """Whether a guardrail blocked a message or a tool call, and which one.

    Without this check, a block fails the case. A case's own replaces the eval's.
    """

    kind = "guardrail"
    shorthand = "expected"

    expected: Annotated[str, doc("The guardrail's name, or `any`, `none` or `ignore`.")] = "any"

    def __post_init__(self) -> None:
        if not self.expected.strip():
            raise ValueError("'expected' is empty. Write a guardrail's name, any, none or ignore")

    def score(self, case: Case, trace: Trace) -> Score:
        require_sight(trace, "guardrail")
        blocks = trace.guardrails
        observed = "; ".join(map(str, blocks)) or "no guardrail blocked anything"
        if self.expected in ("any", "none"):
            passed = bool(blocks) == (self.expected == "any")
        else:
            passed = self.expected.casefold() in (block.name.casefold() for block in blocks)
        return self.scored(passed, observed if passed else f"{observed}; expected {self.expected}")


class NoGuardrail(Guardrail, kw_only=True):
    def score(self, case: Case, trace: Trace) -> Score:
        score = super().score(case, trace)
        score.reason += (
            ". No guardrail is the default check. To change it, add `guardrail: NAME`, "
            "`guardrail: any` or `guardrail: ignore`."
        )
        return score


NO_GUARDRAIL = NoGuardrail(expected="none", name="No guardrail")


class Raises(StepCheck, kw_only=True):
    """Whether the target raised an exception of this class, or of a subclass.

    Without this check, an exception makes the result an error. A case that has it is not held to
    the eval's checks on the output, nor to its scorecard. A timeout is always an error.
    """

    kind = "raises"
    shorthand = "expected"

    expected: Annotated[str, doc("The class: `ValueError`, or `billing.errors.Declined`.")]
    message: Annotated[str | None, doc("Text that the exception's message must contain.")] = None

    def __post_init__(self) -> None:
        if not all(part.isidentifier() for part in self.expected.split(".")):
            raise ValueError(
                f"'{self.expected}' is not the name of a class. To check the text as well, "
                "write {expected: ValueError, message: TEXT}"
            )

    def score(self, case: Case, trace: Trace) -> Score:
        exception = trace.exception
        if exception is None:
            return self.scored(
                0, f"expected {self.expected}, but it returned {brief(trace.output)}"
            )
        observed = f"raised {exception}"
        if not any(self._matches_type(name) for name in exception.type_names):
            return self.scored(0, f"{observed}; expected {self.expected}")
        if (
            self.message
            and get_phrase(self.message, False, False).find_excerpt(exception.message) is None
        ):
            return self.scored(0, f"{observed}; expected {brief(self.message)} in its message")
        return self.scored(1, observed)

    def _matches_type(self, qualified_name: str) -> bool:
        """A package often exports a class from a submodule, so only its top level is compared."""
        module_name, _, class_name = self.expected.rpartition(".")
        cls = getattr(sys.modules.get(module_name), class_name, None)
        if isinstance(cls, type) and qualified_name == f"{cls.__module__}.{cls.__qualname__}":
            return True  # an alias, such as asyncio.TimeoutError
        actual, expected = qualified_name.split("."), self.expected.split(".")
        return actual[-1] == expected[-1] and (len(expected) == 1 or expected[0] in actual[:-1])
