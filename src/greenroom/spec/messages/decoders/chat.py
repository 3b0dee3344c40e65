"""OpenAI Chat Completions, and any other message that has a role."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from greenroom.spec.cells import fold, from_json
from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders import parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder, check_finish_reason
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_first,
    get_list,
    get_string,
)
from greenroom.spec.messages.roles import ROLES, normalize_role

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "parts", "contents", "text", "value", "message", "body", "utterance")
CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "toolInvocations")
# The SDK's `stream()` repeats each chunk's delta in one of these.
_HELPER_EVENT_PREFIXES = ("content.", "refusal.", "tool_calls.", "logprobs.")
_BODY_KEYS = frozenset({*_CONTENT_KEYS, *CALL_KEYS, "refusal", "audio", "tool_call_id"})
_PLAIN_ROLES = ("user", "assistant", "tool", "system")
_PLAIN_KEYS = frozenset(
    {"role", "content", "contents", "parts", "name", "tool_calls", "tool_call_id", "finish_reason"}
)


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    has_message = not isinstance(_get_choice(fields).get("message", ""), str)
    if has_message or fields.get("object") == "text_completion":
        return _read_completion
    role = get_role(fields)
    if not role or "delta" in fields:
        return None
    is_empty_message = fields.get("role") == "assistant"
    return read_message if is_empty_message or not _BODY_KEYS.isdisjoint(fields) else None


def is_plain_message(value: Any) -> bool:
    """Return whether `value` has only the usual keys, so that no other decoder need be tried."""
    return (
        type(value) is dict
        and value.get("role") in _PLAIN_ROLES
        and _PLAIN_KEYS.issuperset(value)
        and not _BODY_KEYS.isdisjoint(value)
    )


def get_role(fields: Fields) -> str:
    """Return the role as `fields` spells it, or an empty string."""
    author = get_first(fields, *ROLE_KEYS)
    role = get_string(fields, *ROLE_KEYS) or get_string(get_fields(author), "role", "type")
    if not role and fold(get_string(fields, "type")) in ROLES and "function" not in fields:
        role = fields["type"]
    return role.strip()


def _get_choice(fields: Fields) -> Fields:
    """Return the first choice. Any others are alternatives that the customer does not see."""
    choices = fields.get("choices")
    for choice in map(get_fields, choices if isinstance(choices, list) else ()):
        if not choice.get("index"):
            return choice
    return {}


def _read_completion(reader: MessageReader, fields: Fields, role: str) -> None:
    choice = _get_choice(fields)
    if error := fields.get("error") or choice.get("error"):
        reader.record_error(error)
    read_message(reader, get_fields(choice.get("message")) or {"content": choice.get("text")}, role)
    check_finish_reason(reader, get_string(choice, "finish_reason"))


def read_message(reader: MessageReader, fields: Fields, role: str) -> None:
    own_role = fields.get("role")
    is_plain = type(own_role) is str and own_role in _PLAIN_ROLES
    role = fields["role"] if is_plain else normalize_role(get_role(fields) or role)
    content = fields.get("parts") or get_first(fields, *_CONTENT_KEYS)
    if type(content) not in (str, list):
        inner_parts = get_fields(content).get("parts")
        content = inner_parts if isinstance(inner_parts, list) else content
    if role == "tool":
        _read_tool_message(reader, fields, content)
        return
    for tool in map(get_fields, get_list(fields, "executed_tools")):  # those that Groq ran
        call = reader.add_call(None, get_first(tool, "name", "type"), tool.get("arguments"))
        call.set_result(get_first(tool, "output", default=UNSET))
    call_count = len(reader.calls)
    reader.read_content(content, role)
    if not content and ("refusal" in fields or "audio" in fields):
        audio = get_fields(fields.get("audio"))
        reader.add_text(role, fields.get("refusal") or audio.get("transcript"))
    if not fields.keys().isdisjoint(CALL_KEYS):
        read_calls(reader, fields, reader.calls[call_count:])
    if fields.get("status") == "incomplete":
        reader.record_truncation("incomplete")
    if role == "assistant" and ("finish_reason" in fields or "stop_reason" in fields):
        check_finish_reason(reader, get_string(fields, "finish_reason", "stop_reason"))


def read_calls(reader: MessageReader, fields: Fields, inline_calls: list[CallDraft]) -> None:
    """Add a message's listed calls, except those that its content had as `inline_calls`."""
    entries = from_json(next((fields[key] for key in CALL_KEYS if fields.get(key)), []))
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        call_fields = {"name": entry} if isinstance(entry, str) else get_fields(entry)
        call_fields = get_fields(call_fields.get("tool_call")) or call_fields  # OpenInference
        call_id = parts.get_call_id(call_fields)
        name = (get_fields(call_fields.get("function")) or call_fields).get("name")
        matches = (c for c in inline_calls if (c.id == call_id if c.id else c.name == name))
        if duplicate := next(matches, None):
            inline_calls.remove(duplicate)
            duplicate.arguments = call_fields.get("args", duplicate.arguments)
            if call_id and not duplicate.id:
                reader.set_call_id(duplicate, call_id)
            continue
        call = parts.add_call(reader, call_fields)
        call.extra_fields = _get_extra_fields(call_fields)
        if (output := get_first(call_fields, "result", "output")) is not None:
            call.set_result(output)


