"""`greenroom serve`."""

import signal
import socket
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.routing import Route

from greenroom.spec.errors import UsageError
from greenroom.web import assisting, entry, pages, rest
from greenroom.web.gate import LOOPBACK, Gate
from greenroom.worker import embedded_worker
from greenroom.workspace.base import Workspace
from greenroom.workspace.team import list_users


def application(gate: Gate) -> Starlette:
    mcp = assisting.Mcp(gate)
    assistant = assisting.panel(gate), Route("/mcp", mcp, methods=["POST"])
    return Starlette(
        routes=[*rest.routes(gate), *entry.routes(gate), *assistant, *pages.routes(gate)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=gate.guard)],
        lifespan=lambda _: mcp.manager.run(),
    )


def serve(
    workspace: Workspace,
    announce: Callable[[str], None],
    host: str,
    port: int,
    url: str | None,
    worker: bool,
) -> None:
    workspace.served, is_local = True, host in LOOPBACK
    if url and not url.startswith(("http://", "https://")):
        raise UsageError("--url must start with https:// or http://.")
    if not list_users(workspace) and (url or not is_local):
        raise UsageError(
            "others could reach this server, and it has no accounts. "
            "Make one first: greenroom user add NAME --role publish --password"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}. Try --port.") from None
    # Accepted sockets inherit this. Without it a reply's second packet waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    gate = Gate(workspace, port, is_local, url)
    address = url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
    # With no access log, since the link's token would be in it.
    settings = uvicorn.Config(
        application(gate),
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn passes it on when it is done
    with (
        listener,
        embedded_worker(workspace) if worker else nullcontext(),
        suppress(KeyboardInterrupt),
    ):
        announce(f"{address}/?token={gate.link_token}" if gate.link_token else address)
        uvicorn.Server(settings).run([listener])
