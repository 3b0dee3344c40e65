"""What every request passes first: the right host and origin, a bounded size, and who is asking."""

import hmac
import secrets
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from greenroom.spec.errors import Forbidden, GreenroomError, OverQuota, UsageError
from greenroom.spec.people import OWNER, Caller
from greenroom.spec.values import dump
from greenroom.utils.redaction import Secrets
from greenroom.workspace.base import Workspace
from greenroom.workspace.team import accounts

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MOST_BYTES = 32 * 2**20
MOST_A_MINUTE = 12_000  # requests of one account
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Refusal(GreenroomError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_of(error: GreenroomError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, OverQuota):
        return 429
    return 403 if isinstance(error, Forbidden) else 400 if isinstance(error, UsageError) else 503


def json_response(data: object, status: int = 200) -> Response:
    body = data if isinstance(data, bytes) else dump(data)
    return Response(body, status, media_type="application/json")


class Gate:
    def __init__(self, workspace: Workspace, port: int, is_local: bool, url: str | None) -> None:
        self.workspace = workspace
        # A proxy makes strangers look local, so behind one only accounts get in.
        self.link_token = f"gr_{secrets.token_urlsafe(32)}" if is_local and not url else None
        self.cookie = f"greenroom_{port}"  # browsers share cookies between a host's ports
        self.is_https = (url or "").startswith("https:")
        self.attempts = Attempts()
        self._minute, self._requests = 0.0, Counter[str]()
        self._public = urlsplit(url).netloc.lower() if url else None
        self._checks_host = is_local or bool(url)

    async def guard(
        self, request: Request, handle: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        try:
            self._vet_address(request)
            response = await handle(request)
        except GreenroomError as error:
            response = json_response({"error": self.told(error)}, status_of(error))
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def told(self, error: GreenroomError) -> str:
        try:
            return self.workspace.view().home.secrets.mask(str(error))
        except UsageError:  # the settings are what is broken
            return Secrets().mask(str(error))

    async def enter(self, request: Request, release: str | None = None) -> Workspace:
        """Return the workspace as the caller may see it."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = request.cookies.get(self.cookie, "")
            # A browser sends its cookie for any site. Only our own pages know this value.
            proof = request.headers.get("x-csrf-token", "")
            if token and request.method != "GET" and not _same(proof, csrf_token(token)):
                raise Refusal(403, "this page is out of date. Load it again.")
        if not (caller := await run_in_threadpool(self.holder, token.strip())):
            raise Refusal(401, "log in, or send a token as `Authorization: Bearer …`.")
        self._count(caller.name)
        return await run_in_threadpool(self.workspace.view, release or None, caller)

    def holder(self, token: str) -> Caller | None:
        if self.link_token and _same(token, self.link_token):
            return OWNER
        return accounts(self.workspace).holder(token) if token else None

    def _count(self, name: str) -> None:
        if (minute := time.monotonic() // 60) != self._minute:
            self._minute, self._requests = minute, Counter()
        self._requests[name] += 1
        if self._requests[name] > MOST_A_MINUTE:
            raise Refusal(429, f"that is over {MOST_A_MINUTE:,} requests in a minute. Slow down.")

    def _vet_address(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        name = host.removesuffix(f":{host.rpartition(':')[2]}" if not host.endswith("]") else "")
        # Otherwise a site whose name was pointed at this machine would count as our own.
        if self._checks_host and host != self._public and name.strip("[]") not in LOOPBACK:
            raise Refusal(400, "this server does not answer to that name. Start it with --url.")
        origin = request.headers.get("origin")
        if origin and origin.lower().partition("://")[2] not in (host, self._public):
            raise Refusal(403, "requests from other sites are refused.")


async def body_of(request: Request, most: int = MOST_BYTES) -> bytes:
    too_large = Refusal(413, f"a request may be {most / 2**20:g} MB at most.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > most:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > most:
            raise too_large
    return bytes(body)


def csrf_token(token: str) -> str:
    return hmac.new(token.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode())


class Attempts:
    """Allows five failed log-ins in five minutes for a name, and twenty for an address."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, str, str]] = deque()

    def begin(self, name: str, address: str) -> None:
        """Count an attempt before it is checked, so that many at once gain nothing."""
        now = time.monotonic()
        while self._recent and self._recent[0][0] < now - 300:
            self._recent.popleft()
        by_name = sum(other == name for _, other, _ in self._recent)
        by_address = sum(other == address for _, _, other in self._recent)
        if by_name >= 5 or by_address >= 20:
            raise Refusal(429, "too many attempts. Wait five minutes.")
        self._recent.append((now, name, address))

    def succeed(self, name: str) -> None:
        self._recent = deque(entry for entry in self._recent if entry[1] != name)
