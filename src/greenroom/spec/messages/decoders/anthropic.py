"""Anthropic's Messages API. Most of its blocks are in `parts`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_string,
)

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_EVENTS = frozenset(
    {"message_start", "message_delta", "message_stop"}
    | {"content_block_start", "content_block_delta", "content_block_stop"}
)
# The SDK's `messages.stream()` repeats each delta in one of these.
_HELPER_EVENTS = ("text", "input_json", "thinking", "signature", "citation", "compaction")
_HIDDEN_DELTAS = ("thinking_delta", "signature_delta", "citations_delta", "compaction_delta")


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    is_error = fields.get("type") == "error" and "message" in get_fields(fields.get("error"))
    return _read_error if is_error else None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return _read_server_result if part_type.endswith("_tool_result") else None


def _read_error(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.record_error(fields)


def _read_server_result(reader: MessageReader, fields: Fields, role: str) -> None:
    content = fields.get("content", UNSET)
    is_error = get_string(get_fields(content), "type").endswith("_error")
    reader.add_result(fields.get("tool_use_id"), None, content, content if is_error else None)


class AnthropicStream(StreamDecoder):
    end_marker = "message_stop"

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._calls: dict[str, CallDraft] = {}

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return get_string(fields, "type") in _EVENTS

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        return fields.get("type") in _HELPER_EVENTS

    def read_chunk(self, fields: Fields) -> None:
        reader, event = self.reader, fields["type"]
        delta, index = get_fields(fields.get("delta")), str(fields.get("index"))
        if event == "message_start":
            self.has_start = self.is_open = True
            self._calls.clear()
            reader.end_message()
            reader.read_content(get_fields(fields.get("message")).get("content"), "assistant")
        elif event == "content_block_start":
            self.is_open = True
            call_count = len(reader.calls)
            reader.read_part(fields.get("content_block"), "assistant")
            if len(reader.calls) > call_count:
                self._calls[index] = reader.calls[-1]
        elif event == "content_block_delta":
            self.is_open = True
            self._read_delta(index, delta)
        elif event == "message_stop" or delta.get("stop_reason"):
            self.is_open = False
            check_finish_reason(reader, get_string(delta, "stop_reason"))

    def _read_delta(self, index: str, delta: Fields) -> None:
        delta_type = get_string(delta, "type")
        if delta_type == "text_delta":
            self.reader.add_text("assistant", delta.get("text"))
        elif delta_type == "input_json_delta":
            if index not in self._calls:
                self._calls[index] = self.reader.add_call(None, None)
            self._calls[index].add_fragment(delta.get("partial_json"))
        elif delta_type not in _HIDDEN_DELTAS:
            self.reader.add_unknown("a stream event", delta_type)
