"""Files of conversations: chat logs, Intercom's exports, and tables of messages."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from greenroom.importers import intercom, logs, message_rows
from greenroom.project import tables
from greenroom.spec.cells import fold, from_json
from greenroom.spec.errors import Invalid, UsageError
from greenroom.spec.fingerprints import compute_conversation_id, compute_conversation_id_suffix
from greenroom.spec.messages import get_last_turn, is_message, read_messages, read_transcript
from greenroom.spec.messages.decoders import find_message_decoder
from greenroom.spec.messages.decoders.chat import CALL_KEYS
from greenroom.spec.messages.fields import get_fields, get_first
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Message, Sight, Step, ToolCall
from greenroom.spec.values import as_text, dump, leaves, plain

_MESSAGES = (
    *("messages", "traj", "transcript", "conversation", "conversations"),
    *("turns", "dialogue", "chat", "history", "contents", "input"),
)
_WRAPPERS = ("conversations", "data", "item", "items", "results", "simulations", "conversation")
_ANY = msgspec.json.Decoder()
Record = dict[str, Any]


def read_conversations(
    path: Path, sheet: str | None = None, encoding: str | None = None
) -> list[Recording]:
    name = str(path)
    if path.suffix.lower() in tables.SUFFIXES and path.is_file():
        header, rows = tables.read_table(path, name, message_rows.is_header, sheet, encoding)
        records = [(name, plain(record)) for record in message_rows.read_rows(name, header, rows)]
    else:
        records = list(_json_records(path, name))
    chats: list[Recording] = []
    copies: dict[str, list[intercom.Conversation]] = defaultdict(list)
    fetched: set[str] = set()
    for place, record in records:
        try:
            if intercom.is_intercom(record):
                copy = intercom.parse(record)
                copies[str(copy.id)].append(copy)
                fetched.update([] if record.get("from_webhook") else [str(copy.id)])
            else:
                chats.append(_chat(record, path.name.partition(".")[0]))
        except Invalid as error:
            raise UsageError(f"{_place(place, record, error)}: {error}") from None
    # Many logs leave tool calls out, so their absence means something only in one that has some.
    has_calls = any(isinstance(step, ToolCall) for chat in chats for step in chat.trace)
    if has_calls or any(record.get("tools") for _, record in records):
        for chat in chats:
            chat.sight = Sight(frozenset({"tool"}))
    found = chats + [intercom.read_conversation(c, id not in fetched) for id, c in copies.items()]
    if not found:
        raise UsageError(f"{name}: found no conversations.")
    for recording in found:
        if replies := recording.as_trace().said_by("assistant"):
            recording.output = "\n\n".join(replies)
    return found


def _place(place: str, record: Record, error: Invalid) -> str:
    if not error.trail or not isinstance(index := error.trail[-1], int):
        return place
    message = (_messages_of(record) or [])[index]
    if record.get("from_rows"):
        return f"{place}:{message['line']}"
    return f"{place}, message {index + 1}"


def _json_records(path: Path, name: str) -> Iterator[tuple[str, Record]]:
    loose: list[tuple[int, Record]] = []  # messages that stand by themselves
    for line, document in logs.documents(logs.read_bytes(path), name):
        try:
            found = list(_unwrapped(logs.decode(document, _ANY, name, line)))
        except (msgspec.ValidationError, RecursionError) as error:
            raise UsageError(f"{name}:{line}: cannot be read: {error}.") from None
        for number, record in enumerate(found, 1):
            if _is_message(record):
                loose.append((line, _rename_vendor_keys(record)))
                continue
            place = f"{name}:{line}" + f", conversation {number}" * (len(found) > 1)
            yield place, record if isinstance(record, dict) else {}
    if loose:
        header = list(dict.fromkeys(key for _, record in loose for key in record))
        rows = [(line, [record.get(key) for key in header]) for line, record in loose]
        yield from ((name, record) for record in message_rows.read_rows(name, header, rows))


def _rename_vendor_keys(message: Record) -> Record:
    """Return `message` with its calls and parts under the keys that a table of messages has."""
    calls = get_first(message, *CALL_KEYS)
    row = {key: value for key, value in message.items() if key not in (*CALL_KEYS, "parts")}
    if parts := message.get("parts"):
        row["content"] = parts
    return row | {"tool_calls": calls} if calls else row


def _unwrapped(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        if value and _is_message(value[0]) and not message_rows.has_conversation_column(value[0]):
            yield {"messages": value}
        else:
            yield from (record for item in value for record in _unwrapped(item))
    elif (
        not isinstance(value, dict)
        or _is_conversation(value)
        or _is_message(value)
        or not isinstance(inner := get_first(value, *_WRAPPERS), list | dict)
    ):
        yield value
    elif value.get("type") == "notification_event":
        yield from (r | {"from_webhook": True} for r in _unwrapped(inner) if isinstance(r, dict))
    else:
        yield from _unwrapped(inner)


def _is_conversation(record: Record) -> bool:
    return intercom.is_intercom(record) or _messages_of(record) is not None


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or _is_conversation(value):
        return False
    return (
        "role" in value
        or message_rows.is_header(set(map(fold, value)))
        or find_message_decoder(value, value) is not None
    )


def _messages_of(record: Record) -> list[Any] | None:
    for key in _MESSAGES:
        listed = record.get(key)
        # ShareGPT calls its messages "conversations", as others do their lists of conversations.
        if isinstance(listed, list) and (
            key not in ("conversations", "input") or any(map(_is_message, listed[:1]))
        ):
            return listed
    return None


def _chat(record: Record, default_name: str) -> Recording:
    if (messages := _messages_of(record)) is None:
        hint = " For spans, use `import traces`." * bool(
            record.keys() & {"resourceSpans", "batches"}
        )
        raise Invalid(f"this is neither a list of 'messages' nor an Intercom conversation.{hint}")
    steps = _read_steps(record, messages)
    if not steps:
        raise Invalid("this conversation has no messages with any 'content'. Remove it.")
    own = as_text(get_first(record, "id", "conversation_id", "session_id", "thread_id", default=""))
    # Two files may both number their conversations from 1, so the opening is part of the id.
    asked = (i for i, step in enumerate(steps) if isinstance(step, Message) and step.role == "user")
    opening = steps[: next(asked, len(steps)) + 1]
    task = [
        f"{k} {record[key]}"
        for k, key in (("task", "task_id"), ("trial", "trial"))
        if key in record
    ]
    tags = get_first(record, "tags", "topic", default=[])
    data = get_first(record, "data", "attributes")
    if own:
        id = f"{own[:100]}-{compute_conversation_id_suffix(opening)}"
    else:
        id = compute_conversation_id(task, _restore_encoded_outputs(steps, messages))
    return Recording(
        id=id,
        source="conversation",
        name=as_text(record.get("title") or own or ", ".join(task) or default_name),
        started=logs.moment(get_first(record, "created_at", "timestamp", "started_at")),
        trace=steps,
        data=data if isinstance(data, dict) else {},
        tags=[as_text(tag) for tag in (tags if isinstance(tags, list) else [tags])],
    )


def _read_steps(record: Record, messages: list[Any]) -> list[Step]:
    """Return the steps in `messages`, with the system prompt and response that `record` adds."""
    system = get_first(record, "system", "instructions", "systemInstruction", "system_instruction")
    content = get_fields(system).get("parts", system)
    is_prompt = isinstance(content, str | list)
    steps = read_messages({"role": "system", "content": content}) if is_prompt else []
    steps += read_transcript(messages)
    response = {"choices": record["choices"]} if "choices" in record else None
    response = response or get_first(record, "response", "completion", "output")
    if is_message(response):  # a log of requests has the last reply apart from the messages
        response_steps = get_last_turn(read_messages(response))
        if steps[-len(response_steps) :] != response_steps:
            steps += response_steps
    return steps


def _restore_encoded_outputs(steps: list[Step], messages: list[Any]) -> list[Step]:
    """Return `steps` with each tool's output as the log spells it, on which stored ids depend."""
    if not any(isinstance(s, ToolCall) and isinstance(s.output, dict | list) for s in steps):
        return steps
    texts = (v for path, v in leaves(messages) if isinstance(v, str) and "arguments" not in path)
    originals = {dump(from_json(text)): text for text in texts if text.lstrip()[:1] in ("{", "[")}
    return [
        replace(step, output=originals.get(dump(step.output), step.output))
        if isinstance(step, ToolCall) and isinstance(step.output, dict | list)
        else step
        for step in steps
    ]
