"""OpenAI's Responses API, with the tools that the provider runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders import chat, parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_list,
    get_string,
)

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_METADATA_KEYS = frozenset(
    {"id", "call_id", "type", "status", "caller", "created_by", "execution", "container_id"}
    | {"index", "pending_safety_checks", "fingerprint", "error", "name", "server_label"}
)
_OUTPUT_KEYS = ("output", "outputs", "results", "result", "tools")
# Each is named after its type, without `_call`.
_BUILTIN_TOOLS = (
    *("web_search", "file_search", "code_interpreter", "image_generation", "computer", "shell"),
    *("local_shell", "apply_patch", "tool_search", "clock", "video_read", "video_metadata"),
)
_BOOKKEEPING_TYPES = (
    *("mcp_list_tools", "additional_tools", "compaction_trigger", "configuration_update"),
    *("current_time_reminder", "reasoning_deadline"),
)


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    if fields.get("object") == "response":
        return _read_response
    output = fields.get("output")
    if isinstance(output, list) and ("status" in fields or "response_id" in fields):
        item_types = (get_string(get_fields(item), "type") for item in output)
        if any(t in ("message", "reasoning") or t.endswith("_call") for t in item_types):
            return _read_response
    return None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return _DECODERS.get(part_type)


def _read_response(reader: MessageReader, fields: Fields, role: str) -> None:
    _check_status(reader, fields)
    for item in get_list(fields, "output"):
        reader.read_part(item, "assistant")


def _check_status(reader: MessageReader, response: Fields) -> None:
    status = get_string(response, "status")
    if response.get("error") or status == "failed":
        reader.record_error(response.get("error") or status)
    elif status in ("incomplete", "cancelled", "in_progress", "queued"):
        details = get_fields(response.get("incomplete_details"))
        reader.record_truncation(get_string(details, "reason") or status)


def _read_message_item(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.end_message()
    chat.read_message(reader, fields, role)
    reader.end_message()


def _read_builtin_call(reader: MessageReader, fields: Fields, role: str) -> None:
    arguments = get_first(fields, "arguments", "action", "operation")
    if isinstance(arguments, str) and "arguments" not in fields:
        arguments = None
    if arguments is None:
        excluded_keys = _METADATA_KEYS.union(_OUTPUT_KEYS)
        arguments = {k: v for k, v in fields.items() if k not in excluded_keys}
    if argument_fields := get_fields(arguments):
        arguments = {k: v for k, v in argument_fields.items() if v is not None}
    name = fields["type"].removesuffix("_call")
    _set_inline_result(reader.add_call(parts.get_call_id(fields), name, arguments), fields)


def _set_inline_result(call: CallDraft, fields: Fields) -> None:
    output = get_first(fields, *_OUTPUT_KEYS)
    if fields.get("error") or fields.get("status") == "failed":
        call.set_result(UNSET, fields.get("error") or "failed")
    elif output is not None:
        call.set_result("[image]" if call.name == "image_generation" else output)


def _read_builtin_output(reader: MessageReader, fields: Fields, role: str) -> None:
    output = get_first(fields, *_OUTPUT_KEYS, default=UNSET)
    parts.add_result(reader, parts.get_call_id(fields), fields, output)


def _read_mcp_call(reader: MessageReader, fields: Fields, role: str) -> None:
    call = reader.find_call(fields.get("approval_request_id"))
    if call is None:
        call = parts.add_call(reader, fields)
    else:
        reader.set_approval(call, True)
    _set_inline_result(call, fields)


def _read_approval_request(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.set_approval(parts.add_call(reader, fields), None)


def _read_approval_response(reader: MessageReader, fields: Fields, role: str) -> None:
    if call := reader.find_call(fields.get("approval_request_id")):
        reader.set_approval(call, bool(fields.get("approve")))


_DECODERS: dict[str, Decode] = {
    "message": _read_message_item,
    "mcp_call": _read_mcp_call,
    "mcp_approval_request": _read_approval_request,
    "mcp_approval_response": _read_approval_response,
    "program": _read_builtin_call,
    **{f"{name}_call": _read_builtin_call for name in _BUILTIN_TOOLS},
    **{f"{name}_call_output": _read_builtin_output for name in (*_BUILTIN_TOOLS, "custom_tool")},
    **dict.fromkeys(("tool_search_output", "program_output"), _read_builtin_output),
    **dict.fromkeys(_BOOKKEEPING_TYPES, ignore),
}


class ResponsesStream(StreamDecoder):
    """Keeps each output item until its response ends, because later events repeat it whole."""

    end_marker = "response.completed"

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._items: dict[Any, Fields] = {}
        self._fragments: dict[Any, list[str]] = {}
        self._keys_by_id: dict[str, Any] = {}
        self._last_key: Any = 0

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return get_string(fields, "type").startswith("response.")

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        return fields.get("type") == "keepalive"

    def read_chunk(self, fields: Fields) -> None:
        event = fields["type"].removeprefix("response.")
        response = get_fields(fields.get("response"))
        if event in ("completed", "failed", "incomplete", "cancelled", "done"):
            _check_status(self.reader, {"status": event} | response)
            if output := get_list(response, "output"):
                self._items, self._fragments = dict(enumerate(map(get_fields, output))), {}
            self.finish()
            self.is_open = False
            return
        self.is_open = self.is_open or event != "keepalive"
        if event == "created":
            self.has_start = True
        elif event == "error":
            self.reader.record_error(fields)
        elif event in ("output_item.added", "output_item.done"):
            key = self._get_key(fields)
            self._items[key] = item = get_fields(fields.get("item"))
            if event.endswith("done") and get_first(item, "content", "arguments", "input"):
                self._fragments.pop(key, None)
        elif event in ("output_text.delta", "refusal.delta", "output_audio_transcript.delta"):
            self._add_fragment(fields, "message")
        elif event.endswith(("_arguments.delta", "_call_input.delta")):
            self._add_fragment(fields, "function_call")

    def _get_key(self, fields: Fields) -> Any:
        item_id = get_string(fields, "item_id") or get_string(get_fields(fields.get("item")), "id")
        key = fields.get("output_index")
        if not isinstance(key, int):
            is_new = fields["type"].endswith("added") or "item" in fields
            key = self._keys_by_id.get(item_id, item_id) or (object() if is_new else self._last_key)
        if item_id:
            self._keys_by_id[item_id] = key
        self._last_key = key
        return key

    def _add_fragment(self, fields: Fields, item_type: str) -> None:
        key = self._get_key(fields)
        self._items.setdefault(key, {"type": item_type})
        self._fragments.setdefault(key, []).append(get_string(fields, "delta"))

    def finish(self) -> None:
        for key, item in self._items.items():
            if key in self._fragments:
                field_name = "content" if item.get("type") == "message" else "arguments"
                item = item | {field_name: "".join(self._fragments[key])}
            self.reader.read_part(item, "assistant")
        self._items, self._fragments, self._keys_by_id = {}, {}, {}
