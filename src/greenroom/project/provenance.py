"""Who ran an eval, and on which version of the files."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

from greenroom.project.git import ask
from greenroom.spec.fingerprints import compute_content_digest, compute_file_digest


def author(root: Path) -> str:
    with suppress(OSError, KeyError):
        return ask(root, "config", "user.name") or getpass.getuser()
    return "unknown"


def content_digest(path: Path) -> str:
    """Return a digest of the file, or nothing when it is gone."""
    with suppress(OSError), path.open("rb") as stream:
        return compute_file_digest(stream)
    return compute_link_digest(path)


def compute_link_digest(path: Path) -> str:
    """Return a digest of a directory symlink's target path, or "" if `path` is anything else."""
    with suppress(OSError):
        target = path.readlink()
        if path.is_dir():
            return compute_content_digest(os.fsencode(target))
    return ""
