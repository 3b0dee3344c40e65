"""The two ways in which Fin delivers events: server-sent events and a webhook."""

import asyncio
import hmac
import re
from collections.abc import Mapping

from aiohttp import web
from yarl import URL

from greenroom.models.connection import Broken, Connection
from greenroom.spec.cells import from_json
from greenroom.spec.errors import Invalid, TargetError, TooLarge
from greenroom.targets.remote.fin.events import EventInbox
from greenroom.targets.remote.streams import Unreadable, read_body

_SIGNATURE_HEADER = "X-Fin-Agent-API-Webhook-Signature"
_EVENT_SEPARATOR = re.compile(rb"\r?\n\r?\n")


async def subscribe_to_events(connection: Connection, url: URL, inbox: EventInbox) -> None:
    """Add each event from `url` to `inbox`. The URL holds its own token, so none is sent."""
    try:
        headers = {"Accept": "text/event-stream"}
        async with connection.open_response("GET", url, headers, None) as response:
            if response.status != 200:
                raise Unreadable(f"answered HTTP {response.status} for its event stream.")
            buffer = b""
            async for chunk in connection.iter_chunks(response):
                *blocks, buffer = _EVENT_SEPARATOR.split(buffer + chunk)
                for block in blocks:
                    _add_events(block, inbox)
            _add_events(buffer, inbox)
    except Broken as error:
        inbox.close(Unreadable("dropped its event stream", str(error)))
    except (Unreadable, TooLarge) as error:
        inbox.close(error)
    else:
        inbox.close()


def _add_events(block: bytes, inbox: EventInbox) -> None:
    if b"data:" not in block:  # a comment that keeps the connection open
        return
    for payload in read_body(block, "text/event-stream").items:
        is_wrapped = isinstance(payload, dict) and "event_name" not in payload and "data" in payload
        inbox.add_event(from_json(payload["data"]) if is_wrapped else payload)


class WebhookReceiver:
    """Listens for signed events while a run lasts, and passes each to its conversation's inbox."""

    def __init__(self, address: str, secret: str, inboxes: Mapping[str, EventInbox]) -> None:
        host, _, port = address.rpartition(":")
        if not host or not port.isdigit():
            raise Invalid(f"`webhook` is '{address}'. Write HOST:PORT, such as 127.0.0.1:8790.")
        self._host, self._port = host.strip("[]"), int(port)
        self._secret, self._inboxes = secret.encode(), inboxes
        self._runner: web.ServerRunner | None = None
        self._start_lock = asyncio.Lock()

    async def start(self) -> None:
        async with self._start_lock:
            if self._runner:
                return
            runner = web.ServerRunner(web.Server(self._handle_request), shutdown_timeout=0.1)
            await runner.setup()
            try:
                await web.TCPSite(runner, self._host, self._port).start()
            except OSError as error:
                await runner.cleanup()
                raise TargetError(
                    f"cannot listen for Fin's webhook at {self._host}:{self._port}: "
                    f"{error.strerror}. Only one run at a time can use it."
                ) from None
            self._runner = runner

    async def stop(self) -> None:
        if self._runner:
            await self._runner.cleanup()
            self._runner = None

    async def _handle_request(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":  # Intercom validates the address with HEAD
            return web.Response()
        body = await request.read()
        expected = hmac.new(self._secret, body, "sha256").hexdigest()
        signature = request.headers.get(_SIGNATURE_HEADER, "").removeprefix("sha256=")
        payload = from_json(body.decode(errors="replace"))
        conversation_id = str(payload.get("conversation_id")) if isinstance(payload, dict) else ""
        inbox = self._inboxes.get(conversation_id)
        if not hmac.compare_digest(expected.encode(), signature.encode(errors="replace")):
            if inbox:  # only Intercom knows the random id, so the secret must be wrong
                fix = "Check the variable that `webhook_secret_env` names."
                inbox.close(Unreadable(f"sent an event whose signature does not match. {fix}"))
            return web.Response(status=401)
        if inbox:
            inbox.add_event(payload)
        return web.Response()
