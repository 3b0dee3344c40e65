"""Asynchronous method calls in both directions, on the channel to a child process."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from itertools import count
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from greenroom.isolation.child_process import Channel, FrameDecoder, RemoteError, encode_frame
from greenroom.isolation.timeouts import hide_task

P = ParamSpec("P")
T = TypeVar("T")

_CALL, _NOTIFICATION, _RESULT, _ERROR = range(4)


class ConnectionLostError(Exception):
    """The peer exited before it replied."""


class Connection(Protocol):
    """Calls methods of the peer's handler object. `method` is the unbound method."""

    def call(
        self, method: Callable[Concatenate[Any, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        """Call an async method, and return its result."""

    def notify(
        self, method: Callable[Concatenate[Any, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Call a sync method without waiting. Messages arrive in the order they were sent."""


class LocalConnection:
    """A connection to a `handler` in this process."""

    def __init__(self, handler: object) -> None:
        self._handler = handler

    def call(self, method: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> Awaitable[T]:
        return cast(Awaitable[T], getattr(self._handler, method.__name__)(*args, **kwargs))

    def notify(self, method: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        getattr(self._handler, method.__name__)(*args, **kwargs)


class RpcConnection(asyncio.Protocol):
    """A connection to another process, whose calls go to `handler`.

    The messages of one event loop iteration are sent together, which saves system calls.
    """

    def __init__(self) -> None:
        self.handler: object = None
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self._unsent_frames: list[bytes] = []
        self._decoder = FrameDecoder()
        self._call_ids = count()
        self._pending_calls: dict[int, asyncio.Future[Any]] = {}
        self.handler_tasks: set[asyncio.Task[None]] = set()

    async def connect(self, channel: Channel, handler: object) -> None:
        self.handler = handler
        await self._loop.create_connection(lambda: self, sock=channel.socket)

    def call(self, method: Callable[..., Awaitable[T]], *args: Any, **kwargs: Any) -> Awaitable[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        if self.closed.done():
            future.set_exception(ConnectionLostError())
            return future
        call_id = next(self._call_ids)
        self._queue_message((_CALL, call_id, (method.__name__, args, kwargs)))
        self._pending_calls[call_id] = future
        return future

    def notify(self, method: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self._queue_message((_NOTIFICATION, 0, (method.__name__, args, kwargs)))

    def abort(self) -> None:
        """Close the connection now. Pending calls raise ConnectionLostError."""
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        for kind, call_id, payload in self._decoder.decode_messages(data):
            if kind == _CALL:
                task = self._loop.create_task(
                    self._handle_call(call_id, *payload), context=Context()
                )
                self.handler_tasks.add(hide_task(task))
                task.add_done_callback(self.handler_tasks.discard)
            elif kind == _NOTIFICATION:
                method_name, args, kwargs = payload
                getattr(self.handler, method_name)(*args, **kwargs)
            else:
                self._resolve_call(call_id, kind, payload)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
        for future in self._pending_calls.values():
            if not future.done():
                future.set_exception(ConnectionLostError())
        self._pending_calls.clear()

    def _resolve_call(self, call_id: int, kind: int, payload: Any) -> None:
        future = self._pending_calls.pop(call_id)
        if future.done():
            return
        if kind == _RESULT:
            future.set_result(payload)
        else:
            future.set_exception(payload.to_exception())

    async def _handle_call(
        self, call_id: int, method_name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        try:
            value = await getattr(self.handler, method_name)(*args, **kwargs)
            self._queue_message((_RESULT, call_id, value))
        except BaseException as error:  # every call gets a reply, or its caller would wait forever
            self._queue_message((_ERROR, call_id, RemoteError.from_exception(error)))

    def _queue_message(self, message: object) -> None:
        self._unsent_frames.append(encode_frame(message))
        if len(self._unsent_frames) == 1:
            self._loop.call_soon(self._write_frames)

    def _write_frames(self) -> None:
        frames, self._unsent_frames = self._unsent_frames, []
        if not self._transport.is_closing():
            self._transport.write(b"".join(frames))
