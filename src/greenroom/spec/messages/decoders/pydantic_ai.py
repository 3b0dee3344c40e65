"""Pydantic AI's messages, run results and events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from greenroom.spec.cells import from_json
from greenroom.spec.messages.decoders import parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_list,
    get_package,
    get_string,
)
from greenroom.spec.values import snapshot

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_OUTPUT_TOOL_PREFIX = "final_result"  # the default name of the tool that returns the output
_HIDDEN_KINDS = (
    *("thinking", "compaction", "retry-feedback", "instruction", "instruction-delta", "capability"),
    *("instruction-digest", "instruction-baseline", "tool-availability-delta", "cache-point"),
    *("capability-load-delta", "model-settings-delta"),
)
_MEDIA_KINDS = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
_IGNORED_EVENTS = (
    *("part_end", "final_result", "function_tool_call", "output_tool_call", "output_tool_result"),
    *("builtin_tool_call", "builtin_tool_result", "enqueued_messages", "custom", "capability"),
    *("tool_availability_delta", "capability_load_delta", "model_settings_delta"),
    *("compaction_start", "compaction_end"),
)


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    if is_run_result(value):
        return lambda reader, fields, role: _read_run_result(reader, value)
    is_message = fields.get("kind") in ("request", "response") and "parts" in fields
    return _read_message if is_message else None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return _DECODERS.get(get_string(fields, "part_kind", "kind"))


def is_run_result(value: Any) -> bool:
    return get_package(value) == "pydantic_ai" and hasattr(value, "new_messages")


def _read_run_result(reader: MessageReader, result: Any) -> None:
    output_tool_name = getattr(result, "_output_tool_name", None)
    for message in map(get_fields, result.new_messages()):
        _read_message(reader, message, "assistant", output_tool_name)
    output = getattr(result, "output", None)
    for request in get_list(get_fields(output), "approvals"):
        if call := reader.find_call(get_fields(request).get("tool_call_id")):
            reader.set_approval(call, None)


def _read_message(
    reader: MessageReader, fields: Fields, role: str, output_tool_name: str | None = None
) -> None:
    reader.end_message()
    for part in get_list(fields, "parts"):
        part_fields = get_fields(part)
        if output_tool_name and part_fields.get("tool_name") == output_tool_name:
            part = part_fields | {"tool_name": _OUTPUT_TOOL_PREFIX}
        reader.read_part(part, "assistant")
    check_finish_reason(reader, get_string(fields, "finish_reason"))


def _is_output_tool(fields: Fields) -> bool:
    return get_string(fields, "tool_name").startswith(_OUTPUT_TOOL_PREFIX)


def _read_prompt(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.end_message()
    reader.read_content(fields.get("content"), fields["part_kind"].removesuffix("-prompt"))


def _read_call(reader: MessageReader, fields: Fields, role: str) -> None:
    arguments = fields.get("args") or {}
    if _is_output_tool(fields):
        reader.end_message()
        reader.add_text("assistant", snapshot(from_json(arguments)))
    elif not _is_hosted_mcp(fields):
        reader.add_call(fields.get("tool_call_id"), fields.get("tool_name"), arguments)
    elif (request := get_fields(from_json(arguments))).get("action") != "list_tools":
        name = request.get("tool_name") or fields["tool_name"]
        reader.add_call(fields.get("tool_call_id"), name, request.get("tool_args", arguments))


def _is_hosted_mcp(fields: Fields) -> bool:
    """Return whether a part is named after an MCP server that the provider calls."""
    is_native = get_string(fields, "part_kind").startswith("builtin-")
    return is_native and get_string(fields, "tool_name").partition(":")[0] == "mcp_server"


def _read_result(reader: MessageReader, fields: Fields, role: str) -> None:
    if _is_output_tool(fields) or not fields.get("tool_name"):
        return
    call_id, content = fields.get("tool_call_id"), fields.get("content")
    if _is_hosted_mcp(fields) and not reader.find_call(call_id):  # the list of its tools
        return
    outcome = get_string(fields, "outcome") or "success"
    if outcome == "denied" and (call := reader.find_call(call_id)):
        reader.set_approval(call, False)
    is_error = fields["part_kind"] == "retry-prompt" or outcome != "success"
    reader.add_result(call_id, fields["tool_name"], content, content or "" if is_error else None)


def _read_speech(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.add_text(get_string(fields, "speaker") or role, fields.get("transcript"))


_DECODERS: dict[str, Decode] = {
    "speech": _read_speech,
    **dict.fromkeys(("text", "text-content"), parts.read_text),
    **dict.fromkeys(("user-prompt", "system-prompt"), _read_prompt),
    **dict.fromkeys(("tool-call", "builtin-tool-call"), _read_call),
    **dict.fromkeys(("tool-return", "builtin-tool-return", "retry-prompt"), _read_result),
    **dict.fromkeys(("file", *_MEDIA_KINDS), parts.read_media),
    **dict.fromkeys(_HIDDEN_KINDS, ignore),
}


class PydanticStream(StreamDecoder):
    """Keeps a response's parts until it ends, because a later event may replace one."""

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._parts: dict[str, Fields] = {}
        self._has_parts = False

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return bool(get_string(fields, "event_kind"))

    def read_chunk(self, fields: Fields) -> None:
        event, index = fields["event_kind"], str(fields.get("index"))
        if event == "part_start":
            if index in self._parts and not fields.get("previous_part_kind"):
                self.finish()
            self._parts[index], self._has_parts = dict(get_fields(fields.get("part"))), True
        elif event == "part_delta":
            self._apply_delta(index, get_fields(fields.get("delta")))
        elif event == "model_response_rejected":
            self._parts = {}
        elif event == "function_tool_result":
            self.finish()
            self.reader.read_part(get_first(fields, "part", "result"), "tool")
        elif event == "function_tool_call" and not self._has_parts:
            self.reader.read_part(fields.get("part"), "assistant")
        elif event == "agent_run_result":
            if not self._has_parts and not self.reader.calls:
                self.reader.read_value(fields.get("result"), "assistant")
        elif event not in _IGNORED_EVENTS:
            self.reader.add_unknown("a stream event", event)

    def _apply_delta(self, index: str, delta: Fields) -> None:
        part_kind = get_string(delta, "part_delta_kind").replace("_", "-")
        part = self._parts.setdefault(index, {"part_kind": part_kind})
        for key in ("content", "tool_name", "args", "transcript"):
            fragment = delta.get(f"{key}_delta")
            if isinstance(fragment, str):
                part[key] = get_string(part, key) + fragment
            elif isinstance(fragment, dict):
                part[key] = get_fields(part.get(key)) | fragment
        if delta.get("tool_call_id"):
            part["tool_call_id"] = delta["tool_call_id"]

    def finish(self) -> None:
        if self._parts:
            _read_message(self.reader, {"parts": list(self._parts.values())}, "assistant")
            self._parts = {}
