"""The object that a framework hands to an agent's tools: its context, or its dependencies."""

import dataclasses
from typing import Any, is_typeddict

from msgspec import UNSET

from greenroom.spec.convert import converter, untyped
from greenroom.spec.errors import Invalid, describe, suggest
from greenroom.targets.signatures import Signature


class Context:
    """Makes one for each play, of the class that the agent declares, or else as a dict."""

    def __init__(self, declared: Any, options: dict[str, Any]) -> None:
        is_plain = not isinstance(declared, type) or declared in (object, Any, type(None), dict)
        self._class = None if is_plain else declared
        self._signature: Signature | None = None
        self.fields: list[str] = []
        if self._class and is_typeddict(declared):
            self.fields = list(declared.__annotations__)
        elif self._class and declared.__module__ != "builtins":
            self._signature = Signature(declared)
            self.fields = list(self._signature.converters)
        given = options.get("context", options.get("deps", UNSET))
        self.options = {k: v for k, v in options.items() if k not in ("context", "deps", "config")}
        self._whole = UNSET if isinstance(given, dict) else given  # such as `deps: a name`
        self.options |= given if isinstance(given, dict) else {}

    def vet_names(self, names: Any, *trail: str) -> None:
        for name in names:
            if self._class and name not in self.fields:
                title, fix = self._class.__name__, suggest(name, self.fields)
                raise Invalid(f"the agent's {title} has no '{name}'. {fix}", *trail)

    def make(self, values: dict[str, Any], offered: dict[str, Any], fixture: Any = UNSET) -> Any:
        """`values` are the case's. `offered` are passed only to a class that names them."""
        if self._whole is not UNSET:
            return converter(self._class or Any)(self._whole)
        values = values | self.options
        if not self._class:
            return untyped(values) if values or fixture is UNSET else fixture
        if not is_typeddict(self._class) and isinstance(fixture, self._class):
            return fixture
        known = {name: value for name, value in (offered | values).items() if name in self.fields}
        if not self._signature:
            return converter(self._class)(known) if self.fields else None
        try:
            return self._class(**self._signature.bind(known, {}))
        except Exception as error:
            fix = "Give it under the target's `with:` or the case's `data:`, or from a `fixture:`."
            fault = describe(error).removesuffix(" Add it to the inputs.")
            raise Invalid(f"cannot make the agent's context: {fault} {fix}") from None

    def update(self, context: Any, values: dict[str, Any], offered: dict[str, Any]) -> None:
        """Pass on what changed between turns, and keep what the agent's tools put there."""
        for name, value in (offered | values).items():
            if isinstance(context, dict):
                if name in self.fields or (name in values and not self._class):
                    context[name] = untyped(value)
            elif self._signature and name in self.fields and hasattr(context, name):
                assign = object.__setattr__ if dataclasses.is_dataclass(context) else setattr
                assign(context, name, self._signature.converters[name](value))
