"""Git, used so that the user's files, index and branches change only when that is the point."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenroom.spec.errors import UsageError
from greenroom.spec.private import FOLDER, locked, private_folder
from greenroom.spec.values import digest

_CHECKOUTS = "checkouts"
_SCRATCH_PREFIX = "edit-"
_KEPT, _IDLE = 10, 3 * 86_400  # beyond the newest few, a checkout goes after so many idle seconds
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set inside a git hook
_PLAIN = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")


class GitError(UsageError):
    """Git refused. `output` is what it printed all the same."""

    output = ""


def git(
    folder: Path, *arguments: str, env: dict[str, str] | None = None, whole: bool = False
) -> str:
    """Return what git prints. A name from outside must be passed as a full ref, or after `--`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=inherited | {"GIT_OPTIONAL_LOCKS": "0"} | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise GitError(f"cannot run git: {error}.") from None
    output = os.fsdecode(done.stdout)
    if done.returncode:
        refusal = GitError(f"git: {' '.join(done.stderr.decode(errors='replace').split())}")
        refusal.output = output
        raise refusal
    return output if whole else output.removesuffix("\n")


def ask(folder: Path, *arguments: str) -> str | None:
    """Like `git`, where a refusal is an answer."""
    try:
        return git(folder, *arguments)
    except GitError:
        return None


def names(folder: Path, command: str, *arguments: str) -> list[str]:
    """Return the fields of a command that can end each with a NUL."""
    return git(folder, command, "-z", *arguments).split("\0")[:-1]


def repository(folder: Path) -> Path | None:
    """Return the top of the repository, or of our checkout, that `folder` lies in."""
    tops = (f for f in (folder, *folder.parents) if owner(f) or (f / ".git").exists())
    return next(tops, None)


def owner(top: Path) -> Path | None:
    """Return the project that made the checkout at `top`, if it is one."""
    return top.parents[2] if top.parts[-3:-1] == (FOLDER, _CHECKOUTS) else None


def is_committed(root: Path) -> bool:
    """Whether the folder's files are those of its commit, but for what git ignores."""
    return ask(root, "status", "--porcelain", "-uall", "--", ".", ":(exclude)*.pyc") == ""


def is_pushed(root: Path, commit: str) -> bool:
    return bool(ask(root, "branch", "--remotes", "--contains", commit))


def checkout(root: Path, commit: str) -> Path:
    """Return the project's folder in a checkout of `commit`. It is shared, so do not edit it."""
    commit = ask(root, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}") or ""
    if not commit:
        raise UsageError(f"the repository of {root} lacks that commit. Fetch it.")
    with _tree(root, commit) as tree:
        tree.fill(commit)
        return tree.project


@contextmanager
def scratch(root: Path, branch: str) -> Iterator["Tree"]:
    """Yield the tree in which edits of `branch` take turns."""
    with _tree(root, f"{_SCRATCH_PREFIX}{digest(os.fsencode(branch))}") as tree:
        yield tree


def is_in_scratch_tree(root: Path) -> bool:
    """Return whether `root` is in a tree from `scratch`, where only edits under it are saved."""
    return any(owner(top) and top.name.startswith(_SCRATCH_PREFIX) for top in (root, *root.parents))


class Tree:
    """Files with an index of their own. Unlike a worktree, git does not know of them."""

    def __init__(self, root: Path, top: Path, index: Path) -> None:
        self._source, self._top, self._index = repository(root) or root, top, index
        self.project = top / root.relative_to(self._source)

    def fill(self, commit: str, clean: bool = False) -> None:
        """Write the files that differ from `commit`. With `clean`, remove any others."""
        self._top.mkdir(parents=True, exist_ok=True)
        Path(f"{self._index}.lock").unlink(missing_ok=True)  # left by a process that was killed
        self._git("read-tree", "--reset", "-u", commit)
        if clean:
            self._git("clean", "-qffdx")
        elif (self._top / ".gitmodules").exists():
            self._fill_submodules()
        self.project.mkdir(parents=True, exist_ok=True)

    def save(self) -> str:
        """Store the project's files as they stand, and return the id of the whole tree."""
        self._git("add", "-Af", "--", f":(literal){self.project}", ":(exclude)*.pyc")
        return self._git("write-tree")

    def _fill_submodules(self) -> None:
        for entry in self._git("ls-files", "-sz").split("\0"):
            about, _, name = entry.partition("\t")
            if about.startswith("160000") and (self._source / name / ".git").exists():
                index = Path(f"{self._index}-{digest(os.fsencode(name))}")
                Tree(self._source / name, self._top / name, index).fill(about.split()[1])

    def _git(self, *arguments: str) -> str:
        env = {
            "GIT_DIR": str(self._source / ".git"),
            "GIT_WORK_TREE": str(self._top),
            "GIT_INDEX_FILE": str(self._index),
        }
        settings = [part for name in _PLAIN for part in ("-c", f"{name}=false")]
        return git(self._top, *settings, *arguments, env=env)


@contextmanager
def _tree(root: Path, name: str) -> Iterator[Tree]:
    root = root.resolve()
    top = private_folder(root, _CHECKOUTS) / name
    if not top.exists():
        _prune(top.parent)
    with locked(top):
        top.with_suffix(".used").touch()
        yield Tree(root, top, top.with_suffix(".index"))


def _prune(folder: Path) -> None:
    with locked(folder):
        marks = sorted(folder.glob("*.used"), key=lambda mark: mark.stat().st_mtime)
        for mark in (mark for mark in marks[:-_KEPT] if _is_idle(mark)):
            with locked(top := mark.with_suffix("")):
                if _is_idle(mark):
                    for file in (*folder.glob(f"{top.name}.index*"), mark):
                        file.unlink()
                    shutil.rmtree(top, ignore_errors=True)


def _is_idle(mark: Path) -> bool:
    return time.time() - mark.stat().st_mtime > _IDLE
