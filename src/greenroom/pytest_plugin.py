"""Eval files as pytest tests, one for each case.

pytest loads this wherever Greenroom is installed, so the rest is imported only when asked for.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from greenroom.spec.errors import GreenroomError

if TYPE_CHECKING:
    from greenroom.workspace.base import Workspace

_WORKSPACES = pytest.StashKey["dict[Path, Workspace]"]()
_COLLECTED_PATHS = pytest.StashKey["dict[tuple[Path, ...], Path]"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("greenroom")
    group.addoption("--greenroom", action="store_true", help="Collect Greenroom's eval files.")
    group.addoption("--greenroom-model", metavar="SPEC", help="The model for every role.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "greenroom: a case of a Greenroom eval")
    if config.option.greenroom and config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        evals = config.rootpath / "evals"
        if evals.is_dir() and not any(
            evals.is_relative_to(Path(a).absolute()) for a in config.args
        ):
            config.args.append(str(evals))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Clear up after xdist's workers."""
    folder = _meeting_place(node.workerinput)
    node.config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> EvalTests | None:
    is_eval = file_path.suffix.lower() in (".yaml", ".yml", ".json") and file_path.name[0] != "."
    if is_eval and _is_asked_for(file_path, parent.session):
        return EvalTests.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(optionalhook=True)
def pytest_collect_directory(path: Path, parent: pytest.Collector) -> UnscannableEvals | None:
    """Report what may hide an eval, such as a dangling link, which pytest would skip."""
    if "evals" not in path.parts or not _is_asked_for(path / "eval.yaml", parent.session):
        return None
    from greenroom.project.eval_discovery import EvalScan
    from greenroom.project.folder import Project

    root = Project.find_root(path)
    if not path.is_relative_to(root / "evals") or not (errors := EvalScan(path, root).errors):
        return None
    collector = UnscannableEvals.from_parent(parent, path=path)
    collector.errors = errors
    return collector


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """In `evals/`, skip link cycles, and enter directories that `norecursedirs` would skip."""
    path = collection_path
    if "evals" not in path.parent.parts or path.name.startswith(".") or not path.is_dir():
        return None
    if not config.option.greenroom and not any("evals" in Path(a).parts for a in config.args):
        return None
    from greenroom.project.eval_discovery import is_link_cycle

    if path.is_symlink() and is_link_cycle(path):
        return True
    if not any(map(path.match, config.getini("norecursedirs"))):
        return None
    from greenroom.project.folder import Project

    is_in_evals = path.is_relative_to(Project.find_root(path.parent) / "evals")
    is_ignored = path in [Path(name).absolute() for name in config.getoption("ignore") or ()]
    return False if is_in_evals and not is_ignored and _has_eval_files(path) else None


def _has_eval_files(directory: Path) -> bool:
    from greenroom.project.eval_discovery import EvalScan

    return bool(EvalScan(directory, directory).paths)


def _is_asked_for(path: Path, session: pytest.Session) -> bool:
    config = session.config
    evals = next((folder for folder in path.parents if folder.name == "evals"), None)
    # A repository may itself be called evals, or lie in a folder that is.
    if not evals or (config.inipath and config.inipath.is_relative_to(evals)):
        return bool(config.option.greenroom) and session.isinitpath(path)
    if config.option.greenroom:
        return True
    named = (p for p in (path, *path.parents) if p.is_relative_to(evals))
    is_given = config.args_source is not pytest.Config.ArgsSource.INVOCATION_DIR
    return is_given and any(map(session.isinitpath, named))


def _meeting_place(worker: dict[str, Any]) -> Path:
    return Path(tempfile.gettempdir(), f"greenroom-{worker['testrunuid']}")


class UnscannableEvals(pytest.File):
    errors: list[str]

    def collect(self) -> Iterator[pytest.Item]:
        raise self.CollectError("\n".join(self.errors))


class EvalTests(pytest.File):
    """The first of its tests to run plays all that were selected, as one run."""

    @cached_property
    def workspace(self) -> Workspace:
        from greenroom.workspace.base import Workspace

        found = Workspace(self.path.parent)
        known = self.config.stash.setdefault(_WORKSPACES, {})
        if known.setdefault(found.project.root, found) is found:
            self.config.add_cleanup(found.__exit__)
        return known[found.project.root]

    def collect(self) -> Iterator[CaseTest]:
        from greenroom.project.eval_discovery import get_eval_identity
        from greenroom.workspace import testing

        identity = (self.workspace.project.root, *get_eval_identity(self.path))
        collected_paths = self.config.stash.setdefault(_COLLECTED_PATHS, {})
        if collected_paths.setdefault(identity, self.path) != self.path:
            return  # a link to an eval that is already collected
        try:
            self.cases = testing.list_cases(self.workspace, self.path)
        except GreenroomError as error:
            raise self.CollectError(str(error)) from None
        for id, tags in self.cases.items():
            test = CaseTest.from_parent(self, name=self.workspace.project.secrets.mask(id))
            test.case = id
            test.add_marker("greenroom")
            test.extra_keyword_matches.update(tags)
            yield test

    @cached_property
    def outcomes(self) -> dict[str, tuple[str, str]] | str:
        """The status and report of each test, or why there are none."""
        from greenroom.workspace import testing

        worker = getattr(self.config, "workerinput", None)
        news = self._play_once(_meeting_place(worker)) if worker else self._play()
        return news.get("error") or testing.outcomes(self.workspace, news["run"])

    def _play(self) -> dict[str, str]:
        from greenroom.workspace import testing

        chosen = {
            test.case: None
            for test in self.session.items
            if isinstance(test, CaseTest)
            and test.path == self.path
            and not test.get_closest_marker("skip")
        }
        cases = [] if len(chosen) == len(self.cases) else list(chosen)
        option = self.config.option
        try:
            model, most_faults = option.greenroom_model, option.maxfail or 0
            return {"run": testing.play(self.workspace, self.path, cases, model, most_faults)}
        except GreenroomError as error:
            return {"error": self.workspace.project.secrets.mask(str(error))}

    def _play_once(self, folder: Path) -> dict[str, str]:
        """Under xdist one worker plays the eval, and the others wait and read its run."""
        from filelock import FileLock

        from greenroom.spec.values import digest

        folder.mkdir(mode=0o700, exist_ok=True)
        note = folder / digest(bytes(self.path))
        with FileLock(note.with_suffix(".lock")):
            if not note.exists():
                # Calls may have had effects, so no other worker starts over.
                note.write_text(json.dumps({"error": "the worker that played this eval died."}))
                note.write_text(json.dumps(self._play()))
            news: dict[str, str] = json.loads(note.read_text())
        return news


class CaseTest(pytest.Item):
    parent: EvalTests
    case: str

    def runtest(self) -> None:
        if isinstance(outcomes := self.parent.outcomes, str):
            pytest.fail(outcomes, pytrace=False)
        status, report = outcomes.get(self.name, ("errored", "this case was not in the run."))
        if status == "skipped" and self._was_spared(outcomes):
            pytest.skip("not played: the run stopped at --maxfail")
        if status != "passed":
            pytest.fail(report, pytrace=False)

    def _was_spared(self, outcomes: dict[str, tuple[str, str]]) -> bool:
        """Whether enough other cases fail to end the session, which then cannot be green."""
        faults = sum(status not in ("passed", "skipped") for status, _ in outcomes.values())
        return bool(0 < (self.config.option.maxfail or 0) <= faults)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.stem}: {self.name}"
