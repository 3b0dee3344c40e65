"""The connections to an agent's MCP servers, which the cases of an eval share."""

import asyncio
from collections.abc import Iterable
from contextvars import Context
from typing import Any

from greenroom.spec.errors import TargetError, describe


class _Connection:
    """Owns a task, because a server must be cleaned up in the task that connected it."""

    def __init__(self, server: Any) -> None:
        self.error: BaseException | None = None
        self.is_attempted = asyncio.Event()
        # The empty context keeps the task from belonging to the case that started it.
        self.task = asyncio.create_task(self._hold_connection(server), context=Context())

    async def _hold_connection(self, server: Any) -> None:
        try:
            await server.connect()
        except BaseException as error:
            self.error = error
            return
        finally:
            self.is_attempted.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            self.task.uncancel()
            await server.cleanup()


class ServerPool:
    def __init__(self) -> None:
        self._connections: dict[int, _Connection] = {}  # by the id() of the server

    async def connect_servers(self, servers: Iterable[Any]) -> None:
        """Connect those of `servers` that are not connected. Raises TargetError if one fails."""
        for server in servers:
            connection = self._connections.get(id(server))
            if connection is None or connection.error:
                if getattr(server, "session", None) is not None:
                    continue  # the user's code owns this connection
                connection = self._connections[id(server)] = _Connection(server)
            await connection.is_attempted.wait()
            if error := connection.error:
                while isinstance(error, BaseExceptionGroup):
                    error = error.exceptions[0]
                raise TargetError(
                    f"cannot connect to the MCP server '{server.name}': {describe(error)}"
                )

    async def close(self) -> None:
        tasks = [connection.task for connection in self._connections.values()]
        self._connections.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
