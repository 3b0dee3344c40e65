"""Content parts that vendors spell almost alike, OpenTelemetry's among them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders.base import Decode, ignore
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_string,
)
from greenroom.spec.trace import Unobserved

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    return _DECODERS.get(part_type)


def get_call_id(fields: Fields) -> Any:
    return get_first(fields, *_CALL_ID_KEYS)


def read_text(reader: MessageReader, fields: Fields, role: str) -> None:
    if fields.get("thought"):
        return
    text = get_first(fields, "text", "content", "refusal", "transcript")
    if text is None:
        reader.add_step(Unobserved("the content of a text part was not recorded", ("message",)))
    else:  # the Assistants API wraps it with its annotations
        reader.add_text(role, get_fields(text).get("value", text))


def read_media(reader: MessageReader, fields: Fields, role: str) -> None:
    if transcript := get_string(fields, "transcript"):
        reader.add_text(role, transcript)
    else:
        reader.add_media(role, get_string(fields, "type") or "file")


def add_call(reader: MessageReader, fields: Fields) -> CallDraft:
    """Add a call that has a name and arguments, by themselves or inside `function`."""
    function = get_fields(get_first(fields, "function", "custom", "server_tool_call")) or fields
    name = get_first(function, "name", "toolName", "tool_name") or fields.get("name")
    arguments = get_first(function, "arguments", "args", "input")
    if partial_json := fields.get("partial_json"):  # LangChain's sum of Anthropic's chunks
        arguments = partial_json
    return reader.add_call(get_call_id(fields), name, arguments)


def read_call(reader: MessageReader, fields: Fields, role: str) -> None:
    add_call(reader, fields)


def read_result(reader: MessageReader, fields: Fields, role: str) -> None:
    keys = ("response", "result", "content", "output", "server_tool_call_response")
    add_result(reader, get_call_id(fields), fields, get_first(fields, *keys, default=UNSET))


def add_result(reader: MessageReader, call_id: Any, fields: Fields, output: Any) -> None:
    """Add `output` as a result, or as an error if `fields` flags it as one."""
    error = fields.get("error") or None
    is_flagged = get_first(fields, "is_error", "isError") is True
    if error is None and (is_flagged or fields.get("status") in ("error", "failed")):
        error = "" if output is UNSET else _join_text_parts(output)
    reader.add_result(call_id, get_first(fields, "name", "toolName", "tool_name"), output, error)


def _join_text_parts(output: Any) -> Any:
    texts = [get_fields(part).get("text") for part in output] if isinstance(output, list) else []
    return "\n".join(map(str, texts)) if texts and all(texts) else output


_MEDIA_TYPES = (
    *("image", "image_url", "image_file", "input_image", "output_image", "video", "video_url"),
    *("audio", "input_audio", "output_audio", "input_video", "file", "input_file", "document"),
    *("media", "blob", "uri", "binary", "text-plain", "container_upload", "document_url"),
    *("image-url", "audio-url", "video-url", "document-url"),
)
_HIDDEN_TYPES = (
    *("reasoning", "reasoning_text", "reasoning_content", "summary_text", "thinking"),
    *("redacted_thinking", "redacted-reasoning", "reasoning-file", "thought_signature"),
    *("search_result", "citation", "compaction", "cache_point", "tool_reference"),
)
_CALL_TYPES = (
    *("tool_call", "tool_use", "tool-call", "function_call", "function", "custom_tool_call"),
    *("server_tool_call", "server_tool_use", "mcp_tool_use"),
)
_RESULT_TYPES = (
    *("tool_call_response", "tool_result", "function_call_output", "function_response"),
    *("server_tool_call_response", "server_tool_result", "mcp_tool_result"),
)
_DECODERS: dict[str, Decode] = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), read_text),
    **dict.fromkeys(_MEDIA_TYPES, read_media),
    **dict.fromkeys(_HIDDEN_TYPES, ignore),
    **dict.fromkeys(_CALL_TYPES, read_call),
    **dict.fromkeys(_RESULT_TYPES, read_result),
}