def _read_tool_message(reader: MessageReader, fields: Fields, content: Any) -> None:
    items = content if isinstance(content, list) else []
    if "tool_call_id" not in fields and any(map(_is_result_part, items)):
        reader.read_content(content, "tool")
        return
    call_id = get_first(fields, "tool_call_id", "call_id", "toolCallId", "tool_use_id")
    has_content = content is not None or "content" in fields
    parts.add_result(reader, call_id, fields, content if has_content else UNSET)


def _is_result_part(part: Any) -> bool:
    fields = get_fields(part)
    keys = ("function_response", "functionResponse", "toolResult")
    return get_string(fields, "type").startswith("tool") or get_first(fields, *keys) is not None


class CallAssembler:
    """Joins the fragments of streamed calls. Servers repeat or omit both `index` and `id`."""

    def __init__(self, reader: MessageReader) -> None:
        self._reader = reader
        self._calls: list[tuple[Any, CallDraft]] = []

    def add_fragment(self, index: Any, call_id: Any, name: Any, arguments: Any) -> CallDraft:
        call = self._find_call(index, call_id, name, arguments)
        if call is None:
            call = self._reader.add_call(call_id, name)
            self._calls.append((index, call))
        elif call_id and not call.id:
            self._reader.set_call_id(call, call_id)
        if name and name != call.name:
            call.name += name
        call.add_fragment(arguments)
        return call

    def _find_call(self, index: Any, call_id: Any, name: Any, arguments: Any) -> CallDraft | None:
        candidates = [call for i, call in self._calls if index is None or i == index]
        if not candidates:
            return None
        call = next((c for c in reversed(candidates) if call_id and c.id == call_id), None)
        if call is None:
            call = candidates[-1]
            if name and call_id and call.id:
                return None
        if not (name and call.name):
            return call
        has_arguments = call.arguments is not None or any(call.fragments)
        if name != call.name:
            # Only a name that nothing has followed yet can be continued.
            is_continued = not (has_arguments or call_id or arguments or index is None)
            return call if is_continued else None
        is_complete = isinstance(call.decode_arguments(), dict) and has_arguments
        return None if is_complete and arguments else call


class ChatStream(StreamDecoder):
    end_marker = "finish_reason"

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._calls = CallAssembler(reader)
        self._has_finished = False

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        if fields.get("object") in ("chat.completion.chunk", "text_completion"):
            return True
        if fields.get("type") == "chunk" and "snapshot" in fields:  # the SDK's `stream()`
            return True
        is_ollama = "done" in fields and "model" in fields
        return is_ollama or fields.get("choices") == [] or "delta" in _get_choice(fields)

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        if fields.get("done") is False and "model" in fields:
            return True
        if fields.get("type") == "chunk" and "snapshot" in fields:
            return True
        return fields.get("object") == "chat.completion.chunk" or "delta" in _get_choice(fields)

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        if get_string(fields, "type").startswith(_HELPER_EVENT_PREFIXES):
            return True
        return "choices" in fields or ("usage" in fields and "type" not in fields)

    def read_chunk(self, fields: Fields) -> None:
        if get_string(fields, "type").startswith(_HELPER_EVENT_PREFIXES):
            return
        fields = get_fields(fields.get("chunk")) or fields
        choice = _get_choice(fields)
        if "done" in fields:  # Ollama's own API
            delta = fields.get("message") or {"content": fields.get("response")}
            reason = fields["done"] and (fields.get("done_reason") or "stop")
            choice = {"delta": delta, "finish_reason": reason}
        if error := fields.get("error") or choice.get("error"):
            self.reader.record_error(error)
        delta = get_fields(choice.get("delta")) or {"content": choice.get("text")}
        self._read_delta(delta, is_identified=bool(fields.get("id")))
        if finish_reason := get_string(choice, "finish_reason"):
            check_finish_reason(self.reader, finish_reason)
            self.is_open, self._has_finished = False, True
        elif not self._has_finished:
            self.is_open = True

    def _read_delta(self, delta: Fields, is_identified: bool) -> None:
        reader = self.reader
        fragments = get_list(delta, "tool_calls")
        if delta.get("function_call"):
            fragments.append({"index": 0, "function": delta["function_call"]})
        content = delta.get("content")
        if self._has_finished and (content or fragments):  # the next completion of a tool loop
            self._has_finished, self._calls = False, CallAssembler(reader)
            reader.end_message()
        if delta.get("role") == "tool":
            read_message(reader, delta, "tool")
            return
        if delta.get("role") and is_identified and not content:
            self.has_start = True
        reader.read_content(content, "assistant")
        audio = get_fields(delta.get("audio"))
        reader.add_text("assistant", delta.get("refusal") or audio.get("transcript"))
        for fragment in map(get_fields, fragments):
            function = get_fields(get_first(fragment, "function", "custom"))
            name, arguments = (
                get_string(function, "name"),
                get_first(function, "arguments", "input"),
            )
            index, call_id = fragment.get("index"), fragment.get("id")
            call = self._calls.add_fragment(index, call_id, name, arguments)
            call.extra_fields |= _get_extra_fields(fragment)


def _get_extra_fields(call_fields: Fields) -> Fields:
    standard_keys = ("index", "id", "type", "function")
    return {k: v for k, v in call_fields.items() if v and k not in standard_keys}
