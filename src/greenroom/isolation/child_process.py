"""Start a function in a child process and exchange messages with it.

Every child process of Greenroom uses this protocol: length-prefixed pickle frames on a socket
pair. Each child leads its own session, so Ctrl-C in a terminal reaches only the parent.
"""

import gc
import os
import pickle
import pkgutil
import signal
import socket
import struct
import subprocess
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar, cast
from weakref import WeakSet

from greenroom.isolation.process_tree import (
    PROCESS_TREE_VARIABLE,
    exit_with_parent,
    kill_process_tree,
)
from greenroom.spec.errors import ChildExitError, GreenroomError, InternalError, UsageError

T = TypeVar("T")
StartMethod = Literal["fork", "spawn"]

START_METHOD_VARIABLE = "GREENROOM_START_METHOD"
_FRAME_HEADER = struct.Struct("!Q")
_READ_SIZE_BYTES = 2**18
_INTERNAL_ERROR_STATUS = 70
_SPAWN_CODE = (
    f"import sys; sys.path[:] = sys.argv[4:]; from {__name__} import run_spawned; run_spawned()"
)

# A forked process closes these. Otherwise its copies would hide the death of either peer.
_open_sockets: WeakSet[socket.socket] = WeakSet()


def get_start_method() -> StartMethod:
    """Return the value of GREENROOM_START_METHOD, or else `fork` on Linux and `spawn` elsewhere."""
    default = "fork" if sys.platform == "linux" else "spawn"
    method = os.environ.get(START_METHOD_VARIABLE) or default
    supported = ("fork", "spawn") if hasattr(os, "fork") else ("spawn",)
    if method not in supported:
        raise UsageError(
            f"{START_METHOD_VARIABLE} is '{method}'. Set it to {' or '.join(supported)}."
        )
    return cast(StartMethod, method)


def encode_frame(message: object) -> bytes:
    try:
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    except RecursionError:
        # pickle takes two frames for each level of a value that the JSON decoder took one for.
        recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(3 * recursion_limit)
        try:
            payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        finally:
            sys.setrecursionlimit(recursion_limit)
    return _FRAME_HEADER.pack(len(payload)) + payload


class FrameDecoder:
    """Reassembles messages from a byte stream."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def decode_messages(self, data: bytes) -> list[Any]:
        """Append `data` to the stream, and return the messages that it completes."""
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= _FRAME_HEADER.size:
            end = _FRAME_HEADER.size + _FRAME_HEADER.unpack_from(buffer)[0]
            if len(buffer) < end:
                break
            messages.append(pickle.loads(buffer[_FRAME_HEADER.size : end]))
            del buffer[:end]
        return messages


class RemoteError(NamedTuple):
    """An exception in a form that crosses a process boundary with its class and attributes."""

    error_class: type[GreenroomError]
    message: str
    attributes: dict[str, Any]

    @classmethod
    def from_exception(cls, error: BaseException) -> "RemoteError":
        """Convert `error`. An exception that is not Greenroom's own becomes an InternalError."""
        if isinstance(error, GreenroomError) and type(error).__module__.startswith("greenroom."):
            return cls(type(error), str(error), vars(error))
        return cls(InternalError, str(InternalError.from_exception(error)), {})

    def to_exception(self) -> GreenroomError:
        error = self.error_class.__new__(self.error_class, self.message)
        vars(error).update(self.attributes)
        return error


class Channel:
    """One end of the connection, with blocking methods. `rpc.RpcConnection` is the async form."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._decoder = FrameDecoder()
        self._received: deque[Any] = deque()
        connection.setblocking(True)  # overrides socket.setdefaulttimeout
        _open_sockets.add(connection)

    def send_message(self, message: object) -> None:
        """Send `message`, unless the peer has exited, which `receive_message` reports."""
        with suppress(ConnectionError):
            self.socket.sendall(encode_frame(message))

    def receive_message(self) -> Any:
        """Return the next message. Raises EOFError if the peer has closed its end."""
        while not self._received:
            data = b""
            with suppress(ConnectionError):
                data = self.socket.recv(_READ_SIZE_BYTES)
            if not data:
                raise EOFError
            self._received.extend(self._decoder.decode_messages(data))
        return self._received.popleft()

    def close_sending(self) -> None:
        """Make the peer's next `receive_message` raise EOFError."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)


