"""Ways in: the printed link, a password, and an exporter's spans."""

from functools import partial

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from greenroom.spec.errors import UsageError
from greenroom.web.gate import Gate, Refusal, body_of, json_response
from greenroom.web.otlp_receiver import receive_traces
from greenroom.workspace import team


class _Credentials(msgspec.Struct):
    name: str
    password: str


def remember(gate: Gate, response: Response, token: str) -> Response:
    response.set_cookie(
        gate.cookie, token, team.LOG_IN_SECONDS, httponly=True, secure=gate.is_https, samesite="lax"
    )
    return response


async def follow_link(gate: Gate, request: Request) -> Response | None:
    """Trade the token in the printed link for a cookie, which takes it out of the address bar."""
    if (token := request.query_params.get("token")) is None:
        return None
    if await run_in_threadpool(gate.holder, token) is None:
        raise Refusal(401, "this link is out of date. Use the one that `greenroom serve` printed.")
    return remember(gate, RedirectResponse("/", 303), token)


def routes(gate: Gate) -> list[Route]:
    async def log_in(request: Request) -> Response:
        try:
            given = msgspec.json.decode(await body_of(request, 2**14), type=_Credentials)
        except ValueError:
            raise UsageError('send {"name": …, "password": …} as JSON.') from None
        gate.attempts.begin(given.name, request.client.host if request.client else "")
        token = await run_in_threadpool(team.log_in, gate.workspace, given.name, given.password)
        if token is None:
            raise Refusal(401, "the name or the password is wrong.")
        gate.attempts.succeed(given.name)
        return remember(gate, json_response({}), token)

    async def log_out(request: Request) -> Response:
        workspace = await gate.enter(request)
        await run_in_threadpool(team.log_out, workspace, request.cookies.get(gate.cookie, ""))
        (response := json_response({})).delete_cookie(gate.cookie)
        return response

    return [
        Route("/login", log_in, methods=["POST"]),
        Route("/logout", log_out, methods=["POST"]),
        Route("/v1/traces", partial(receive_traces, gate), methods=["POST"]),
    ]
