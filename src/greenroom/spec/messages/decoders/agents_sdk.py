"""The OpenAI Agents SDK's run results, items and events, which wrap Responses items."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from greenroom.spec.messages.decoders import parts
from greenroom.spec.messages.decoders.base import Decode, StreamDecoder
from greenroom.spec.messages.fields import (
    Fields,
    get_fields,
    get_list,
    get_package,
    get_string,
)
from greenroom.spec.trace import Handoff

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

_EVENTS = ("raw_response_event", "run_item_stream_event", "agent_updated_stream_event")


def find_message_decoder(value: Any, fields: Fields) -> Decode | None:
    if is_run_result(value):
        return _read_run_result
    is_item = "raw_item" in fields and get_string(fields, "type").endswith("_item")
    return _read_item if is_item else None


def is_run_result(value: Any) -> bool:
    return get_package(value) == "agents" and hasattr(value, "new_items")


def _read_run_result(reader: MessageReader, fields: Fields, role: str) -> None:
    for item in get_list(fields, "new_items"):
        _read_item(reader, get_fields(item), role)
    for item in get_list(fields, "interruptions"):
        _read_item(reader, get_fields(item), role)
    if fields.get("is_complete") is False:
        reader.record_truncation("the run's events were not read to their end")


def _read_item(reader: MessageReader, fields: Fields, role: str) -> None:
    item_type, raw_item = fields.get("type"), get_fields(fields.get("raw_item"))
    if item_type == "handoff_output_item":
        reader.add_step(Handoff(agent=getattr(fields.get("target_agent"), "name", None)))
    elif item_type == "tool_approval_item":
        call = reader.find_call(parts.get_call_id(raw_item)) or parts.add_call(reader, raw_item)
        reader.set_approval(call, None)
    elif item_type == "tool_call_output_item" and "output" in fields:
        # The raw item has only the `str` of what the tool returned.
        reader.read_part(raw_item | {"output": fields["output"]}, "tool")
    elif item_type != "handoff_call_item":
        reader.read_part(raw_item, "assistant")


class AgentsStream(StreamDecoder):
    """Reads the run's items, or else the model's raw events, which the items repeat."""

    def __init__(self, reader: MessageReader) -> None:
        super().__init__(reader)
        self._raw_events: list[Any] = []
        self._has_items = False

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        return fields.get("type") in _EVENTS

    def read_chunk(self, fields: Fields) -> None:
        if fields["type"] == "raw_response_event":
            self._raw_events.append(fields.get("data"))
        elif fields["type"] == "run_item_stream_event":
            self._has_items = True
            _read_item(self.reader, get_fields(fields.get("item")), "assistant")

    def finish(self) -> None:
        if not self._has_items:
            self.reader.read_chunks(self._raw_events, require_end=False)
