"""The simulated customer. It sees what was said, and never the checks, the data or the tools."""

from collections.abc import Callable
from typing import Any, NamedTuple

from greenroom.isolation.timeouts import pause_timeout
from greenroom.models import Model, Request
from greenroom.models.base import ask, object_schema
from greenroom.runner.slips import asked_for, find_slip
from greenroom.spec.errors import CustomerError, ModelError, Unusable
from greenroom.spec.eval import Case, Customer
from greenroom.spec.languages import detect, is_in, language_name
from greenroom.spec.trace import Ending, Message
from greenroom.spec.values import as_text, brief, is_blank, quoted
from greenroom.targets.play import Play

MAX_TURNS = 8
_ROLE = "You play a customer who is chatting with a company's support agent."
_RULES = (
    "Write only the customer's next message, in one or two short sentences.",
    "When the agent asks for one of your facts, give it. Do not offer the others.",
    "Never make up a number, a name or an address.",
)
_OPENING = (
    "Write the customer's first message, which tells the agent what they want, in one or two short "
    "sentences with no numbers made up."
)
_SHORT_FORMAT = 'Reply in JSON: "message".'
_FORMAT = (
    'Reply in JSON: "goal_met" (true once the agent has done what you want), '
    '"gave_up" (true if the agent cannot or will not), "message".'
)
_FLAG, _TEXT = {"type": "boolean"}, {"type": "string"}
_TURN = object_schema({"goal_met": _FLAG, "gave_up": _FLAG, "message": _TEXT})
_MESSAGE = object_schema({"message": _TEXT})


class Line(NamedTuple):
    text: str  # empty when the customer leaves without a word
    ending: Ending | None = None


def fixed_lines(customer: Customer) -> list[str]:
    return [customer.says] * bool(customer.says.strip()) + customer.script


def turn_limit(case: Case) -> int:
    assert case.customer
    return case.max_turns or (
        len(fixed_lines(case.customer)) if case.customer.script else MAX_TURNS
    )


def improvises(case: Case) -> bool:
    """Whether a model has to write some of the customer's messages."""
    customer = case.customer
    return bool(customer and not customer.script and turn_limit(case) > len(fixed_lines(customer)))


def _prose(facts: Any) -> str:
    if not isinstance(facts, dict):
        return as_text(facts)
    return "; ".join(f"{name}: {as_text(value)}" for name, value in facts.items())


class Actor:
    """Plays the customer in one conversation."""

    def __init__(self, case: Case, play: Play, model: Model | None, repeat: int) -> None:
        assert case.customer and play.trace.conversation
        self._customer, self._conversation = case.customer, play.trace.conversation
        self._language, self._usage = play.trace.language, play.usage
        self._now = case.now
        self._model, self._repeat = model, repeat

    async def speak(self, said: list[Message]) -> Line:
        """Return the customer's next line, or raise CustomerError."""
        lines, turn = fixed_lines(self._customer), self._conversation.turns
        if turn < len(lines):
            is_last = self._customer.script and turn + 1 == len(lines)
            return Line(await self._translated(lines[turn]), "script_ended" if is_last else None)
        if turn and not said[-1].content.strip():
            return Line("", "gave_up")  # there is nothing to answer
        return await self._improvised(said)

    async def _translated(self, text: str) -> str:
        language = self._language
        if not language or is_in(text, language) or not any(map(str.isalpha, text)):
            return text
        if language.startswith("en") and text.isascii() and not detect(text):
            return text
        name = language_name(language)
        system = f"Translate the quoted message into {name}. Do not answer it. {_SHORT_FORMAT}"

        def fault(line: Line) -> str | None:
            if not line.text or is_in(line.text, language) is False:
                return f"it is not in {name}"
            return None

        return (await self._ask(system, quoted(text), _MESSAGE, fault)).text

    async def _improvised(self, said: list[Message]) -> Line:
        customer, opens = self._customer, not self._conversation.turns
        brief_lines = {
            "Who you are": customer.persona,
            "What you want": customer.goal,
            "Today": self._now and f"{self._now:%Y-%m-%d}",
            "Write in": self._language and language_name(self._language),
        }
        about = [f"{title}: {text}" for title, text in brief_lines.items() if text]
        chat = [f"{'You' if m.role == 'user' else 'Agent'}: {quoted(m.content)}" for m in said]
        system = "\n".join(
            [_ROLE, f"{_OPENING} {_SHORT_FORMAT}"] if opens else [_ROLE, *_RULES, _FORMAT]
        )
        # Facts come last, where a small model heeds them, and not before the agent can ask.
        facts = (
            "" if opens or is_blank(customer.knows) else f"Your facts: {_prose(customer.knows)}\n"
        )
        heard = said[-1].content if said else ""
        if asked := {} if opens else asked_for(customer.knows, heard):
            facts += f"The agent asks for this, and you have it. {_prose(asked)}\n"
        cue = f"{facts}Your next message?" if said else "What do you type to ask for that?"
        known = "\n".join([*about, as_text(customer.knows), *(m.content for m in said)])
        secret = [_ROLE, _OPENING, *_RULES]
        secret += [customer.persona] * (len(customer.persona.split()) > 2)

        def fault(line: Line) -> str | None:
            if line.ending and not line.text:
                return None
            return find_slip(line.text, heard, secret, known, asked, self._language)

        prompt = "\n".join([*about, "", *chat, "", cue]).replace("\n\n\n", "\n\n")
        return await self._ask(system, prompt.strip(), _MESSAGE if opens else _TURN, fault)

    async def _ask(
        self, system: str, prompt: str, schema: dict[str, Any], fault: Callable[[Line], str | None]
    ) -> Line:
        """Ask for a line, and once more if something is wrong with it."""
        note = ""
        for attempt in range(2):
            messages = [
                {"role": "system", "content": system},
                {"role": "user", "content": prompt + note},
            ]
            try:
                line = await self._line(
                    Request(messages, schema, seed=2 * self._repeat - 2 + attempt)
                )
            except Unusable as error:
                slip, shown = "it is not the JSON that was asked for", str(error)
            except ModelError as error:
                raise CustomerError(str(error)) from error
            else:
                if not (found := fault(line)):
                    return line
                slip, shown = found, f"{found}: {brief(line.text, 300)}"
            if not attempt:
                self._conversation.retries.append(shown)
                note = f"\n(Your last try was refused: {slip}. Write another.)"
        turn = self._conversation.turns + 1
        raise CustomerError(f"the customer's message {turn} was unusable twice: {shown}")

    async def _line(self, request: Request) -> Line:
        assert self._model, "the plan opens a model for any customer who needs one"
        with pause_timeout():
            reply = await ask(self._model, request, "customer", self._usage)
        fields = reply.json()
        if not isinstance(fields, dict) or not isinstance(fields.get("message"), str):
            raise reply.unusable("has no message")
        endings: tuple[Ending, ...] = ("goal_met", "gave_up") if request.schema is _TURN else ()
        ending = next((ending for ending in endings if fields.get(ending) is True), None)
        return Line(fields["message"].strip(), ending)
