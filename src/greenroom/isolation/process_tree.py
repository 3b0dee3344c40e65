"""Terminate a child process together with the processes that it started."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

# Descendants inherit this variable, so they can be found after their parent has died.
PROCESS_TREE_VARIABLE = "GREENROOM_PROCESS_TREE"
_PR_SET_CHILD_SUBREAPER = 36


def kill_process_tree(pid: int, tree_id: str | None) -> None:
    """Kill the process group that `pid` leads.

    With `tree_id`, also kill descendants that have left the group: those that `pid` is still an
    ancestor of, and orphans that have `tree_id` in their environment.
    """
    if tree_id:
        _signal_group(pid, getattr(signal, "SIGSTOP", 0))  # so that it starts no more processes
        kill_descendants(pid)
        _kill_orphans(pid, tree_id)
    _signal_group(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def kill_descendants(pid: int) -> None:
    """Kill every process that `pid` is an ancestor of."""
    import psutil

    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def has_child_processes() -> bool:
    """Return whether this process may have children. It is cheaper than importing psutil."""
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def adopt_orphans() -> None:
    """On Linux, become the parent of each descendant whose own parent exits."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def exit_with_parent(lifeline: socket.socket) -> None:
    """Kill this process group when the other end of `lifeline` closes."""
    if sys.platform == "linux":
        import fcntl

        # The kernel sends this signal, so it works while user code holds the GIL.
        descriptor = lifeline.detach()
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    else:
        threading.Thread(target=_wait_for_parent_exit, args=[lifeline], daemon=True).start()


def _wait_for_parent_exit(lifeline: socket.socket) -> None:
    lifeline.setblocking(True)
    with suppress(ConnectionError):
        lifeline.recv(1)
    kill_process_tree(os.getpid(), None)


def _kill_orphans(root_pid: int, tree_id: str) -> None:
    import psutil

    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if pid != root_pid and process.environ().get(PROCESS_TREE_VARIABLE) == tree_id:
                process.kill()


def _signal_group(pid: int, signal_number: int) -> None:
    if not signal_number:
        return
    try:
        os.killpg(pid, signal_number)
    except (AttributeError, OSError):  # Windows, or a fork that has not called setsid yet
        with suppress(OSError):
            os.kill(pid, signal_number)
