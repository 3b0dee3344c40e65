"""A reply's body as a list of events: one for a plain reply, many for SSE or NDJSON."""

import re
from typing import Any, NamedTuple

from greenroom.spec.cells import from_json
from greenroom.spec.messages.decoders.vercel import parse_data_stream
from greenroom.spec.values import plain

_END_MARKER = "[DONE]"


class Unreadable(Exception):
    """What is wrong with a reply, in words that follow the sender's name, and the part at fault."""


class Events(NamedTuple):
    items: list[Any]
    streamed: bool
    has_end_marker: bool = False  # `[DONE]`, which is not among the items

    def list_chunks(self) -> list[Any]:
        """Return the items as `read_stream` takes them."""
        return [*self.items, _END_MARKER] if self.has_end_marker else self.items


def read_body(body: bytes, content_type: str, charset: str | None = None) -> Events:
    try:
        text = body.decode(charset or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise Unreadable(f"sent a reply that is not {charset or 'UTF-8'} text", body) from None
    if not text.strip():
        raise Unreadable("sent an empty reply.")
    if content_type == "text/event-stream":
        return _read_server_sent_events(text)
    if "json" not in content_type and (data_stream := parse_data_stream(text)):
        return Events(plain(data_stream), streamed=True)
    is_lines = re.search(r"ndjson|jsonl|json-lines", content_type)
    value = text if is_lines else from_json(text)
    if value is not text and ("json" in content_type or isinstance(value, dict | list)):
        return Events([plain(value)], streamed=False)
    # Not splitlines(), which would also break at a separator inside a JSON string.
    lines = [from_json(line) for line in text.split("\n") if line.strip()]
    others = [line for line in lines if not isinstance(line, dict)]
    if not others:
        return Events(plain(lines), streamed=True)
    if "json" in content_type:
        raise Unreadable("sent something that is not JSON", others[0] if is_lines else text)
    if re.match(r"\s*<(!doctype )?html", text, re.IGNORECASE):
        raise Unreadable("sent a web page", text)
    return Events([text], streamed=False)


def _read_server_sent_events(text: str) -> Events:
    pieces, has_end_marker = [], False
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        fields = [line.partition(":")[::2] for line in block.split("\n")]
        lines = [value.removeprefix(" ") for name, value in fields if name == "data"]
        data = "\n".join(lines)
        if any(name == "event" and value.strip() == "error" for name, value in fields):
            raise Unreadable("reported an error", data)
        if data.strip() == _END_MARKER:
            has_end_marker = True
        elif lines:
            pieces.append(data)
    events = []
    are_quoted = all(piece.startswith(('"', '{"')) for piece in pieces)
    for piece in pieces:
        # A bare word or number is a piece of text, though 42 and true are JSON too.
        is_object = re.match(r'\s*\{\s*"', piece)
        events.append(event := from_json(piece) if is_object or are_quoted else piece)
        if is_object and event is piece:
            raise Unreadable("sent an event that is not whole JSON", piece)
    return Events(list(plain(events)), True, has_end_marker)
