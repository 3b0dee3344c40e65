"""Telling the files that an agent wrote during a run from those that a person edited.

Writes by Python code are observed. This module classifies the rest: writes by another process or
by a native library.
"""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from greenroom.project import nearby
from greenroom.project.git import GitError, names
from greenroom.spec.run import Run

SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".ts", ".sh", ".rb", ".go", ".j2")
_PROMPT_SUFFIXES = (".md", ".yaml", ".yml")
_BINARY_PROBE_BYTES = 4096


def select_agent_outputs(root: Path, home: Path, changed: Iterable[str], run: Run) -> set[str]:
    """Return those of `changed`, the files modified during `run`, that are its agent's output.

    `root` is the directory that the run used, and `home` is the user's own checkout.
    """
    candidates = {
        name
        for name in changed
        if not name.endswith(SOURCE_SUFFIXES) and name not in run.basis.meanings
    }
    if not candidates:
        return set()
    tracked: set[str] = set()
    if run.commit:
        with suppress(GitError):
            tracked.update(names(home, "ls-tree", "-r", "--name-only", run.commit))
    earlier_outputs = nearby.outputs(home)

    def is_output(name: str) -> bool:
        if _is_binary(root / name):
            return True
        if name in run.files and not run.basis.opaque:
            return False  # Python code read it, and was not seen to write it
        may_be_prompt = name.endswith(_PROMPT_SUFFIXES) or (
            name.endswith(".txt") and (name in tracked or name in run.files)
        )
        if not may_be_prompt:
            return True
        if not run.basis.opaque or name in run.files:
            return False
        previous_digest = run.basis.nearby.get(name)
        if previous_digest is None:
            return name in earlier_outputs or name not in tracked
        return _was_appended_to(root / name, previous_digest)

    return set(filter(is_output, candidates))


def _is_binary(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"\0" in file.read(_BINARY_PROBE_BYTES)
    return False


def _was_appended_to(path: Path, previous_digest: str) -> bool:
    """Whether the leading lines of the file have `previous_digest`, as `nearby.glance` gave it."""
    prefix_hash = blake2b(digest_size=8)
    with suppress(OSError), path.open("rb") as file:
        for line in file.readlines(nearby.LARGE):
            prefix_hash.update(line)
            if prefix_hash.hexdigest() == previous_digest:
                return True
    return False
