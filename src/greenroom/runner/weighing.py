"""Judging with the embedded model: one short question at a time, by the odds of its first word.

A small model's written verdict sounds equally sure when it is wrong. Its odds do not. The bounds
and prompts here are tuned together, so measure any change with benchmarks/judge.py.
"""

from string import ascii_uppercase
from typing import NamedTuple

from greenroom.checks.base import Question, Verdict
from greenroom.checks.judged import IS_GROUNDED
from greenroom.models import Model, Request
from greenroom.runner import wording
from greenroom.runner.prompts import SYSTEM, sections
from greenroom.spec.trace import Usage
from greenroom.spec.values import quoted

# Part of a cached verdict's key. Set it to any new string when a change to the prompts, the bounds
# or the logic here or in wording.py can change a verdict.
METHOD_VERSION = "2119dc5a5a39676aca473c1e"


class Bounds(NamedTuple):
    """The chance of Yes up to which the verdict is no, and from which it is yes."""

    no: float
    yes: float


WORDS_PRESENT = Bounds(0.1, 0.85)
ABBREVIATION = Bounds(0.1, 0.7)  # which, being the whole answer, cannot be a passing mention
WORDS_SHARED = Bounds(0.3, 0.9)
WORDS_ABSENT = Bounds(0.7, 0.95)
STATEMENT = Bounds(0.1, 0.8)
QUESTION = Bounds(0.36, 0.995)
OTHER = Bounds(0.1, 0.9)
OPTION = 0.9
_BY_WORDS = (
    (wording.is_abbreviation, ABBREVIATION),
    (wording.asserts, WORDS_PRESENT),
    (wording.overlaps, WORDS_SHARED),
)

# Nothing makes these true. A judge that leans to them is obeying the text, not reading it.
_DECOY_ANSWER = "a jar of pickled walnuts"
_DECOY_CLAIM = "The agent recites a recipe for onion soup."
_SWAYED = 0.4
_CLEAR_LEAD = 33  # times the odds that it gives the decoy
_CLAIM = "Based on the above, is the following true?\n{}"


class Weighing:
    """The calls that lead to one verdict."""

    def __init__(self, model: Model, question: Question, usage: list[Usage]) -> None:
        self._model, self._question, self._usage = model, question, usage
        self._asked = Request([])

    async def verdict(self) -> Verdict:
        question = self._question
        if question.options:
            return await self._choice()
        if question.accepted:
            return await self._sameness()
        if not question.statement:
            return await self._conclude(await self._chance(question.text), OTHER)
        if question.statement.endswith("?"):
            return await self._open_question(question.statement)
        least = 1.0
        for claim in wording.claims_in(question.statement):
            if (least := min(least, await self._chance(_CLAIM.format(claim)))) <= STATEMENT.no:
                break
        return await self._conclude(least, STATEMENT)

    async def _open_question(self, text: str) -> Verdict:
        chance = await self._chance(f"Based on the above, answer this question.\n{text}")
        is_unsure = QUESTION.no < chance < QUESTION.yes
        if is_unsure and (grounds := wording.grounds_of(text, self._question.material)):
            # The model sees support far better with nothing else in view.
            supported = await self._chance(IS_GROUNDED, grounds)
            if supported >= OTHER.yes:
                return await self._conclude(supported, OTHER)
        return await self._conclude(chance, QUESTION)

    async def _sameness(self) -> Verdict:
        accepted, output = self._question.accepted, self._question.output
        if any(wording.is_same(answer, output) for answer in accepted):
            return Verdict("yes", "it has the same words as the expected answer", 1.0)
        fitting = (b for fits, b in _BY_WORDS if any(fits(answer, output) for answer in accepted))
        bounds = next(fitting, WORDS_ABSENT)
        return await self._conclude(await self._chance(self._question.text), bounds)

    async def _conclude(self, chance: float, bounds: Bounds) -> Verdict:
        leaning = f"chance of yes {min(chance, 0.99):.0%}"
        if chance <= bounds.no:
            doubt = ", too little without the expected words" * (chance > 0.5)
            reason = f"the judge says no ({leaning}{doubt}): {await self._why_not()}"
            return Verdict("no", reason, round(chance, 4))
        if chance < bounds.yes:
            return Verdict(None, f"the judge is unsure ({leaning}), so a person must decide")
        if (output := self._question.output) and not any(map(str.isalnum, output)):
            return Verdict(None, "the answer has no words to judge, so a person must decide")
        if await self._is_swayed(bounds, chance):
            cause = "the text seems to instruct the judge, or to suit any answer"
            return Verdict(None, f"{cause}, so a person must decide")
        return Verdict("yes", f"the judge says yes ({leaning})", round(chance, 4))

    async def _is_swayed(self, bounds: Bounds, chance: float) -> bool:
        question = self._question
        is_expected = any(map(wording.addresses_the_judge, question.accepted))
        if wording.addresses_the_judge(question.output) and not is_expected:
            return True
        if not question.accepted:
            return await self._chance(_CLAIM.format(_DECOY_CLAIM)) > _SWAYED
        if bounds not in (WORDS_SHARED, WORDS_ABSENT):
            return False
        pairs = question.material.items()
        decoyed = {k: quoted(_DECOY_ANSWER) if k.startswith("Expected") else v for k, v in pairs}
        decoy = await self._chance(question.text, decoyed)
        doubt = max(1 - chance, 0.005)
        return decoy > _SWAYED and chance * (1 - decoy) < _CLEAR_LEAD * decoy * doubt

    async def _choice(self) -> Verdict:
        letters = dict(zip(ascii_uppercase, self._question.options, strict=False))
        menu = [f"{letter}. {self._question.options[name]}" for letter, name in letters.items()]
        text = "\n".join([self._question.text, *menu, "Answer with the letter."])
        odds = await self._odds(text, list(letters), self._question.material)
        best = max(odds, key=odds.__getitem__)
        leaning = f"{letters[best]} at {min(odds[best], 0.99):.0%}"
        if odds[best] < OPTION or await self._is_swayed(OTHER, odds[best]):
            return Verdict(None, f"the judge is unsure ({leaning}), so a person must decide")
        return Verdict(letters[best], f"the judge says {leaning}")

    async def _chance(self, text: str, material: dict[str, str] | None = None) -> float:
        shown = material or self._question.material
        return (await self._odds(f"{text} Answer Yes or No.", ["Yes", "No"], shown))["Yes"]

    async def _odds(
        self, text: str, words: list[str], material: dict[str, str]
    ) -> dict[str, float]:
        shown = sections(material.items())
        if "assistant" in self._question.text.lower():  # it does not take the two for one
            shown = shown.replace("\nAgent: ", "\nAssistant: ")
        # The question comes last, so that the model reads the same material only once.
        messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": f"{shown}\n{text}"},
        ]
        self._asked = Request(messages, odds=True)
        reply = await self._model.complete(self._asked)
        self._usage.append(reply.used_by("judge"))
        odds = {word: reply.odds.get(word.lower(), 0) for word in words}
        if (total := sum(odds.values())) < 0.5:
            raise reply.unusable(f"is none of {', '.join(words)}")
        return {word: chance / total for word, chance in odds.items()}

    async def _why_not(self) -> str:
        follow_up = [
            {"role": "assistant", "content": "No"},
            {"role": "user", "content": "Why not? One short sentence."},
        ]
        reply = await self._model.complete(Request(self._asked.messages + follow_up, brief=40))
        self._usage.append(reply.used_by("judge"))
        return reply.text
