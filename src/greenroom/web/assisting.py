"""The assistant's two doors: the panel on the pages, and MCP over HTTP."""

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from greenroom.assistant import mcp
from greenroom.assistant.turns import Turn, begin, proceed
from greenroom.assistant.understanding import Step, understand
from greenroom.spec.errors import UsageError
from greenroom.spec.values import dump
from greenroom.web.gate import MOST_BYTES, Gate, body_of, json_response
from greenroom.web.rendering import templates


class _Message(msgspec.Struct):
    """A request, or an answer to a proposal. The page keeps the steps, and the server nothing."""

    request: str = ""
    steps: str = "[]"
    answer: str = ""


def panel(gate: Gate) -> Route:
    async def ask(request: Request) -> Response:
        workspace = await gate.enter(request, request.query_params.get("release"))
        try:
            message = msgspec.json.decode(await body_of(request), type=_Message)
            steps = msgspec.json.decode(message.steps, type=list[Step])
        except ValueError:
            raise UsageError("this form is damaged. Load the page again.") from None

        def answer() -> str:
            if message.answer == "reject":
                turn = Turn(["Rejected. Nothing was changed."])
            elif steps:
                turn = proceed(workspace, steps, approved=message.answer == "approve")
            else:
                turn = begin(workspace, understand(workspace, message.request))
            turn = msgspec.json.decode(workspace.home.secrets.dump(turn), type=Turn)
            template = templates().get_template("turn.html")
            return template.render(turn=turn, said=message.request, steps=dump(turn.steps).decode())

        return json_response({"html": await run_in_threadpool(answer)})

    return Route("/ask", ask, methods=["POST"])


class Mcp:
    """Keeps no sessions, so that every request is let in, or not, by its own token."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.manager = StreamableHTTPSessionManager(
            mcp.server(lambda context: context.request.state.workspace),  # type: ignore[union-attr]
            json_response=True,
            stateless=True,
            max_request_body_size=MOST_BYTES,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.workspace = await self._gate.enter(request)
        await self.manager.asgi_app(scope, receive, send)
