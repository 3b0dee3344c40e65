"""The Python files that a run used only for its checks, which a rescore loads afresh."""

import ast
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from greenroom.project.folder import Project
from greenroom.spec.run import Run
from greenroom.spec.values import leaves, plain


def find_check_only_files(project: Project, earlier: Run, rescore: Run) -> set[str]:
    """Return the Python files of `earlier` that `rescore` loaded and that the agent does not use.

    A rescore imports the checks and never the target. A file belongs to the agent too if the
    target's settings name it, or if any other file of the agent imports it.
    """
    python_files = {name for name in earlier.files if name.endswith(".py")}
    check_files = python_files & rescore.files.keys()
    config = project.config
    settings = [earlier.target, config.targets.get(earlier.target or ""), config.workflows]
    agent_modules = {
        PurePosixPath(value.partition(":")[0].removesuffix(".py").replace(".", "/")).name
        for _, value in leaves(plain(settings))
        if isinstance(value, str)
    }
    unread_files = python_files - check_files
    while check_files:
        agent_modules.update(_list_imported_names(project.root / name for name in unread_files))
        unread_files = {name for name in check_files if _get_module_name(name) in agent_modules}
        if not unread_files:
            break
        check_files -= unread_files
    return check_files


def _get_module_name(file_name: str) -> str:
    path = PurePosixPath(file_name)
    return path.parent.name if path.stem == "__init__" else path.stem


def _list_imported_names(paths: Iterable[Path]) -> set[str]:
    """Return every component of every name that the files import."""
    dotted_names: list[str] = []
    for path in paths:
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            continue  # it has changed, so the run is stale in any case
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                dotted_names += [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom) and node.module:
                dotted_names.append(node.module)
    return {part for dotted_name in dotted_names for part in dotted_name.split(".")}
