"""Finding, on this worker, the very files that a run was started from."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from greenroom.jobs.orders import Order
from greenroom.jobs.roster import Worker
from greenroom.project import git
from greenroom.project.access import stamp
from greenroom.project.file_tracking import FileUsage
from greenroom.project.provenance import content_digest
from greenroom.project.sources import relative_name
from greenroom.spec.errors import UsageError


def find_folder(order: Order, worker: Worker) -> Path:
    """Return the first folder whose files have the order's digests, or raise UsageError."""
    faults = []
    for candidate in _candidates(order, worker):
        try:
            vet_files(order, folder := candidate())
            return folder
        except UsageError as error:
            faults.append(error)
    raise faults[0]


def _candidates(order: Order, worker: Worker) -> list[Callable[[], Path]]:
    origin = order.origin
    is_home = origin.is_home_of(worker)
    in_place = [partial(Path, origin.folder if is_home else worker.folder)]
    if origin.files != "committed":
        return [*in_place]
    at_commit = partial(_checkout, Path(worker.folder), str(origin.commit))
    if worker.errand:  # it stands in for a foreground run, which sees the files that git ignores
        return [*in_place, at_commit]
    return [at_commit, *(in_place if is_home else ())]


def _checkout(root: Path, commit: str) -> Path:
    try:
        return git.checkout(root, commit)
    except UsageError:
        with suppress(git.GitError):
            git.git(root, "fetch", "--all", "--quiet", env={"GIT_TERMINAL_PROMPT": "0"})
        return git.checkout(root, commit)


def vet_files(order: Order, folder: Path) -> None:
    changed = [name for name, was in order.files.items() if content_digest(folder / name) != was]
    if changed:
        more = f" and {len(changed) - 1} more files" if changed[1:] else ""
        raise UsageError(f"{changed[0]}{more} changed, or cannot be had as the run began with.")


def vet_imports(order: Order, home: Path, usage: FileUsage) -> None:
    """A project that is installed from its own folder is imported from there, not the checkout."""
    for file, import_stamp in usage.imported.items():
        path = Path(file)
        name = relative_name(path, home)
        if name in order.files and content_digest(path) != order.files[name]:
            raise UsageError(f"{name} is imported from {home}, where it differs from the run's.")
        if stamp(path) != import_stamp:
            raise UsageError(f"{path.name} changed while it was being loaded.")
