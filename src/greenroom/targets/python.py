"""A Python function as the target: a flow's entry point, or one of its nodes or procedures."""

import inspect
from functools import partial
from typing import Any

from greenroom.spec.cells import name_among
from greenroom.spec.convert import untyped
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.values import plain, snapshot, snapshot_input
from greenroom.targets.base import Target, Turn
from greenroom.targets.catalog import PartCatalog
from greenroom.targets.frameworks.session import Session
from greenroom.targets.play import Play
from greenroom.targets.python_outputs import read_returned_value
from greenroom.targets.signatures import Signature

_OFFERED = ("message", "messages", "conversation_id", "data", "now", "procedure")


class PythonTarget(Target):
    def __init__(
        self, entry: Any, options: dict[str, Any], eval: Eval, catalog: PartCatalog
    ) -> None:
        self._catalog, parts = catalog, catalog.decorated_parts
        self.sight, self.mockable = catalog.sight, catalog.mockable
        self.guarded_functions = catalog.guarded_functions
        catalog.guard_tools(eval)
        self._function, self._is_node = entry, bool(eval.node)
        if eval.node:
            self._function = _pin("node", eval.node, entry, parts)
        elif eval.procedure and (
            any(part[:2] == ("procedure", eval.procedure) for part, _ in parts)
            or not callable(entry)
            or "procedure" not in Signature(entry).converters
        ):
            self._function = _pin("procedure", eval.procedure, entry, parts)
        self._signature = Signature(self._function)
        self.blocks = not _is_async(self._function)
        if self._function is not entry:  # a part gets just those of the options that it names
            options = {k: v for k, v in options.items() if k in self._signature.converters}
        self._options = self._signature.bind(options, dict.fromkeys(self._signature.required))

    def vet(self, case: Case) -> None:
        self._catalog.guard_tools(case)
        # They hold addresses and keys, which whoever writes a case must not be able to redirect.
        for key in case.inputs if self._options and isinstance(case.inputs, dict) else ():
            if name_among(key, self._options) in self._options:
                raise Invalid(f"'{key}' is set by the target's `with:`. Remove it.", "inputs", key)
        if not case.customer:
            self._signature.bind(case.inputs, self._options)
            return
        asked = self._asked_for(case.inputs)
        self._signature.bind(case.inputs, self._options | asked)
        title = self._signature.title
        if not {"message", "messages"} & set(asked.values()):
            fix = "Give it a parameter called `message` or `messages`."
            raise Invalid(f"{title} would never hear the customer. {fix}", "customer")
        if case.history and "messages" not in asked:
            raise Invalid(f"{title} needs a `messages` parameter to be given this.", "history")

    async def answer(self, case: Case, play: Play) -> Any:
        arguments = self._signature.bind(case.inputs, self._options)
        if isinstance(case.inputs, dict):
            play.inputs = {plain(name): snapshot_input(item) for name, item in arguments.items()}
        else:
            play.inputs = snapshot(case.inputs)
        return await self._call(arguments, play)

    async def reply(self, turn: Turn, play: Play) -> Any:
        signature = self._signature
        asked = self._asked_for(turn.inputs)
        offered = turn._asdict() | play.surroundings()
        arguments = {}
        for name, what in asked.items():
            value = signature.converters.get(name, untyped)(offered[what])
            # Text is the one form in which `now` can be converted to what is asked for.
            arguments[name] = play.now if what == "now" and not signature.is_typed(name) else value
        arguments |= signature.bind(turn.inputs, self._options | arguments)
        return await self._call(arguments, play)

    def _asked_for(self, inputs: Any) -> dict[str, str]:
        """Return what a simulation passes to each parameter that wants something of it."""
        signature = self._signature
        asked = {n: n for n in _OFFERED if n in signature.converters or signature.takes_any}
        given = (*asked, *self._options, *inputs)
        unknown = [name for name in signature.required if name not in given]
        if len(unknown) == 1 and not {"message", "messages"} & signature.converters.keys():
            asked[unknown[0]] = "message"  # reply(text)
        return asked

    async def _call(self, arguments: dict[str, Any], play: Play) -> Any:
        session = Session(self._catalog, play)
        return await self._catalog.observe(session, self._call_function(arguments, play))

    async def _call_function(self, arguments: dict[str, Any], play: Play) -> Any:
        call = partial(self._signature.invoke, self._function, self._options | arguments)
        output = await play.run(call, self.blocks)
        return await read_returned_value(output, play, self.blocks, self._is_node)


def _pin(kind: str, name: str, entry: Any, parts: list[tuple[Any, Any]]) -> Any:
    found = {part.function: value for part, value in reversed(parts) if part[:2] == (kind, name)}
    if not found:
        known = sorted({part.name for part, _ in parts if part.kind == kind})
        raise Invalid(f"the target has no @greenroom.{kind} '{name}'. {suggest(name, known)}", kind)
    at_home = {k: v for k, v in found.items() if k.__module__ == getattr(entry, "__module__", "")}
    if len(found := at_home or found) > 1:
        fix = f'Give one another name: @greenroom.{kind}(name="…").'
        raise Invalid(f"the target has {len(found)} {kind}s called '{name}'. {fix}", kind)
    [(function, pinned)] = found.items()
    owner = getattr(entry, "__self__", entry)
    is_method = inspect.getattr_static(owner, function.__name__, None) is pinned
    return getattr(owner, function.__name__) if is_method else pinned


def _is_async(function: Any) -> bool:
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in candidates)
