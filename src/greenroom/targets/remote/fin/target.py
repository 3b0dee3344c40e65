"""Sending a case's messages to Fin, and recording its replies and escalations."""

import asyncio
import html
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from greenroom.models.connection import Connection, read_url
from greenroom.models.credentials import validate_headers
from greenroom.project.folder import Project
from greenroom.spec.config import FinConfig, TargetConfig
from greenroom.spec.errors import Invalid
from greenroom.spec.eval import Case, Eval
from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import Attribute, Handoff, Message, Sight
from greenroom.spec.values import dump
from greenroom.targets.play import Play
from greenroom.targets.remote.base import RemoteTarget, values_of
from greenroom.targets.remote.endpoint import fetch
from greenroom.targets.remote.fin.delivery import WebhookReceiver, subscribe_to_events
from greenroom.targets.remote.fin.events import EventInbox, FinEvent
from greenroom.targets.remote.streams import Unreadable
from greenroom.targets.remote.templates import Values
from greenroom.utils.html_text import convert_html_to_text

_API_VERSION = "2.16"
_MAX_HISTORY_MESSAGES = 10
_MAX_USER_ATTRIBUTES = 10
_REASON_ATTRIBUTE = "escalation_reason"
_USER_FIELDS = {"user_id": "id", "name": "name", "email": "email"}


@dataclass
class _Conversation:
    inbox: EventInbox = field(default_factory=EventInbox)
    is_active: bool = False  # Fin has control, so the next message is a reply and not a start
    last_timestamp: datetime = field(default_factory=partial(datetime.now, UTC))

    def create_timestamp(self) -> datetime:
        """Return a new millisecond, since Fin drops a message that repeats a timestamp."""
        earliest = self.last_timestamp + timedelta(milliseconds=1)
        self.last_timestamp = max(datetime.now(UTC), earliest)
        return self.last_timestamp


class FinTarget(RemoteTarget):
    title = "Fin"
    mock_advice = "Fin's Agent API neither reports nor replaces calls to connectors."

    def __init__(self, fin: FinConfig, config: TargetConfig, eval: Eval, project: Project) -> None:
        super().__init__(config, eval, project)
        self.refuse_pins("Fin chooses its own procedures.")
        self.sight = Sight(frozenset({"handoff"}))
        self._url = read_url(fin.base_url, "Fin")
        self._headers = {"Intercom-Version": _API_VERSION, "Accept": "application/json"}
        if "authorization" not in map(str.lower, fin.headers):
            self._headers["Authorization"] = f"Bearer {_read_variable(fin.api_key_env)}"
        own_names = set(map(str.lower, fin.headers))
        self._headers = {k: v for k, v in self._headers.items() if k.lower() not in own_names}
        self._headers |= fin.headers
        validate_headers(self._headers, self._url)
        self._connection = Connection(self._url, None, config.max_bytes)
        self._conversations = WeakKeyDictionary[Play, _Conversation]()
        self._inboxes = WeakValueDictionary[str, EventInbox]()
        self._webhook: WebhookReceiver | None = None
        if fin.webhook:
            secret = _read_variable(fin.webhook_secret_env)
            self._webhook = WebhookReceiver(fin.webhook, secret, self._inboxes)

    def vet(self, case: Case) -> None:
        if case.now:
            raise Invalid("Fin's Agent API cannot simulate the time. Remove `now`.", "now")
        inputs = case.inputs
        if isinstance(inputs, dict) and not (
            case.customer or "message" in inputs or len(inputs) == 1
        ):
            raise Invalid("cannot tell which input is the message. Name it `message`.", "inputs")
        if len(_list_spoken_messages(case.history)) > _MAX_HISTORY_MESSAGES:
            fix = "Remove the earliest."
            raise Invalid(f"Fin takes {_MAX_HISTORY_MESSAGES} earlier messages. {fix}", "history")
        if len(_build_user(self.sample(case)).get("attributes", ())) > _MAX_USER_ATTRIBUTES:
            fix = "Remove some, or move them under `conversation`."
            raise Invalid(f"Fin takes {_MAX_USER_ATTRIBUTES} attributes of a user. {fix}", "data")

    async def ask(self, request: Values, play: Play) -> Any:
        conversation = self._conversations.setdefault(play, _Conversation())
        self._inboxes[request["conversation_id"]] = conversation.inbox
        if self._webhook:
            await self._webhook.start()
        events = conversation.inbox.take_late_events()
        if any(event.is_final for event in events):
            conversation.is_active = False
        try:
            turn_events = await self.limited(self._exchange(request, conversation))
        except Unreadable as fault:
            raise self.error(*fault.args) from None
        conversation.is_active = not any(event.is_final for event in turn_events)
        return _record_events([*events, *turn_events], play)

    async def close(self) -> None:
        await self._connection.close()
        if self._webhook:
            await self._webhook.stop()

    async def _exchange(self, request: Values, conversation: _Conversation) -> list[FinEvent]:
        """Send the customer's message once, and wait for the end of Fin's turn."""
        url = self._url / "fin" / ("reply" if conversation.is_active else "start")
        body = dump(_build_body(request, conversation))
        [response, *_] = (await fetch(self._connection, "POST", url, self._headers, body)).items
        if not isinstance(response, dict):
            raise Unreadable("sent a response that is not a JSON object", response)
        if _has_messages(response.get("errors")):
            raise Unreadable("refused some of the case's data", response["errors"])
        if subscription_url := response.get("sse_subscription_url"):
            self._inboxes.pop(request["conversation_id"])  # or a webhook would repeat the events
            events_url = read_url(str(subscription_url), "Fin's event stream")
            subscription = subscribe_to_events(self._connection, events_url, conversation.inbox)
            task = asyncio.create_task(subscription)
            try:
                return await conversation.inbox.wait_for_turn(is_ordered=True)
            finally:
                task.cancel()
        if not self._webhook:
            raise Unreadable(
                "gave no `sse_subscription_url`, so its replies go to a webhook. "
                "Give the target `webhook: HOST:PORT`, and point Intercom's webhook there."
            )
        return await conversation.inbox.wait_for_turn(is_ordered=False)


