"""LangChain's messages, chunks and serialized forms, and LangGraph's stream modes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from greenroom.spec.messages.decoders import chat, parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_list,
    get_string,
)

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_ROLES_BY_CLASS = {"AI": "ai", "Human": "human", "System": "system", "Tool": "tool"}
_ROLES_BY_CLASS |= {"Function": "tool", "Chat": "chat"}
_MESSAGE_TYPES = ("ai", "human", "system", "tool", "function", "chat")
_STREAM_MODES = ("messages", "updates", "values")


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    if fields.get("type") == "remove" and "id" in fields:
        return ignore
    if isinstance(fields.get("generations"), list):
        return _read_generations
    return _read_message if _unwrap_message(fields) else None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return _DECODERS.get(part_type)


def _unwrap_message(fields: Fields) -> Fields:
    """Return the fields of a message in any serialized form, or none if it is no message."""
    if "lc" in fields and isinstance(fields.get("kwargs"), dict):
        class_name = str(get_list(fields, "id")[-1:] and get_list(fields, "id")[-1])
        fields = {"type": class_name} | fields["kwargs"]
    elif "content" in get_fields(fields.get("data")) and "type" in fields:
        fields = get_fields(fields["data"]) | {"type": fields["type"]}
    type_name = get_string(fields, "type")
    role = (
        _ROLES_BY_CLASS.get(type_name.partition("Message")[0]) if "Message" in type_name else None
    )
    if "content" not in fields or not (role or type_name in _MESSAGE_TYPES):
        return {}
    return {"role": role or type_name} | fields


def _read_generations(reader: MessageReader, fields: Fields, role: str) -> None:
    for generations in fields["generations"]:
        first = generations[0] if isinstance(generations, list) and generations else generations
        generation = get_fields(get_fields(first).get("kwargs")) or get_fields(first)
        reader.read_value(get_first(generation, "message", "text"), "assistant")


def _read_message(reader: MessageReader, fields: Fields, role: str) -> None:
    message = _unwrap_message(fields)
    extras = get_fields(message.get("additional_kwargs"))
    calls = [*get_list(message, "tool_calls"), *get_list(message, "invalid_tool_calls")]
    calls = calls or get_list(extras, "tool_calls", "function_call")
    for item in get_list(extras, "tool_outputs"):  # the Responses API's built-in tools
        reader.read_part(item, "assistant")
    message |= {"tool_calls": calls, "refusal": extras.get("refusal"), "audio": extras.get("audio")}
    chat.read_message(reader, message, role)
    _check_metadata(reader, message)


def _check_metadata(reader: MessageReader, message: Fields) -> None:
    metadata = get_fields(message.get("response_metadata"))
    reason = get_string(metadata, "finish_reason", "stop_reason", "stopReason", "done_reason")
    details = get_fields(metadata.get("incomplete_details"))
    check_finish_reason(reader, reason or get_string(details, "reason"))


def _read_non_standard(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.read_part(fields.get("value", fields["type"]), role)


_DECODERS: dict[str, Decode] = {
    "non_standard": _read_non_standard,
    "invalid_tool_call": parts.read_call,
    "tool_call_chunk": parts.read_call,
    "server_tool_call_chunk": parts.read_call,
}
# In a chunk, these repeat its `tool_call_chunks`.
_FRAGMENT_TYPES = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "input_json_delta")


class LangChainStream(StreamDecoder):
    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._calls = chat.CallAssembler(reader)
        self._is_complete = False  # the message that the last chunk belongs to
        self._seen_ids: set[str] = set()
        self._state: Fields = {}

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        if get_string(fields, "event").startswith("on_") and "run_id" in fields:
            return True
        is_mode = fields.get("type") in _STREAM_MODES and "data" in fields and "ns" in fields
        return is_mode or bool(_unwrap_message(fields) or _list_messages(fields))

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        if get_string(_unwrap_message(fields), "type").endswith("Chunk"):
            return True
        return ("ns" in fields or ("run_id" in fields and "event" in fields)) and cls.accepts(
            fields
        )

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        """Accept the update of a node that wrote no messages."""
        if len(fields) != 1 or "error" in fields or "__interrupt__" in fields:
            return False
        return all(update is None or isinstance(update, dict) for update in fields.values())

    def read_chunk(self, fields: Fields) -> None:
        data = fields.get("data")
        if "ns" in fields and "type" in fields:
            data = data[0] if fields["type"] == "messages" and data else data
            if fields["type"] in _STREAM_MODES:
                self.read_chunk(get_fields(data))
        elif "run_id" in fields and "event" in fields:
            self._read_callback_event(fields["event"], get_fields(data))
        elif message := _unwrap_message(fields):
            self._read_message(message)
        elif "messages" in fields and not self._seen_ids:
            self._state = fields  # each state of the `values` mode holds all of the messages
        else:
            for item in _list_messages(fields):
                self._read_item(item)

    def _read_callback_event(self, event: str, data: Fields) -> None:
        if event == "on_chat_model_stream":
            self._read_item(data.get("chunk"))
        elif event in ("on_chat_model_end", "on_tool_end"):
            message = _unwrap_message(get_fields(data.get("output")))
            if message:
                self._read_message(message)

    def _read_item(self, item: Any) -> None:
        if message := _unwrap_message(get_fields(item)):
            self._read_message(message)
        else:
            self.reader.read_value(item, "assistant")

    def _read_message(self, message: Fields) -> None:
        message_id = get_string(message, "id")
        if message["type"] in ("AIMessageChunk", "ChatMessageChunk"):
            self._read_delta(message)
        elif message_id not in self._seen_ids:  # several stream modes may each send a message
            self._is_complete = True
            self.reader.read_value(message, "assistant")
        if message_id:
            self._seen_ids.add(message_id)

    def _read_delta(self, chunk: Fields) -> None:
        reader, content = self.reader, chunk["content"]
        fragments = get_list(chunk, "tool_call_chunks") or get_list(chunk, "tool_calls")
        if self._is_complete and (content or fragments):
            reader.end_message()
            self._calls, self._is_complete = chat.CallAssembler(reader), False
        for part in content if isinstance(content, list) else [content]:
            part_fields = get_fields(part)
            is_fragment = part_fields.get("type") in _FRAGMENT_TYPES
            is_annotation = part_fields.get("type") == "text" and "text" not in part_fields
            if not (is_annotation or (is_fragment and (fragments or "name" not in part_fields))):
                reader.read_part(part, "assistant")
        reader.add_text("assistant", get_fields(chunk.get("additional_kwargs")).get("refusal"))
        for fragment in map(get_fields, fragments):
            index, name = fragment.get("index"), get_string(fragment, "name")
            self._calls.add_fragment(index, fragment.get("id"), name, fragment.get("args"))
        _check_metadata(reader, chunk)
        self._is_complete = self._is_complete or chunk.get("chunk_position") == "last"

    def finish(self) -> None:
        for item in _list_messages(self._state):
            self._read_item(item)


def _list_messages(fields: Fields) -> list[Any]:
    """Return the messages of a graph's state, or of its nodes' updates."""
    if "messages" in fields:
        return get_list(fields, "messages")
    updates = (update for update in fields.values() if isinstance(update, dict))
    return [message for update in updates for message in get_list(update, "messages")]
