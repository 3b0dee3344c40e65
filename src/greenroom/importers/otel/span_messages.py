"""Find the messages in a span's attributes and events, for the message reader."""

import re
from functools import lru_cache
from typing import Any

from greenroom.importers.otel.attribute_values import (
    ADK_PREFIX,
    PLACEHOLDERS,
    decode_value,
    is_truncated_json,
)
from greenroom.importers.otel.otlp import Span
from greenroom.spec.messages import is_message
from greenroom.spec.messages.excerpts import Excerpt, read_excerpt
from greenroom.spec.messages.fields import Fields, get_fields, get_first, get_list
from greenroom.spec.trace import Message, Unobserved

_PROMPT_KEYS = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt", "raw_input")
_RAW_PROMPT_KEYS = ("input.value", f"{ADK_PREFIX}llm_request", "request_data")
_REPLY_KEYS = ("gen_ai.output.messages", "gen_ai.completion")
_RAW_REPLY_KEYS = ("output.value", f"{ADK_PREFIX}llm_response", "response", "response_data")
_FINISH_REASON_KEYS = ("gen_ai.response.finish_reasons", "llm.finish_reason")
_REDUNDANT_SEGMENT = re.compile(r"(?<=\.)(message|message_content|tool_call)\.")
_LEGACY_CALL_SEGMENT = re.compile(r"function_call_(name|arguments)(_json)?$")
_OPENLLMETRY_LANGCHAIN_SCOPE = "opentelemetry.instrumentation.langchain"
TRUNCATED_REASON = (
    "a span's attribute is truncated or invalid JSON. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
)
UNRECORDED_REASON = (
    "a model's span lacks the content of its messages. Switch on the instrumentation's content "
    "capture, as with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)


def find_prompt(span: Span, is_model: bool) -> list[Any]:
    """Return the undecoded messages that `span` received. A prompt may repeat an earlier one."""
    attributes = span.attributes
    system = decode_value(attributes.get("gen_ai.system_instructions"))
    messages = (
        decode_value(get_first(attributes, *_PROMPT_KEYS))
        or unflatten(attributes, "llm.input_messages.")
        or unflatten(attributes, "gen_ai.prompt.")
        or _list_event_messages(span, is_reply=False)
    )
    if is_model and (not messages or span.dropped_count):
        request = decode_value(get_first(attributes, *_RAW_PROMPT_KEYS))
        fields = get_fields(request)
        system = system or get_first(fields, "instructions", "system")
        system = system or get_fields(fields.get("config")).get("system_instruction")
        raw_messages = get_first(fields, "messages", "input", "contents") if fields else request
        messages = raw_messages or messages
    if isinstance(messages, dict):
        messages = messages.get("messages", messages if is_model else None)
    if not messages:
        return []
    if not isinstance(messages, list):
        return _prepend_system(system, [messages])
    if len(messages) == 1 and isinstance(messages[0], list):  # LangChain's batch of one prompt
        return _prepend_system(system, messages[0])
    return _prepend_system(system, messages)


def read_prompt(messages: list[Any]) -> Excerpt:
    if messages and is_truncated_json(messages[-1]):
        return Excerpt([Unobserved(TRUNCATED_REASON, ("message",))], [], [])
    return _replace_placeholders(read_excerpt(messages, "user"))


def find_reply(span: Span) -> Any:
    """Return the undecoded messages that `span` produced, in the conventions' own attributes."""
    attributes = span.attributes
    messages = (
        decode_value(get_first(attributes, *_REPLY_KEYS))
        or unflatten(attributes, "llm.output_messages.")
        or unflatten(attributes, "gen_ai.completion.")
        or _list_event_messages(span, is_reply=True)
    )
    if span.scope == _OPENLLMETRY_LANGCHAIN_SCOPE and isinstance(messages, list):
        return [_decode_content_blocks(get_fields(message)) for message in messages]
    if messages:
        return messages
    text = get_first(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    calls = decode_value(get_first(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    if is_truncated_json(calls):
        return calls
    return (text or calls) and {"role": "assistant", "content": text, "tool_calls": calls}


def read_reply(messages: Any, finish_reason: str = "") -> Excerpt | None:
    """Return None if nothing was recorded."""
    if not messages:
        return None
    if is_truncated_json(messages):
        return Excerpt([Unobserved(TRUNCATED_REASON)], [], [])
    if isinstance(messages, str):
        messages = {"role": "assistant", "content": messages}
    excerpt = read_excerpt(messages, "assistant", finish_reason)
    return _replace_placeholders(excerpt) if excerpt.steps or excerpt.results else None


def read_model_reply(span: Span, messages: Any) -> Excerpt | None:
    """Read `messages`, or the provider's response, which has the calls that they leave out."""
    finish_reason = get_finish_reason(span)
    reply = read_reply(messages, finish_reason)
    response = decode_value(get_first(span.attributes, *_RAW_REPLY_KEYS))
    if not response:
        return reply
    if reply is None:
        return read_reply(response, finish_reason)
    if is_truncated_json(response):
        reply.steps.append(Unobserved(TRUNCATED_REASON))
    elif is_message(response) and (raw_reply := read_reply(response, finish_reason)):
        return raw_reply if len(raw_reply.calls) >= len(reply.calls) else reply
    return reply


def get_finish_reason(span: Span) -> str:
    if not (reasons := get_first(span.attributes, *_FINISH_REASON_KEYS)):
        return ""
    reasons = decode_value(reasons)
    reason = reasons[0] if isinstance(reasons, list) and reasons else reasons
    return reason if isinstance(reason, str) else ""


def declares_provider_tools(span: Span) -> bool:
    """Return whether the model of `span` was given a tool that its provider runs."""
    definitions = decode_value(span.attributes.get("gen_ai.tool.definitions"))
    if not isinstance(definitions, list):
        return False
    types = (get_fields(decode_value(item)).get("type") for item in definitions)
    return any(name not in (None, "function", "custom") for name in types)


def _decode_content_blocks(message: Fields) -> Fields:
    """Decode the content blocks, such as reasoning, that OpenLLMetry writes as JSON text."""
    parts = [get_fields(part) for part in get_list(message, "parts")]
    content = decode_value(message.get("content"))
    if isinstance(content, list) and any(map(is_message, content)):
        return message | {"content": content}
    call_ids = {str(part.get("id")) for part in parts if part.get("type") == "tool_call"}
    decoded_parts = []
    for part in parts:
        block = get_fields(decode_value(part.get("content"))) if part.get("type") == "text" else {}
        if not ("type" in block and is_message(block)):
            decoded_parts.append(part)
        elif str(get_first(block, "call_id", "id")) not in call_ids:
            decoded_parts.append(block)
    return message | {"parts": decoded_parts} if parts else message


def _prepend_system(system: Any, messages: list[Any]) -> list[Any]:
    if not system or not messages or get_fields(messages[0]).get("role") == "system":
        return messages
    return [{"role": "system", "content": system}, *messages]


def _replace_placeholders(excerpt: Excerpt) -> Excerpt:
    for index, step in enumerate(excerpt.steps):
        if type(step) is Message and step.content in PLACEHOLDERS:
            excerpt.steps[index] = Unobserved(UNRECORDED_REASON, ("message",))
    return excerpt


def _list_event_messages(span: Span, is_reply: bool) -> list[Fields]:
    events = span.events
    if not events and isinstance(listed := decode_value(span.attributes.get("events")), list):
        events = [
            (str(item.get("event.name")), item) for item in map(get_fields, listed)
        ]  # Logfire
    if is_reply:
        return [_build_message("assistant", f) for name, f in events if name == "gen_ai.choice"]
    return [
        _build_message(name.split(".")[1], fields)
        for name, fields in events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]


def _build_message(role: str, event: Fields) -> Fields:
    message = {"role": role} | ({"tool_call_id": event["id"]} if "id" in event else {})
    body = get_first(event, "content", "message")
    decoded = decode_value(body)
    if isinstance(decoded, dict) and decoded.keys() & {"role", "content", "tool_calls"}:
        return message | decoded
    content = decoded if isinstance(decoded, list) else body
    return message | {"content": content, "tool_calls": event.get("tool_calls")}


def unflatten(attributes: Fields, prefix: str) -> list[Any]:
    """Rebuild a list from keys such as PREFIX.0.message.tool_calls.1.id."""
    template = _build_template(prefix, *attributes)
    return [_fill_template(item, attributes) for item in template] if template else []


@lru_cache(maxsize=1024)  # most spans have the same keys as some other
def _build_template(prefix: str, *keys: str) -> list[Any]:
    """Return the structure that the `keys` with `prefix` spell, with each key as its value."""
    tree: Fields = {}
    for key in keys:
        if not key.startswith(prefix):
            continue
        path = _REDUNDANT_SEGMENT.sub("", key[len(prefix) :])
        *parents, last = _LEGACY_CALL_SEGMENT.sub(r"function_call.\1", path).split(".", 20)
        branch = tree
        for segment in parents:
            if not isinstance(branch.get(segment), dict):
                branch[segment] = {}
            branch = branch[segment]
        branch[last] = key
    return [_convert_lists(tree[key]) for key in _sort_indexes(tree)]


def _fill_template(template: Any, values: Fields) -> Any:
    if type(template) is dict:
        return {
            name: values[item] if type(item) is str else _fill_template(item, values)
            for name, item in template.items()
        }
    if type(template) is str:
        return values[template]
    return [_fill_template(item, values) for item in template]


def _convert_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if indexes := _sort_indexes(tree):
        return [_convert_lists(tree[index]) for index in indexes]
    return {key: _convert_lists(value) for key, value in tree.items()}


def _sort_indexes(keys: Fields) -> list[str]:
    return sorted(sorted(filter(str.isdecimal, keys)), key=len)
