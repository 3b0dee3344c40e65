"""Noticing which of the repository's files the user's code reads and writes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from greenroom.project.git import owner, repository
from greenroom.project.provenance import content_digest
from greenroom.spec.private import FOLDER

Stamp = tuple[int, int]

_OURS, _PYTHON = str(Path(__file__).parents[1]), str(Path(os.__file__).parent)
_FOREIGN = {".git", FOLDER, "__pycache__", "site-packages", "node_modules"}
_SPAWNS = {"subprocess.Popen", "os.system", "os.fork"}
_LISTINGS = {"os.listdir", "os.scandir"}
_EVENTS = frozenset({"open", "os.rename", "sqlite3.connect", *_SPAWNS, *_LISTINGS})
# These list every directory on the import path, whatever the agent does.
_IMPORT_SYSTEM_MODULES = (
    *("importlib._bootstrap", "_frozen_importlib"),
    *("importlib.metadata", "importlib_metadata", "pkg_resources"),
)
_MAX_DIGESTED_BYTES = 20_000_000


class FileVersion(NamedTuple):
    digest: str
    modified_ns: int


def stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def read_file_version(path: Path) -> FileVersion:
    """Return the version of a file. A very large one is identified by its time and size."""
    modified_ns, size = stamp(path) or (0, 0)
    digest = content_digest(path) if size <= _MAX_DIGESTED_BYTES else f"{modified_ns}:{size}"
    return FileVersion(digest, modified_ns)


def list_entry_names(directory: Path | str) -> list[str]:
    """Return the sorted names in `directory`, without hidden ones and caches."""
    try:
        entry_names = os.listdir(directory)  # noqa: PTH208
    except OSError:
        return []
    return sorted(name for name in entry_names if name[0] != "." and name not in _FOREIGN)


class Access:
    """There is one for the process, since modules and what they have read outlast a run."""

    def __init__(self) -> None:
        self.read: dict[str, Stamp | None] = {}  # as each was when it was first opened
        self.written: dict[str, None] = {}  # or at least opened so that it could be
        self.listed: dict[str, list[str]] = {}  # each directory's entries when first listed
        self.overwritten: dict[str, FileVersion] = {}  # before the first write, if it may be read
        self.has_spawned = False
        self._has_audit_hook = False
        self._tops: list[str] = []

    @contextmanager
    def watching(self, root: Path) -> Iterator[None]:
        if not self._has_audit_hook:
            sys.addaudithook(_listen)
            self._has_audit_hook = True
        if not self._tops:
            self.written, self.overwritten, self.has_spawned = {}, {}, False
        directories = [repository(root) or root]
        if home := owner(directories[0]):  # an absolute path can lead out of a checkout
            directories.append(repository(home) or home)
        tops = [os.path.join(directory, "") for directory in directories]  # noqa: PTH118
        self._tops += tops
        try:
            yield
        finally:
            for top in tops:
                self._tops.remove(top)

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._tops:
            return
        if event in _SPAWNS:
            self.has_spawned |= not _is_ours(sys._getframe(2))
            return
        given = arguments[event == "os.rename"]
        if isinstance(given, int):
            return
        path = os.path.abspath(os.fsdecode(given or "."))  # noqa: PTH100
        prefix = path + os.sep if event in _LISTINGS else path
        inside = next((path[len(top) :] for top in self._tops if prefix.startswith(top)), None)
        if inside is None or _FOREIGN & {*Path(inside).parts} or _is_ours(sys._getframe(2)):
            return
        if event in _LISTINGS:
            caller = sys._getframe(2).f_globals.get("__name__", "")
            if path not in self.listed and not caller.startswith(_IMPORT_SYSTEM_MODULES):
                self.listed[path] = list_entry_names(path)
            return
        mode = arguments[2] & (os.O_WRONLY | os.O_RDWR) if event == "open" else os.O_RDWR
        if mode and path not in self.written:
            is_replaced = event == "os.rename" or (event == "open" and arguments[2] & os.O_TRUNC)
            if path in self.read or not (is_replaced or path.endswith(".log")):
                self.overwritten[path] = read_file_version(Path(path))
            self.written[path] = None
        if mode != os.O_WRONLY and path not in self.read:
            self.read[path] = stamp(path)


access = Access()


def _listen(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        with suppress(OSError, TypeError, ValueError):  # the call itself will say what is wrong
            access.note(event, arguments)


def _is_ours(frame: FrameType | None) -> bool:
    """Whether the nearest caller beyond the standard library is Greenroom."""
    while frame:
        file = frame.f_code.co_filename
        if "site-packages" in file or not file.startswith((_PYTHON, "<frozen")):
            return file.startswith(_OURS)
        frame = frame.f_back
    return False
