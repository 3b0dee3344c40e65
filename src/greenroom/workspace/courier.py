"""A process that sends notifications, so that no run waits for one and no target sees one.

It empties the outbox for each message that it receives, and may outlive its parent.
"""

import atexit
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from greenroom.isolation.child_process import Channel, ChildProcess

_EXIT_TIMEOUT_SECONDS = 5  # how long an exit waits for deliveries, since CI may end the process
_INTERRUPTED_EXIT_TIMEOUT_SECONDS = 0.5


class _DeliveryProcess:
    def __init__(self) -> None:
        self._process: ChildProcess | None = None
        self._environment: dict[str, str] = {}
        self._lock = threading.Lock()
        self._exit_timeout_seconds: float = _EXIT_TIMEOUT_SECONDS
        atexit.register(self._wait_at_exit)

    def trigger_delivery(self, root: Path) -> None:
        """Have the process send what is in the outbox of the project at `root`."""
        with self._lock:
            process = self._process
            if not process or process.poll() is not None or self._environment != os.environ:
                if process:
                    process.close()
                entry_point = f"{__name__}:{deliver_on_request.__name__}"
                process = ChildProcess(
                    entry_point, "spawn", exits_with_parent=False, is_silent=True
                )
                threading.Thread(target=process.wait, daemon=True).start()
                self._process, self._environment = process, dict(os.environ)
            process.channel.send_message(root)

    def shorten_exit(self) -> None:
        """Wait only briefly at exit, because the command was interrupted."""
        self._exit_timeout_seconds = _INTERRUPTED_EXIT_TIMEOUT_SECONDS

    def _wait_at_exit(self) -> None:
        if self._process:
            self._process.close()
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                if self._process.wait(self._exit_timeout_seconds):
                    print("A notification failed. See `greenroom notifications`.", file=sys.stderr)


delivery_process = _DeliveryProcess()


def deliver_on_request(channel: Channel) -> int:
    """Entry point of the delivery process. Returns 1 if any attempt failed, and otherwise 0."""
    from greenroom.workspace.base import Workspace
    from greenroom.workspace.delivery import deliver

    has_failed = False
    with suppress(EOFError):
        while True:
            with Workspace(channel.receive_message(), served=True) as workspace:
                has_failed |= any(attempt.fault for attempt in deliver(workspace.view()))
    return int(has_failed)
