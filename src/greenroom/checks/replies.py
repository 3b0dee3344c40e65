"""Checks on the replies that need a person, or a knowledge of languages."""

from typing import Annotated

from greenroom.checks.base import Check, Lacking
from greenroom.checks.texts import join_strings
from greenroom.spec.errors import CheckError, UsageError
from greenroom.spec.eval import Case, doc
from greenroom.spec.languages import detect, is_in, language_code, language_name, load_detector
from greenroom.spec.result import RATINGS, Score
from greenroom.spec.trace import Trace
from greenroom.spec.values import brief, is_blank


class Rating(Check, kw_only=True):
    """A person rates the answer Good (1), Acceptable (0.5) or Poor (0). Until then it is pending.

    Good and Acceptable pass, unless `threshold` is higher. No answer fails at once.
    """

    kind = "rating"

    def get_expectation_key(self) -> str | None:
        return "expected"  # the reviewer is shown it

    def score(self, case: Case, trace: Trace) -> Score:
        if is_blank(trace.output) and not (trace.handoffs or trace.guardrails):
            raise Lacking("there is no answer to rate")
        bar = 0.5 if self.threshold is None else self.threshold
        choices = {rating: value >= bar for rating, value in RATINGS.items()}
        return Score(None, "a person must rate it Good, Acceptable or Poor", choices=choices)


class Language(Check, kw_only=True):
    """Whether the agent replied in the right language. Very short replies are passed over."""

    kind = "language"
    shorthand = "expected"

    expected: Annotated[
        str | None, doc("A code such as `fr`. Without it, the run's, or else the customer's.")
    ] = None

    def __post_init__(self) -> None:
        try:
            self.expected = self.expected and language_code(self.expected)
        except UsageError as error:
            raise ValueError(str(error)) from None

    def vet(self, case: Case) -> None:
        load_detector()  # now, so that it does not count towards a case's timeout

    def score(self, case: Case, trace: Trace) -> Score:
        replies = list(map(join_strings, trace.said_by("assistant") or [trace.output]))
        if is_blank(replies) and is_blank(trace.output):
            raise Lacking("there is no reply")
        asked = " ".join(trace.said_by("user")) or join_strings(case.inputs)
        if not (wanted := self.expected or trace.language or detect(asked)):
            raise CheckError("the customer's language cannot be told. Name it: `language: fr`.")
        name, texts = language_name(wanted), [*replies, " ".join(replies)]
        found = {text: is_in(text, wanted) for text in texts}
        for text in (text for text in texts if found[text] is False):
            other = language_name(detect(text) or wanted)
            return self.scored(0, f"a reply is in {other}, not {name}: {brief(text)}")
        if not any(found.values()):
            return Score(None, f"too little to tell whether it is {name}, so a person must decide")
        return self.scored(1, f"the replies are in {name}")