class ChildProcess:
    """A process that runs `entry_point(channel)`, which is named as `module:function`.

    With `exits_with_parent`, the child's process group is killed if this process dies. With
    `is_silent`, a spawned child prints nothing.
    """

    def __init__(
        self,
        entry_point: str,
        start_method: StartMethod,
        *,
        exits_with_parent: bool = True,
        is_silent: bool = False,
    ) -> None:
        parent_socket, child_socket = socket.socketpair()
        self._lifeline, child_lifeline = socket.socketpair()
        _open_sockets.add(self._lifeline)
        self.channel = Channel(parent_socket)
        self._tree_id = os.urandom(8).hex()
        self._exit_status: int | None = None
        self._popen: subprocess.Popen[bytes] | None = None
        with child_socket, child_lifeline:
            lifeline = child_lifeline if exits_with_parent else None
            if start_method == "fork":
                self.pid = self._fork(entry_point, child_socket, lifeline)
            else:
                self._popen = self._spawn(entry_point, child_socket, lifeline, is_silent)
                self.pid = self._popen.pid

    def poll(self) -> int | None:
        """Return the exit status, or None while the process runs. A signal is negative."""
        return self._popen.poll() if self._popen else self._reap(os.WNOHANG)

    def wait(self, timeout_seconds: float | None = None) -> int:
        """Wait for the exit status. Only a spawned process supports `timeout_seconds`."""
        return self._popen.wait(timeout_seconds) if self._popen else self._reap(0) or 0

    def kill(self, *, includes_detached: bool = True) -> None:
        """Kill the process group. `includes_detached` adds descendants that have left it."""
        kill_process_tree(self.pid, self._tree_id if includes_detached else None)

    def close(self) -> None:
        """Release the sockets. A child that exits with its parent is killed by this."""
        self.channel.socket.close()
        self._lifeline.close()

    def _reap(self, flags: int) -> int | None:
        if self._exit_status is None:
            try:
                pid, wait_status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # the application ignores SIGCHLD, so the status is lost
                pid, wait_status = self.pid, 0
            if pid:
                self._exit_status = os.waitstatus_to_exitcode(wait_status)
        return self._exit_status

    def _fork(
        self, entry_point: str, connection: socket.socket, lifeline: socket.socket | None
    ) -> int:
        _flush_standard_streams()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, from Python 3.12
            pid = os.fork()
        if pid:
            return pid
        try:
            gc.freeze()  # collecting the parent's garbage would close its database connections
            os.setsid()
            signal.set_wakeup_fd(-1)
            os.environ[PROCESS_TREE_VARIABLE] = self._tree_id
            Context().run(_run_entry_point, entry_point, connection, lifeline)
        finally:
            os._exit(_INTERNAL_ERROR_STATUS)

    def _spawn(
        self,
        entry_point: str,
        connection: socket.socket,
        lifeline: socket.socket | None,
        is_silent: bool,
    ) -> subprocess.Popen[bytes]:
        descriptors = [end.fileno() for end in (connection, lifeline) if end]
        options: dict[str, Any] = {"pass_fds": descriptors, "start_new_session": True}
        if sys.platform == "win32":
            for descriptor in descriptors:
                os.set_handle_inheritable(descriptor, True)
            options = {
                "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": descriptors}),
                "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
            }
        if is_silent:
            options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        arguments = [entry_point, connection.fileno(), lifeline.fileno() if lifeline else ""]
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _SPAWN_CODE, *map(str, [*arguments, *sys.path])],
            stdin=subprocess.DEVNULL,
            env=os.environ | {PROCESS_TREE_VARIABLE: self._tree_id},
            **options,
        )


def describe_exit(exit_status: int) -> str:
    """Return a predicate such as "exited with status 0" or "was killed by SIGSEGV"."""
    if exit_status >= 0:
        return f"exited with status {exit_status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-exit_status, f'signal {-exit_status}')}"


def call_in_child(
    function: Callable[..., T], *arguments: object, start_method: StartMethod, timeout_seconds: int
) -> T:
    """Return `function(*arguments)` from a new process, or raise the error that it raised.

    Raises ChildExitError if the process exits without a reply, or exceeds `timeout_seconds`.
    """
    child = ChildProcess(f"{__name__}:serve_call", start_method)
    reply = None
    try:
        child.channel.socket.settimeout(timeout_seconds)
        child.channel.send_message((function, arguments))
        with suppress(EOFError):
            reply = child.channel.receive_message()
    except TimeoutError:
        raise ChildExitError(f"the project's code took more than {timeout_seconds} s.") from None
    finally:
        # Only the group: the function may have started a worker, which must go on.
        child.kill(includes_detached=reply is None)
        exit_status = child.wait()
        child.close()
    if reply is None:
        raise ChildExitError(
            f"the process that loaded the project's code {describe_exit(exit_status)}."
        )
    value, error = reply
    if error:
        raise error.to_exception()
    return cast(T, value)


def serve_call(channel: Channel) -> None:
    """Entry point of the process that `call_in_child` starts."""
    os.dup2(2, 1)  # the parent's stdout may carry a protocol, so user code prints to stderr
    function, arguments = channel.receive_message()
    reply: tuple[object, RemoteError | None]
    try:
        reply = function(*arguments), None
    except Exception as error:
        reply = None, RemoteError.from_exception(error)
    _flush_standard_streams()
    channel.send_message(reply)


def run_spawned() -> NoReturn:
    """The main function of a spawned child."""
    entry_point, connection_descriptor, lifeline_descriptor = sys.argv[1:4]
    del sys.argv[1:]
    sockets = [
        socket.socket(fileno=int(descriptor)) if descriptor else None
        for descriptor in (connection_descriptor, lifeline_descriptor)
    ]
    for end in filter(None, sockets):
        end.set_inheritable(False)
    assert sockets[0]
    gc.set_threshold(100_000, 20, 20)  # imports create many objects and no garbage
    _run_entry_point(entry_point, sockets[0], sockets[1])


def _run_entry_point(
    entry_point: str, connection: socket.socket, lifeline: socket.socket | None
) -> NoReturn:
    """Call `entry_point`, then exit without waiting for threads that it has left running."""
    exit_status = 0
    try:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_DFL)
        if lifeline:
            exit_with_parent(lifeline)
        exit_status = pkgutil.resolve_name(entry_point)(Channel(connection)) or 0
    except BaseException:
        traceback.print_exc()
        exit_status = _INTERNAL_ERROR_STATUS
    finally:
        _flush_standard_streams()
        os._exit(exit_status)


def _flush_standard_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _close_inherited_sockets() -> None:
    for connection in list(_open_sockets):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)
