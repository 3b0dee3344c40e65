"""Starting, listing, merging and dropping releases."""

import re
from pathlib import Path

from msgspec import Struct

from greenroom.project.branches import DETACHED, Branch, advance, commit_tree
from greenroom.project.git import GitError, ask, git, names, scratch
from greenroom.spec.errors import UsageError
from greenroom.store.run_index import archive_runs
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.progress import ReleaseStatus, Worry, distance, of_release, release_status
from greenroom.workspace.wording import some_of


class Release(Struct):
    name: str
    commit: str
    ahead: int  # the commits that main lacks
    behind: int
    checked_out: bool


class Merge(Struct):
    release: str
    merged: bool  # unless the project's gate refused
    commit: str  # main's, afterwards
    concerns: list[Worry]
    notes: list[str]


@operation("propose")
def create_release(workspace: Workspace, name: str) -> Release:
    """Start a release as a branch from main. Nothing is checked out."""
    workspace.refresh()
    root, branches = workspace.home.root, workspace.branches
    main = branches.get(None)
    if name in branches.all:
        raise UsageError(f"'{name}' exists already. Use it with --release, or choose another name.")
    branch = Branch(name, main.commit)
    is_taken = name in (DETACHED, "@", "last") or branches.release(name) is None
    if is_taken or name.startswith("-") or ask(root, "check-ref-format", branch.ref) is None:
        raise UsageError(f"'{name}' cannot name a release. Use letters, digits, - and /.")
    git(root, "update-ref", "--create-reflog", branch.ref, main.commit, "")
    archive_runs(workspace.history, name)  # left by a branch of this name that git deleted
    workspace.refresh()
    return _describe(root, branch, main)


@operation("view")
def list_releases(workspace: Workspace) -> list[Release]:
    """List the releases, which are all the branches but main."""
    workspace.refresh()
    main, every = workspace.branches.get(None), workspace.branches.all.values()
    return [_describe(workspace.home.root, b, main) for b in every if b.is_local and b != main]


@operation("publish", destructive=True)
def merge_release(workspace: Workspace, name: str, commit: str | None = None) -> Merge:
    """Merge a release into main, saying what is unrun, stale or worse. A gate may refuse it.

    `commit` is the release's commit that was reviewed. If it has moved since, nothing is merged.
    """
    if commit is not None and not re.fullmatch("[0-9a-f]{7,64}", commit):
        raise UsageError("commit must be the release's commit id, or at least its first 7 digits.")
    root = workspace.home.root
    with scratch(root, "main"):  # merges take turns
        status = release_status(workspace, name)
        if commit is not None and not status.commit.startswith(commit):
            raise UsageError(
                f"{name} has changed since commit {commit[:8]}, and is now at {status.commit[:8]}. "
                "Nothing was merged. Review the release again, then merge it."
            )
        # `advance` refuses if main is no longer at the commit that the gate was computed on.
        main = workspace.view(None).branches.get(None)._replace(commit=status.main_commit)
        if not status.ahead:
            return Merge(status.release, True, main.commit, [], ["Main had all of it already."])
        if left := _left_behind(root, status, of_release(workspace, name).is_at_home):
            raise UsageError(
                f"{name} is checked out with uncommitted edits to {some_of(left)}, which the "
                "merge would leave out. Commit or stash them. Nothing was changed."
            )
        if any(worry.blocks for worry in status.concerns):
            return Merge(status.release, False, main.commit, status.concerns, [])
        commit, notes = status.commit, []
        if ask(root, "merge-base", "--is-ancestor", main.commit, commit) is None:
            tree, parents = _merged_tree(root, main, status), [main.commit, commit]
            commit = commit_tree(root, tree, parents, f"Merge release {name}", workspace.author)
            notes.append("Main had moved on, so no run has tested the two together.")
        advance(root, main, commit)
    workspace.refresh()
    return Merge(status.release, True, commit, status.concerns, notes)


@operation("publish", destructive=True)
def drop_release(workspace: Workspace, name: str, force: bool = False) -> Release:
    """Delete a release's branch, and keep its runs. Unmerged work goes only with `force`."""
    root, view = workspace.home.root, of_release(workspace, name)
    branch = view.branches.get(view.release)
    release = _describe(root, branch, view.branches.get(None))
    if not branch.is_local:
        raise UsageError(f"{name} is only on the remote, which Greenroom does not change.")
    if release.checked_out or view.is_at_home:
        raise UsageError(f"{name} is checked out. Switch to another branch first.")
    if release.ahead and not force:
        raise UsageError(
            f"{name} has unmerged work (commits: {release.ahead:,}). Merge it, or add --force."
        )
    git(root, "update-ref", "-d", branch.ref, branch.commit)
    archive_runs(workspace.history, branch.name)
    workspace.refresh()
    return release


def _describe(root: Path, branch: Branch, main: Branch) -> Release:
    return Release(branch.name, branch.commit, *distance(root, branch, main), bool(branch.worktree))


def _left_behind(root: Path, status: ReleaseStatus, is_checked_out: bool) -> list[str]:
    """Return the uncommitted files that are tracked, are evals, or were used by a run."""
    used = {name for one in status.evals if one.run for name in one.run.files}
    new = set(names(root, "ls-files", "--others", "--exclude-standard")) - used
    left = [name for name in status.uncommitted if name not in new or name.startswith("evals/")]
    outside = sorted(name for name in used if name.startswith("../"))
    if outside and is_checked_out:  # `status.uncommitted` covers only the project's directory
        left += names(root, "diff", "--name-only", "HEAD", "--", *outside)
        left += names(root, "ls-files", "--others", "--exclude-standard", "--", *outside)
    return left


def _merged_tree(root: Path, main: Branch, status: ReleaseStatus) -> str:
    """Merge in git's store alone, so that a conflict touches no file."""
    how = "--write-tree", "--name-only", "--no-messages"
    try:
        return names(root, "merge-tree", *how, main.commit, status.commit)[0]
    except GitError as error:
        if not (files := error.output.split("\0")[1:-1]):
            raise UsageError(f"cannot merge, which takes git 2.38 or later. {error}") from None
        raise UsageError(
            f"{status.release} conflicts with {main.name} in {some_of(files)}. Nothing was "
            f"changed. Check it out, run `git merge {main.name}`, settle that, and merge again."
        ) from None
