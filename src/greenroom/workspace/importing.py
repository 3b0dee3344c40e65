"""Operations that bring other systems' traces and conversations into the history."""

from collections.abc import Sequence
from pathlib import Path

from greenroom.workspace.base import Workspace
from greenroom.workspace.traces import Stored


def import_traces(workspace: Workspace, paths: Sequence[Path]) -> Stored:
    """Store the traces in files of OpenTelemetry spans. A trace may be spread over the files."""
    from greenroom.services.traces.span_import import import_span_files

    return import_span_files(workspace, paths)


def import_conversations(
    workspace: Workspace,
    paths: Sequence[Path],
    sheet: str | None = None,
    encoding: str | None = None,
) -> Stored:
    """Store the conversations in chat logs, Intercom's exports or tables of messages."""
    from greenroom.importers.conversations import read_conversations
    from greenroom.services.traces.conversation_import import store_conversations

    return store_conversations(
        workspace, (c for p in paths for c in read_conversations(p, sheet, encoding))
    )
