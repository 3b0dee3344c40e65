"""The Vercel AI SDK's UI messages, model messages and stream protocols."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import UNSET

from greenroom.spec.cells import from_json
from greenroom.spec.messages.decoders import parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_string,
)

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_HIDDEN_TYPES = ("source", "source-url", "source-document")
_DELTA_EVENTS = frozenset(
    {"text-start", "text-delta", "text-end", "reasoning-start", "reasoning-delta", "reasoning-end"}
    | {"tool-input-start", "tool-input-delta", "tool-input-end", "tool-input-available"}
    | {"tool-input-error", "tool-output-available", "tool-output-error", "tool-output-denied"}
    | {"start-step", "finish-step", "tool-call-streaming-start", "tool-call-delta"}
)
_OTHER_EVENTS = ("start", "finish", "abort", "message-metadata", "raw", "step-finish")
# The prefixes of the lines of version 4's data stream, and the event that each stands for.
_DATA_STREAM_EVENTS = {
    "0": "text-delta",
    "3": "error",
    "9": "tool-input-available",
    "a": "tool-output-available",
    "b": "tool-input-start",
    "c": "tool-input-delta",
    "d": "finish",
    "e": "finish-step",
    "f": "start-step",
    **dict.fromkeys("gij", "reasoning-delta"),
    **dict.fromkeys("28hk", "message-metadata"),
}


def parse_data_stream(text: str) -> list[Fields] | None:
    """Return the events of a version 4 data stream, or None if `text` is not one."""
    events = []
    for line in filter(None, text.split("\n")):
        prefix, _, payload = line.partition(":")
        if len(prefix) != 1 or payload[:1] not in ('"', "{", "["):
            return None
        value = from_json(payload)
        if value is payload:
            return None
        fields = value if isinstance(value, dict) else {"delta": value, "errorText": value}
        events.append(fields | {"type": _DATA_STREAM_EVENTS.get(prefix, f"{prefix}:")})
    return events or None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    if decode := _DECODERS.get(part_type):
        return decode
    if part_type.startswith("tool-") and "state" in fields:
        return _read_tool_part
    return ignore if part_type.startswith("data-") or part_type in _HIDDEN_TYPES else None


def _read_tool_part(reader: MessageReader, fields: Fields, role: str) -> None:
    """Read a UI message's tool part, which holds the call and its result."""
    fields = get_fields(fields.get("toolInvocation")) or fields
    name = fields.get("toolName") or get_string(fields, "type").removeprefix("tool-")
    arguments = get_first(fields, "input", "args", "rawInput")
    call = reader.add_call(fields.get("toolCallId"), name, arguments)
    state, approval = get_string(fields, "state"), get_fields(fields.get("approval"))
    if approval or state in ("approval-requested", "output-denied"):
        reader.set_approval(call, False if state == "output-denied" else approval.get("approved"))
    if state == "output-error":
        call.set_result(UNSET, fields.get("errorText") or "")
    elif state in ("output-available", "result"):
        call.set_result(get_first(fields, "output", "result"))


def _read_result(reader: MessageReader, fields: Fields, role: str) -> None:
    output = get_first(fields, "output", "result", default=UNSET)
    wrapper = get_fields(output)
    wrapper_type = get_string(wrapper, "type")
    if wrapper_type == "execution-denied":
        _read_denial(reader, fields, role)
        return
    if "value" in wrapper and wrapper_type.removeprefix("error-") in ("text", "json", "content"):
        output = wrapper["value"]
        fields = fields | {"isError": wrapper_type.startswith("error-")}
    parts.add_result(reader, fields.get("toolCallId"), fields, output)


def _read_denial(reader: MessageReader, fields: Fields, role: str) -> None:
    if call := reader.find_call(fields.get("toolCallId")):
        reader.set_approval(call, False)


def _read_approval_request(reader: MessageReader, fields: Fields, role: str) -> None:
    call_id = (get_fields(fields.get("toolCall")) or fields).get("toolCallId")
    if call := reader.find_call(call_id):
        reader.set_approval(call, None)


def _start_step(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.end_message()


_DECODERS: dict[str, Decode] = {
    "step-start": _start_step,
    "dynamic-tool": _read_tool_part,
    "tool-invocation": _read_tool_part,
    "tool-result": _read_result,
    "tool-error": _read_result,
    "tool-approval-request": _read_approval_request,
    "tool-approval-response": ignore,  # the result that follows shows the decision
}


class VercelStream(StreamDecoder):
    end_marker = "finish event"

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        is_start = fields.get("type") == "start" and fields.keys() <= {"type", "messageId"}
        return is_start or cls.is_delta(fields)

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        return get_string(fields, "type") in _DELTA_EVENTS

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        return fields.get("type") in (*_OTHER_EVENTS, "tool-call")

    def read_chunk(self, fields: Fields) -> None:
        reader, event = self.reader, fields["type"]
        if event in ("start", "start-step"):
            self.has_start = self.is_open = True
            reader.end_message()
        elif event == "text-delta":
            reader.add_text("assistant", get_first(fields, "delta", "text", "textDelta"))
        elif event == "finish":
            self.is_open = False
            check_finish_reason(reader, get_string(fields, "finishReason"))
        elif event == "abort":
            reader.record_truncation("aborted")
        elif event == "tool-output-denied":
            _read_denial(reader, fields, "tool")
        elif event.startswith("tool-output-"):
            self._read_output(fields)
        elif event.startswith("tool-"):
            self._read_input(fields)

    def _read_input(self, fields: Fields) -> None:
        call_id, event = get_first(fields, "toolCallId", "id"), fields["type"]
        call = self.reader.find_call(call_id)
        if call is None or call.has_result or event.endswith("-start"):
            call = self.reader.add_call(call_id, fields.get("toolName"))
        if event.endswith("-delta"):
            call.add_fragment(get_first(fields, "inputTextDelta", "argsTextDelta", "delta"))
        elif (arguments := get_first(fields, "input", "args")) is not None:
            call.arguments, call.fragments = arguments, []
        if event == "tool-input-error":
            call.set_result(UNSET, fields.get("errorText") or "")

    def _read_output(self, fields: Fields) -> None:
        if fields.get("preliminary"):
            return
        error = fields.get("errorText", "") if fields["type"] == "tool-output-error" else None
        output, call = (
            get_first(fields, "output", "result"),
            self.reader.find_call(fields.get("toolCallId")),
        )
        if call:
            call.set_result(output, error)
        else:
            self.reader.add_result(fields.get("toolCallId"), fields.get("toolName"), output, error)
