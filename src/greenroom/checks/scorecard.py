"""An eval's scorecard, as a check. Its questions go to the judge with the other checks'."""

from greenroom.checks.base import Check, Inquiry, Question, Verdict
from greenroom.checks.material import whole_story
from greenroom.spec.eval import Case
from greenroom.spec.fingerprints import compute_scorecard_version
from greenroom.spec.result import Mark, Score
from greenroom.spec.scorecard import NOT_APPLICABLE, Aspect, Card, Level
from greenroom.spec.trace import Trace
from greenroom.spec.values import as_text
from greenroom.stats.quality import quality


class Scorecard(Check, kw_only=True):
    kind = "scorecard"

    card: Card
    gate: bool

    @property
    def uses_judge(self) -> bool:  # type: ignore[override]
        return any(aspect.scored_by == "model" for aspect in self.card.criteria)

    @property
    def version(self) -> str:
        return compute_scorecard_version(self.card)

    def get_expectation_key(self) -> str | None:
        # A reviewer is shown `expected`. The judge is not.
        has_reviewer = any(aspect.scored_by == "person" for aspect in self.card.criteria)
        return "expected" if has_reviewer else None

    def score(self, case: Case, trace: Trace) -> Score | Inquiry:
        story = whole_story(case, trace)
        judged = [aspect for aspect in self.card.criteria if aspect.scored_by == "model"]

        def conclude(verdicts: list[Verdict]) -> Score:
            given = {
                aspect.name: Mark(aspect.name, verdict.answer, verdict.reason)
                for aspect, verdict in zip(judged, verdicts, strict=True)
            }
            marks = [
                given.get(aspect.name) or Mark(aspect.name, None, "for a person to rate", "person")
                for aspect in self.card.criteria
            ]
            return quality(self.card, marks)

        said = as_text(trace.output)
        questions = [_question(aspect, story, said) for aspect in judged]
        return Inquiry(questions, conclude) if questions else conclude([])


def _question(aspect: Aspect, story: dict[str, str], said: str) -> Question:
    text, options = aspect.question.strip(), _options(aspect)
    if options or text.endswith("?"):
        return Question(text, story, options, output=said, statement=text)
    return Question(f"Statement: {text}\nIs it true?", story, output=said, statement=text)


def _options(aspect: Aspect) -> dict[str, str]:
    if not aspect.ratings and not aspect.not_applicable:
        return {}
    levels = aspect.ratings.items()
    meanings = {name: level.means for name, level in levels if isinstance(level, Level)}
    meanings[NOT_APPLICABLE] = aspect.not_applicable
    return {name: meanings.get(name) or name for name in aspect.answers}
