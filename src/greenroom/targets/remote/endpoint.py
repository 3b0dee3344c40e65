"""One request to an agent over HTTP."""

from collections.abc import Mapping

from yarl import URL

from greenroom.models.connection import Broken, Connection
from greenroom.targets.remote.streams import Events, Unreadable, read_body


async def fetch(
    connection: Connection, method: str, url: URL, headers: Mapping[str, str], data: bytes | None
) -> Events:
    trimmed = {name: value.strip() for name, value in headers.items()}
    try:
        reply, body = await connection.send(method, url, trimmed, data)
    except Broken as error:
        raise Unreadable("gave no whole reply, and was not asked again", str(error)) from None
    if reply.status >= 300:
        note = ", a redirect, which is never followed" if reply.status < 400 else ""
        raise Unreadable(f"answered HTTP {reply.status}{note}", body)
    return read_body(body, reply.content_type, reply.charset)
