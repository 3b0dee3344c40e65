"""Changing a project's files, on main or under the rules of a release."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import unified_diff
from pathlib import Path

from greenroom.checks import CHECKS
from greenroom.project.branches import MAIN, advance, commit_files, commit_tree, uncommitted
from greenroom.project.document import Document
from greenroom.project.eval_discovery import EVAL_SUFFIXES
from greenroom.project.folder import CONFIG, Project
from greenroom.project.git import GitError, git, names, scratch
from greenroom.services.evals.archiving import archive_inherited_runs, list_eval_ids
from greenroom.spec.errors import Forbidden, UsageError
from greenroom.spec.private import locked, private_folder
from greenroom.utils.links import link_or_copy
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_eval

# What each changed file held before, by its name in the project. None if it is new.
Edits = dict[str, bytes | None]
_DEFINING = ("evals", "scorecards")


class Rehearsed(Exception):
    """Ends an operation at its first edit, with the diff that it would have made."""


@contextmanager
def editing(workspace: Workspace, message: str) -> Iterator[None]:
    """Let the block change files under `workspace.project.root`, which it must look up inside.

    In a release that was named they become one commit, or on any error nothing. Otherwise they
    are made in the user's folder, and committed only if an account made them. Edits take turns,
    and a block inside another is part of it.
    """
    if workspace.is_editing:
        yield
        return
    workspace.refresh()
    is_draft = workspace.is_named and workspace.release is not None
    if workspace.caller.role == "propose" and not is_draft:
        raise Forbidden(
            "changing main needs the publish role, and you have propose. Name a release for your "
            "change, or start one with `greenroom release new NAME`."
        )
    workspace.caller.require("propose" if is_draft else "publish", "changing files")
    workspace.is_editing = True
    try:
        is_direct = workspace.is_at_home and not is_draft
        how = _in_place(workspace, message) if is_direct else _committed(workspace, message)
        with _rehearsed(workspace) if workspace.rehearses else how:
            previous_eval_ids = list_eval_ids(workspace.project)
            yield
            new_eval_ids = list_eval_ids(workspace.project) - previous_eval_ids
    finally:
        workspace.is_editing = False
        workspace.refresh()
    if new_eval_ids:
        archive_inherited_runs(workspace, new_eval_ids)


def vet_edits(workspace: Workspace, edits: Edits) -> None:
    """Raise to refuse a release's edits. `workspace.project` has the files as they would be."""
    root, main = workspace.project.root, workspace.branches.get(None)
    on_main = names(workspace.home.root, "ls-tree", "-r", "--name-only", main.commit, "evals/")
    for name, before in edits.items():
        if name.casefold().startswith("scorecards/"):
            raise Forbidden(f"{name}: a release cannot edit a scorecard. Edit it on main.")
        if not workspace.caller.may("publish") and (root / name).is_file():
            vet_eval(workspace, workspace.project.load(root / name))
        if name in on_main and (title := _title(name, before)) is not None:
            after = _bytes(root / name)
            if after is None or _title(name, after) not in (title, None):
                raise Forbidden(
                    f"{name}: a release cannot rename or delete an eval that main has. "
                    "Do that on main."
                )


@contextmanager
def _committed(workspace: Workspace, message: str) -> Iterator[None]:
    home = workspace.home.root
    with scratch(home, workspace.release or MAIN) as files:
        workspace.refresh()  # whoever had the last turn moved the branch
        branch = workspace.branches.get(workspace.release)
        files.fill(branch.commit, clean=True)
        workspace.project = Project(files.project, CHECKS)
        yield
        tree = files.save()
        fields = names(home, "diff-tree", "-r", "--relative", branch.commit, tree)
        if not fields:
            return
        if workspace.release:
            workspace.project = Project(files.project, CHECKS)
            blobs = (about.split()[2] for about in fields[::2])
            olds = (_blob(home, id) for id in blobs)
            vet_edits(workspace, dict(zip(fields[1::2], olds, strict=True)))
        advance(home, branch, commit_tree(home, tree, [branch.commit], message, workspace.author))


@contextmanager
def _in_place(workspace: Workspace, message: str) -> Iterator[None]:
    root = workspace.home.root
    with locked(private_folder(root) / "edit"):
        is_signed = workspace.caller.name and workspace.commit
        if workspace.release is None and not is_signed:
            yield
            return
        before = _definitions(root)
        unfinished = set(uncommitted(root) if is_signed else ())
        yield
        edits = _edits(before, _definitions(root))
        if workspace.release is None:
            # Where git declines, as for an ignored file, the edit still stands in the folder.
            with suppress(GitError):
                if edits and unfinished.isdisjoint(edits):  # or it would commit another's work
                    commit_files(root, list(edits), message, workspace.author)
            return
        try:  # the user has a release checked out, so its rules hold
            vet_edits(workspace, edits)
        except UsageError:
            for name, old in edits.items():
                if old is None:
                    (root / name).unlink()
                else:
                    (root / name).parent.mkdir(parents=True, exist_ok=True)
                    (root / name).write_bytes(old)
            raise


@contextmanager
def _rehearsed(workspace: Workspace) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        root, real = Path(folder).resolve(), workspace.project.root
        for path in real.iterdir():
            if path.name == CONFIG:
                shutil.copy(path, root)
            elif path.name in _DEFINING:
                shutil.copytree(path, root / path.name)
            else:  # which may hold an eval's data
                link_or_copy(path, root / path.name)
        workspace.project = Project(root, CHECKS)
        before = _definitions(root)
        yield
        after = _definitions(root)
        edits = _edits(before, after)
        if workspace.release:
            vet_edits(workspace, edits)
    lines = (
        line
        for name, old in edits.items()
        for line in unified_diff(_lines(old), _lines(after.get(name)), name, name, lineterm="")
    )
    raise Rehearsed("\n".join(lines))


def _lines(content: bytes | None) -> list[str]:
    return (content or b"").decode(errors="replace").splitlines()


def _definitions(root: Path) -> Edits:
    paths = (path for folder in _DEFINING for path in (root / folder).rglob("*"))
    return {
        path.relative_to(root).as_posix(): _bytes(path)
        for path in (*paths, root / CONFIG)
        if path.suffix.lower() in EVAL_SUFFIXES
    }


def _edits(before: Edits, after: Edits) -> Edits:
    return {
        name: before.get(name) for name in before | after if before.get(name) != after.get(name)
    }


def _bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _blob(root: Path, id: str) -> bytes | None:
    if not id.strip("0"):
        return None
    return os.fsencode(git(root, "cat-file", "blob", id, whole=True))


def _title(name: str, content: bytes | None) -> str | None:
    """Return the `name:` of the eval in a file, or None if the file is not an eval."""
    if content is None or not name.lower().endswith(EVAL_SUFFIXES):
        return None
    with suppress(UsageError):
        data = Document.parse(content.decode("utf-8-sig", "replace"), name).data
        return str(data.get("name", "")) if isinstance(data, dict) else None
    return ""
