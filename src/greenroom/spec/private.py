"""The folder in which Greenroom keeps what is not the user's to edit, out of git's sight."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenroom.spec.errors import UsageError

FOLDER = ".greenroom"


def private_folder(root: Path, *inside: str, fix: str = "Allow that.") -> Path:
    folder = root / FOLDER
    try:
        folder.joinpath(*inside).mkdir(parents=True, exist_ok=True)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}. {fix}") from None
    return folder.joinpath(*inside)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns at `path` with other threads and processes."""
    from filelock import FileLock

    with FileLock(f"{path}.lock"):
        yield
