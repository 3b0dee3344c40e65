"""Importing an eval set from UiPath."""

import re
import unicodedata
from itertools import count
from pathlib import Path
from typing import Any

from greenroom.importers.uipath import EvalSet, read_set
from greenroom.project.document import Document
from greenroom.project.folder import Project
from greenroom.project.sources import relative_name
from greenroom.spec.errors import UsageError
from greenroom.spec.values import dump, plain
from greenroom.workspace.authoring import Addition, add_incoming
from greenroom.workspace.base import Workspace
from greenroom.workspace.releases import editing


class Conversion(Addition):
    evaluators: dict[str, str] = {}  # the check that each became, if any
    left_out: list[str] = []
    differences: list[str] = []


def import_uipath(
    workspace: Workspace, path: Path, target: str, into: str | None = None
) -> Conversion:
    """Add the data points of an eval set to an eval, which is by default named after the set."""
    if not target.strip():
        raise UsageError("say what to test, with --target module:function.")
    with editing(workspace, f"Import {path.name} from UiPath"):
        project, found = workspace.project, read_set(path)
        header = {
            "name": found.name,
            "description": f"Imported from the UiPath eval set {found.id}.",
            "target": target,
            "checks": found.shared,
        }
        into = into or _name_for(found, header, project)
        had = _contents(project.path_for(into), project) or header
        common = {dump(check) for check in had.get("checks") or ()}
        incoming, notes, is_held_to_more = [], [], False
        for case in found.cases:
            is_held_to_more |= not common <= {dump(check) for check in case["checks"]}
            own = [check for check in case["checks"] if dump(check) not in common]
            fields = {key: value for key, value in case.items() if key != "checks"}
            incoming.append((f"{path}: '{case['id']}'", fields | ({"checks": own} if own else {})))
        if is_held_to_more:
            notes.append("The checks at the top of the eval apply as well, beyond UiPath's.")
        if had.get("target") != target:
            notes.append(f"The eval keeps its target, {had.get('target')}. It is not {target}.")
        sections = {"Not carried over": found.left_out, "Differences": found.differences}
        comments = [
            line
            for title, items in sections.items()
            if items
            for line in (f"{title} from UiPath:", *(f"- {item}" for item in items))
        ]
        done = add_incoming(workspace, into, incoming, header, comments, compact=True)
    if path.resolve().is_relative_to(workspace.home.root / "evals"):
        notes.append(
            "Move UiPath's folders out of evals/, where every JSON file counts as an eval."
        )
    notes += done.notes
    return Conversion(
        *(done.eval, done.file, done.added, done.present, notes),
        evaluators=found.evaluators,
        left_out=found.left_out,
        differences=found.differences,
    )


def _contents(path: Path, project: Project) -> dict[str, Any]:
    if not path.exists():
        return {}
    document = Document.read(path, relative_name(path, project.root))
    if isinstance(document.data, dict):  # so that a fault in it is refused with its line
        project.load(path, Document(document.name, document.data | {"cases": [{}]}))
    return plain(document.data) if isinstance(document.data, dict) else {}


def _name_for(found: EvalSet, header: dict[str, Any], project: Project) -> str:
    """Return the eval that came from this set before, or else a free name."""
    stem = _slug(found.name) or _slug(found.id) or "uipath"
    ids = {case["id"] for case in found.cases}
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        if not (path := project.path_for(name)).exists():
            break
        # One sign is too few: UiPath's templates give the sets of different agents the same ids.
        file = project.load(path)
        signs = [getattr(file.eval, key) == header[key] for key in ("description", "target")]
        if sum([*signs, ids <= {case.id for case, _ in file.cases()}]) >= 2:
            break
    return name


def _slug(title: str) -> str:
    """Keep to ASCII, which a file's name can hold in any locale."""
    letters = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", letters.lower()))[:60]
