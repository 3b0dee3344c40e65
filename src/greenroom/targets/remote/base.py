"""What remote targets share: the request that describes a case, and what can be seen of them."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar
from uuid import uuid4

from greenroom.project.folder import Project
from greenroom.spec.cells import fold
from greenroom.spec.config import TargetConfig
from greenroom.spec.errors import Invalid, TargetError, TooLarge, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.messages import to_chat_messages
from greenroom.spec.trace import Conversation, Sight
from greenroom.spec.values import as_text, is_blank, plain
from greenroom.targets.base import Target, Turn
from greenroom.targets.outputs import convert_output
from greenroom.targets.play import Play
from greenroom.targets.remote.capabilities import hides_tool_calls
from greenroom.targets.remote.inputs import convert_inputs, keep_spelling
from greenroom.targets.remote.templates import Values, fill, names_in

T = TypeVar("T")

PROTOCOL = 1
HEARD = {"message", "messages"}


class RemoteTarget(Target):
    hides_nothing = False
    title = "the agent"  # in errors

    def __init__(self, config: TargetConfig, eval: Eval, project: Project) -> None:
        self.config, self.eval = config, eval
        self.secrets = project.secrets
        self.hides_tool_calls = hides_tool_calls(config)
        named = config.reports if isinstance(config.reports, dict) else {}
        names: dict[str, list[str]] = {kind: sorted(n) for kind, n in named.items() if n}
        self.sight = Sight(frozenset(config.reports), names or None)
        self.pinned = {k: name for k in ("node", "procedure") if (name := getattr(eval, k))}
        for kind, name in self.pinned.items():
            if name not in (known := names.get(kind, [name])):
                raise Invalid(f"the target has no {kind} '{name}'. {suggest(name, known)}", kind)

    async def ask(self, request: Values, play: Play) -> Any:
        """Send one request, record the steps in its reply, and return the output."""
        raise NotImplementedError

    async def answer(self, case: Case, play: Play) -> Any:
        play.inputs = plain(inputs := convert_inputs(case.inputs))
        return convert_output(await self.ask(self._request(play, inputs, None), play))

    async def reply(self, turn: Turn, play: Play) -> Any:
        request = self._request(play, convert_inputs(turn.inputs), turn)
        return convert_output(await self.ask(request, play))

    def sample(self, case: Case) -> Values:
        """Return a request like the first that `case` would make."""
        play = Play(case, self.eval, self.sight, None)
        inputs = convert_inputs(case.inputs)
        if not case.customer:
            return self._request(play, inputs, None)
        play.trace.conversation = Conversation("sample")
        messages = [*to_chat_messages(case.history), {"role": "user", "content": "sample"}]
        return self._request(play, inputs, Turn("sample", messages, case.inputs))

    def vet_template(self, template: Any, case: Case) -> None:
        """Refuse a case that would leave a gap in `template`, or that it would not pass on."""
        fill(template, values_of(self.sample(case)))
        used = names_in(template)
        if not case.customer:
            if not is_blank(case.inputs) and not quotes_inputs(used, case.inputs):
                fix = "Put {{inputs}}, or one of them by name, in its template."
                raise Invalid(f"the target would never get the inputs. {fix}", "inputs")
        elif not used & HEARD:
            fix = "Put {{message}} or {{messages}} in its template."
            raise Invalid(f"the target would never hear the customer. {fix}", "customer")

    def refuse_pins(self, reason: str) -> None:
        for kind in self.pinned:
            raise Invalid(f"the target cannot run one {kind} alone: {reason}", kind)

    async def limited(self, call: Awaitable[T]) -> T:
        """Wait for one call, which is never made again: it may have had effects."""
        try:
            async with asyncio.timeout(self.config.timeout):
                return await call
        except TimeoutError:
            raise self.error(f"did not answer within {self.config.timeout:g} s.") from None
        except TooLarge as error:
            raise self.error(str(error)) from None

    def error(self, fault: str, sent: Any = "") -> TargetError:
        """Blame the target, and quote the start of what it `sent`."""
        text = sent.decode(errors="replace") if isinstance(sent, bytes) else as_text(sent)
        quote = self.secrets.scrub(text.strip()[:2000])[:1000]
        return TargetError(f"{self.title} {fault}{quote and ': '}{quote}")

    def _request(self, play: Play, inputs: Any, turn: Turn | None) -> Values:
        request = {
            "greenroom": PROTOCOL,
            "inputs": inputs,
            "node": self.eval.node,
            "procedure": self.eval.procedure,
            "data": {},
            "now": play.now.isoformat(),
            "conversation_id": str(uuid4()),
            "options": self.config.options,
            "mocks": {},
        }
        if turn:
            request |= {"message": turn.message, "messages": turn.messages, **play.surroundings()}
        return dict(keep_spelling(request))


def values_of(request: Values) -> Values:
    """Return what a template can name: the request's fields, and each input and option."""
    inputs = request["inputs"]
    named = inputs if isinstance(inputs, dict) else {}
    if "message" in request:
        return dict(request["options"] | named | request)
    # A data point reads as one message, so that one template serves simulations too.
    only = named.get("message", next(iter(named.values())) if len(named) == 1 else inputs)
    said = {"message": as_text(only), "messages": [{"role": "user", "content": as_text(only)}]}
    return dict(request["options"] | request | said | named)


def quotes_inputs(used: set[str], inputs: Any) -> bool:
    names = {"inputs", *HEARD, *(map(str, inputs) if isinstance(inputs, dict) else ())}
    return not set(map(fold, used)).isdisjoint(map(fold, names))
