"""A stand-in for Fin's Agent API. Its schemas restate Intercom's OpenAPI description, 2.16."""

import hmac
import json
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema

TOKEN = "stand-in-access-token-1234"
WEBHOOK_SECRET = "stand-in-webhook-secret-5678"
_TEXT = {"type": "string"}


def _build_object_schema(required, **optional):
    properties = required | optional
    return {"required": list(required), "properties": properties, "additionalProperties": False}


def _build_message_schema(authors):
    timestamp = {"pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$"}
    return _build_object_schema(
        {"author": {"enum": authors}, "body": _TEXT, "timestamp": timestamp}
    )


_REQUIRED = {
    "conversation_id": _TEXT,
    "message": _build_message_schema(["user"]),
    "user": _build_object_schema(
        {"id": _TEXT}, name=_TEXT, email=_TEXT, attributes={"type": "object", "maxProperties": 10}
    ),
}
_METADATA = _build_object_schema(
    {},
    history={"maxItems": 10, "items": _build_message_schema(["user", "agent"])},
    attributes={"type": "object", "maxProperties": 20},
)
_SCHEMAS = {
    "/fin/start": _build_object_schema(_REQUIRED, conversation_metadata=_METADATA),
    "/fin/reply": _build_object_schema(_REQUIRED),
}


def build_reply(body):
    message = {"author": "fin", "body": body}
    return {"event_name": "fin_replied", "status": "replying", "message": message}


def build_status(status, **fields):
    return {"event_name": "fin_status_updated", "status": status, **fields}


class FinStandIn(ThreadingHTTPServer):
    """Answers each message with the events in `script[message]`, by SSE or to `webhook_url`."""

    daemon_threads = True

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.streams = script, [], []
        self.webhook_url, self.offers_sse, self.stream_headers = None, True, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def deliver_webhooks(self, events):
        # Out of order, and each twice, as a webhook's deliveries can be.
        for event in [*reversed(events), *events]:
            body = json.dumps(event).encode()
            signature = hmac.new(WEBHOOK_SECRET.encode(), body, "sha256").hexdigest()
            headers = {"X-Fin-Agent-API-Webhook-Signature": signature}
            with suppress(urllib.error.URLError, ConnectionError):
                urllib.request.urlopen(
                    urllib.request.Request(self.webhook_url, body, headers)
                ).close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_json(self, status, value):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_json(401, {"type": "error.list", "errors": [{"code": "unauthorized"}]})
        try:
            jsonschema.validate(request, _SCHEMAS[self.path])
        except jsonschema.ValidationError as error:
            return self.send_json(422, {"errors": {"base": error.message}})
        server.requests.append((self.path, request))
        ids = {"conversation_id": request["conversation_id"], "user_id": request["user"]["id"]}
        now = datetime.now(UTC)
        events = [
            event | ids | {"created_at_ms": (now + timedelta(milliseconds=index)).isoformat()}
            for index, event in enumerate(server.script[request["message"]["body"]])
        ]
        response = ids | {"status": "thinking"}
        if "undefined" in request["user"].get("attributes", ()):
            response["errors"] = {"user": {"attributes": {"undefined": "does not exist"}}}
        if server.webhook_url:
            threading.Thread(target=server.deliver_webhooks, args=[events], daemon=True).start()
        elif server.offers_sse:
            response["sse_subscription_url"] = f"{server.url}/events/{id(events)}"
            server.streams.append(events)
        return self.send_json(200, response)

    def do_GET(self):
        self.server.stream_headers.append(dict(self.headers))
        events = next(e for e in self.server.streams if self.path == f"/events/{id(e)}")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b": keep-alive\n\n")
        for event in events:
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        if events[-1]["event_name"] == "fin_status_updated":
            time.sleep(3)  # Fin need not close the stream when a turn ends
