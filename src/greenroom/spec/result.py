"""Scores, and the result of playing one case once."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from greenroom.spec.trace import Conversation, Sight, Step, Trace, Usage

Status = Literal["passed", "failed", "errored", "pending", "skipped"]
Source = Literal["target", "judge", "customer", "check"]
# "mock": a call could not be mocked as the eval asks, so the test is at fault and not the agent.
ErrorCode = Literal["mock"]


RATINGS = {"Good": 1.0, "Acceptable": 0.5, "Poor": 0.0}


class Fault(Struct):
    """Why there is no verdict."""

    source: Source
    message: str
    code: ErrorCode | UnsetType = UNSET
    traceback: str | UnsetType = UNSET  # of an exception in user code


class Review(Struct):
    """A person's answer. It stands beside the check's verdict, and decides in its place."""

    answer: str  # "pass", "fail" or a rating
    author: str
    time: datetime
    note: str = ""
    earlier: "list[Review] | UnsetType" = UNSET  # other people's latest answers, oldest first


class Mark(Struct):
    """The rating of one criterion of a scorecard. None until the judge or a person has decided."""

    name: str
    rating: str | None
    reason: str
    by: str = "model"
    review: Review | UnsetType = UNSET

    @property
    def settled(self) -> str | None:
        return self.review.answer if self.review else self.rating


class Score(Struct):
    """One check's verdict. `passed` is None when there is none: an error, or pending."""

    value: float | None
    reason: str = ""
    passed: bool | None = None
    check: str = ""
    label: str = ""  # tells two checks of one kind apart
    error: Fault | UnsetType = UNSET
    evidence: str | UnsetType = UNSET  # the judge's quote, found in what it was shown
    cached: bool | UnsetType = UNSET
    classes: tuple[str, str] | UnsetType = UNSET  # expected and actual, where they are labels
    marks: list[Mark] | UnsetType = UNSET  # a scorecard's
    version: str | UnsetType = UNSET  # and a digest of that card
    question: str | UnsetType = UNSET  # what the judge was asked
    basis: str | UnsetType = UNSET  # a digest of that, with all that it was shown
    choices: dict[str, bool] | UnsetType = UNSET  # the ratings open to a person, and which pass
    review: Review | UnsetType = UNSET

    @property
    def settled(self) -> bool | None:
        """Whether it passes, a person's review counted."""
        if not self.review:
            return self.passed
        return (self.choices or {}).get(self.review.answer, self.review.answer == "pass")

    @property
    def settled_reason(self) -> str:
        if not (review := self.review):
            return self.reason
        return f"{review.author} says {review.answer}{review.note and ': '}{review.note}"


class ResultDigests(Struct, omit_defaults=True):
    """What a review of a result applies to. They are computed before secrets are redacted."""

    trace: str  # of the inputs, steps, output and final state
    expectations: str = ""  # of the case's `expected`, `tools` and `behavior`
    checks: list[str] = []  # of each score's check, in order


class Result(Struct, kw_only=True):
    case: str
    repeat: int = 1
    language: str | UnsetType = UNSET
    status: Status = "skipped"
    error: Fault | None = None
    inputs: Any = None
    expected: Any = UNSET
    output: Any = None
    raw_output: Any = UNSET  # the message or envelope from which the output was taken
    trace: list[Step] = []
    scores: list[Score] = []
    conversation: Conversation | UnsetType = UNSET
    scorecard: Score | UnsetType = UNSET  # among the scores too, if it gates
    state: Any = UNSET
    latency: float | None = None
    usage: list[Usage] | UnsetType = (
        UNSET  # the judge's and customer's; the target's is in the trace
    )
    reused: bool | UnsetType = UNSET  # the trace was stored already, so this run did not pay for it
    note: str | UnsetType = UNSET  # why it was skipped, unless its run was cut short
    unscored: list[str] | UnsetType = UNSET  # the checks that had no trace to read
    sight: Sight | UnsetType = UNSET  # if it differs from the run's, as with an MCP server's tools
    attempts: int | UnsetType = UNSET  # how many times the case was started, if more than once
    digests: ResultDigests | UnsetType = UNSET
    redactions: dict[str, str] | UnsetType = UNSET  # each redacted secret's fingerprint, by marker

    def list_reviewable(self) -> list[Score | Mark]:
        """Return what a person can review: the checks' scores, then the scorecard's ratings."""
        scores = [score for score in self.scores if score.check != "scorecard"]
        return [*scores, *((self.scorecard and self.scorecard.marks) or ())]

    def as_trace(self, sight: Sight) -> Trace:
        trace = Trace(self.output, self.trace, self.state, self.latency, self.sight or sight)
        trace.conversation, trace.language = self.conversation or None, self.language or None
        trace.raw_output = self.raw_output
        return trace

    def conclude(self) -> None:
        """Set the status from the scores: failed outranks errored, which outranks pending."""
        marks = (self.scorecard and self.scorecard.marks) or []
        waits = any(mark.by == "person" and mark.settled is None for mark in marks)
        self.status, self.error = "pending" if waits else "passed", None
        for score in self.scores:
            if (passed := score.settled) is False:
                self.status, self.error = "failed", None
                return
            if passed is None and score.error:
                self.status, self.error = "errored", self.error or score.error
            elif passed is None and not self.error:
                self.status = "pending"
