"""Turning a provider's response into a model's reply, through the message reader."""

from greenroom.models.base import Json, Reply
from greenroom.spec.messages import get_reply_text, read_messages
from greenroom.spec.trace import Unobserved, Usage


def read_reply(
    message: Json,
    usage: Usage,
    *,
    abnormal_stop_reason: str | None = None,
    refusal: str | None = None,
) -> Reply:
    """Return the visible text of `message`. Raises Unusable unless that is a whole answer."""
    if refusal:
        raise Reply(str(refusal), usage).unusable("is a refusal")
    steps = read_messages(message)
    reply = Reply(get_reply_text(steps).strip(), usage)
    if abnormal_stop_reason:
        raise reply.unusable(f"was cut off or withheld ({abnormal_stop_reason})")
    for step in steps:
        if isinstance(step, Unobserved):
            raise reply.unusable(f"cannot be read in full ({step.reason})")
    if not reply.text:
        raise reply.unusable("is empty")
    return reply
