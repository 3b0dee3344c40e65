"""The input and output of a span, without their JSON encoding and instrumentations' wrappers."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET

from greenroom.spec.cells import from_json
from greenroom.spec.messages.fields import Fields
from greenroom.spec.values import plain

ADK_PREFIX = "gcp.vertex.agent."
PLACEHOLDERS = ("__REDACTED__", "<not specified>", "<not serializable>")
_INPUT_KEYS = (
    *("gen_ai.tool.call.arguments", f"{ADK_PREFIX}tool_call_args", "tool_arguments"),
    *("ai.toolCall.args", "ai.toolCall.input", "gen_ai.tool.arguments", "gen_ai.tool.input"),
    *("input.value", "traceloop.entity.input", "gen_ai.task.input"),
)
_OUTPUT_KEYS = (
    *("gen_ai.tool.call.result", f"{ADK_PREFIX}tool_response", "tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output", "gen_ai.tool.result", "gen_ai.tool.output"),
    *("output.value", "traceloop.entity.output", "gen_ai.task.output", "final_result"),
)
_ALWAYS_JSON_KEYS = ("ai.toolCall.result", "ai.toolCall.output", "traceloop.entity.output")
_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*"|\[\s*")')
_MAX_LITERAL_LENGTH = 1_000_000
_decode_json = msgspec.json.Decoder(float_hook=from_json).decode


def decode_value(value: Any) -> Any:
    """Decode a JSON object or array. Other text is unchanged, and a placeholder is UNSET."""
    if type(value) is not str:
        return value
    if value.lstrip()[:1] not in ("{", "["):
        return UNSET if value in PLACEHOLDERS else value
    try:
        return _decode_json(value)
    except (ValueError, RecursionError):  # `from_json` is slower, and allows a lone surrogate
        return from_json(value)


def is_truncated_json(value: Any) -> bool:
    """Return whether `value`, from `decode_value`, starts as JSON and holds no complete value."""
    if type(value) is not str or not _JSON_START.match(value):
        return False
    try:
        json.JSONDecoder(strict=False).raw_decode(value.lstrip())
    except (ValueError, RecursionError):
        return True
    return False


def read_input(attributes: Fields) -> Any:
    """Return the arguments of a tool's or node's span, or UNSET."""
    for key in _INPUT_KEYS:
        if (value := attributes.get(key)) is not None:
            return decode_arguments(value)
    if "langsmith.span.kind" in attributes:
        value = decode_arguments(attributes.get("gen_ai.prompt"))
        if isinstance(value, dict) and value.keys() == {"input"}:  # it wraps what is no mapping
            inner = decode_arguments(value["input"])
            return inner if isinstance(inner, dict) else value
        return value
    return decode_arguments(attributes.get("input"))  # Logfire


def read_output(attributes: Fields) -> Any:
    """Return the result of a tool's or node's span, or UNSET."""
    for key in _OUTPUT_KEYS:
        if (value := attributes.get(key)) is not None:
            return _unwrap_output(_decode_output(key, value, attributes), attributes)
    if "langsmith.span.kind" in attributes:
        value = decode_value(attributes.get("gen_ai.completion", UNSET))
        is_wrapped = isinstance(value, dict) and value.keys() == {"output"}
        return decode_value(value["output"]) if is_wrapped else value
    return decode_value(attributes.get("output", UNSET))  # Logfire


def decode_arguments(value: Any) -> Any:
    if value is None or value == "":
        return UNSET
    value = decode_value(value)
    if isinstance(value, str) and value.startswith('"'):
        value = decode_value(from_json(value))
    if isinstance(value, str) and value.startswith("{'"):  # LangChain writes a Python dict
        value = parse_python_literal(value)
    if isinstance(value, dict) and isinstance(value.get("kwargs"), dict):
        return _unwrap_arguments(value)
    return value


def parse_python_literal(text: str) -> Any:
    """Return the literal in `text`, or else `text`. No code is run."""
    if len(text) < _MAX_LITERAL_LENGTH:
        errors = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return plain(ast.literal_eval(text))
    return text


def _decode_output(key: str, value: Any, attributes: Fields) -> Any:
    if type(value) is not str:
        return value
    mime_type = attributes.get("output.mime_type") if key == "output.value" else None
    is_json = key in _ALWAYS_JSON_KEYS or mime_type == "application/json"
    # A reply that is known to be plain text keeps its own quotation marks.
    may_be_json = not mime_type and key != "final_result"
    if is_json or (may_be_json and value.startswith('"')):
        value = from_json(value)
    return decode_value(value)


def _unwrap_output(value: Any, attributes: Fields) -> Any:
    """Remove what OpenLLMetry's LangChain callbacks put around a result."""
    if isinstance(value, dict) and "kwargs" in value and "traceloop.span.kind" in attributes:
        for key in ("outputs", "output"):
            if value.keys() == {key, "kwargs"}:
                return decode_value(value[key])
    return value


def _unwrap_arguments(value: Fields) -> Any:
    """Remove what OpenLLMetry and smolagents put around arguments."""
    if "input_str" in value:
        return decode_arguments(value.get("inputs") or value["input_str"])
    if "inputs" in value and value.keys() <= {"inputs", "tags", "metadata", "kwargs"}:
        return decode_value(value["inputs"])
    if not value.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        return value
    positional = value.get("args")
    if not positional:
        return value["kwargs"]
    # The names of positional arguments are not recorded, so the result is no mapping.
    if isinstance(positional, list):
        values = [*positional, *value["kwargs"].values()]
        return values[0] if len(values) == 1 and isinstance(values[0], str) else values
    return value
