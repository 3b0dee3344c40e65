"""Making a path's content available elsewhere, where the user may not create symlinks."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_DEPENDENCY_DIRECTORIES = (".git", ".greenroom", "node_modules", "__pycache__")


def link_or_copy(source: Path, destination: Path) -> None:
    """Create `destination` as a symlink to `source`, or else as hard links or copies.

    Windows allows symlinks only to administrators and in developer mode. The fallback leaves out
    repositories' metadata, installed dependencies and files that cannot be read.
    """
    try:
        destination.symlink_to(source, target_is_directory=source.is_dir())
    except OSError:
        with suppress(OSError):
            if source.is_file():
                _link_file(source, destination)
            elif not _is_excluded(source):
                shutil.copytree(
                    source, destination, ignore=_list_excluded, copy_function=_link_file
                )


def _link_file(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another volume, or a file system without hard links
        shutil.copyfile(source, destination)


def _is_excluded(path: Path) -> bool:
    return path.name in _DEPENDENCY_DIRECTORIES or (path / "pyvenv.cfg").is_file()


def _list_excluded(directory: str, names: list[str]) -> list[str]:
    return [name for name in names if _is_excluded(Path(directory, name))]
