"""What someone who cannot publish may name.

A target, a fixture or a Python check is code that runs on the server, and a file or a model is
something that it reads or calls. So they pick from what main declares, and add nothing.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from greenroom.project.evals import EvalFile
from greenroom.project.folder import Project
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import Forbidden, UsageError
from greenroom.spec.run import Options
from greenroom.spec.values import as_text
from greenroom.workspace.base import Workspace

_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl")
_NAME = re.compile(r"\w[\w .()-]*(/\w[\w .()-]*)*")
_FUNCTION = "Python check"
Reach = tuple[str, str]  # a kind of thing, and its name


def vet_arguments(workspace: Workspace, arguments: dict[str, Any]) -> None:
    """Check an operation's arguments by their names, so that no operation can forget to."""
    if workspace.is_remote:
        names = [*arguments.get("evals", ()), *filter(None, [arguments.get("eval")])]
        for name in names:
            is_file = name.lower().endswith((".yaml", ".yml", ".json"))
            if is_file or not _NAME.fullmatch(name):
                raise UsageError(f"'{name}' is not an eval's id. Files are not named from outside.")
    if workspace.caller.may("publish"):
        return
    options = arguments.get("options") or Options()
    wanted = [
        ("target", arguments.get("target") or options.target),
        ("model", arguments.get("model") or options.model),
    ]
    if named := [(kind, name) for kind, name in wanted if name]:
        _require(named, workspace.view().project)


def vet_eval(workspace: Workspace, file: EvalFile) -> None:
    """Check an eval that is about to be saved or played."""
    if not workspace.caller.may("publish"):
        # Files come first, and none is read until all have been allowed.
        _require(_reach(file, workspace.project), workspace.view().project)


def validate_assistant_model(workspace: Workspace) -> None:
    """Refuse a release's own `api_key_command`, which would run in the server's process."""
    model = workspace.project.config.models.assistant
    if workspace.caller.may("publish") or not getattr(model, "api_key_command", None):
        return
    if model != workspace.view().project.config.models.assistant:
        raise Forbidden(
            "this release changes an assistant model that has an `api_key_command`, "
            "so only a publisher can use it."
        )


def declared(main: Project, kind: str) -> set[str]:
    """Return the things of one kind that main's settings and evals name."""
    roles = (getattr(main.config.models, role) for role in main.config.models.__struct_fields__)
    found = {
        ("model", role.model if isinstance(role, ModelConfig) else role)
        for role in roles
        if not getattr(role, "base_url", None)
    }
    found |= {("target", name) for name in main.config.targets}
    for path in main.paths():
        with suppress(UsageError):
            file = main.load(path)
            found.update(_reach(file, main) if kind == _FUNCTION else _named(file, main))
    return {name for of, name in found if of == kind}


def _reach(file: EvalFile, project: Project) -> Iterator[Reach]:
    yield from _named(file, project)
    for case, _ in file.cases():
        yield from _functions(case.checks)


def _named(file: EvalFile, project: Project) -> Iterator[Reach]:
    """Yield what can be told without reading the cases."""
    for source in file.sources.values():
        # A JSON file there could be an eval, and so could be written by a proposer.
        is_inside = source.path.resolve().is_relative_to(project.root / "evals")
        if not is_inside or Path(source.name).suffix.lower() not in _TABLES:
            yield "file", source.name
    for kind in ("target", "fixture"):
        if (name := getattr(file.eval, kind)) is not None:
            yield kind, as_text(name)
    yield from _functions(file.checks)


def _functions(checks: list[Any]) -> Iterator[Reach]:
    return ((_FUNCTION, as_text(c.function)) for c in checks if c.kind == "python")


def _require(wanted: Iterable[Reach], main: Project) -> None:
    allowed = cache(partial(declared, main))
    for kind, name in wanted:
        if name not in allowed(kind):
            known = ", ".join(map(main.shown, sorted(allowed(kind)))) or "none"
            raise Forbidden(
                f"main does not declare the {kind} '{main.shown(name)}', "
                f"and only a publisher can add one. You may name: {known}."
                + " Name none to use main's own."
                * (kind == "model")
            )
