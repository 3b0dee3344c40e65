"""The process that plays background runs. It never imports the user's code: its children do."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from greenroom.workspace.base import Workspace


@contextmanager
def embedded_worker(workspace: "Workspace", concurrency: int | None = None) -> Iterator[None]:
    """Run a worker on a thread of this process. There can be one at a time."""
    from greenroom.worker.service import Service

    with Service(workspace, concurrency) as service:
        thread = threading.Thread(target=service.serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            service.closing.set()
            thread.join()
