"""The imports, for callers who send a file's content and not its path."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from greenroom.isolation.loops import run_sync
from greenroom.services.reviews.calibration import Calibration, calibrate_from_file
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Options
from greenroom.workspace import authoring, exported, importing, uipath
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.traces import Stored


class Upload(Struct):
    """A file. In JSON its content is base64."""

    name: str
    content: bytes


class Imported(Struct):
    added: int
    replaced: int
    known: int


@contextmanager
def _on_disk(*uploads: Upload) -> Iterator[list[Path]]:
    """Nothing else is near these files, so a path inside one can reach nothing."""
    with TemporaryDirectory() as folder:
        inner = Path(folder, "upload", "files")
        inner.mkdir(parents=True)
        paths = [
            inner / (re.sub(r"[^\w. -]", "_", up.name)[-60:].strip(". ") or "file")
            for up in uploads
        ]
        for path, upload in zip(paths, uploads, strict=True):
            if path.exists() and path.read_bytes() != upload.content:
                raise UsageError(f"two different files are named '{path.name}'. Rename one.")
            path.write_bytes(upload.content)
        try:
            yield paths
        except UsageError as error:
            raise type(error)(str(error).replace(f"{inner}/", "")) from None


@operation("propose")
def import_cases(
    workspace: Workspace,
    file: Upload,
    into: str,
    target: str | None = None,
    sheet: str | None = None,
    preview: bool = False,
    create: bool = False,
) -> authoring.Addition:
    """Add a simulation for each row of a CSV or xlsx file. A `preview` changes nothing.

    With `create`, an existing eval is an error.
    """
    with _on_disk(file) as [path]:
        return authoring.import_cases(
            workspace, path, into, target, sheet, preview=preview, create=create
        )


@operation("propose")
def import_traces(workspace: Workspace, file: Upload) -> Imported:
    """Store the traces in a file of OpenTelemetry spans."""
    with _on_disk(file) as paths:
        return _counted(importing.import_traces(workspace, paths))


@operation("propose")
def import_conversations(workspace: Workspace, file: Upload) -> Imported:
    """Store the conversations in a chat log, an Intercom export or a table of messages."""
    with _on_disk(file) as paths:
        return _counted(importing.import_conversations(workspace, paths))


@operation("publish")
def import_runs(workspace: Workspace, file: Upload) -> exported.Import:
    """Add runs that were exported elsewhere."""
    with _on_disk(file) as [path]:
        return exported.import_runs(workspace, path)


@operation("publish")
def import_uipath(
    workspace: Workspace,
    file: Upload,
    target: str,
    evaluators: tuple[Upload, ...] = (),
    into: str | None = None,
) -> uipath.Conversion:
    """Add the data points of a UiPath eval set, sent with its evaluators' files."""
    with _on_disk(file, *evaluators) as paths:
        return uipath.import_uipath(workspace, paths[0], target, into)


@operation("propose", runs_code=True)
def calibrate_on_file(workspace: Workspace, file: Upload) -> Calibration:
    """Measure the judge against a file of answers that people have labelled."""
    with _on_disk(file) as [path]:
        return run_sync(calibrate_from_file(workspace, path, Options()))


def _counted(stored: Stored) -> Imported:
    return Imported(
        stored.added, stored.replaced, len(stored.bodies) - stored.added - stored.replaced
    )