def _read_variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise Invalid(f"the Fin target needs the variable {name}. Set it.")
    return value


def _has_messages(errors: Any) -> bool:
    return any(map(_has_messages, errors.values())) if isinstance(errors, dict) else bool(errors)


def _list_spoken_messages(messages: list[dict[str, Any]]) -> list[Message]:
    steps = read_transcript(messages)
    return [s for s in steps if isinstance(s, Message) and s.role in ("user", "assistant")]


def _get_data(request: Values) -> dict[str, Any]:
    """Return what Fin is told of the customer: the options, the other inputs and the data."""
    inputs = request["inputs"] if isinstance(request["inputs"], dict) else {}
    is_only_message = "message" not in request and len(inputs) == 1
    data = request["options"] | ({} if is_only_message else inputs) | request["data"]
    return {key: value for key, value in data.items() if key not in ("message", _REASON_ATTRIBUTE)}


def _build_user(request: Values) -> dict[str, Any]:
    data = _get_data(request)
    user: dict[str, Any] = {"id": f"greenroom-{request['conversation_id']}"}
    user |= {name: str(data[key]) for key, name in _USER_FIELDS.items() if key in data}
    attributes = {k: v for k, v in data.items() if k not in (*_USER_FIELDS, "conversation")}
    return user | ({"attributes": attributes} if attributes else {})


def _build_body(request: Values, conversation: _Conversation) -> dict[str, Any]:
    values = values_of(request)
    timestamp = conversation.create_timestamp()
    body = {
        "conversation_id": request["conversation_id"],
        "message": _build_message("user", str(values["message"]), timestamp),
        "user": _build_user(request),
    }
    if conversation.is_active:
        return body
    earlier = _list_spoken_messages(request.get("messages", [])[:-1])[-_MAX_HISTORY_MESSAGES:]
    history = [
        _build_message(
            "user" if message.role == "user" else "agent",
            message.content,
            timestamp - timedelta(seconds=len(earlier) - index),
        )
        for index, message in enumerate(earlier)
    ]
    metadata = {"history": history, "attributes": _get_data(request).get("conversation")}
    metadata = {key: value for key, value in metadata.items() if value}
    return body | ({"conversation_metadata": metadata} if metadata else {})


def _build_message(author: str, text: str, timestamp: datetime) -> dict[str, str]:
    # Fin reads a body as HTML if it can.
    body = f"<p>{html.escape(text, quote=False)}</p>" if "<" in text else text
    iso_timestamp = timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"author": author, "body": body, "timestamp": iso_timestamp}


def _record_events(events: list[FinEvent], play: Play) -> str:
    """Record the escalation among `events`, if any, and return the text of Fin's replies."""
    replies = []
    for event in events:
        if event.event_name == "fin_replied" and event.message:
            is_html = event.message.format == "html"
            replies.append(
                convert_html_to_text(event.message.body) if is_html else event.message.body
            )
        elif event.event_name != "fin_status_updated":
            play.record_unobserved(f"Fin sent an event of the unknown type '{event.event_name}'")
    # A rule's escalation is followed by a second event with a general reason.
    escalation = next((event for event in events if event.status == "escalated"), None)
    if escalation and escalation.reason:
        play.trace.steps.append(Attribute(_REASON_ATTRIBUTE, escalation.reason))
    if any(event.is_handoff for event in events):
        play.trace.steps.append(Handoff())
    return "\n\n".join(filter(None, replies))
