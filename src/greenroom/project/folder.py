"""A project: a folder with `evals/` and perhaps a `greenroom.yaml`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from greenroom.project.document import Document
from greenroom.project.eval_discovery import EVAL_SUFFIXES, EvalScan, get_data_directory
from greenroom.project.evals import CheckClasses, EvalFile, as_written
from greenroom.project.git import is_in_scratch_tree
from greenroom.project.mirror import mirrored
from greenroom.project.sources import relative_name
from greenroom.spec.cells import Cell
from greenroom.spec.config import (
    CommandConfig,
    Config,
    FinConfig,
    HttpConfig,
    ModelConfig,
    OpenAIConfig,
    PromptConfig,
    TargetConfig,
    is_url,
    target_config,
)
from greenroom.spec.convert import build
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.eval import Eval, Spec
from greenroom.spec.values import dump, map_text, plain
from greenroom.utils.environment import read_project_env_files
from greenroom.utils.redaction import Secrets

S = TypeVar("S", bound=Spec)
Faults = list[str] | None

CONFIG = "greenroom.yaml"
VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")


class Project:
    def __init__(self, root: Path, check_classes: CheckClasses) -> None:
        self.root = root.resolve()
        self._classes = check_classes

    @staticmethod
    def find_root(start: Path) -> Path:
        """Return the nearest project folder at or above `start`, or else `start`."""
        start = start.absolute()
        if "evals" not in start.parts or ".." in start.parts:  # a link in evals/ is in the project
            start = start.resolve()
        marked = (
            folder
            for folder in (start, *start.parents)
            if (folder / "evals").is_dir() or (folder / CONFIG).is_file()
        )
        return next(marked, start).resolve()

    @cached_property
    def config(self) -> Config:
        if not (self.root / CONFIG).exists():
            return Config()
        document = Document.read(self.root / CONFIG, CONFIG)
        with document.blamed():
            return build(Config, document.data)

    @cached_property
    def secrets(self) -> Secrets:
        settings = dump(self.config).decode()
        keys = re.findall(r'"(?:api_key|webhook_secret)_env":"(\w+)"', settings)
        secrets = Secrets(
            [*VARIABLE_PATTERN.findall(settings), *keys], read_project_env_files(self.root)
        )
        for name, entry in (*self.config.targets.items(), *self.config.workflows.items()):
            with suppress(UsageError):  # a target whose variables are not set is not in use
                _watch(secrets, name, self.expand(target_config(entry)))
        for role, model in structs.asdict(self.config.models).items():
            if isinstance(model, ModelConfig) and model.headers:
                with suppress(UsageError):
                    secrets.watch(role, "", self.expand(model).headers)
        secrets.watch_settings(CONFIG, plain(_as_data(self.config)))
        return secrets

    def shown(self, target: Any) -> Any:
        """Return a target's name as it may be shown. A URL's credentials are secret from now on."""
        if not is_url(target):
            return plain(target)
        self.register_url_secrets(target)
        return self.secrets.mask(target)

    def register_url_secrets(self, target: Any) -> None:
        """Redact the credentials in `target` from now on, if it is a URL."""
        if is_url(target):
            self.secrets.watch("URL", target)

    def expand(self, settings: S) -> S:
        """Fill in `${VARIABLE}`. Only settings are expanded, and only those in use."""

        def value_of(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise UsageError(f"{CONFIG}: the variable {found[1]} is not set. Set it.")
            return os.environ[found[1]]

        def fill(text: str) -> str:
            filled = VARIABLE_PATTERN.sub(value_of, text)
            return text if filled == text else Cell(filled)  # a variable has no type either

        return build(type(settings), map_text(fill, _as_data(settings)))

    def evals(self, names: Sequence[str | Eval] = (), faults: Faults = None) -> list[EvalFile]:
        """Load the evals named by id, file or folder, or else all of them.

        Given a list of `faults`, what is wrong with a file goes there, and the rest still load.
        """
        scan = self.scan_evals()
        if not scan.paths and not scan.errors and not names:
            raise UsageError(f"no evals in {self.root / 'evals'}. Start with `greenroom init`.")
        loaded: dict[str, EvalFile] = {}
        for name in names or [""]:
            if isinstance(name, Eval):
                title = "-".join(re.findall(r"\w+", name.name.lower())) or "unnamed"
                document = Document(f"Eval({name.name!r})", as_written(name))
                found = [EvalFile(title, document, self.root, self.root, self._classes)]
                loaded[f"{len(loaded)}:{title}"] = found[0]
            else:
                for eval in self._matching(name, scan, faults):
                    with _noting(faults):
                        _add_eval(loaded, eval)
        return list(loaded.values())

    def path_for(self, name: str) -> Path:
        """Return the file of the eval called `name`, or where a new one would go."""
        given = Path(name.removeprefix("./").removeprefix("evals/"))
        has_suffix = given.suffix.lower() in EVAL_SUFFIXES
        id = (given.with_suffix("") if has_suffix else given).as_posix()
        if len(id.encode()) > 200 or not re.fullmatch(r"\w[\w .-]*(/\w[\w .-]*)*", id):
            raise UsageError(f"'{name}' cannot name an eval. Use letters, digits, - and /.")
        existing = (path for path in self.paths() if self.id_of(path) == id)
        path = next(existing, self.root / "evals" / (given if has_suffix else f"{id}.yaml"))
        if is_in_scratch_tree(self.root) and not path.resolve().is_relative_to(self.root):
            raise UsageError(
                f"'{name}' is behind a link that leaves the project, so an edit to it cannot be "
                "committed from here. Edit the link's target with git."
            )
        return path

    def load(self, path: Path, document: Document | None = None) -> EvalFile:
        document = document or self._read(path)
        if isinstance(document.data, dict):
            self.register_url_secrets(document.data.get("target"))
        return EvalFile(
            self.id_of(path), document, get_data_directory(path), self.root, self._classes
        )

    def holds_cases(self, path: Path) -> bool:
        """Whether a file that is named like an eval is JSON data for one."""
        if path.suffix.lower() != ".json":
            return False
        document = self._read(path)
        is_data = path.resolve() in self.data_files and not _declares_eval(document)
        return is_data or isinstance(document.data, list)

    @cached_property
    def data_files(self) -> set[Path]:
        found: set[Path] = set()
        for path in self.paths():
            with suppress(UsageError):
                found.update(source.path.resolve() for source in self.load(path).sources.values())
        return found

    def usual_target(self) -> str | None:
        """Return the agent that a new eval of conversations most likely means, if that is clear."""
        talking: set[str | None] = set()
        others: set[str | None] = set()
        for path in self.paths():
            with suppress(UsageError, StopIteration):
                file = self.load(path)
                (talking if next(file.cases())[0].customer else others).add(file.eval.target)
        for candidates in (talking, set(self.config.targets), others):
            if found := candidates - {None}:
                return str(found.pop()) if len(found) == 1 else None
        return None

    def scan_evals(self) -> EvalScan:
        return EvalScan(self.root / "evals", self.root)

    def paths(self) -> list[Path]:
        return self.scan_evals().paths

    def id_of(self, path: Path) -> str:
        name = relative_name(path.parent, self.root)
        return f"{name}/{path.stem}".removeprefix("./").removeprefix("evals/")

    def _matching(self, name: str, scan: EvalScan, faults: Faults) -> list[EvalFile]:
        if Path(name).suffix.lower() in EVAL_SUFFIXES:
            for base in (Path.cwd(), self.root, self.root / "evals"):
                if (file := mirrored(base / name, self.root)).is_file():
                    with _noting(faults):
                        return [self.load(scan.get_listed_path(file))]
                    return []
        stem = name.removeprefix("./").rstrip("/")
        for eval_id in (stem, f"{stem}/".removeprefix("evals/").rstrip("/")):
            fault_count = len(faults or ())
            evals = self._without_data_files(self._select_paths(eval_id, scan, faults), faults)
            if evals or len(faults or ()) > fault_count:
                return evals
        known_ids = map(self.id_of, scan.paths)
        raise UsageError(f"no eval '{name}' in {self.root}. {suggest(name, known_ids)}")

    def _select_paths(self, eval_id: str, scan: EvalScan, faults: Faults) -> list[Path]:
        """Return the file of `eval_id`, or else those in that directory. "" selects all."""
        if eval_id and (paths := [path for path in scan.paths if self.id_of(path) == eval_id]):
            return paths
        if Path(eval_id).is_absolute() or ".." in Path(eval_id).parts:
            return []
        location = self.root / "evals" / eval_id
        directory_scan = scan
        if eval_id:
            links = (Path(f"{location}{suffix}") for suffix in EVAL_SUFFIXES)
            if paths := [scan.get_listed_path(link) for link in links if os.path.isfile(link)]:  # noqa: PTH113
                return paths
            directory_scan = EvalScan(location, self.root)
        for message in directory_scan.errors:
            with _noting(faults):
                raise UsageError(message)
        if directory_scan is scan:
            return scan.paths
        return [scan.get_listed_path(path) for path in directory_scan.paths]

    def _without_data_files(self, paths: list[Path], faults: Faults) -> list[EvalFile]:
        """Load `paths`, but for the JSON files that hold cases and not an eval."""
        documents: dict[Path, Document] = {}
        for path in paths:
            with _noting(faults):
                documents[path] = self._read(path)
        evals: dict[Path, EvalFile] = {}
        for path, document in documents.items():
            with suppress(UsageError):
                evals[path] = self.load(path, document)
        data = {source.path.resolve() for e in evals.values() for source in e.sources.values()}
        found: dict[str, EvalFile] = {}
        for path, document in documents.items():
            is_list = path.suffix.lower() == ".json" and isinstance(document.data, list)
            is_data = path.resolve() in data and not _declares_eval(document)
            if is_list or is_data:
                continue
            with _noting(faults):
                _add_eval(found, evals.get(path) or self.load(path, document))
        return list(found.values())

    def _read(self, path: Path) -> Document:
        return Document.read(path, relative_name(path, self.root))


def _add_eval(evals_by_id: dict[str, EvalFile], eval: EvalFile) -> None:
    other = evals_by_id.setdefault(eval.id, eval)
    if other.document.name != eval.document.name:
        names = f"{other.document.name} and {eval.document.name}"
        raise UsageError(f"{names} would share one history. Rename one.")


def _declares_eval(document: Document) -> bool:
    """Return whether a file is an eval by itself, even if another eval reads its cases."""
    keys = document.data.keys() if isinstance(document.data, dict) else set()
    return "cases" in keys and not keys.isdisjoint(("target", "checks"))


def _as_data(value: Any) -> Any:
    if not isinstance(value, Spec):
        return value
    return {f.encode_name: _as_data(getattr(value, f.name)) for f in structs.fields(value)}


def _watch(secrets: Secrets, name: str, target: TargetConfig) -> None:
    match target.http or target.openai or target.command or target.prompt or target.fin:
        case HttpConfig(url=url, headers=headers):
            secrets.watch(name, url, headers)
        case (
            OpenAIConfig(base_url=base, headers=headers) | FinConfig(base_url=base, headers=headers)
        ):
            secrets.watch(name, base or "", headers)
        case CommandConfig(env=env):
            secrets.watch(name, "", env)
        case PromptConfig(model=ModelConfig(base_url=base, headers=headers)):
            secrets.watch(name, base or "", headers)


@contextmanager
def _noting(faults: Faults) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if faults is None:
            raise
        faults.append(str(error))
