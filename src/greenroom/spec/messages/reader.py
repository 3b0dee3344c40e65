"""Walks a value or a stream, and gives each message, part and chunk to its decoder."""

from collections.abc import Iterable
from typing import Any

from greenroom.spec.messages.builder import StepBuilder
from greenroom.spec.messages.decoders import (
    SIGNATURE_KEYS,
    STREAM_DECODERS,
    chat,
    envelopes,
    find_message_decoder,
    find_part_decoder,
)
from greenroom.spec.messages.decoders.base import StreamDecoder
from greenroom.spec.messages.fields import Fields, get_fields, get_string
from greenroom.spec.values import snapshot

_MAX_DEPTH = 32  # of envelopes and lists around a message
_MESSAGE_KEYS = SIGNATURE_KEYS | envelopes.KEYS
_SHAPE_ERRORS = (LookupError, TypeError, AttributeError)
_END_OF_STREAM = "[DONE]"
_END_EVENTS = ({"type": "done"}, {"type": "end"}, {"done": True})


class MessageReader(StepBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._depth = 0
        self._stream_decoders: dict[type[StreamDecoder], StreamDecoder] = {}

    def read_value(self, value: Any, role: str) -> None:
        """Read anything, as `read_messages` does."""
        if self._depth >= _MAX_DEPTH:
            self.add_malformation("a message is cyclic or nested too deeply")
            return
        self._depth += 1
        self.end_message()
        try:
            if isinstance(value, list | tuple):
                self._read_sequence(value, role)
            else:
                self._read_record(value, role)
        except _SHAPE_ERRORS:
            self.add_malformation("a message has a field that is missing or of the wrong type")
        self.end_message()
        self._depth -= 1

    @staticmethod
    def is_message(value: Any) -> bool:
        return is_message(value)

    def _read_record(self, value: Any, role: str) -> None:
        fields = get_fields(value)
        if fields and (decode := find_message_decoder(value, fields)):
            decode(self, fields, role)
        elif fields and _is_delta(fields):
            self.read_chunks([value], require_end=False)
        elif fields and _is_standalone_part(fields):
            self.read_part(value, role)
        elif not (fields and envelopes.read_envelope(self, fields, role)):
            self.add_text(role, snapshot(value))

    def _read_sequence(self, items: list[Any] | tuple[Any, ...], role: str) -> None:
        if all(map(chat.is_plain_message, items)):
            for item in items:
                chat.read_message(self, item, role)
                self.end_message()
        elif pair := envelopes.parse_role_pair(items):
            self.read_value(pair, role)
        elif any(is_chunk(item) for item in items):
            self.read_chunks(items, require_end=False)
        elif any(map(_is_whole_message, items)):
            for item in items:
                fields = get_fields(item)
                if get_string(fields, "type") and not _is_whole_message(item):
                    self.read_part(item, role)
                else:
                    self.read_value(item, role)
        elif any(_is_part(get_fields(item)) for item in items):
            self.read_content(items, role)
        else:
            for item in items:
                self.read_value(item, role)

    def read_content(self, content: Any, role: str) -> None:
        """Read a message's content: text, a part, or a list of those."""
        if type(content) is str:
            self.add_text(role, content)
        elif isinstance(content, (list, tuple)):
            for part in content:
                self.read_part(part, role)
        elif _is_part(get_fields(content)):
            self.read_part(content, role)
        elif content is not None:
            self.add_text(role, snapshot(content))

    def read_part(self, part: Any, role: str) -> None:
        fields = get_fields(part)
        if isinstance(part, (str, int, float)):
            self.add_text(role, part)
        elif decode := find_part_decoder(fields):
            decode(self, fields, role)
        elif part is not None and part != {}:
            self.add_unknown("a message part", _get_type_name(part, fields))

    def read_chunks(self, chunks: Iterable[Any], require_end: bool) -> None:
        outer_decoders, self._stream_decoders = self._stream_decoders, {}
        has_ended = False
        for chunk in chunks:
            if isinstance(chunk, str) and chunk == _END_OF_STREAM:
                has_ended = True
                continue
            try:
                self.read_chunk(chunk)
            except _SHAPE_ERRORS:
                self.add_malformation("a chunk has a field that is missing or of the wrong type")
        decoders, self._stream_decoders = self._stream_decoders, outer_decoders
        for decoder in decoders.values():
            decoder.finish()
            if decoder.is_open and not has_ended and (require_end or decoder.has_start):
                self.record_truncation(f"the stream was cut short, with no {decoder.end_marker}")

    def read_chunk(self, chunk: Any) -> None:
        if chunk is None or isinstance(chunk, str):
            self.add_text("assistant", chunk)
            return
        fields = _get_chunk_fields(chunk)
        # Vendors share some event names, so a decoder that is in use goes first.
        for decoder_type in (*self._stream_decoders, *STREAM_DECODERS):
            is_active = decoder_type in self._stream_decoders
            if decoder_type.accepts(fields) or (is_active and decoder_type.continues(fields)):
                if not is_active:
                    self._stream_decoders[decoder_type] = decoder_type(self)
                self._stream_decoders[decoder_type].read_chunk(fields)
                return
        if fields.get("error") or fields.get("type") == "error":
            self.record_error(fields)
        elif fields.get("type") == "ping" or fields in _END_EVENTS:
            return
        elif is_message(chunk):
            self.read_value(chunk, "assistant")
        elif _is_part(fields):
            self.read_part(chunk, "assistant")
        elif (text := envelopes.get_text_delta(fields)) is not None:
            self.add_text("assistant", text)
        elif chunk not in ({}, []):
            self.add_unknown("a stream event", _get_type_name(chunk, fields))


def is_message(value: Any, _depth: int = 0) -> bool:
    """Return whether `value` has a vendor's shape, unlike text or a user's structured output."""
    if _depth >= _MAX_DEPTH:
        return False
    if isinstance(value, list | tuple):
        items = (item for item in value if not isinstance(item, str))
        return any(is_message(item, _depth + 1) or is_chunk(item) for item in items)
    fields = get_fields(value)
    if _MESSAGE_KEYS.isdisjoint(fields):
        return False
    if find_message_decoder(value, fields):
        return not envelopes.has_custom_role(fields)
    if _is_delta(fields) or _is_standalone_part(fields):
        return True
    return any(is_message(inner, _depth + 1) for inner in envelopes.list_contents(fields))


def is_chunk(value: Any) -> bool:
    """Return whether `value` occurs only in a stream."""
    return _is_delta(_get_chunk_fields(value))


def _is_delta(fields: Fields) -> bool:
    return not SIGNATURE_KEYS.isdisjoint(fields) and any(
        decoder.is_delta(fields) for decoder in STREAM_DECODERS
    )


def _get_chunk_fields(chunk: Any) -> Fields:
    if isinstance(chunk, list | tuple):
        return envelopes.parse_graph_tuple(chunk)
    return get_fields(chunk)


def _is_whole_message(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return envelopes.parse_role_pair(value) is not None
    return find_message_decoder(value, get_fields(value)) is not None


def _is_part(fields: Fields) -> bool:
    """Return whether `fields` is a known part, and not a record that merely has a `text`."""
    if not fields or find_part_decoder(fields) is None:
        return False
    return bool(get_string(fields, "type")) or _is_standalone_part(fields) or "thought" in fields


def _is_standalone_part(fields: Fields) -> bool:
    """Return whether `fields` is recognizable as a part outside any message."""
    return find_part_decoder(fields, standalone=True) is not None


def _get_type_name(value: Any, fields: Fields) -> str:
    name = get_string(fields, "type", "part_kind", "event_kind", "event", "kind")
    keys = [str(key) for key, item in fields.items() if item is not None]
    return name or ", ".join(keys[:3]) or type(value).__name__
