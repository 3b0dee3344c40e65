"""Fitting a case's values to the parameters of a user's function."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_type_hints

from greenroom.spec.cells import Cell, name_among
from greenroom.spec.convert import converter, untyped
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.numbers import is_verbatim
from greenroom.spec.values import snapshot, snapshot_input

_P = inspect.Parameter


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.title = getattr(function, "__name__", type(function).__name__)
        self._signature = inspect.signature(function)
        every = self._signature.parameters.values()
        named = [p for p in every if p.kind not in (_P.VAR_POSITIONAL, _P.VAR_KEYWORD)]
        self._function = inspect.unwrap(function)
        self._keywords = next((p.name for p in every if p.kind is _P.VAR_KEYWORD), None)
        self.takes_any = self._keywords is not None
        self._positional = [p.name for p in named if p.kind is _P.POSITIONAL_ONLY]
        self.required = [p.name for p in named if p.default is _P.empty]
        self.defaults = {p.name: p.default for p in named if p.default is not _P.empty}
        self._types = {p.name: self._type_of(p.annotation, p.default) for p in named}
        self.converters = {name: converter(type) for name, type in self._types.items()}
        self.returned = converter(self._type_of(self._signature.return_annotation, None))

    def is_typed(self, name: str) -> bool:
        return self._types.get(name, Any) is not Any

    def _type_of(self, annotation: Any, default: Any) -> Any:
        if annotation is _P.empty:
            return type(default) if type(default) in (bool, int, float, str) else Any

        # One at a time, so that a name which only type checkers can see spoils no other.
        def holder() -> None: ...

        holder.__annotations__ = {"value": annotation}
        scope = vars(inspect.getmodule(self._function) or inspect)
        try:
            return get_type_hints(holder, getattr(self._function, "__globals__", scope))["value"]
        except Exception:
            return Any

    def bind(self, inputs: Any, given: dict[str, Any]) -> dict[str, Any]:
        """Return fresh, typed keyword arguments for `inputs`. `given` are passed as well."""
        if not isinstance(inputs, dict):
            inputs = {self._only_parameter(given): inputs}
        arguments = {}
        for key, value in inputs.items():
            name = name_among(key, self.converters)
            convert = self.converters.get(name)
            if convert is None and not self._keywords:
                fix = suggest(key, self.converters)
                if isinstance(key, Cell):
                    fix += " To leave a column out, map the others under `inputs:`."
                raise Invalid(f"{self.title} takes no '{key}'. {fix}", "inputs", key)
            is_gap = isinstance(value, Cell) and not value and self._types.get(name) is not str
            if is_gap and name in self.defaults:
                continue
            is_boolean = isinstance(value, Cell) and value.column_type == "boolean"
            if is_boolean and not self.is_typed(name) and value.boolean() is not None:
                convert = converter(bool)  # as text, "false" would be truthy
            try:
                arguments[name] = (convert or untyped)(value)
            except Invalid as error:
                raise Invalid(f"{name}: {error}", "inputs", key) from None
        for name in self.required:
            if name not in arguments and name not in given:
                raise Invalid(f"{self.title} needs '{name}'. Add it to the inputs.", "inputs")
        return arguments

    def fit(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return `inputs` as JSON of the parameters' types, for a framework to check and pass."""
        named = {name_among(key, self.converters): value for key, value in inputs.items()}
        return {k: _encode_argument(self.converters.get(k, untyped)(v)) for k, v in named.items()}

    def _only_parameter(self, given: dict[str, Any]) -> str:
        if not (free := [name for name in self.converters if name not in given]):
            raise Invalid(f"{self.title} names no parameter. Give the inputs names.", "inputs")
        return free[0]

    def invoke(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        if not self._positional:
            return function(**arguments)
        first = [arguments.get(name, self.defaults.get(name)) for name in self._positional]
        return function(*first, **{k: v for k, v in arguments.items() if k not in self._positional})

    def name_arguments(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        to_json: Callable[[Any], Any] = snapshot,
    ) -> dict[str, Any]:
        """Return a call's arguments by name, as JSON. Raises TypeError as the call would."""
        named = self._signature.bind(*args, **kwargs).arguments
        named |= named.pop(self._keywords or "", {})
        return {k: to_json(v) for k, v in named.items() if k not in ("self", "cls")}


def _encode_argument(value: Any) -> Any:
    """Return `value` as JSON. A `Decimal` that a float would change becomes a string."""
    argument = snapshot_input(value)
    return argument.text if is_verbatim(argument) else argument


signature_of = lru_cache(maxsize=1024)(Signature)
