"""Reading a chat completion, plain or streamed, with its tool calls."""

from greenroom.models.base import Json
from greenroom.models.usage import read_openai_usage
from greenroom.spec.messages import FailedReplyError, get_reply_text, is_message
from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.reader import MessageReader
from greenroom.spec.trace import Step, Unobserved
from greenroom.spec.values import as_text
from greenroom.targets.remote.streams import Events, Unreadable


def read_completion(events: Events, model: str) -> tuple[str, list[Json], list[Step]]:
    """Return the text, the calls in the form in which they are sent back, and the other steps."""
    bodies = [event for event in events.items if isinstance(event, dict)]
    if error := next((body["error"] for body in bodies if body.get("error")), None):
        raise Unreadable("reported an error", error)
    if not any(body.get("choices") for body in bodies) or not is_message(bodies):
        raise Unreadable("sent something that is not a chat completion", events.items)
    reader = MessageReader()
    if events.streamed:
        reader.read_chunks(events.items, require_end=True)
    else:
        reader.read_value(bodies[0], "assistant")
    try:
        steps = reader.build_steps(raise_on_failure=True)
    except FailedReplyError as failure:
        raise Unreadable(failure.reason) from None
    if not all(call.name for call in reader.calls):
        raise Unreadable("sent something that is not a chat completion", events.items)
    gaps = [step for step in steps if isinstance(step, Unobserved)]
    text, calls = get_reply_text(steps), [_build_call(*pair) for pair in enumerate(reader.calls)]
    if not text.strip() and not calls:
        raise Unreadable("gave no answer", "the reply is empty.")
    metadata = {key: body[key] for body in bodies for key in ("model", "usage") if body.get(key)}
    return text, calls, [read_openai_usage(metadata, str(metadata.get("model") or model)), *gaps]


def _build_call(index: int, call: CallDraft) -> Json:
    arguments = as_text("".join(call.fragments) or call.arguments or {})
    # Other keys are kept: some providers sign their calls, and require the signature back.
    return call.extra_fields | {
        "id": call.id or f"call_{index}",
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }
