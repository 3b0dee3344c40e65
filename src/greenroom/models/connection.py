"""HTTP to one server. Each request is sent once, and its reply is read up to a cap."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from greenroom.spec.errors import GreenroomError, TooLarge, UsageError


class Broken(GreenroomError):
    """No whole reply came. The message gives the reason, and never the address."""


def read_url(text: str, owner: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(f"the address of {owner} must start with http:// or https://.")
    return url


class Connection:
    def __init__(self, server: URL, timeout: float | None, max_bytes: int) -> None:
        # Looked up once: aiohttp's own lookup costs a thread and a file read for each request.
        self._proxy = None if proxy_bypass(server.host or "") else getproxies().get(server.scheme)
        self._timeout, self._max_bytes = timeout, max_bytes
        self._session: aiohttp.ClientSession | None = None

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Return the reply and its body, or raise TimeoutError, TooLarge or Broken."""
        body = bytearray()
        async with self.open_response(method, url, headers, data) as reply:
            async for chunk in self.iter_chunks(reply):
                body += chunk
        return reply, bytes(body)

    @asynccontextmanager
    async def open_response(
        self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield the response before its body has been read."""
        self._session = self._session or aiohttp.ClientSession(
            headers={"Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=self._timeout),
            # Servers drop idle connections after a few seconds, and a request would go with one.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._proxy,
            middlewares=[_only_once],
        )
        try:
            # A redirect would take the key and the data to a host that nobody named.
            async with self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False
            ) as response:
                yield response
        except TimeoutError:
            raise
        except (aiohttp.ClientError, ValueError) as error:
            raise _broken(error) from None

    async def iter_chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """Yield the body of `response` as it arrives. Raises TooLarge beyond `max_bytes`."""
        byte_count = 0
        async for chunk in response.content.iter_any():
            byte_count += len(chunk)
            if byte_count > self._max_bytes:
                raise TooLarge(self._max_bytes)
            yield chunk

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Keep aiohttp from sending a GET or PUT again when its connection drops."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _broken(error) from None


def _broken(error: Exception) -> Broken:
    return Broken(getattr(error, "strerror", None) or type(error).__name__)
