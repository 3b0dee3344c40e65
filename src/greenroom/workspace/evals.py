"""Operations on a project's files."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from greenroom.checks import CHECKS
from greenroom.project.folder import Project
from greenroom.project.scaffold import scaffold, schema_text
from greenroom.spec.errors import UsageError
from greenroom.spec.eval import Case
from greenroom.spec.values import as_text, leaves, plain
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.outlines import ids_in


class Listing(Struct):
    id: str
    name: str
    file: str
    tags: list[str]
    target: str | None
    node: str | None
    procedure: str | None
    cases: int  # those that match
    added: bool = False  # in this release
    added_cases: list[str] = []


def init(folder: Path) -> list[str]:
    """Write a small project that runs, and return the names of its files."""
    return scaffold(folder, CHECKS)


def schema() -> bytes:
    """Return the JSON Schema of an eval file."""
    return schema_text(CHECKS)


@operation("view")
def list_evals(workspace: Workspace, text: str = "", tags: Sequence[str] = ()) -> list[Listing]:
    """List the evals in which `text` and one of `tags` occur, on the eval or on a case."""
    found = []
    for file in workspace.project.evals():
        eval, needle = file.eval, text.casefold()
        title = " ".join([file.id, eval.name, eval.description, *eval.tags]).casefold()
        count = sum(
            (not tags or any(tag in eval.tags or tag in case.tags for tag in tags))
            and (needle in title or needle in _words(case))
            for case, _ in file.cases()
        )
        if count:
            subject = workspace.project.shown(eval.target), eval.node, eval.procedure
            found.append(
                Listing(file.id, eval.name, file.document.name, eval.tags, *subject, count)
            )
    if found and workspace.release:
        _mark_additions(workspace, found)
    return found


def case_ids(project: Project, faults: list[str]) -> dict[str, tuple[str | None, list[str]]]:
    """Return each eval's target and its cases' ids. Why one does not load goes in `faults`."""
    found = {}
    for file in project.evals(faults=faults) if project.paths() else ():
        try:
            found[file.id] = project.shown(file.eval.target), ids_in(project, file)
        except UsageError as error:
            faults.append(str(error))
    return found


def _mark_additions(workspace: Workspace, listings: list[Listing]) -> None:
    here, main = (case_ids(w.project, []) for w in (workspace, workspace.view(None)))
    for listing in listings:
        listing.added = listing.id not in main
        had = set() if listing.added else set(main[listing.id][1])
        listing.added_cases = [id for id in here[listing.id][1] if id not in had]


def _words(case: Case) -> str:
    return "\n".join(as_text(leaf) for _, leaf in leaves(plain(case))).casefold()
