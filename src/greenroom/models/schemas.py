"""Adapting a JSON schema to the subset that a provider accepts.

What the provider cannot enforce is described in the prompt, and validated when the reply arrives.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from greenroom.models.base import Json, Reply, Request, object_schema
from greenroom.spec.values import dump

_DEFINITION_KEYWORDS = ("$defs", "definitions")
_MAPPING_KEYWORDS = ("properties", *_DEFINITION_KEYWORDS)
_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
_PORTABLE_KEYWORDS = {
    *_MAPPING_KEYWORDS,
    *("type", "required", "additionalProperties", "items", "enum", "const", "anyOf", "$ref"),
    *("description", "title"),
}
_OPENAI_BOUND_KEYWORDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "pattern", "format"),
}
# Without these a schema accepts more values, and never fewer.
_REMOVABLE_KEYWORDS = _OPENAI_BOUND_KEYWORDS | {
    *("minLength", "maxLength", "uniqueItems", "minProperties", "maxProperties"),
    *("default", "examples", "$schema", "$comment"),
}
_WRAPPER_KEY = "value"


class AdaptedSchema(NamedTuple):
    schema: Json | None  # to send; None if the provider would refuse any form of it
    is_strict: bool = False
    is_enforced: bool = False  # the provider enforces the whole original
    is_wrapped: bool = False  # the reply is the value of `_WRAPPER_KEY`


NO_SCHEMA = AdaptedSchema(None, is_enforced=True)


def adapt_for_openai(schema: Json, *, supports_bounds: bool) -> AdaptedSchema:
    """Adapt `schema` for OpenAI and the servers that follow its API."""
    adapted = _map_subschemas(schema, _remove_empty_enum)
    is_enforced = adapted == schema
    is_wrapped = schema.get("type") != "object" and "properties" not in schema
    if is_wrapped:  # the root must be an object
        definitions = {key: adapted.pop(key) for key in _DEFINITION_KEYWORDS if key in adapted}
        adapted = object_schema({_WRAPPER_KEY: adapted}) | definitions
    keywords = _PORTABLE_KEYWORDS | (_OPENAI_BOUND_KEYWORDS if supports_bounds else set())
    is_strict = all(
        _is_closed(node, keywords) and set(node.get("required", ())) == _get_property_names(node)
        for node in _iter_subschemas(adapted)
    )
    return AdaptedSchema(
        adapted, is_strict, is_enforced and is_strict and not is_wrapped, is_wrapped
    )


def adapt_for_anthropic(schema: Json) -> AdaptedSchema:
    """Adapt `schema` for Anthropic, which has no non-strict mode."""
    adapted = _map_subschemas(schema, _remove_constraints_and_close)
    nodes = list(_iter_subschemas(adapted))
    # A reference from within a definition may be recursive.
    definitions = [node for key in _DEFINITION_KEYWORDS for node in adapted.get(key, {}).values()]
    may_recurse = any(node.get("$ref") == "#" for node in nodes) or any(
        "$ref" in node for definition in definitions for node in _iter_subschemas(definition)
    )
    if may_recurse or not all(_is_closed(node, _PORTABLE_KEYWORDS) for node in nodes):
        return AdaptedSchema(None)
    return AdaptedSchema(adapted, True, adapted == schema)


def describe_schema(request: Request, adapted: AdaptedSchema) -> list[dict[str, str]]:
    """Return the messages of `request`, with its schema if the provider is not given all of it."""
    if adapted.is_enforced or adapted.schema == request.schema:
        return request.messages
    subject = f'a JSON object whose one key, "{_WRAPPER_KEY}", holds a value'
    instruction = (
        f"Reply with only {subject if adapted.is_wrapped else 'JSON'} that matches this JSON "
        f"schema: {dump(request.schema).decode()}"
    )
    first, *others = request.messages
    if first["role"] == "system" and isinstance(first["content"], str):
        return [first | {"content": f"{first['content']}\n\n{instruction}"}, *others]
    return [{"role": "system", "content": instruction}, first, *others]


def validate_reply(reply: Reply, schema: Json, adapted: AdaptedSchema) -> Reply:
    """Return `reply` in the form of the original `schema`. Raises Unusable if it does not match."""
    if adapted.is_enforced:
        return reply
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    value = reply.json()
    if adapted.is_wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER_KEY}:
        value = value[_WRAPPER_KEY]
        reply = Reply(dump(value).decode(), reply.usage)
    validator_class = validator_for(schema, default=Draft202012Validator)
    try:
        validator_class.check_schema(schema)
        # An empty registry, so that no `$ref` is fetched.
        error = next(validator_class(schema, registry=Registry()).iter_errors(value), None)
    except (SchemaError, Unresolvable) as schema_error:
        reason = str(schema_error).partition("\n")[0]
        raise reply.unusable(f"cannot be validated, as the schema is invalid ({reason})") from None
    if error:
        raise reply.unusable(f"does not match the schema ({error.message[:200]})")
    return reply


def _get_property_names(node: Json) -> set[str]:
    return set(node.get("properties", ()))


def _is_closed(node: Json, keywords: set[str]) -> bool:
    """Return whether `node` has a type, only `keywords`, and no unspecified properties or items."""
    types = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    return (
        node.keys() <= keywords
        and not node.keys().isdisjoint(("type", "anyOf", "$ref"))
        and ("object" not in types or node.get("additionalProperties") is False)
        and ("array" not in types or isinstance(node.get("items"), dict))
    )


def _remove_empty_enum(node: Json) -> Json:
    """Gemini refuses an enum that contains the empty string."""
    if "" not in node.get("enum", ()):
        return node
    return {key: value for key, value in node.items() if key != "enum"}


def _remove_constraints_and_close(node: Json) -> Json:
    closed = {"additionalProperties": False} if node.get("properties") else {}
    return closed | {key: value for key, value in node.items() if key not in _REMOVABLE_KEYWORDS}


def _map_subschemas(node: Any, transform: Callable[[Json], Json]) -> Any:
    """Return a copy of `node`, with `transform` applied to it and to each schema within it."""
    if not isinstance(node, dict):
        return node
    node = dict(transform(node))
    for keyword, value in node.items():
        if keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
            node[keyword] = {name: _map_subschemas(item, transform) for name, item in value.items()}
        elif keyword in _LIST_KEYWORDS and isinstance(value, list):
            node[keyword] = [_map_subschemas(item, transform) for item in value]
        elif keyword in ("items", "additionalProperties"):
            node[keyword] = _map_subschemas(value, transform)
    return node


def _iter_subschemas(schema: Json) -> Iterator[Json]:
    nodes: list[Json] = []

    def collect_node(node: Json) -> Json:
        nodes.append(node)
        return node

    _map_subschemas(schema, collect_node)
    return iter(nodes)
