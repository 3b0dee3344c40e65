"""What a Python target returns or yields, as an output and steps."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from msgspec import UNSET

from greenroom.spec.messages import (
    FailedReplyError,
    get_reply_text,
    is_chunk,
    is_message,
    read_messages,
    read_stream,
    strip_reasoning,
)
from greenroom.spec.messages.decoders import agents_sdk, envelopes, pydantic_ai
from greenroom.spec.messages.fields import get_fields, get_package
from greenroom.spec.trace import Message, Step, ToolCall
from greenroom.spec.values import snapshot
from greenroom.targets.outputs import convert_output
from greenroom.targets.play import Play
from greenroom.targets.reported_steps import record_reported_steps

_SCALAR_TYPES = (int, float, bool, type(None))
_MESSAGE_KEYS = frozenset(
    {"role", "type", "content", "id", "name", "additional_kwargs", "response_metadata"}
    | {"tool_call_id", "status", "artifact"}
)
_SDK_PACKAGES = ("openai", "anthropic", "botocore", "google")


async def read_returned_value(value: Any, play: Play, blocks: bool, is_node: bool) -> Any:
    """Return the output for `value`. A stream is read to its end where the target runs."""
    if type(value) is str:
        return _read_text(value, play)
    if type(value) in _SCALAR_TYPES:
        return convert_output(value)
    if type(value) is dict and get_package(value.get("stream")) == "botocore":
        value = value["stream"]
    if (chunks := await _collect_chunks(value, play, blocks)) is not None:
        return _read_chunks(chunks, play, require_end=get_package(value) in _SDK_PACKAGES)
    if agents_sdk.is_run_result(value) and hasattr(value, "stream_events"):
        async for _ in value.stream_events():
            pass
    if not is_message(value):
        return convert_output(value)
    steps = read_messages(value, raise_on_failure=True)
    if all(isinstance(step, Message) and step.role != "assistant" for step in steps):
        fields = get_fields(value)
        is_record = "content" in fields and not _MESSAGE_KEYS.issuperset(fields)
        if is_node or is_record:  # a prompt, or a classifier's {"type": "human", "content": …}
            return convert_output(value)
        if isinstance(value, dict) and "messages" in value and len(value) > 1:
            # A state whose result is in its other keys, such as a classifier's.
            play.trace.raw_output = convert_output(value)
            return convert_output({key: item for key, item in value.items() if key != "messages"})
    return _read_message_value(value, steps, play)


async def _collect_chunks(value: Any, play: Play, blocks: bool) -> list[Any] | None:
    """Return the items of `value` if it is a stream."""
    package = get_package(value)
    if isinstance(value, AsyncIterator):
        return [chunk async for chunk in value]
    if isinstance(value, Iterator) or (package == "botocore" and hasattr(value, "__iter__")):
        return await play.run(lambda: list(value), blocks)  # type: ignore[no-any-return]
    if package in _SDK_PACKAGES and type(value).__name__.endswith("StreamManager"):
        if hasattr(value, "__aenter__"):
            async with value as stream:
                return [chunk async for chunk in stream]
        return await play.run(lambda: _read_managed(value), blocks)  # type: ignore[no-any-return]
    return None


def _read_managed(manager: Any) -> list[Any]:
    with manager as stream:
        return list(stream)


def _read_text(text: str, play: Play) -> Any:
    if (visible_text := strip_reasoning(text, think_only=True)) is not text:
        play.trace.raw_output = convert_output(text)
    return convert_output(visible_text)


def _read_chunks(chunks: list[Any], play: Play, require_end: bool) -> Any:
    fragments = [chunk for chunk in chunks if chunk is not None]
    if all(isinstance(fragment, str) for fragment in fragments):
        text = "".join(fragments)
    elif all(isinstance(fragment, bytes) for fragment in fragments):
        text = b"".join(fragments).decode(errors="backslashreplace")
    elif is_message(fragments) or any(map(_is_stream_event, fragments)):
        steps = read_stream(fragments, require_end=require_end)
        is_whole_turn = _has_user_message(steps) or any(map(_is_graph_update, fragments))
        record_reported_steps(steps, play, shows_all_tools=is_whole_turn)
        return get_reply_text(steps)
    else:
        return convert_output(chunks)
    events = _parse_server_sent_events(text)
    return _read_chunks(events, play, require_end) if events else _read_text(text, play)


def _has_user_message(steps: list[Step]) -> bool:
    """Return whether `steps` start at the request. A reply alone may follow an unseen tool loop."""
    return any(isinstance(step, Message) and step.role == "user" for step in steps)


def _is_stream_event(chunk: Any) -> bool:
    """Return whether `chunk` is a text delta, an error or a graph's update, and not a record."""
    fields = get_fields(chunk)
    if is_chunk(chunk) or _is_graph_update(chunk) or fields.get("type") == "error":
        return True
    return len(fields.keys() - {"type"}) == 1 and envelopes.get_text_delta(fields) is not None


def _is_graph_update(chunk: Any) -> bool:
    updates = list(get_fields(chunk).values())
    return len(updates) == 1 and is_message(get_fields(updates[0]).get("messages"))


def _parse_server_sent_events(text: str) -> list[Any] | None:
    """Return the chunks in `text` if a web handler's generator has encoded them for the wire."""
    if not text.startswith(("data:", "event:")) or "\n" not in text:
        return None
    from greenroom.targets.remote.streams import Unreadable, read_body

    try:
        events = read_body(text.encode(errors="backslashreplace"), "text/event-stream")
    except Unreadable as error:
        raise FailedReplyError(": ".join(map(str, error.args)), []) from None
    return events.list_chunks() if any(map(_is_stream_event, events.items)) else None


def _read_message_value(value: Any, steps: list[Step], play: Play) -> Any:
    """Record the steps of a message, response or run result, and return its output."""
    output = UNSET
    if agents_sdk.is_run_result(value):
        output = value.final_output
        play.trace.raw_output = {"final_output": snapshot(output)}
    elif pydantic_ai.is_run_result(value):
        output = value.output if hasattr(value, "output") else UNSET
        play.trace.raw_output = {"output": None if output is UNSET else snapshot(output)}
    else:
        play.trace.raw_output = convert_output(value)
        if (structured_response := get_fields(value).get("structured_response")) is not None:
            output, schema_name = structured_response, type(structured_response).__name__
            steps = [s for s in steps if not (isinstance(s, ToolCall) and s.name == schema_name)]
    is_run_result = agents_sdk.is_run_result(value) or pydantic_ai.is_run_result(value)
    record_reported_steps(steps, play, shows_all_tools=is_run_result or _has_user_message(steps))
    is_text = output is UNSET or output is None or isinstance(output, str)
    if is_text and (play.trace.conversation or not output):
        return get_reply_text(steps)
    return _read_text(output, play) if isinstance(output, str) else convert_output(output)
