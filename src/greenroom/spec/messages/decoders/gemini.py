"""Google's Gemini API, in the SDK's snake case and the REST API's camel case."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.messages.decoders import parts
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

_METADATA_KEYS = frozenset(
    {"thought", "thought_signature", "thoughtSignature", "video_metadata", "videoMetadata"}
    | {"part_metadata", "partMetadata", "media_resolution", "mediaResolution"}
)


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    return _read_response if _is_response(fields) else None


def find_part_decoder(part_type: str, fields: Fields) -> Decode | None:
    keys = [key for key, value in fields.items() if value is not None]
    if keys and _METADATA_KEYS.issuperset(keys):
        return ignore
    return _read_part if any(key in _DECODERS or key == "text" for key in keys) else None


def _is_response(fields: Fields) -> bool:
    if get_first(fields, "prompt_feedback", "promptFeedback") is not None:
        return True
    candidate = _get_candidate(fields)
    has_parts = "parts" in get_fields(candidate.get("content"))
    return has_parts or bool(get_string(candidate, "finish_reason", "finishReason"))


def _get_candidate(fields: Fields) -> Fields:
    candidates = map(get_fields, get_list(fields, "candidates"))
    return next((candidate for candidate in candidates if not candidate.get("index")), {})


def _read_response(reader: MessageReader, fields: Fields, role: str) -> None:
    # The SDK lists here the calls that it ran itself, after the request's own messages.
    reader.read_value(_get_function_history(fields), "assistant")
    _read_candidate(reader, fields)


def _get_function_history(fields: Fields) -> list[Any]:
    history = get_list(fields, "automatic_function_calling_history")
    for index in reversed(range(len(history))):
        content = get_fields(history[index])
        part_fields = map(get_fields, get_list(content, "parts"))
        if content.get("role") == "user" and any(part.get("text") for part in part_fields):
            return history[index + 1 :]
    return history


def _read_candidate(reader: MessageReader, fields: Fields) -> str:
    """Read the first candidate, and return its finish reason."""
    feedback = get_fields(get_first(fields, "prompt_feedback", "promptFeedback"))
    if block_reason := get_string(feedback, "block_reason", "blockReason"):
        reader.record_truncation(block_reason)
    candidate = _get_candidate(fields)
    grounding = get_fields(get_first(candidate, "grounding_metadata", "groundingMetadata"))
    reader.read_content(get_fields(candidate.get("content")).get("parts"), "assistant")
    if queries := get_list(grounding, "web_search_queries", "webSearchQueries"):
        reader.add_call(None, "google_search", {"queries": queries}).set_result(UNSET)
    finish_reason = get_string(candidate, "finish_reason", "finishReason")
    check_finish_reason(reader, finish_reason)
    return finish_reason


def _read_part(reader: MessageReader, fields: Fields, role: str) -> None:
    if fields.get("text") is not None:
        parts.read_text(reader, fields, role)
    for key, value in fields.items():
        if value is not None and key in _DECODERS:
            _DECODERS[key](reader, get_fields(value), role)


def _read_call(reader: MessageReader, fields: Fields, role: str) -> None:
    if get_first(fields, "partial_args", "partialArgs", "will_continue", "willContinue"):
        if fields.get("name"):  # arguments that are streamed by JSON path stay unrecorded
            reader.add_call(fields.get("id"), fields["name"])
    elif any(value is not None for value in fields.values()):
        arguments = get_first(fields, "args", "arguments", default={})
        reader.add_call(fields.get("id"), fields.get("name"), arguments)


def _read_result(reader: MessageReader, fields: Fields, role: str) -> None:
    output, error = get_first(fields, "response", default=UNSET), None
    if isinstance(output, dict) and len(output) == 1:  # a response must be an object
        error = output.get("error")
        output = output.get("output", output.get("result", output))
    reader.add_result(fields.get("id"), fields.get("name"), output, error)


def _read_code(reader: MessageReader, fields: Fields, role: str) -> None:
    reader.add_call(fields.get("id"), "code_execution", {"code": fields.get("code")})


def _read_code_result(reader: MessageReader, fields: Fields, role: str) -> None:
    output, outcome = fields.get("output"), get_string(fields, "outcome")
    error = None if outcome in ("", "OUTCOME_OK") else output or outcome
    reader.add_result(fields.get("id"), "code_execution", output, error)


_DECODERS: dict[str, Decode] = {
    **dict.fromkeys(("function_call", "functionCall"), _read_call),
    **dict.fromkeys(("function_response", "functionResponse"), _read_result),
    **dict.fromkeys(("executable_code", "executableCode"), _read_code),
    **dict.fromkeys(("code_execution_result", "codeExecutionResult"), _read_code_result),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), parts.read_media),
}


class GeminiStream(StreamDecoder):
    end_marker = "finishReason"

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return _is_response(fields)

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        """A chunk has the shape of a response, but only the last has a finish reason."""
        has_finished = get_string(_get_candidate(fields), "finish_reason", "finishReason")
        return "candidates" in fields and _is_response(fields) and not has_finished

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        return not fields.keys().isdisjoint(("candidates", "usage_metadata", "usageMetadata"))

    def read_chunk(self, fields: Fields) -> None:
        for content in map(get_fields, _get_function_history(fields)):
            self._read_history_entry(content)
        if _read_candidate(self.reader, fields):
            self.is_open = False
        elif _get_candidate(fields):
            self.is_open = True

    def _read_history_entry(self, content: Fields) -> None:
        """Read the results of the SDK's own calls, which every later chunk repeats."""
        for part in map(get_fields, get_list(content, "parts")):
            result = get_fields(part.get("function_response"))
            calls = [call for call in self.reader.calls if call.name == result.get("name")]
            if result and not (calls and all(call.has_result for call in calls)):
                _read_result(self.reader, result, "tool")
