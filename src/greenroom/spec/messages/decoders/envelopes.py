"""Objects that applications and frameworks put around a reply or its messages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from greenroom.spec.messages.decoders import chat
from greenroom.spec.messages.decoders.base import check_finish_reason
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_list,
    get_string,
)
from greenroom.spec.messages.roles import API_ROLES

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

# In order of precedence. What accompanies them, such as retrieved documents, is not the reply.
REPLY_KEYS = (
    *("content", "text", "reply", "message", "answer", "final_output", "output", "output_text"),
    *("response", "result", "completion", "generation", "final_answer", "final_response"),
)
_REQUEST_KEYS = ("message", "content", "text", "input", "question", "query", "prompt")
_WRAPPER_KEYS = ("data", "body", "outputs", "payload", "update", "kwargs")
_DELTA_KEYS = ("content", "text", "delta", "token")
KEYS = frozenset({"messages", *REPLY_KEYS, *_WRAPPER_KEYS})


def read_envelope(reader: MessageReader, fields: Fields, role: str) -> bool:
    """Read the messages, calls and reply in `fields`, and return whether it has any."""
    entry_count = len(reader.entries)
    messages = fields.get("messages")
    reader.read_value(messages, role)
    for pair in get_list(fields, "intermediate_steps"):  # LangChain's AgentExecutor
        if isinstance(pair, list | tuple) and len(pair) == 2:
            action = get_fields(get_fields(pair[0]).get("kwargs")) or get_fields(pair[0])
            reader.add_call(None, action.get("tool"), action.get("tool_input")).set_result(pair[1])
    if messages is None:
        chat.read_calls(reader, fields, [])
    keys = _REQUEST_KEYS if role == "user" else REPLY_KEYS
    reply = get_first(fields, *keys)
    if reply is not None:
        if messages is None or not reader.has_text(role, reply, entry_count):
            reader.read_value(reply, role)
        check_finish_reason(reader, get_string(fields, "done_reason"))  # Ollama's
        return True
    if messages is not None or len(reader.entries) > entry_count or "tool_calls" in fields:
        return True
    for key in _WRAPPER_KEYS:
        inner = fields.get(key)
        if reader.is_message(inner):
            reader.read_value(inner, role)
            return True
        inner_fields = get_fields(inner)
        if get_first(inner_fields, *keys) is not None:
            return read_envelope(reader, inner_fields, role)
    return not fields.keys().isdisjoint(keys)


def list_contents(fields: Fields) -> list[Any]:
    """Return the values in `fields` that `read_envelope` would read as messages."""
    reply = get_first(fields, *REPLY_KEYS)
    wrapped = [fields.get(key) for key in _WRAPPER_KEYS] if reply is None else [reply]
    return [value for value in (fields.get("messages"), *wrapped) if value is not None]


def get_text_delta(fields: Fields) -> str | None:
    """Return the text of a chunk such as {"content": "Hel"}."""
    event_type = get_string(fields, "type", "event")
    if "tool_calls" in fields or (event_type and event_type not in (*_DELTA_KEYS, "chunk")):
        return None
    return next((fields[key] for key in _DELTA_KEYS if isinstance(fields.get(key), str)), None)


def has_custom_role(fields: Fields) -> bool:
    """Return whether `fields` reads as a message only by a chat log's looser conventions."""
    role = chat.get_role(fields)
    if not role or "raw_item" in fields:
        return False
    is_api_role = (get_string(fields, "role") or get_string(fields, "type")).lower() in API_ROLES
    api_keys = ("content", "parts", "tool_calls", "function_call", "refusal", "audio", "data")
    has_api_body = fields.get("role") == "assistant" or not fields.keys().isdisjoint(api_keys)
    return not (is_api_role and has_api_body)


def parse_role_pair(items: list[Any] | tuple[Any, ...]) -> Fields | None:
    """Return LangChain's shorthand ("user", "Hi") as a message."""
    if len(items) == 2 and isinstance(items[0], str) and items[0] in API_ROLES:
        return {"role": items[0], "content": items[1]}
    return None


def parse_graph_tuple(items: list[Any] | tuple[Any, ...]) -> Fields:
    """Return LangGraph's (message, metadata) or (mode, data) in its dictionary form."""
    if len(items) in (2, 3) and items[-2] in ("messages", "updates", "values"):
        return {"type": items[-2], "ns": (), "data": items[-1]}
    if len(items) == 2 and type(items[0]) is tuple and type(items[1]) is tuple:  # subgraphs=True
        return parse_graph_tuple(items[1])
    if len(items) == 2 and "langgraph_node" in get_fields(items[1]):
        return {"type": "messages", "ns": (), "data": items}
    return {}
