"""Choosing a mock for a call, and giving its answer."""

import builtins
import inspect
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from greenroom.models import Model, Request
from greenroom.models.base import ask, object_schema
from greenroom.recording import Part
from greenroom.spec.cells import from_json, settle
from greenroom.spec.convert import converter
from greenroom.spec.errors import MockError
from greenroom.spec.eval import Mock
from greenroom.spec.python_types import restore_types
from greenroom.spec.trace import Call, Usage
from greenroom.spec.values import as_text, brief, difference, snapshot
from greenroom.targets.signatures import signature_of

MockTable = Mapping[str, Mock | list[Mock]]


class Mocks:
    """One play's mocks, and which of them have been used."""

    def __init__(self, table: MockTable) -> None:
        self.table = table
        self._used: dict[str, set[int]] = defaultdict(set)

    def left(self, name: str) -> list[Mock]:
        """Return the mocks that can still answer, a lone one as `always`."""
        if not isinstance(entry := self.table[name], list):
            return [replace(entry, always=True)]
        return [mock for index, mock in enumerate(entry) if index not in self._used[name]]

    def take(self, name: str, arguments: dict[str, Any]) -> Mock:
        """Return the first unused mock that matches. A lone mock is never used up."""
        entry = self.table[name]
        mocks = entry if isinstance(entry, list) else [entry]
        matching = [index for index, mock in enumerate(mocks) if _matches(mock, arguments)]
        for index in matching:
            if index not in self._used[name]:
                if isinstance(entry, list) and not mocks[index].always:
                    self._used[name].add(index)
                return mocks[index]
        call = f"{name}({brief(arguments, 200)})"
        if matching or not mocks:
            raise MockError(f"no mock is left for {call}. Add one, or give one `always: true`.")
        wanted = ", ".join(brief(mock.when) for mock in mocks)
        raise MockError(f"no mock matches {call}. The mocks are for: {wanted}.")


def _matches(mock: Mock, arguments: dict[str, Any]) -> bool:
    arguments = {str(place): value for place, value in enumerate(arguments.values())} | arguments
    given = {key: snapshot(arguments[key]) for key in mock.when if key in arguments}
    return difference(settle(mock.when, given), given) is None


def build_return_value(mock: Mock, part: Part) -> Any:
    """Return a fresh `mock.returns`, with the types that the mock and `part` declare."""
    value = (
        restore_types(deepcopy(mock.returns), mock.types, converter) if mock.types else mock.returns
    )
    return signature_of(part.function).returned(value)


def error_for(text: str, part: Part) -> Exception:
    """Make `TimeoutError: too slow` that error, so that the target's own `except` is tested."""
    name, _, message = text.partition(":")
    first, *rest = name.split(".")
    cls = (vars(builtins) | getattr(inspect.unwrap(part.function), "__globals__", {})).get(first)
    for attribute in rest:
        cls = getattr(cls, attribute, None)
    if not (isinstance(cls, type) and issubclass(cls, Exception)):
        return RuntimeError(text)
    if not message.strip():
        with suppress(TypeError):  # its first parameter may be other than a message
            return cls()
    try:
        return cls(message.strip())
    except TypeError:  # it wants other arguments, which a file cannot give
        return cls.__new__(cls, message.strip())


async def simulate(
    model: Model, part: Part, call: Call, earlier: list[Call], usage: list[Usage]
) -> Any:
    """Have a model invent the result of `call`."""
    signature = inspect.signature(part.function)
    history = [f"{c.name}({as_text(c.args)}) returned {brief(c.output, 1000)}" for c in earlier]
    prompt = [
        f"Function: {part.name}{signature}",
        inspect.getdoc(part.function),
        history and "Earlier calls:\n" + "\n".join(history),
        f"It is called with: {as_text(call.args)}",
        f"How it behaves: {call.simulated}",
        'Write what it returns, as JSON: {"result": …}',
    ]
    system = "You stand in for a function in a test. Invent a short, realistic return value."
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": "\n\n".join(text for text in prompt if text)},
    ]
    shape = _result_schema(signature.return_annotation, open_objects=model.gives_odds)
    if shape is None:
        messages[1]["content"] += ", with the value written as JSON inside a string."
    request = Request(messages, object_schema({"result": shape or {"type": "string"}}))
    reply = await ask(model, request, "simulator", usage)
    answer = reply.json()
    if not isinstance(answer, dict) or "result" not in answer:
        raise reply.unusable("has no 'result'")
    result = answer["result"] if shape else from_json(answer["result"])
    kind = _outer_kind(signature.return_annotation)
    if kind in ("dict", "list") and type(result).__name__ != kind:
        raise reply.unusable(f"is not the {kind} that {part.name} returns")
    return result


_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}


def _outer_kind(annotation: Any) -> str:
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    return "" if "|" in text else re.sub(r"^typing\.|\[.*", "", text).lower()


def _result_schema(annotation: Any, open_objects: bool) -> dict[str, Any] | None:
    """Return a schema for the result, unless it needs one that hosted models refuse."""
    kind = _outer_kind(annotation)
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    if str(annotation).lower().endswith("list[str]") and kind == "list":
        return {"type": "array", "items": {"type": "string"}}
    if not open_objects:
        return None
    if kind == "dict":
        return {"type": "object", "additionalProperties": True}
    return {"type": "array"} if kind == "list" else {"description": "any JSON value"}
