"""The events of one conversation with Fin, and where each of its turns ends."""

import asyncio
from typing import Any

import msgspec
from msgspec import Struct

from greenroom.spec.values import dump
from greenroom.targets.remote.streams import Unreadable

# The one `reason` of an `escalated` status for which nobody takes the conversation over.
_UNRESOLVED_REASON = "Conversation finished without resolution"
_FINAL_STATUSES = ("escalated", "resolved", "complete")
_IGNORED_EVENTS = ("fin_reply_chunk", "csat_requested")
# How long to wait for further events after one that may be the turn's last. `complete` follows
# `escalated` and `resolved`, and webhooks can arrive out of order.
_TRAILING_EVENT_SECONDS = 1
# Up to API version 2.15, a turn that awaits the customer ends with no status event.
_LEGACY_REPLY_SECONDS = 10


class FinMessage(Struct):
    body: str
    format: str = "html"


class FinEvent(Struct):
    event_name: str
    conversation_id: str | int = ""
    status: str = ""
    reason: str | None = None
    message: FinMessage | None = None
    created_at_ms: str | int = ""

    @property
    def is_handoff(self) -> bool:
        return self.status == "escalated" and self.reason != _UNRESOLVED_REASON

    @property
    def is_final(self) -> bool:
        return self.status in _FINAL_STATUSES


class EventInbox:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[FinEvent | Exception | None] = asyncio.Queue()
        self._seen_payloads: set[bytes] = set()

    def add_event(self, payload: Any) -> None:
        """Queue an event, unless it is a repeated delivery or says nothing about the turn."""
        if isinstance(payload, dict) and payload.get("event_name") in _IGNORED_EVENTS:
            return
        if (encoded := dump(payload)) in self._seen_payloads:
            return
        self._seen_payloads.add(encoded)
        try:
            self._queue.put_nowait(msgspec.convert(payload, FinEvent))
        except msgspec.ValidationError as error:
            self.close(Unreadable(f"sent an event that cannot be read ({error})", payload))

    def close(self, error: Exception | None = None) -> None:
        """Say that no more events will come in this turn."""
        self._queue.put_nowait(error)

    def take_late_events(self) -> list[FinEvent]:
        """Return the events that arrived after the previous turn had ended."""
        items = [self._queue.get_nowait() for _ in range(self._queue.qsize())]
        return [item for item in items if isinstance(item, FinEvent)]

    async def wait_for_turn(self, is_ordered: bool) -> list[FinEvent]:
        """Return the events of one turn. `is_ordered` says that none can overtake another."""
        events: list[FinEvent] = []
        idle_timeout: float | None = None  # None until the turn may have ended
        while True:
            try:
                item = await asyncio.wait_for(self._queue.get(), idle_timeout)
            except TimeoutError:
                break
            if not isinstance(item, FinEvent):
                if idle_timeout is None:
                    raise item or Unreadable("closed its event stream before the turn had ended.")
                break
            events.append(item)
            is_status = item.event_name == "fin_status_updated"
            if is_status and is_ordered and item.status in ("awaiting_user_reply", "complete"):
                break
            if item.is_final or (is_status and item.status == "awaiting_user_reply"):
                idle_timeout = _TRAILING_EVENT_SECONDS
            elif item.status == "awaiting_user_reply":
                idle_timeout = idle_timeout or _LEGACY_REPLY_SECONDS
        return events if is_ordered else sorted(events, key=lambda e: str(e.created_at_ms))
