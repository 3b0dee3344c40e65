"""The branches of a project's repository, and moving one without losing anything."""

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from greenroom.project.git import GitError, ask, git, names, repository
from greenroom.spec.errors import UsageError, suggest

MAIN = "main"
DETACHED = "HEAD"  # stands for a commit that is checked out by itself. No branch can be so named
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/origin/"


class Branch(NamedTuple):
    name: str
    commit: str
    is_local: bool = True
    worktree: str = ""  # where it is checked out, if anywhere

    @property
    def ref(self) -> str:
        return f"{_LOCAL}{self.name}"


class Branches:
    """As they stood when this was made. `main` names the main branch, if the project does."""

    def __init__(self, root: Path, main: str | None = None) -> None:
        self._root, self._main = root, main
        self.all: dict[str, Branch] = {}
        self.current: Branch | None = None  # what the user's folder has checked out
        self._default = ""
        if not repository(root):
            return
        form = "--format=%(HEAD)%00%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)%00"
        listing = ask(root, "for-each-ref", form, _LOCAL, _REMOTE)
        for line in f"{listing}\n".split("\0\n")[:-1]:
            mark, ref, commit, alias, worktree = line.split("\0")
            is_local = ref.startswith(_LOCAL)
            name = ref.removeprefix(_LOCAL if is_local else _REMOTE)
            if name == DETACHED:
                self._default = alias.removeprefix(_REMOTE)
            elif name not in self.all:
                self.all[name] = Branch(name, commit, is_local, worktree)
                self.current = self.all[name] if mark == "*" else self.current
        if not self.current and (commit := ask(root, "rev-parse", "-q", "--verify", "HEAD") or ""):
            self.current = Branch(DETACHED, commit)

    @cached_property
    def main(self) -> Branch | None:
        usual = (self._main, MAIN, "master", self._default, "trunk")
        if name := next((name for name in usual if name in self.all), None):
            return self.all[name]
        moves = (self.all and ask(self._root, "reflog", "--format=%gs")) or ""
        earliest = reversed(re.findall(r"(?m)^checkout: moving from (\S+)", moves))
        return next((self.all[name] for name in earliest if name in self.all), self.current)

    def release(self, name: str | None) -> str | None:
        """Return the release that `name` means, or with none, that is checked out. None is main."""
        main, current = self.main, self.current
        if name is None:
            if not (main and current) or (current.name, current.commit) == (DETACHED, main.commit):
                return None
            name = current.name
        return None if name == MAIN or (main and name == main.name) else name

    def get(self, release: str | None) -> Branch:
        if not self.main:
            raise UsageError(
                f"releases are git branches, and {self._root} is in no repository with a commit. "
                "Run `git init`, and commit the project."
            )
        if release is None:
            return self.main
        if self.current and release == self.current.name:
            return self.current
        if release not in self.all:
            raise UsageError(f"there is no release '{release}'. {suggest(release, self.all)}")
        return self.all[release]


def commit_tree(root: Path, tree: str, parents: list[str], message: str, author: str) -> str:
    """Make a commit on no branch."""
    lineage = [part for parent in parents for part in ("-p", parent)]
    env = _signed(root, author)
    return git(root, "commit-tree", tree, *lineage, "-m", message.replace("\0", ""), env=env)


def commit_files(root: Path, files: list[str], message: str, author: str) -> None:
    """Commit these files of the user's folder, and nothing else that is changed or staged."""
    env = _signed(root, author) | {"GIT_LITERAL_PATHSPECS": "1"}
    git(root, "add", "--all", "--", *files, env=env)
    git(root, "commit", "--no-verify", "-m", message.replace("\0", ""), "--", *files, env=env)


def _signed(root: Path, author: str) -> dict[str, str]:
    """With these, a commit works where git has been told nobody's name."""
    name, email = (ask(root, "config", key) for key in ("user.name", "user.email"))
    author = re.sub(r"[<>\x00-\x1f]", "", author).strip(" .,:;\"'\\") or "unknown"
    return {
        "GIT_AUTHOR_NAME": author,
        "GIT_AUTHOR_EMAIL": (email or "") if author == name else "",
        "GIT_COMMITTER_NAME": name or author,
        "GIT_COMMITTER_EMAIL": email or "",
    }


def advance(root: Path, branch: Branch, commit: str) -> None:
    """Move a branch on to a descendant, unless it has moved or uncommitted work is in the way."""
    now = Branches(root).all.get(branch.name)
    if not now or now.commit != branch.commit:
        raise UsageError(f"{branch.name} was changed meanwhile, so it was left alone. Try again.")
    if not (now.worktree and Path(now.worktree).is_dir()):
        git(root, "update-ref", now.ref, commit, now.commit if now.is_local else "")
        return
    careful = "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-squash"
    try:
        git(Path(now.worktree), "merge", "-q", *careful, commit)
    except GitError as error:
        raise UsageError(
            f"{branch.name} is checked out in {now.worktree}, where uncommitted work is in the "
            f"way. Nothing was changed. Commit or stash it, and try again. ({error})"
        ) from None


def uncommitted(root: Path) -> list[str]:
    """Return the edits in the user's folder that no commit holds."""
    edited = names(root, "diff", "--name-only", "--relative", "HEAD", "--")
    return [*edited, *names(root, "ls-files", "--others", "--exclude-standard")]
