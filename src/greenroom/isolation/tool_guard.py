"""Detect, in any process, that a decorated function was called on behalf of a run.

A process that runs cases holds a lock on a guard file named after its pid. Its descendants find
the file through the environment or, if that was replaced, through their ancestors' pids. They
append each refused call to it, so the run learns of a refusal that the target catches.

Production code imports this module, so it imports very little.
"""

# ruff: noqa: PTH103, PTH108, PTH123, PTH208

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from greenroom.isolation.shared import shared
from greenroom.spec.errors import UsageError

# The path of the guard file, or UNGUARDED for a process that applies mocks by itself.
GUARD_VARIABLE = "GREENROOM_RUN_IN_PROGRESS"
UNGUARDED = "off"
# In such a process: the names that its request mocks, one on each line.
MOCKED_NAMES_VARIABLE = "GREENROOM_MOCKED_NAMES"


@cache
def _get_guard_directory() -> str:
    """Return a path that does not depend on the environment, where the platform allows that."""
    if sys.platform == "win32":
        return f"{os.environ.get('TEMP', '.')}/greenroom-guards"
    # Not tempfile.gettempdir, which raises in production on a read-only file system.
    parent = "/tmp" if os.access("/tmp", os.W_OK) else os.environ.get("TMPDIR", "/tmp")
    return f"{parent}/greenroom-guards-{os.getuid()}"


def get_guard_path(pid: int) -> str:
    return f"{_get_guard_directory()}/{pid}"


@shared
def guard_process_tree() -> Iterator[None]:
    """Make `find_guard` succeed in this process and all of its descendants."""
    directory, path = _get_guard_directory(), get_guard_path(os.getpid())
    previous_value = os.environ.get(GUARD_VARIABLE)
    try:
        os.makedirs(directory, mode=0o700, exist_ok=True)
        if not _is_owned(directory):
            raise UsageError(f"{directory} belongs to another user. Remove it.")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    except OSError as error:
        raise UsageError(f"cannot write to {directory}: {error.strerror}. Allow that.") from None
    try:
        _try_lock(descriptor, is_exclusive=True)
        os.environ[GUARD_VARIABLE] = path
        yield
    finally:
        os.environ.pop(GUARD_VARIABLE, None)
        if previous_value is not None:
            os.environ[GUARD_VARIABLE] = previous_value
        os.close(descriptor)
        remove_guard(os.getpid())


def remove_guard(pid: int) -> None:
    with suppress(OSError):
        os.unlink(get_guard_path(pid))


def find_guard() -> str | None:
    """Return the path of the guard file of the run that this process belongs to, if any."""
    path = os.environ.get(GUARD_VARIABLE)
    if path is not None:
        return None if path == UNGUARDED else path
    directory = _get_guard_directory()
    try:
        guarded_pids = os.listdir(directory)
    except OSError:
        return None
    if guarded_pids:
        for pid in _list_ancestor_pids(os.getpid()):
            if str(pid) in guarded_pids and _is_owned(directory) and _is_active(pid):
                return get_guard_path(pid)
    return None


def is_mocked_by_request(name: str) -> bool:
    """Return whether this process is a command target whose request mocks `name`."""
    return name in os.environ.get(MOCKED_NAMES_VARIABLE, "").splitlines()


def record_refusal(guard_path: str, message: str) -> None:
    with suppress(OSError):  # the run has ended
        descriptor = os.open(guard_path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, message.encode(errors="replace") + b"\n")
        finally:
            os.close(descriptor)


@cache
def _list_ancestor_pids(pid: int) -> list[int]:
    """Return `pid`, its ancestors, nearest first, and the leader of its session."""
    import psutil

    pids = [pid]
    with suppress(psutil.Error):
        for ancestor in psutil.Process(pid).parents():
            with suppress(psutil.Error):
                if ancestor.environ().get(GUARD_VARIABLE) == UNGUARDED:
                    return pids
            pids.append(ancestor.pid)
    if sys.platform != "win32":
        pids.append(os.getsid(0))  # an orphan has lost its ancestors, but not its session
    return pids


def _is_active(pid: int) -> bool:
    """Return whether the guard is locked. A killed run leaves its file, and pids are reused."""
    with suppress(OSError), open(get_guard_path(pid), "rb") as file:
        return not _try_lock(file.fileno(), is_exclusive=False)
    return False


def _try_lock(descriptor: int, *, is_exclusive: bool) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _is_owned(directory: str) -> bool:
    return sys.platform == "win32" or os.lstat(directory).st_uid == os.getuid()
