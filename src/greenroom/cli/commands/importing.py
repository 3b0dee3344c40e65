"""Commands that import traces and conversations."""

from pathlib import Path
from typing import Any

import click

from greenroom.cli.base import command
from greenroom.cli.commands.authoring import importing
from greenroom.cli.commands.traces import report_stored
from greenroom.cli.session import Session

_files = click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")


@command("traces", importing)
@_files
def import_traces(session: Session, files: tuple[Path, ...]) -> None:
    """Store OpenTelemetry traces, from OTLP JSON or protobuf."""
    from greenroom.workspace.importing import import_traces

    report_stored(session, import_traces(session.workspace, files))


@command("conversations", importing)
@_files
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
@click.option("--encoding", metavar="NAME", help="Of a CSV, if not UTF-8, UTF-16 or Windows-1252.")
def import_conversations(session: Session, files: tuple[Path, ...], **given: Any) -> None:
    """Store conversations, from chat JSONL, Intercom's JSON or a table of messages."""
    from greenroom.workspace.importing import import_conversations

    report_stored(session, import_conversations(session.workspace, files, **given))
