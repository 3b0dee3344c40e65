"""Telling what has changed, in its own release, since a run was made."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from greenroom.project import nearby
from greenroom.project.access import list_entry_names, read_file_version, stamp
from greenroom.project.branches import MAIN
from greenroom.project.cards import load_card
from greenroom.project.evals import EvalFile
from greenroom.project.file_lineage import Lineage, get_origin, read_lineage
from greenroom.project.folder import CONFIG, Project
from greenroom.project.git import GitError, names, repository
from greenroom.project.provenance import content_digest
from greenroom.services.runs.agent_outputs import SOURCE_SUFFIXES
from greenroom.services.runs.variables import list_changed_variables
from greenroom.spec.errors import UsageError
from greenroom.spec.fingerprints import (
    compute_model_settings_digest,
    compute_scorecard_digest,
    compute_target_settings_digest,
)
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace


def name_of(path: Path, root: Path) -> str:
    """Name a file so that the name holds in any checkout of the repository."""
    is_inside = (path := path.resolve()).is_relative_to(repository(root) or root)
    return Path(os.path.relpath(path, root)).as_posix() if is_inside else str(path)


def meanings(project: Project, file: EvalFile) -> dict[str, str]:
    """Digest what an eval's files say, but for tags and comments. Its cases have been read."""
    root, found = project.root, dict[str, str]()
    if file.document.is_file:
        found[name_of(root / file.document.name, root)] = file.meaning()
    for index, source in file.sources.items():
        name = name_of(source.path, root)
        found[name] = found.get(name, "") + file.source_meanings.get(index, "")
    return found


def agent_settings(project: Project, run: Run) -> str:
    config = project.config
    target = config.targets.get(run.target or "")
    return compute_target_settings_digest(target, run.target and config.workflows)


def model_settings(project: Project, run: Run) -> str:
    models, roles = project.config.models, () if run.options.model else sorted(run.models)
    settings = [models.customer if role == "customer" else models.judge for role in roles]
    return compute_model_settings_digest(settings)


def mark(workspace: Workspace, runs: list[Run]) -> None:
    """Set `stale` and `changed`."""
    files_of = cache(lambda release: Present(workspace.view(release)))
    for run in runs:
        files_of(run.release).mark(run)


