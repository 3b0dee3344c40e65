"""The base of the targets that are a framework's agent, and the helpers that adapters share."""

import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from greenroom.recording import Part
from greenroom.spec.cells import fold
from greenroom.spec.config import TargetConfig
from greenroom.spec.convert import untyped
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import Usage
from greenroom.spec.values import as_text
from greenroom.targets.base import Target, Turn
from greenroom.targets.catalog import PartCatalog
from greenroom.targets.frameworks.context import Context
from greenroom.targets.frameworks.session import Session
from greenroom.targets.outputs import convert_output
from greenroom.targets.play import Play
from greenroom.targets.python import PythonTarget

Messages = list[dict[str, Any]]  # OpenAI's chat messages
_SAID = ("messages", "message", "input", "prompt", "question", "query", "text")


@dataclass
class AgentSession(Session):
    """A session whose target is the agent itself."""

    memory: "Memory"
    inputs: dict[str, Any]  # the case's, but for the message


@dataclass
class Memory:
    """What lasts from one turn to the next."""

    context: Any
    data: dict[str, Any] = field(default_factory=dict)  # as the context last had it
    heard: int = 0  # how many of the conversation's messages the agent has
    kept: Any = None  # by the adapter


def described(
    kind: str, name: str, about: str | None, function: Any = None, gives: Any = Any
) -> Part:
    """Return a part whose mocks are left as JSON. `function` lends the errors that it can name."""

    def stand_in(**arguments: Any) -> None: ...

    blank: Any = stand_in
    blank.__doc__ = about
    blank.__signature__ = inspect.signature(stand_in).replace(return_annotation=gives)
    if function:
        blank.__wrapped__ = function
    return Part(kind, name, blank)


def note_usage(
    play: Play,
    model: Any,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached_input_tokens: int | None = None,
    cache_write_tokens: int | None = None,
) -> None:
    """Record a call to a model. `input_tokens` includes both counts of the prompt cache."""
    token_counts: dict[str, Any] = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cached_input_tokens": cached_input_tokens or None,
        "cache_write_tokens": cache_write_tokens or None,
    }
    # Frameworks count 0 and 0 where the provider reported nothing.
    is_reported = input_tokens or output_tokens
    play.record_observed_usage(
        Usage(str(model or "unknown"), **(token_counts if is_reported else {}))
    )


def note_refusal(play: Play, tool: str, arguments: Any) -> None:
    """Record a call that the framework did not let through, to the tool or to its mock."""
    play.begin("tool", tool, arguments).error = "its arguments were refused"


