"""Amazon Bedrock's Converse API."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders import parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_string,
)
from greenroom.spec.trace import Guardrail

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

EVENTS = frozenset(
    {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"}
)
_MEDIA_KEYS = ("image", "document", "video", "audio")
_HIDDEN_KEYS = ("reasoningContent", "cachePoint", "searchResult", "citation")


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    is_response = "stopReason" in fields and "message" in get_fields(fields.get("output"))
    return _read_response if is_response else None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return next((_DECODERS[key] for key in fields if key in _DECODERS), None)


def _read_response(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.read_value(get_fields(fields["output"])["message"], "assistant")
    _read_stop_reason(reader, fields)


def _read_stop_reason(reader: MessageReader, fields: Fields) -> None:
    stop_reason = get_string(fields, "stopReason")
    if stop_reason == "guardrail_intervened":
        reader.add_step(Guardrail("bedrock"))
    check_finish_reason(reader, stop_reason)


def _read_call(reader: MessageReader, fields: Fields, role: str) -> None:
    parts.add_call(reader, get_fields(fields["toolUse"]))


def _read_result(reader: MessageReader, fields: Fields, role: str) -> None:
    result = get_fields(fields["toolResult"])
    output = result.get("content", UNSET)
    if isinstance(output, list) and len(output) == 1:
        output = get_fields(output[0]).get("json", output)
    parts.add_result(reader, result.get("toolUseId"), result, output)


def _read_cited_text(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.read_content(get_fields(fields["citationsContent"]).get("content"), role)


def _read_guarded_text(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.add_text(role, get_fields(get_fields(fields["guardContent"]).get("text")).get("text"))


_DECODERS: dict[str, Decode] = {
    "toolUse": _read_call,
    "toolResult": _read_result,
    "citationsContent": _read_cited_text,
    "guardContent": _read_guarded_text,
    **dict.fromkeys(_MEDIA_KEYS, parts.read_media),
    **dict.fromkeys(_HIDDEN_KEYS, ignore),
}


class ConverseStream(StreamDecoder):
    end_marker = "messageStop"

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._calls: dict[str, CallDraft] = {}

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return not EVENTS.isdisjoint(fields) or _is_exception(fields)

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        return not EVENTS.isdisjoint(fields)

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        return fields.keys() == {"metadata"}

    def read_chunk(self, fields: Fields) -> None:
        event = next((key for key in fields if key in EVENTS), next(iter(fields)))
        body = get_fields(fields[event])
        index = str(body.get("contentBlockIndex"))
        if _is_exception(fields):
            self.reader.record_error(body or event)
        elif event == "messageStart":
            self.has_start = self.is_open = True
            self._calls.clear()
            self.reader.end_message()
        elif event == "contentBlockStart":
            start = get_fields(body.get("start"))
            self.reader.read_part(start, "assistant")
            if "toolUse" in start:
                self._calls[index] = self.reader.calls[-1]
                self._calls[index].add_fragment("")
        elif event == "contentBlockDelta":
            self.is_open = True
            self._read_delta(index, get_fields(body.get("delta")))
        elif event == "messageStop":
            self.is_open = False
            _read_stop_reason(self.reader, body)

    def _read_delta(self, index: str, delta: Fields) -> None:
        if "toolUse" in delta:
            if index not in self._calls:
                self._calls[index] = self.reader.add_call(None, None)
            self._calls[index].add_fragment(get_fields(delta["toolUse"]).get("input"))
        elif "toolResult" not in delta:
            self.reader.read_part(delta, "assistant")


def _is_exception(fields: Fields) -> bool:
    return len(fields) == 1 and str(next(iter(fields))).endswith("Exception")
