"""Checks that put a question to the judge."""

from typing import Annotated, Any

from msgspec import UNSET

from greenroom.checks.base import Check, Inquiry, Lacking, Question, Verdict, listed
from greenroom.checks.material import inputs_of, is_wordless, whole_story
from greenroom.checks.negation import select_negated_values
from greenroom.checks.output import Negate, both_as_json
from greenroom.checks.reading import Comparison, ValueCheck, read_source, vet_source
from greenroom.checks.texts import format_for_judge, quote_for_judge
from greenroom.spec.cells import from_json
from greenroom.spec.errors import CheckError, Invalid
from greenroom.spec.eval import Case, doc
from greenroom.spec.result import Score
from greenroom.spec.trace import Call, Trace
from greenroom.spec.values import align, brief, contrast, difference, is_blank, quoted

Prompt = Annotated[str | None, doc("Your own question for the judge, in place of the usual one.")]
IS_GROUNDED = "Is the claim fully supported by the context?"


def ask(check: Check, question: Question, negate: bool = False) -> Inquiry:
    """Score by the judge's yes or no, or by its grade where the check sets a threshold."""

    def conclude(verdicts: list[Verdict]) -> Score:
        [verdict] = verdicts
        if verdict.answer is None:
            return Score(None, verdict.reason)
        holds = (verdict.answer == "yes") != negate
        grade = verdict.grade if question.graded else None
        score = check.scored(holds if grade is None else grade, verdict.reason)
        if check.threshold is None:
            score.passed = holds
        score.evidence = verdict.evidence or UNSET
        return score

    return Inquiry([question], conclude)


def _said(check: ValueCheck, case: Case, trace: Trace) -> Any:
    """Return the value to judge. A judge that is shown nothing can talk itself into a pass."""
    if not is_wordless(value := check.actual(case, trace)):
        return value
    if check.source:
        raise CheckError(f"nothing to judge: {check.where} is empty.")
    raise Lacking(f"{check.where or 'the output'} is empty, or only punctuation")


class SemanticSimilarity(Comparison, kw_only=True):
    """The judge says whether the output means the same as `expected`, given the inputs.

    Separate several right answers with ` | `.
    """

    kind = "semantic_similarity"
    shorthand = "expected"
    uses_judge = True

    prompt: Prompt = None

    def vet(self, case: Case) -> None:
        if is_blank(self.wanted(case)):
            raise Invalid("`expected` is empty. Fill it in, or use exact_match.", "expected")

    def score(self, case: Case, trace: Trace) -> Inquiry:
        expected, actual = align(self.wanted(case), _said(self, case, trace), allows_prose=False)
        is_choice = isinstance(expected, str) and "\n" not in expected
        accepted = expected.split(" | ") if is_choice else [expected]
        return ask(self, _same_meaning(self, accepted, actual, inputs_of(case, trace)))


class StrictJsonSimilarity(Comparison, kw_only=True):
    """The judge compares two objects key by key. Code settles equal, missing and extra keys.

    Over the N expected keys, the score is
    max(0, 1 - (missing + different + 0.5 x similar + 0.1 x extra) / N). A value is similar when
    the judge finds it not the same but at least half right.
    """

    kind = "strict_json_similarity"
    uses_judge = True

    prompt: Prompt = None

    def vet(self, case: Case) -> None:
        if not isinstance(wanted := from_json(self.wanted(case)), dict) or not wanted:
            fix = "For anything else, use semantic_similarity."
            raise Invalid(f"`expected` must be an object with keys. {fix}", "expected")

    def score(self, case: Case, trace: Trace) -> Score | Inquiry:
        expected, actual = both_as_json(from_json(self.wanted(case)), self.actual(case, trace))
        if not isinstance(actual, dict):
            raise Lacking(f"{self.where or 'the output'} is not an object: {brief(actual)}")
        faults = [(1.0, f"{key} is missing") for key in expected if key not in actual]
        faults += [(0.1, f"{key} is not expected") for key in actual if key not in expected]
        doubtful = []
        for key in expected:
            if key in actual and (fault := difference(expected[key], actual[key], key)):
                # There is no other way to word a number, a boolean or nothing.
                pair = expected[key], actual[key]
                if any(map(is_blank, pair)) or all(isinstance(v, int | float) for v in pair):
                    faults.append((1.0, fault))
                else:
                    doubtful.append(key)

        def conclude(verdicts: list[Verdict]) -> Score:
            found, unsure = list(faults), []
            for key, verdict in zip(doubtful, verdicts, strict=True):
                shown = contrast(expected[key], actual[key], key)
                if verdict.answer is None:
                    unsure.append(f"{shown}: {verdict.reason}")
                elif verdict.answer == "no":
                    is_similar = 0.5 <= (verdict.grade or 0) < 1
                    found.append((0.5, f"{shown} (similar)") if is_similar else (1.0, shown))
            lost = sum(penalty for penalty, _ in found)
            reason = listed([text for _, text in found] + unsure) or "every key means the same"
            best, worst = (
                self.scored(max(0, 1 - total / len(expected)), reason)
                for total in (lost, lost + len(unsure))
            )
            return worst if best.passed == worst.passed else Score(None, reason)

        inputs = inputs_of(case, trace)
        questions = [
            _same_meaning(self, [expected[key]], actual[key], inputs | {"Field": quoted(key)})
            for key in doubtful
        ]
        return Inquiry(questions, conclude) if questions else conclude([])


