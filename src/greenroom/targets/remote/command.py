"""A program as the agent: one process for each request, with JSON on stdin and stdout."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import cast

from greenroom.isolation.tool_guard import GUARD_VARIABLE, MOCKED_NAMES_VARIABLE, UNGUARDED
from greenroom.project.folder import Project
from greenroom.spec.config import CommandConfig, TargetConfig
from greenroom.spec.errors import Invalid, TooLarge
from greenroom.spec.eval import Eval
from greenroom.spec.values import dump
from greenroom.targets.play import Play
from greenroom.targets.remote.protocol import ProtocolTarget
from greenroom.targets.remote.streams import Events, Unreadable, read_body
from greenroom.targets.remote.templates import Values
from greenroom.utils.command_lines import localize_path

_LOG_BYTES = 1000


class CommandTarget(ProtocolTarget):
    def __init__(
        self, command: CommandConfig, config: TargetConfig, eval: Eval, project: Project
    ) -> None:
        super().__init__(config, eval, project)
        self._folder = project.root / localize_path(command.cwd, project.root)
        words = [localize_path(str(word), self._folder) for word in command.run]
        name, *arguments = words
        self.title = f"the command {Path(name).name}"
        if not self._folder.is_dir():
            raise Invalid(f"there is no folder {command.cwd} for the command to run in.")
        self._env = dict(os.environ) | command.env
        self._env[GUARD_VARIABLE] = UNGUARDED  # its mocks come in the request
        place = name if Path(name).name == name else self._folder / name
        if not (program := shutil.which(place, path=self._env.get("PATH"))):
            fix = "Install it, or give its path and make it executable."
            raise Invalid(f"cannot find the program '{name}'. {fix}")
        self._argv = [program, *arguments]
        # Path.is_file raises for an argument that is too long to be a name.
        paths = (Path(os.path.normpath(self._folder / word)) for word in words)
        self.files = [p for p in paths if p.is_relative_to(project.root) and os.path.isfile(p)]  # noqa: PTH113
        self._running: set[_Process] = set()

    async def exchange(self, request: Values, play: Play) -> Events:
        process = _Process(dump(request) + b"\n", self.config.max_bytes)
        self._running.add(process)
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: process,
                *self._argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self._folder,
                env=self._env | {MOCKED_NAMES_VARIABLE: "\n".join(request["mocks"])},
                start_new_session=True,
            )
            status = await process.ended
        except OSError as error:
            raise Unreadable("cannot be started", error.strerror) from None
        finally:
            process.kill()
            self._running.remove(process)
        if status:
            how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
            raise Unreadable(how, bytes(process.log or process.output))
        return read_body(bytes(process.output), "application/json")

    async def close(self) -> None:
        for process in self._running:
            process.kill()


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, request: bytes, max_bytes: int) -> None:
        self.output, self.log = bytearray(), bytearray()
        self.ended: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._request, self._max_bytes = request, max_bytes
        self._transport: asyncio.SubprocessTransport | None = None
        self._open = {"stdout", "stderr", "process"}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        stdin.write(self._request)
        stdin.write_eof()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.log = (self.log + data)[-_LOG_BYTES:]
        elif not self.ended.done():
            self.output += data
            if len(self.output) > self._max_bytes:
                self.ended.set_exception(TooLarge(self._max_bytes))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._closed(("stdin", "stdout", "stderr")[fd])

    def process_exited(self) -> None:
        self._kill_group()  # a child that it left behind would hold the pipes open
        self._closed("process")

    def kill(self) -> None:
        """End the process and all that it started."""
        if not self._transport:
            return
        if "process" in self._open:
            import psutil

            with suppress(psutil.Error):  # these include any that left its group
                for child in psutil.Process(self._transport.get_pid()).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
            self._kill_group()
        self._transport.close()

    def _kill_group(self) -> None:
        assert self._transport
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def _closed(self, part: str) -> None:
        self._open.discard(part)
        if self._transport and not self._open and not self.ended.done():
            self.ended.set_result(self._transport.get_returncode())
