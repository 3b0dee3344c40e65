"""Operations on stored traces."""

from collections.abc import Iterator
from itertools import islice

from greenroom.spec.recording import Recording
from greenroom.store.archive import Stored, decode_recording
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation

__all__ = ["Stored", "decode_recording", "get_trace", "trace_bodies"]


@operation("view")
def get_trace(workspace: Workspace, name: str) -> Recording:
    """Return the stored trace whose id starts with `name`, or for `last` the newest."""
    return workspace.archive.get(name)


def trace_bodies(
    workspace: Workspace, source: str | None = None, limit: int | None = None
) -> Iterator[bytes]:
    """Yield traces as JSON, newest first."""
    return islice(workspace.archive.bodies(source), limit)
