"""One decoder for each vendor's shapes, and the tables that select among them."""

from typing import Any

from greenroom.spec.messages.decoders import (
    agents_sdk,
    anthropic,
    bedrock,
    chat,
    gemini,
    langchain,
    parts,
    pydantic_ai,
    responses,
    vercel,
)
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder
from greenroom.spec.messages.fields import Fields, get_string

STREAM_DECODERS: tuple[type[StreamDecoder], ...] = (
    chat.ChatStream,
    responses.ResponsesStream,
    anthropic.AnthropicStream,
    gemini.GeminiStream,
    bedrock.ConverseStream,
    langchain.LangChainStream,
    pydantic_ai.PydanticStream,
    agents_sdk.AgentsStream,
    vercel.VercelStream,
)
# `chat` is last, because it takes anything that has a role.
_MESSAGE_MODULES = (agents_sdk, pydantic_ai, langchain, responses, gemini, bedrock, anthropic, chat)
_TYPED_PART_MODULES = (parts, responses, anthropic, vercel, langchain)
_UNTYPED_PART_MODULES = (pydantic_ai, gemini, bedrock)
# Outside a message, a part needs one of these, or it may be a record of the user's own.
_PART_KEYS = frozenset(
    {
        *("part_kind", "call_id", "toolCallId", "tool_use_id", "toolUse", "toolResult"),
        *("functionCall", "function_call", "functionResponse", "function_response"),
        *("reasoningContent", "thinking", "server_label", "approval_request_id", "summary"),
    }
)
# Every vendor's message, response or chunk has one of these, so other records are rejected quickly.
SIGNATURE_KEYS = _PART_KEYS | {
    *("role", "type", "kind", "object", "choices", "candidates", "generations", "lc", "done"),
    *("event", "event_kind", "new_items", "_state", "_all_messages", "status", "response_id"),
    *("stopReason", "prompt_feedback", "promptFeedback", *bedrock.EVENTS),
}


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    """Return the decoder of a message, response or run result."""
    if type(value) is dict and chat.is_plain_message(fields):
        return chat.read_message
    for module in _MESSAGE_MODULES if fields else ():
        if decode := module.find_message_decoder(value, fields):
            return decode  # type: ignore[no-any-return]
    return None


def find_part_decoder(fields: Fields, standalone: bool = False) -> Decode | None:
    """Return the decoder of a content part. A `standalone` one is outside any message."""
    part_type = get_string(fields, "type")
    if standalone and not _is_distinctive(part_type, fields):
        return None
    for module in _TYPED_PART_MODULES if part_type else _UNTYPED_PART_MODULES:
        if decode := module.find_part_decoder(part_type, fields):
            return decode  # type: ignore[no-any-return]
    return None


def _is_distinctive(part_type: str, fields: Fields) -> bool:
    if part_type in ("text", "output_text"):
        return "text" in fields and fields.keys() <= {"type", "text", "citations", "annotations"}
    if part_type.endswith(("_call", "_use")):
        return "id" in fields or "name" in fields or "call_id" in fields
    if part_type in ("", "reasoning", "thinking") or "_" in part_type or "-" in part_type:
        keys = _PART_KEYS if part_type else _PART_KEYS - {"summary", "thinking", "call_id"}
        return any(fields.get(key) is not None for key in keys)
    return False