class Present:
    """A release's files as they are now. Each is looked at once, however many runs ask."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._home = workspace, workspace.home.root
        self._digest, self._glance = cache(content_digest), cache(nearby.glance)
        self._version, self._entry_names = cache(read_file_version), cache(list_entry_names)
        self._load, self._git = cache(self._loaded), cache(self._listed)

    @property
    def _project(self) -> Project:
        return self._workspace.project

    def mark(self, run: Run) -> None:
        run.changed = self.changes(run)
        run.stale = bool(run.changed)

    def changes(self, run: Run) -> list[str]:
        if run.archived:  # the release or eval that has its name now is another one
            return [f"the release {run.release}" if run.release != MAIN else run.file or run.eval]
        try:
            self._workspace.project  # noqa: B018
        except UsageError:
            return [f"the release {run.release}"]  # it was dropped, or is in another repository
        edited = [n for n, was in run.files.items() if self._digest(self._path(n, run)) != was]
        found = [name for name in edited if self._means_more(name, run)]
        if run.basis.agent and not self._has_settings(run):
            found.append(CONFIG)
        elif run.basis.variables:
            found += list_changed_variables(self._project, self._home, run)
        found += [name for name in run.basis.origins if not self._has_same_origin(name, run)]
        others = [n for n, was in run.basis.nearby.items() if self._differs(n, was, run)]
        others += self.list_changed_entries(run)
        found += self._agents(others) or ([] if found else self._agents([*self.beyond(run)]))
        return sorted(set(found))

    def affects_run(self, name: str, run: Run) -> bool:
        """Whether `run` would be outdated if it had this release's changes to the file `name`."""
        basis = run.basis
        if name == CONFIG and basis.agent and not self._has_settings(run):
            return True
        if name in basis.meanings:
            return self._means_more(name, run)
        if name in run.files or name in basis.origins:
            return True
        path = PurePosixPath(name)
        for entry in (path, *path.parents[:-1]):
            entry_names = basis.listings.get(str(entry.parent))
            if entry_names is not None and _may_matter(name):
                is_present = entry.name in self._entry_names(self._project.root / entry.parent)
                if is_present != (entry.name in entry_names):
                    return True
        is_project_source = name.endswith(SOURCE_SUFFIXES) and not name.startswith("../")
        return basis.opaque and (
            name in basis.nearby or (is_project_source and nearby.may_matter(name))
        )

    def list_changed_entries(self, run: Run) -> Iterator[str]:
        """Yield the files added to, or removed from, the directories that the agent listed."""
        for directory, recorded_names in run.basis.listings.items():
            path = self._path(directory, run)
            current_names = set(self._entry_names(path))
            for entry_name in current_names.symmetric_difference(recorded_names):
                name = (PurePosixPath(directory) / entry_name).as_posix()
                if entry_name in current_names:
                    yield from self._list_new_inputs(name, path / entry_name)
                elif self._is_removed_input(name, run):
                    yield name

    def _is_removed_input(self, name: str, run: Run) -> bool:
        if not _may_matter(name) or self._path(name, run).exists():
            return False
        return not any(f"{output}/".startswith(f"{name}/") for output in self._outputs)

    def _list_new_inputs(self, name: str, path: Path) -> Iterator[str]:
        """Yield the new entry `name` at `path`, or the files in it, unless runs wrote them."""
        files = {name: path}
        if path.is_dir() and not path.is_symlink():
            is_skipped = not _may_matter(name) or (path / "pyvenv.cfg").exists()
            files = {} if is_skipped else {f"{name}/{f}": path / f for f in nearby.walk(path) if f}
        for file_name, file in files.items():
            digest = self._glance(file)
            has_content = bool(digest) or file_name.endswith(SOURCE_SUFFIXES)
            if has_content and _may_matter(file_name) and self._outputs.get(file_name) != digest:
                yield file_name

    def _has_same_origin(self, name: str, run: Run) -> bool:
        digest = self._version(self._path(name, run)).digest
        return run.basis.origins[name] in (digest, get_origin(self._lineage, name, digest))

    def beyond(self, run: Run) -> Iterator[str]:
        """Yield the agent's files that are new, and the changed ones that a survey left out."""
        basis, root = run.basis, self._project.root
        if not basis.surveyed:
            return
        known = run.files | basis.nearby
        kinds = {_kind(name) for name in known}
        for name, is_new in self._suspects(run):
            is_large = known.get(name, "").endswith("bytes")
            if (name in known and not is_large) or not nearby.may_matter(name):
                continue
            if name.endswith(".py") and not basis.opaque:
                continue  # it was not imported
            if is_new and not is_large and ("/" not in name or _kind(name) not in kinds):
                continue  # a new file matters where it joins others of its kind, such as articles
            if not (root / name).exists() or self._is_input(name, self._glance(root / name)):
                yield name

    def _suspects(self, run: Run) -> Iterator[tuple[str, bool]]:
        basis, at_home = run.basis, self._workspace.is_at_home
        if basis.surveyed == "all":
            yield from ((name, True) for name in self._every)
            return

        def is_recent(name: str) -> bool:
            return not at_home or not (now := stamp(self._home / name)) or now[0] > basis.since

        diff = "diff", "--name-only", "--no-renames", "--relative", "--end-of-options"
        now = [] if at_home else [self._workspace.commit]
        if (
            run.basis.commit
            and (differing := self._git(*diff, run.basis.commit, *now, "--")) is not None
        ):
            yield from ((name, False) for name in differing if is_recent(name))
            untracked = at_home and self._git("ls-files", "--others", "--exclude-standard")
            yield from ((name, True) for name in untracked or () if is_recent(name))
        else:
            yield from ((name, "/" not in name) for name in self._every if is_recent(name))

    def _path(self, name: str, run: Run) -> Path:
        """A file that was never committed stays in the user's folder, whatever the branch."""
        path = self._project.root / name
        if self._workspace.is_at_home or path.exists() or not run.basis.commit:
            return path
        listing = "ls-tree", "-r", "--name-only", "--end-of-options", run.basis.commit, name
        return self._home / name if self._git(*listing) == [] else path

    def _means_more(self, name: str, run: Run) -> bool:
        """Whether an edit went beyond tags, comments and layout, and was not made by an agent."""
        if name not in run.basis.meanings:
            # A cache that this run only read may have been written by another run's agent.
            output_digest = None if name.endswith(SOURCE_SUFFIXES) else self._outputs.get(name)
            return not output_digest or output_digest != self._glance(self._path(name, run))
        if not run.file:
            return True
        now = self._load(run.file)
        if now is None or name not in now:  # one of the eval's files no longer loads
            return True
        return now[name] != run.basis.meanings[name]

    def _has_settings(self, run: Run) -> bool:
        with suppress(UsageError):
            now = agent_settings(self._project, run), model_settings(self._project, run)
            return now == (run.basis.agent, run.basis.models)
        return False

    def _differs(self, name: str, was: str, run: Run) -> bool:
        now = self._glance(self._path(name, run))
        return now != was and self._outputs.get(name) != now

    def _is_input(self, name: str, now: str) -> bool:
        return bool(now) and self._outputs.get(name) != now

    def _agents(self, found: list[str]) -> list[str]:
        """Leave out the data of other evals."""
        project = self._project
        return [name for name in found if project.root / name not in project.data_files]

    def _loaded(self, name: str) -> dict[str, str] | None:
        project = self._project
        with suppress(UsageError, OSError):
            file = project.load(project.root / name)
            deque(file.cases(), maxlen=0)
            found = meanings(project, file)
            if use := file.eval.scorecard:
                card, paths = load_card(use if isinstance(use, str) else use.name, project.root)
                found |= {
                    name_of(path, project.root): compute_scorecard_digest(card) for path in paths
                }
            return found
        return None

    def _listed(self, *arguments: str) -> list[str] | None:
        with suppress(GitError):
            return names(self._home, *arguments)
        return None

    @cached_property
    def _every(self) -> list[str]:
        return list(filter(None, nearby.walk(self._project.root)))

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return nearby.outputs(self._home)

    @cached_property
    def _lineage(self) -> Lineage:
        return read_lineage(self._home)


def _may_matter(name: str) -> bool:
    """Like `nearby.may_matter`, for a `name` that may be a directory or outside the project."""
    name = name.replace("../", "")
    return nearby.may_matter(name) and nearby.may_matter(f"{name}/")


def _kind(name: str) -> tuple[str, str]:
    return name.partition("/")[0], PurePosixPath(name).suffix
