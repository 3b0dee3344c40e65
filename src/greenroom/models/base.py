"""The Model protocol, and what goes in and out of it."""

import json
import os
import re
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from greenroom.spec.errors import ModelError, Unusable
from greenroom.spec.trace import Usage
from greenroom.spec.values import brief, plain

Json = dict[str, Any]


class Request(Struct):
    messages: list[dict[str, str]]
    schema: Json | None = None  # the reply must be JSON that fits it
    odds: bool = False  # give the first token's probabilities in place of a reply
    # A hint for the embedded model, which is slow. Its reply may end in mid-sentence.
    brief: int | None = None
    seed: int = 0  # another hint: with 0 it takes the likeliest words, and otherwise it varies


class Reply(Struct):
    text: str
    usage: Usage
    odds: dict[str, float] = {}

    def json(self) -> Any:
        """Read the whole reply as JSON. Picking JSON out of prose could pick a quoted verdict."""
        fenced = re.fullmatch(r"```(?:json)?\s*(.*)```", self.text, re.DOTALL)
        try:
            return plain(json.loads(fenced[1] if fenced else self.text, object_pairs_hook=_once))
        except (ValueError, RecursionError):
            raise self.unusable("is not valid JSON") from None

    def used_by(self, role: str | None) -> Usage:
        self.usage.role = role
        return self.usage

    def unusable(self, fault: str) -> Unusable:
        error = Unusable(f"the reply of {self.usage.model} {fault}: {brief(self.text, 2000)}")
        error.usage = self.usage
        return error


def _once(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


class Model(Protocol):
    name: str
    identity: str  # a digest of everything about the model that could change a reply
    gives_odds: bool
    address: str  # of its server, without credentials; empty for the embedded model

    async def complete(self, request: Request) -> Reply:
        """Return a whole, non-empty reply, or raise ModelError."""

    async def close(self) -> None: ...


async def ask(model: Model, request: Request, role: str | None, usage: list[Usage]) -> Reply:
    """Complete `request`, and add the call to `usage` even if its reply is of no use."""
    try:
        reply = await model.complete(request)
    except ModelError as error:
        if error.usage:
            error.usage.role = role
            usage.append(error.usage)
        raise
    usage.append(reply.used_by(role))
    return reply


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("GREENROOM_CACHE") or user_cache_path("greenroom"))


def object_schema(properties: Json) -> Json:
    """Return the form of schema that every provider takes: all required, nothing extra."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
