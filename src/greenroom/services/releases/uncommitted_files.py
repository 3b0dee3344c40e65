"""Finding the files that a release's run used and that its commit lacks."""

import os
from pathlib import Path, PurePosixPath

from greenroom.project import nearby
from greenroom.project.git import GitError, git, names, repository
from greenroom.services.runs.agent_outputs import SOURCE_SUFFIXES
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace

_SUBMODULE_MODE = "160000"
_MAX_PATHS_PER_COMMAND = 500


def list_uncommitted_used_files(workspace: Workspace, run: Run, commit: str) -> list[str]:
    """Return the files that `run` used and that are neither in `commit` nor ignored by git."""
    root = workspace.home.root
    top = repository(root) or root
    # Such as a cache that an earlier run's agent wrote, and that this one only read.
    outputs = {name for name in nearby.outputs(root) if not name.endswith(SOURCE_SUFFIXES)}
    used_names = [name for name, digest in run.files.items() if digest and name not in outputs]
    if run.basis.opaque:
        used_names += [name for name in run.basis.nearby if name.endswith(SOURCE_SUFFIXES)]
    paths = (Path(os.path.normpath(root / name)) for name in used_names)
    missing = {path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top)}
    for entry in names(top, "ls-tree", "-r", commit):
        attributes, _, name = entry.partition("\t")
        missing.discard(name)
        if attributes.startswith(_SUBMODULE_MODE):
            missing = {path for path in missing if not PurePosixPath(path).is_relative_to(name)}
    work_tree = repository(workspace.project.root) or top
    missing -= _select_ignored_paths(top, work_tree, sorted(missing))
    return sorted(Path(os.path.relpath(top / path, root)).as_posix() for path in missing)


def _select_ignored_paths(top: Path, work_tree: Path, paths: list[str]) -> set[str]:
    """Apply the ignore rules of `work_tree`, which is `top` or a release's checkout."""
    env = {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(work_tree)}
    command = "-c", "core.quotePath=false", "check-ignore", "--no-index", "--"
    ignored: set[str] = set()
    for start in range(0, len(paths), _MAX_PATHS_PER_COMMAND):
        batch = paths[start : start + _MAX_PATHS_PER_COMMAND]
        try:
            output = git(work_tree, *command, *batch, env=env)
        except GitError as error:  # exit status 1 means that no path is ignored
            output = error.output
        ignored.update(output.splitlines())
    return ignored
