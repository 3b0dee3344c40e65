"""The one message reader: any vendor's messages, responses and streams, as steps."""

from collections.abc import Iterable
from typing import Any

from greenroom.spec.messages.errors import FailedReplyError
from greenroom.spec.messages.reader import MessageReader, is_chunk, is_message
from greenroom.spec.messages.reasoning import strip_reasoning
from greenroom.spec.messages.roles import ROLES
from greenroom.spec.messages.transcripts import read_transcript, to_chat_messages
from greenroom.spec.trace import Message, Step

__all__ = [
    "ROLES",
    "FailedReplyError",
    "get_last_turn",
    "get_reply_text",
    "is_chunk",
    "is_message",
    "read_messages",
    "read_stream",
    "read_transcript",
    "strip_reasoning",
    "to_chat_messages",
]


def read_messages(
    value: Any, default_role: str = "assistant", *, raise_on_failure: bool = False
) -> list[Step]:
    """Return the steps in a message, list of messages, response, SDK object or envelope.

    Content without a role has `default_role`. Any other value is one message, as text or JSON.
    What cannot be read becomes an `Unobserved` step. So does a response that failed or was
    truncated, unless `raise_on_failure` asks for FailedReplyError.
    """
    reader = MessageReader()
    reader.read_value(value, default_role)
    return reader.build_steps(raise_on_failure)


def read_stream(chunks: Iterable[Any], *, require_end: bool = True) -> list[Step]:
    """Return the steps in a stream. Raises FailedReplyError if it failed or was cut off.

    Without `require_end`, a stream needs its vendor's final event only if it has the first one,
    because a generator may forward just the deltas. The chunk "[DONE]" ends any stream.
    """
    reader = MessageReader()
    reader.read_chunks(chunks, require_end)
    return reader.build_steps(raise_on_failure=True)


def get_last_turn(steps: list[Step]) -> list[Step]:
    """Return the steps after the customer's last message."""
    for index in reversed(range(len(steps))):
        step = steps[index]
        if isinstance(step, Message) and step.role == "user":
            return steps[index + 1 :]
    return steps


def get_reply_text(steps: list[Step]) -> str:
    """Return what the assistant said after the customer's last message."""
    messages = (step for step in get_last_turn(steps) if isinstance(step, Message))
    return "\n\n".join(message.content for message in messages if message.role == "assistant")
