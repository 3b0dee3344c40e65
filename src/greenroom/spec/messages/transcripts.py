"""A case's `history` and `transcript`: validated, and converted for targets."""

from typing import Any

from msgspec import UNSET

from greenroom.spec.errors import Invalid
from greenroom.spec.messages.decoders import find_message_decoder
from greenroom.spec.messages.fields import get_fields
from greenroom.spec.messages.reader import MessageReader, is_message
from greenroom.spec.messages.roles import ROLES
from greenroom.spec.trace import Message, Step, ToolCall
from greenroom.spec.values import as_text

_CHAT_ROLES = ("user", "assistant", "system", "developer", "tool", "function")
_CHAT_PARTS = ("text", "refusal", "image_url", "input_audio", "file")
_NOT_A_MESSAGE = (
    "this is not a chat message: it needs a 'role', then text as 'content' "
    "or 'tool_calls' that each have a function's name and arguments."
)


def read_transcript(
    messages: list[Any], key: str = "transcript", *, require_known_roles: bool = False
) -> list[Step]:
    """Return the steps in `messages`. Raises Invalid, under `key`, for a malformed message."""
    reader = MessageReader()
    for index, message in enumerate(messages):
        fields = get_fields(message)
        is_typed = isinstance(fields.get("type"), str) and "content" not in fields
        if not (find_message_decoder(message, fields) or is_message(message) or is_typed):
            raise Invalid(_NOT_A_MESSAGE, key, index)
        entry_count, call_count = len(reader.entries), len(reader.calls)
        if is_typed and not is_message(message):
            reader.read_part(message, "assistant")
        else:
            reader.read_value(message, "assistant")
        if reader.malformations:
            raise Invalid(f"{reader.malformations[0]}.", key, index)
        if not all(call.name for call in reader.calls[call_count:]):
            raise Invalid(_NOT_A_MESSAGE, key, index)
        for entry in reader.entries[entry_count:] if require_known_roles else ():
            if (role := getattr(entry, "role", "user")) not in ROLES:
                fix = "Use user, assistant, system or tool."
                raise Invalid(f"the role '{role}' is unknown. {fix}", key, index)
    return reader.build_steps()


def to_chat_messages(messages: list[Any]) -> list[dict[str, Any]]:
    """Return `messages` as OpenAI chat messages, which is how a target receives them."""
    if all(map(_is_chat_message, messages)):
        return list(messages)
    chat_messages: list[dict[str, Any]] = []
    for index, step in enumerate(read_transcript(messages, "history")):
        if isinstance(step, Message):
            chat_messages.append({"role": step.role, "content": step.content})
        elif isinstance(step, ToolCall):
            arguments = as_text({} if step.args is UNSET else step.args)
            function = {"name": step.name, "arguments": arguments}
            call = {"id": f"call_{index}", "type": "function", "function": function}
            result = step.error or ("" if step.output is UNSET else as_text(step.output))
            chat_messages += (
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": result},
            )
    return chat_messages


def _is_chat_message(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") not in _CHAT_ROLES:
        return False
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    is_chat_content = all(get_fields(part).get("type") in _CHAT_PARTS for part in parts)
    return is_chat_content and "parts" not in message
