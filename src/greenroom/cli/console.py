"""The process's streams and its exit, kept safe from whatever a target does."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import NoReturn

import click

from greenroom.spec.controls import visible


class OutputClosedError(Exception):
    """The reader of stdout has exited. For a BrokenPipeError, click would exit with status 1."""


class Console:
    """Holds the real stdout. From here on, all that anyone else prints goes to stderr."""

    def __init__(self) -> None:
        self.mask: Callable[[str], str] = str
        self._encoding = sys.stdout.encoding
        sys.stdout.flush()
        self._out = os.fdopen(os.dup(1), "wb")
        self.colour = self._out.isatty() and not os.environ.get("NO_COLOR")
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
        os.dup2(2, 1)  # the descriptor too, for subprocesses and C libraries

    def write(self, pieces: Iterable[bytes]) -> None:
        try:
            self._out.writelines(pieces)
            self._out.flush()
        except BrokenPipeError:
            raise OutputClosedError from None

    def print(self, lines: Iterable[str]) -> None:
        shown = (self.mask(line if self.colour else click.unstyle(line)) for line in lines)
        self.write(f"{line}\n".encode(self._encoding, "backslashreplace") for line in shown)

    def complain(self, message: str) -> None:
        click.echo(f"Error: {visible(self.mask(message))}", err=True)


def leave(status: int) -> NoReturn:
    """Exit, even if a target has left a thread behind that Python would wait for."""

    def force() -> None:
        atexit._run_exitfuncs()
        os._exit(status)

    timer = threading.Timer(1, force)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)  # runs once the threads have ended, before users' own handlers
    gc.freeze()  # spares the collector a last walk through every object
    sys.exit(status)
