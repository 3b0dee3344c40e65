"""A project together with its history."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from greenroom.checks import CHECKS
from greenroom.project import provenance
from greenroom.project.branches import MAIN, Branches
from greenroom.project.folder import Project
from greenroom.project.git import checkout
from greenroom.project.settings import team_settings
from greenroom.spec.config import Config
from greenroom.spec.errors import UsageError
from greenroom.spec.people import OWNER, Caller

if TYPE_CHECKING:
    from greenroom.store.archive import Archive
    from greenroom.store.history import History


class Workspace:
    """A `served` one is in a long-lived process, which must never import the user's code.

    With no `release` named, it is for whichever the user's folder has checked out.
    """

    def __init__(
        self,
        start: Path | str = ".",
        release: str | None = None,
        caller: Caller = OWNER,
        served: bool = False,
    ) -> None:
        if not Path(start).is_dir():
            raise UsageError(f"there is no folder {start}.")
        self.home = Project(Project.find_root(Path(start)), CHECKS)  # the user's own folder
        self._asked, self.caller, self.served = release or None, caller, served
        self.is_editing = False
        self.rehearses = False  # an edit then changes nothing, and raises `Rehearsed`
        self._parent: Workspace | None = None

    def view(self, release: str | None = None, caller: Caller | None = None) -> "Workspace":
        """Return the workspace afresh, for a release (None is main) or a caller."""
        view = Workspace(self.home.root, release or MAIN, caller or self.caller, self.served)
        view._parent, view.rehearses = self._parent or self, self.rehearses
        return view

    def refresh(self) -> None:
        """Look at git again when next asked."""
        for name in ("branches", "project", "commit", "settings"):
            vars(self).pop(name, None)

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.home.root, self.home.config.releases.main)

    @property
    def release(self) -> str | None:
        """None is main."""
        return self.branches.release(self._asked)

    @property
    def release_name(self) -> str:
        return self.release or MAIN

    @property
    def is_named(self) -> bool:
        return self._asked is not None

    @property
    def is_at_home(self) -> bool:
        """Whether the user's folder has this release checked out, and so holds its files."""
        return not self.is_named or self.release == self.branches.release(None)

    @cached_property
    def commit(self) -> str | None:
        branch = self.branches.current if self.is_at_home else self.branches.get(self.release)
        return branch.commit if branch else None

    @cached_property
    def project(self) -> Project:
        """The files that are read, edited and run."""
        if self.is_at_home or not self.commit:
            return self.home
        return Project(checkout(self.home.root, self.commit), CHECKS)

    @cached_property
    def settings(self) -> Config:
        """Read the quota, routines and notifications here. They are main's, in any release."""
        if self.branches.release(None) is None:
            return self.home.config
        return team_settings(self.home.root, self.branches.get(None).commit)

    @property
    def is_remote(self) -> bool:
        """Whether the caller is not at this machine, and so may name none of its files."""
        return self.served or bool(self.caller.name)

    @property
    def author(self) -> str:
        return self.caller.name or provenance.author(self.home.root)

    @cached_property
    def history(self) -> "History":
        # SQLAlchemy is half of start-up, and `init` and `list` can do without it.
        from greenroom.store.database import Database
        from greenroom.store.history import History

        database = self._parent.history.database if self._parent else Database(self.home.root)
        return History(database, self.project.secrets)

    @cached_property
    def archive(self) -> "Archive":
        from greenroom.store.archive import Archive

        return Archive(self.history.database, self.project.secrets)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "history" in vars(self) and not self._parent:
            self.history.database.close()
