"""Intercom's conversations, from its API or its webhooks."""

from typing import Any

import msgspec
from msgspec import UNSET, Struct, field

from greenroom.importers.logs import moment
from greenroom.spec.errors import Invalid
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Attribute, Handoff, Message, Sight, Step, ToolCall
from greenroom.spec.values import as_text
from greenroom.utils.html_text import convert_html_to_text

_MOST_PARTS = 500  # that the API returns
_CUSTOMERS = ("user", "lead", "contact", "visitor")
_ESCALATED = ("escalated", "routed_to_team", "procedure_handoff")


class _Party(Struct):
    type: str | None = None
    id: str | int | None = None
    name: str | None = None
    from_ai_agent: bool | None = None


class _Detail(Struct):
    name: Any = UNSET
    result: str | None = None


class _Event(Struct):
    action: _Detail | None = None
    attribute: _Detail | None = None
    value: Any = UNSET


class _Part(Struct):
    id: str | int | None = None
    part_type: str | None = None
    subject: str | None = None
    body: str | None = None
    created_at: Any = None
    author: _Party | None = None
    assigned_to: _Party | None = None
    attachments: list[_Party] | None = None
    event_details: _Event | msgspec.UnsetType | None = UNSET


class _Parts(Struct):
    parts: list[_Part] = field(name="conversation_parts", default=[])
    total_count: int | None = None


class _Tags(Struct):
    tags: list[_Party] = []


class Conversation(Struct):
    id: str | int
    title: str | None = None
    created_at: Any = None
    source: _Part | None = None
    conversation_message: _Part | None = None  # before version 2
    conversation_parts: _Parts | list[_Part] | None = None
    team_assignee_id: str | int | None = None
    custom_attributes: dict[str, Any] | None = None
    tags: _Tags | list[_Party] | None = None
    ai_agent: dict[str, Any] | None = None


def is_intercom(record: dict[str, Any]) -> bool:
    has_source = isinstance(record.get("source"), dict) and "author" in record["source"]
    return has_source or "conversation_parts" in record or "conversation_message" in record


def parse(record: dict[str, Any]) -> Conversation:
    try:
        return msgspec.convert(record, Conversation)
    except msgspec.ValidationError as error:
        raise Invalid(f"this is not an Intercom conversation: {error}.") from None


def read_conversation(copies: list[Conversation], from_webhook: bool) -> Recording:
    """Read one conversation from every copy of it, since a webhook holds only the newest part."""
    latest = copies[-1]
    found: dict[object, _Part] = {}
    total = 0
    for copy in copies:
        if isinstance(listed := copy.conversation_parts, _Parts):
            total, listed = max(total, listed.total_count or 0), listed.parts
        found |= {part.id or repr(part): part for part in listed or ()}
    parts = list(found.values())
    if all(isinstance(part.created_at, int | float) for part in parts):
        parts.sort(key=lambda part: part.created_at)
    opening = latest.source or latest.conversation_message or _Part()
    steps = _steps([opening, *parts])
    is_escalated = (latest.ai_agent or {}).get("resolution_state") in _ESCALATED
    if is_escalated and not any(isinstance(step, Handoff) for step in steps):
        steps.append(Handoff(team=str(latest.team_assignee_id or "") or None))

    has_parts = any(copy.conversation_parts is not None for copy in copies)
    kinds = set()
    is_complete = has_parts and not from_webhook and total <= len(parts) != _MOST_PARTS
    if is_complete:
        kinds.add("handoff")
        if any(part.event_details is not UNSET for part in parts):  # older versions have no events
            kinds |= {"tool", "attribute"}
    tags = latest.tags.tags if isinstance(latest.tags, _Tags) else latest.tags or []
    return Recording(
        # An excerpt must not replace the whole conversation.
        id=f"intercom-{latest.id}{'-excerpt' * (from_webhook or not has_parts)}",
        source="conversation",
        name=latest.title or convert_html_to_text(opening.subject or "") or f"Intercom {latest.id}",
        started=moment(latest.created_at),
        trace=steps,
        data=latest.custom_attributes or {},
        tags=[tag.name for tag in tags if tag.name],
        sight=Sight(frozenset(kinds), incomplete=not is_complete),
    )


def _steps(parts: list[_Part]) -> list[Step]:
    steps: list[Step] = []
    running: list[ToolCall] = []
    authors = [part.author for part in parts if part.author]
    bots = {str(author.id) for author in authors if author.type == "bot" or author.from_ai_agent}
    for part in parts:
        kind, event = part.part_type or "", part.event_details or _Event()
        is_internal = "note" in kind.split("_") or kind.endswith("summary")
        files = (f"[attachment: {file.name or 'file'}]" for file in part.attachments or ())
        if not is_internal and (text := convert_html_to_text(part.body or "") or "\n".join(files)):
            is_customer = part.author and part.author.type in _CUSTOMERS
            steps.append(Message("user" if is_customer else "assistant", text))
        if event.action and event.action.name:
            name, result = as_text(event.action.name), event.action.result
            has_ended = bool(result) or kind.endswith("finished")
            call = next((c for c in running if c.name == name), None) if has_ended else None
            if call:
                running = [other for other in running if other is not call]
            else:
                steps.append(call := ToolCall(name))
                running += [] if has_ended else [call]
            call.error = None if result in (None, "success") else result
        if event.attribute and event.attribute.name and event.value is not UNSET:
            value = event.value.get("name") if isinstance(event.value, dict) else event.value
            steps.append(Attribute(as_text(event.attribute.name), value))
        to = part.assigned_to
        if to and to.id and to.type in ("team", "admin") and str(to.id) not in bots:
            steps.append(Handoff(team=(to.name or str(to.id)) if to.type == "team" else None))
    return steps