def _same_meaning(
    check: SemanticSimilarity | StrictJsonSimilarity,
    accepted: list[Any],
    actual: Any,
    inputs: dict[str, str],
) -> Question:
    usual = "Does the output give the same answer as the expected one? Wording may differ."
    title = "Expected, any one of" if accepted[1:] else "Expected"
    material = inputs | {
        title: ", ".join(map(quote_for_judge, accepted)),
        "Output": quote_for_judge(actual),
    }
    texts = [] if check.prompt else [format_for_judge(answer) for answer in accepted]
    return Question(check.prompt or usual, material, {}, True, format_for_judge(actual), texts)


class TrajectorySimilarity(Check, kw_only=True):
    """The judge says whether the steps and the final answer fit the case's `behavior`."""

    kind = "trajectory_similarity"
    shorthand = "behavior"
    uses_judge = True

    behavior: Annotated[str, doc("Use this in place of the case's `behavior`.")] = ""
    prompt: Prompt = None

    def get_expectation_key(self) -> str | None:
        return None if self.behavior else "behavior"

    def vet(self, case: Case) -> None:
        if not (self.behavior or case.behavior).strip():
            raise Invalid("nothing to compare with. Say what should happen, as `behavior:`.")

    def material(self, case: Case, trace: Trace) -> dict[str, str]:
        return whole_story(case, trace)

    def score(self, case: Case, trace: Trace) -> Inquiry:
        usual = "Did the agent really do all of this?"
        behavior = self.behavior or case.behavior
        text = f"Expected behaviour: {behavior}\n{self.prompt or usual}"
        question = Question(
            text, self.material(case, trace), {}, True, format_for_judge(trace.output)
        )
        question.statement = "" if self.prompt else behavior
        return ask(self, question)


class TrajectorySimulation(TrajectorySimilarity, kw_only=True):
    """The same, for a run with simulated tools. The judge is told what was simulated, and how."""

    kind = "trajectory_simulation"

    def material(self, case: Case, trace: Trace) -> dict[str, str]:
        notes = {
            f"The result of {step.name} was simulated"
            + (f" from the instruction {quoted(step.simulated)}" if step.simulated else "")
            + ". The agent was right to take it as real.": None
            for step in trace
            if isinstance(step, Call) and step.mocked
        }
        return whole_story(case, trace) | ({"Note": " ".join(notes)} if notes else {})


class Criterion(ValueCheck, kw_only=True):
    """The judge says whether one statement is true of the trace."""

    kind = "criterion"
    shorthand = "text"
    uses_judge = True

    text: Annotated[str, doc("One statement or question, to which the answer is yes or no.")]
    prompt: Prompt = None
    negate: Negate = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.text.strip():
            raise ValueError("the criterion is empty. Write a statement")

    def score(self, case: Case, trace: Trace) -> Inquiry:
        material = self._build_material(case, trace)
        question = Question(
            text := self.text.strip(), material, output=format_for_judge(trace.output)
        )
        if self.prompt or not text.endswith("?"):
            question.text = f"Statement: {text}\n{self.prompt or 'Is this statement true?'}"
        question.statement = "" if self.prompt else text
        return ask(self, question, self.negate)

    def _build_material(self, case: Case, trace: Trace) -> dict[str, str]:
        if not (self.source or self.field):
            material = whole_story(case, trace)
            if self.negate:
                select_negated_values(self, case, trace)  # raises Lacking for a blank output
            return material
        values = (
            select_negated_values(self, case, trace) if self.negate and self.reads_output else []
        )
        if len(values) < 2:
            values = [_said(self, case, trace)]
        return inputs_of(case, trace) | {"Output": " ".join(map(quote_for_judge, values))}


class Grounded(ValueCheck, kw_only=True):
    """The judge says whether every claim in the output is supported by the context."""

    kind = "grounded"
    shorthand = "context"
    uses_judge = True

    context: Annotated[
        str | list[str], doc("Where the facts are: `nodes.NAME`, `tools.NAME`, `inputs.NAME`.")
    ]
    prompt: Prompt = None

    def sources(self) -> list[str]:
        return [self.context] if isinstance(self.context, str) else self.context

    def vet(self, case: Case) -> None:
        for source in self.sources() or [""]:
            vet_source(source)

    def score(self, case: Case, trace: Trace) -> Inquiry:
        try:
            facts = [read_source(source, case, trace) for source in self.sources()]
        except Lacking as error:
            raise CheckError(f"there is no context: {error}.") from None
        if is_blank(facts):
            raise CheckError(f"there is no context: {', '.join(self.sources())} is empty.")
        # Without the inputs, which a judge would take as support for the claim.
        material = {
            "Context": " ".join(map(quote_for_judge, facts)),
            "Claim": quote_for_judge(_said(self, case, trace)),
        }
        return ask(self, Question(self.prompt or IS_GROUNDED, material, output=material["Claim"]))
