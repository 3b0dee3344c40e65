"""Finding the eval files under a directory, through symbolic links, each of them once."""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from greenroom.project.document import Document
from greenroom.project.mirror import mirrored
from greenroom.project.sources import relative_name
from greenroom.spec.errors import UsageError

EVAL_SUFFIXES = (".yaml", ".yml", ".json")

# The resolved file, and the resolved directory of its data files.
EvalIdentity = tuple[Path, Path]


class EvalScan:
    """The eval files under `directory`, and an error for each entry that may hide one.

    A file that has several paths is listed under the one that crosses the fewest links.
    """

    def __init__(self, directory: Path, root: Path) -> None:
        self.errors: list[str] = []
        self._root = root
        self._path_by_identity: dict[EvalIdentity, Path] = {}
        self._visited_directories: set[Path] = set()
        self._pending_links: deque[Path] = deque()
        if directory.is_symlink():
            self._follow_link(directory)
        elif directory.is_dir():
            self._scan_directory(directory)
        while self._pending_links:
            link = self._pending_links.popleft()
            if not is_link_cycle(link):
                self._follow_link(link)
        self.paths = sorted(self._path_by_identity.values())

    def get_listed_path(self, path: Path) -> Path:
        """Return the path under which the file at `path` is listed, or `path` if it is not."""
        return self._path_by_identity.get(get_eval_identity(path), path)

    def _scan_directory(self, directory: Path) -> None:
        real_directory = directory.resolve()
        if real_directory in self._visited_directories:
            return
        self._visited_directories.add(real_directory)
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            self._add_error(directory, f"cannot be read: {error.strerror}. Fix its permissions.")
            return
        for entry in entries:
            if entry.name.startswith("."):
                continue
            path = directory / entry.name
            if entry.is_symlink():
                self._pending_links.append(path)
            elif entry.is_dir():
                self._scan_directory(path)
            elif _has_eval_suffix(path):
                self._add_file(path, (real_directory / entry.name, real_directory), entry.is_file())

    def _follow_link(self, link: Path) -> None:
        try:
            link.stat()
        except OSError as error:
            problem = f"the link to '{link.readlink()}' cannot be followed: {error.strerror}."
            self._add_error(link, f"{problem} Repair or remove it.")
            return
        if mirrored(link, self._root) != link:
            problem = "the link leads out of this release's checkout, into the working tree."
            self._add_error(link, f"{problem} Make it relative.")
        elif link.is_dir():
            self._scan_directory(link)
        elif _has_eval_suffix(link):
            self._add_file(link, get_eval_identity(link), link.is_file())
        elif not link.suffix and _has_eval_suffix(link.resolve()):
            self._add_error(link, "the link to an eval has no suffix. Add .yaml to its name.")

    def _add_file(self, path: Path, identity: EvalIdentity, is_regular_file: bool) -> None:
        if is_regular_file:
            self._path_by_identity.setdefault(identity, path)
        else:
            self._add_error(path, "this is not a regular file. Remove it.")

    def _add_error(self, path: Path, message: str) -> None:
        self.errors.append(f"{relative_name(path, self._root)}: {message}")


def is_link_cycle(link: Path) -> bool:
    """Return whether `link` leads to a directory that contains the link."""
    target = Path(os.path.realpath(link))
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)


def get_eval_identity(path: Path) -> EvalIdentity:
    """Return a value that is equal for two paths that would run the same cases."""
    return path.resolve(), get_data_directory(path).resolve()


def get_data_directory(path: Path) -> Path:
    """Return the directory at which the `file:` paths of the eval at `path` start.

    For a link that is its target's directory, unless the link has its own data files beside it.
    """
    if not (path.is_symlink() and path.is_file()):
        return path.parent
    target_directory = path.resolve().parent
    for name in _list_data_file_names(path):
        own_file = path.parent / name
        if own_file.is_file() and own_file.resolve() != (target_directory / name).resolve():
            return path.parent
    return target_directory


def _list_data_file_names(path: Path) -> list[str]:
    with suppress(UsageError):  # loading the eval reports it
        data = Document.read(path, path.name).data
        if isinstance(data, dict) and isinstance(data.get("cases"), list):
            names = (entry.get("file") for entry in data["cases"] if isinstance(entry, dict))
            return [name.replace("\\", "/") for name in names if isinstance(name, str)]
    return []


def _has_eval_suffix(path: Path) -> bool:
    return path.suffix.lower() in EVAL_SUFFIXES
