"""What every check is, and how one asks the judge."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar

from msgspec import Struct

from greenroom.spec.eval import Case, Share, Spec, doc
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace


class Question(Struct):
    text: str
    material: dict[str, str]  # what the judge is shown, by title
    options: dict[str, str] = {}  # the possible answers and their meanings; else yes or no
    graded: bool = False  # ask how far, from 0 to 1, as well
    # The question's parts, for the embedded judge, which needs code to help it.
    output: str = ""  # what the target said
    accepted: list[str] = []  # answers, one of which that must mean
    statement: str = ""  # or what must be true, as a statement or a question


class Verdict(Struct):
    answer: str | None  # "yes", "no" or an option; None when the judge is unsure
    reason: str
    grade: float | None = None
    evidence: str = ""
    cached: bool = False


class Inquiry(Struct):
    """A score that waits for the judge. The runner asks all of a trace's questions together."""

    questions: list[Question]
    conclude: Callable[[list[Verdict]], Score]


class Lacking(Exception):
    """The target did not produce what the check reads. That fails, also under `negate`."""


class Check(Spec, kw_only=True):
    kind: ClassVar[str]
    shorthand: ClassVar[str | None] = None  # the option that `kind: value` sets
    uses_judge: ClassVar[bool] = False

    name: Annotated[str | None, doc("What reports call this check.")] = None
    threshold: Annotated[Share | None, doc("The lowest score that passes.")] = None

    @property
    def reads_output(self) -> bool:
        return True

    def get_expectation_key(self) -> str | None:
        """Return the key of the case that this check reads: `expected`, `tools` or `behavior`."""
        return None

    def vet(self, case: Case) -> None:
        """Raise Invalid if there would be nothing to compare in `case`."""

    def score(self, case: Case, trace: Trace) -> Score | Inquiry | Coroutine[Any, Any, Score]:
        raise NotImplementedError

    def scored(self, value: float, reason: str) -> Score:
        # The allowance is for rounding in a mean, and never lets a flaw pass as perfect.
        bar = 1 if self.threshold in (None, 1) else (self.threshold or 0) - 1e-9
        return Score(float(value), reason, value >= bar)


class StepCheck(Check, kw_only=True):
    """A check on what was done, whatever the output."""

    @property
    def reads_output(self) -> bool:
        return False


def listed(faults: list[str], most: int = 5) -> str:
    more = f"; and {len(faults) - most} more" if len(faults) > most else ""
    return "; ".join(faults[:most]) + more
