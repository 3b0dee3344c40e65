"""The output of a trace, without the question, documents and messages that accompany it."""

from typing import Any

from msgspec import UNSET

from greenroom.importers.otel.attribute_values import is_truncated_json
from greenroom.spec.messages import get_last_turn, is_message, read_messages
from greenroom.spec.messages.decoders.envelopes import REPLY_KEYS
from greenroom.spec.messages.fields import Fields
from greenroom.spec.trace import Message

_DOCUMENT_KEYS = frozenset(
    {"context", "contexts", "documents", "docs", "sources", "source_documents", "source_nodes"}
)
_ACCOMPANYING_KEYS = _DOCUMENT_KEYS | {
    *("input", "query", "question", "messages", "chat_history", "history", "intermediate_steps"),
}


def extract_output(value: Any, model_reply: Any) -> Any:
    """Return the reply in the outermost span's output `value`, or UNSET if it has none.

    Structured output is returned as it is. `model_reply` is the last reply of a model, or UNSET.
    """
    if is_truncated_json(value):
        return UNSET
    if isinstance(value, dict) and (key := _find_reply_key(value, model_reply)):
        value = value[key]
    if not is_message(value):
        is_empty_state = isinstance(value, dict) and value and value.keys() <= _ACCOMPANYING_KEYS
        return UNSET if is_empty_state and model_reply is not UNSET else value
    steps = get_last_turn(read_messages(value))
    replies = [s.content for s in steps if isinstance(s, Message) and s.role == "assistant"]
    return replies[-1] if replies else UNSET


def _find_reply_key(fields: Fields, model_reply: Any) -> str | None:
    """Return the key of the reply if `fields` is an envelope, and not structured output."""
    if fields.get("structured_response") is not None and "messages" in fields:  # LangChain's agents
        return "structured_response"
    if fields.keys() == {"output"}:
        return "output"
    keys = [key for key in REPLY_KEYS if fields.get(key) is not None]
    matching_keys = [key for key, item in fields.items() if item == model_reply]
    if keys and not _ACCOMPANYING_KEYS.isdisjoint(fields):
        return next((key for key in matching_keys if key in keys), keys[0])
    has_list = any(isinstance(item, list) and item for item in fields.values())
    for key in matching_keys:
        if (has_list and key in keys) or not _DOCUMENT_KEYS.isdisjoint(fields):
            return key
    return None
