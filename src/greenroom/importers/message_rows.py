"""A table with a row for each message."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from greenroom.importers.logs import moment
from greenroom.spec.cells import Cell, fold, from_json
from greenroom.spec.errors import Invalid, UsageError
from greenroom.spec.messages import ROLES

# Where a table has several of a field's titles, the first one listed here is used.
_TITLES = {
    "conversation": "conversation id, conversation, conv id, convo id, chat id, thread id, session "
    "id, dialogue id, dialog id, ticket id, case id, interaction id, transcript id, chat, thread, "
    "session, dialogue, dialog, ticket",
    "role": "role, author type, sender type, speaker type, author role, sender role, speaker role, "
    "speaker, sender, author, from, who, actor, participant, direction",
    "content": "content, text, message, body, utterance, message text, message body, message "
    "content, comment",
    "order": "turn, turn index, turn number, turn id, message index, message number, position, "
    "sequence, seq, index, order",
    "time": "timestamp, created at, sent at, datetime, date time, time, created, date",
    "tool": "tool, tool name, function, function name",
    "arguments": "arguments, args, tool arguments, tool args, tool input",
    "result": "result, tool result, tool output",
    "tool_calls": "tool calls",
    "tool_call_id": "tool call id, call id",
    "part_type": "part type, message type",
    "tags": "tags, tag, topic",
}
_FOLDED = {field: [fold(t) for t in titles.split(", ")] for field, titles in _TITLES.items()}
_OTHER_ROLES = ("action", "event", "note", "toolcall")
Row = dict[str, Any]


def is_header(names: set[str]) -> bool:
    return all(names.intersection(_FOLDED[field]) for field in ("role", "content"))


def has_conversation_column(titles: Iterable[str]) -> bool:
    return any(fold(title) in _FOLDED["conversation"] for title in titles)


def read_rows(
    name: str, header: Sequence[str], lines: Iterable[tuple[int, Sequence[Any]]]
) -> list[Row]:
    """Return a chat record for each conversation. Each message has its `line`."""
    lines = list(lines)
    columns = _columns(name, header, lines)
    groups: dict[str, list[Row]] = defaultdict(list)
    id = ""
    for line, cells in lines:
        row = {
            f: cells[c]
            for f, c in columns.items()
            if cells[c] is not None and str(cells[c]).strip()
        }
        # Merged cells, and people, name a conversation only on its first row.
        id = str(row.get("conversation", id)).strip()
        if not id and "conversation" in columns:
            raise UsageError(f"{name}:{line}: this row has no {header[columns['conversation']]}.")
        role = fold(str(row.get("role", "")))
        if role not in ROLES and role not in _OTHER_ROLES:
            raise UsageError(
                f"{name}:{line}: '{row.get('role', '')}' does not say which side is speaking. "
                "Write customer, agent, system or tool."
            )
        if "note" not in (role, fold(str(row.get("part_type")))):
            groups[id].append(row | {"line": line, "role": ROLES.get(role, role)})
    return [_record(id, rows) for id, rows in groups.items()]


def _columns(name: str, header: Sequence[str], lines: list[Any]) -> dict[str, int]:
    titles = {fold(title): column for column, title in enumerate(header)}
    columns = {
        field: titles[known[0]]
        for field, names in _FOLDED.items()
        if (known := [title for title in names if title in titles])
    }
    if "conversation" not in columns and (column := titles.get("id")) is not None:
        is_repeated = len({str(cells[column]) for _, cells in lines}) < len(lines)
        columns |= {"conversation" if is_repeated else "message": column}
    # With no column to spare, the table is one conversation.
    needed = ["role", "content", *["conversation"] * (len(columns) < len(header))]
    for field in needed:
        if field not in columns:
            raise UsageError(
                f"{name}: none of the columns ({', '.join(header)}) gives each message's {field}. "
                f"Call that one {_TITLES[field].split(', ')[0].replace(' ', '_')}."
            )
    return columns


def _record(id: str, rows: list[Row]) -> Row:
    times = [_time(row.get("time")) for row in rows]
    for keys in ([_number(row.get("order")) for row in rows], times):
        if None not in keys:
            rows = [rows[index] for _, index in sorted(zip(keys, range(len(rows)), strict=True))]
            break
    tags = (tag.strip() for row in rows for tag in str(row.get("tags", "")).split(","))
    return {
        "id": id or None,
        "from_rows": True,
        "created_at": str(min(filter(None, times), default="")),
        "tags": list(dict.fromkeys(filter(None, tags))),
        "messages": [message for row in rows for message in _messages(row)],
    }


def _messages(row: Row) -> list[Row]:
    text = row.get("content")
    text = str(text).replace("\r\n", "\n") if isinstance(text, str) else text
    message = {key: row.get(key) for key in ("line", "role", "tool_calls", "tool_call_id")}
    message |= {"content": text, "name": row.get("tool")}
    if "tool" not in row or (row["role"] == "tool" and not row.keys() & {"arguments", "result"}):
        return [message]
    call = {
        "id": row.get("tool_call_id"),
        "name": row["tool"],
        "args": from_json(row.get("arguments")),
    }
    is_tool = row["role"] in ("tool", "toolcall")
    messages = [
        message | {"role": "assistant", "content": None if is_tool else text, "tool_calls": [call]}
    ]
    if (result := row.get("result", text if row["role"] == "tool" else None)) is not None:
        messages.append(message | {"role": "tool", "content": result})
    return messages


def _number(value: Any) -> float | None:
    with suppress(Invalid):
        return Cell(value).number()
    return None


def _time(value: Any) -> datetime | None:
    """A date that could be read in two ways is left unread, and the rows keep their order."""
    if (time := moment(value)) is None and value:
        with suppress(Invalid):
            time = Cell(value).moment()
    return time and time.replace(tzinfo=time.tzinfo or UTC)