class FrameworkTarget(Target):
    def __init__(self, agent: Any, config: TargetConfig, root: Path) -> None:
        self.agent, self._options = agent, config.options
        self.config = self._options.get("config") or {}
        if not isinstance(self.config, dict):
            raise Invalid("`config` under the target's `with:` must be a mapping.", "target")
        self.catalog = catalog = PartCatalog(agent, config, root)
        self.pinned: tuple[Part, Any] | None = None
        self.parts = catalog.framework_parts
        self._decorated = catalog.decorated_parts
        self.sight, self.mockable = catalog.sight, catalog.mockable
        self.guarded_functions = catalog.guarded_functions
        self._memories: WeakKeyDictionary[Play, Memory] = WeakKeyDictionary()

    def context_class(self) -> Any:
        raise NotImplementedError

    async def chat(self, session: AgentSession, messages: Messages) -> Any:
        """Give the agent, or the pinned node, the messages that are new to it."""
        raise NotImplementedError

    async def use(self, session: AgentSession, tool: Any, arguments: dict[str, Any]) -> Any:
        """Run one tool alone."""
        raise NotImplementedError

    def narrowed(self, eval: Eval) -> Target:
        """Return the target for what `eval` tests: the agent, or one of its parts."""
        named = [pair for pair in self.parts if pair[0].name == eval.node]
        is_decorated = any(part[:2] == ("node", eval.node) for part, _ in self._decorated)
        if eval.procedure or (is_decorated and not named):
            return PythonTarget(self.agent, self._options, eval, self.catalog)
        if eval.node and not named:
            known = {part.name for part, _ in self.parts}
            known |= {part.name for part, _ in self._decorated if part.kind == "node"}
            fix = suggest(eval.node, sorted(known))
            raise Invalid(f"the target has no node or tool '{eval.node}'. {fix}", "node")
        # The one nearest to the target, and a node before a tool.
        self.pinned = min(named, key=lambda pair: pair[0].kind, default=None)
        self._has_fixture = bool(eval.fixture)
        self.context = Context(self.context_class(), self._options)
        self.vet_options()
        self.catalog.guard_tools(eval)
        return self

    @property
    def is_tool(self) -> bool:
        return self.pinned is not None and self.pinned[0].kind == "tool"

    def vet_options(self) -> None:
        self.context.vet_names(self.context.options, "target")

    def vet(self, case: Case) -> None:
        self.catalog.guard_tools(case)
        if self.is_tool and (case.customer or not isinstance(case.inputs, dict)):
            raise Invalid("the eval's node is a tool. Give its arguments by name, as `inputs:`.")
        messages, inputs = self._read(case)
        read_transcript(messages, "inputs")
        # They hold addresses and keys, which whoever writes a case must not be able to redirect.
        for place, given in (("inputs", inputs), ("data", case.data)):
            for key in given.keys() & self.context.options.keys():
                raise Invalid(f"'{key}' is set by the target's `with:`. Remove it.", place, key)
        if not self._has_fixture:
            offered = ("conversation_id", "procedure") if case.customer else ()
            values = inputs | case.data if case.customer else inputs
            now = {"now": "2000-01-01T00:00:00Z", "data": case.data} if case.customer else {}
            self.context.make(values, dict.fromkeys(offered, "") | now)

    def split(self, inputs: Any, is_chat: bool) -> tuple[Messages, dict[str, Any]]:
        """Part a case's inputs into messages and the rest. A customer will bring the messages."""
        rest: dict[str, Any]
        if is_chat or not isinstance(inputs, dict):
            messages, rest = ([], inputs) if is_chat else (_as_messages(inputs), {})
        else:
            free = [key for key in inputs if key not in self.own_inputs()]
            said = [key for name in _SAID for key in free if fold(key) == name]
            if not said and len(free) != 1:
                fix = "Give it as `inputs: TEXT`, or under the key `message`."
                raise Invalid(f"cannot tell which input is the message. {fix}", "inputs")
            key = (said or free)[0]
            messages, rest = _as_messages(inputs[key]), {k: inputs[k] for k in inputs if k != key}
        self.vet_inputs(rest)
        return messages, rest

    def own_inputs(self) -> list[str]:
        return self.context.fields

    def vet_inputs(self, inputs: dict[str, Any]) -> None:
        self.context.vet_names(inputs, "inputs")

    def _read(self, case: Case) -> tuple[Messages, dict[str, Any]]:
        return ([], {}) if self.is_tool else self.split(case.inputs, bool(case.customer))

    async def answer(self, case: Case, play: Play) -> Any:
        messages, inputs = self._read(case)
        session = AgentSession(
            self.catalog, play, Memory(self.context.make(inputs, {}, play.fixture)), inputs
        )
        if self.pinned and self.is_tool:
            return await self._observe(session, self.use(session, self.pinned[1], case.inputs))
        return await self._observe(session, self.chat(session, messages))

    async def reply(self, turn: Turn, play: Play) -> Any:
        offered = play.surroundings()
        data = offered["data"]
        if memory := self._memories.get(play):
            changes = {k: v for k, v in data.items() if k not in memory.data or memory.data[k] != v}
            self.context.update(memory.context, changes, offered)
        else:
            context = self.context.make(turn.inputs | data, offered, play.fixture)
            memory = self._memories[play] = Memory(context)
        messages = untyped(turn.messages[memory.heard :])
        memory.data, memory.heard = data, len(turn.messages) + 1
        session = AgentSession(self.catalog, play, memory, turn.inputs | data)
        return await self._observe(session, self.chat(session, messages))

    async def _observe(self, session: AgentSession, awaitable: Any) -> Any:
        return convert_output(await self.catalog.observe(session, awaitable))


def _as_messages(said: Any) -> Messages:
    """Read a text, OpenAI chat messages, or a list of texts and (role, text) pairs."""
    if isinstance(said, dict) and "role" in said:
        said = [said]
    if not isinstance(said, list) or not said:
        return [{"role": "user", "content": str(as_text(said))}]
    pairs: Any = (["user", item] if isinstance(item, str) else item for item in untyped(said))
    return [
        {"role": item[0], "content": item[1]} if isinstance(item, list) and len(item) == 2 else item
        for item in pairs
    ]
