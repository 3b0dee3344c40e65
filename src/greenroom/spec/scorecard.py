"""What a file in `scorecards/` says."""

from typing import Annotated, Literal, Self

from msgspec import Meta

from greenroom.spec.eval import Share, Spec, doc

NOT_APPLICABLE = "not applicable"


class Level(Spec, kw_only=True):
    """A rating that needs explaining."""

    value: Annotated[Share, doc("What it is worth, from 0 to 1.")]
    means: Annotated[str, doc("When to give it. Ratings must not overlap.")] = ""


class Aspect(Spec, kw_only=True):
    """One criterion of a scorecard."""

    name: Annotated[str, doc("What reports call it.")]
    question: Annotated[str, doc("What the model, or the person, is asked.")]
    ratings: Annotated[
        dict[str, Share | Level], doc("The answers and their values. Without them, yes 1 and no 0.")
    ] = {}
    weight: Annotated[float, Meta(ge=0), doc("How much it counts.")] = 1
    critical: Annotated[bool, doc("Its lowest rating fails the card.")] = False
    not_applicable: Annotated[str, doc("When to leave it out of the score.")] = ""
    scored_by: Annotated[Literal["model", "person"], doc("`model` or `person`.")] = "model"

    def __post_init__(self: Self) -> None:
        if not self.name.strip() or not self.question.strip():
            raise ValueError("a criterion needs a name and a question")
        if len(set(self.values.values())) < 2 or len(self.ratings) > 20:
            raise ValueError("'ratings' needs 2 to 20 answers, not all worth the same")

    @property
    def values(self) -> dict[str, float]:
        given = {k: v.value if isinstance(v, Level) else v for k, v in self.ratings.items()}
        return given or {"yes": 1, "no": 0}

    @property
    def answers(self) -> list[str]:
        return [*self.values, *([NOT_APPLICABLE] if self.not_applicable else [])]

    def classify_rating(self, rating: str | None) -> tuple[bool | None, float | None]:
        """Return whether `rating` is the highest, and its value if neither highest nor lowest."""
        if rating is None or rating == NOT_APPLICABLE:
            return None, None
        value, scale = self.values[rating], self.values.values()
        return value == max(scale), value if min(scale) < value < max(scale) else None


class Card(Spec, kw_only=True):
    """Criteria that add up to a quality score."""

    name: Annotated[str, doc("A title for reports.")] = ""
    description: Annotated[str, doc("A note for people.")] = ""
    pass_mark: Annotated[Share, doc("The lowest score that passes the card.")] = 0.8
    criteria: Annotated[list[Aspect], doc("Each may start from another with `use: CARD.NAME`.")]

    def __post_init__(self: Self) -> None:
        if not any(aspect.weight for aspect in self.criteria):
            raise ValueError("a scorecard needs a criterion with some weight")
        if len({aspect.name for aspect in self.criteria}) < len(self.criteria):
            raise ValueError("two criteria have one name. Rename one")
