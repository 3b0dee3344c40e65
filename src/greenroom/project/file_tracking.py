"""Report the files that user code has used, so that another process can tell when they change."""

import sys
from itertools import islice
from pathlib import Path

from msgspec import Struct

from greenroom.project.access import FileVersion, Stamp, access, stamp
from greenroom.project.code import imported_files, is_inside
from greenroom.project.git import repository


class FileUsage(Struct):
    """Absolute paths, each with the modification time and size that it had when first used."""

    imported: dict[str, Stamp | None] = {}
    read: dict[str, Stamp | None] = {}
    written: set[str] = set()
    listed: dict[str, list[str]] = {}  # the entries of directories
    overwritten: dict[str, FileVersion] = {}
    has_spawned: bool = False

    def merge(self, later: "FileUsage") -> None:
        for stamps, later_stamps in ((self.imported, later.imported), (self.read, later.read)):
            for path, file_stamp in later_stamps.items():
                stamps.setdefault(path, file_stamp)
        self.written |= later.written
        self.listed = later.listed | self.listed
        self.overwritten = later.overwritten | self.overwritten
        self.has_spawned |= later.has_spawned


class FileUsageReporter:
    """Reports each use of a file in the repository of `root` once."""

    def __init__(self, root: Path) -> None:
        self._repository_root = str(repository(root) or root)
        self._reported_counts = (0, 0, 0, 0, False)

    def collect_new_usage(self) -> FileUsage | None:
        """Return the usage since the last call, or None if there is none."""
        counts = (
            len(sys.modules),
            len(access.read),
            len(access.written),
            len(access.listed),
            access.has_spawned,
        )
        if counts == self._reported_counts:
            return None
        module_count, read_count, written_count, listed_count, _ = self._reported_counts
        self._reported_counts = counts
        usage = FileUsage(has_spawned=access.has_spawned)
        if counts[0] != module_count:
            usage.imported = self._list_imported_files()
        if counts[1] != read_count:
            usage.read = dict(islice(access.read.copy().items(), read_count, None))
        if counts[2] != written_count:
            usage.written = set(list(access.written)[written_count:])
            usage.overwritten = {
                path: access.overwritten[path]
                for path in usage.written
                if path in access.overwritten
            }
        if counts[3] != listed_count:
            usage.listed = dict(islice(access.listed.copy().items(), listed_count, None))
        return usage

    def _list_imported_files(self) -> dict[str, Stamp | None]:
        stamps = {}
        for module in list(sys.modules.values()):
            path = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(path, str) and is_inside(path, self._repository_root):
                stamps[path] = stamp(path)
        # These were stamped as they were compiled, which is earlier.
        return stamps | {str(path): file_stamp for path, file_stamp in imported_files().items()}
