"""Operations that add cases and evals to a project's files."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct

from greenroom.project import tables
from greenroom.project.document import Document
from greenroom.project.editing import Draft, to_yaml
from greenroom.project.sources import relative_name
from greenroom.runner.standard import Standard
from greenroom.services.evals.question_tables import read_questions
from greenroom.spec.errors import Invalid, NestingError, UsageError, suggest
from greenroom.spec.eval import FORMAT_VERSION, Case
from greenroom.spec.fingerprints import compute_case_id
from greenroom.spec.trace import Sight
from greenroom.utils.nesting import exceeds_max_depth
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.releases import editing
from greenroom.workspace.wording import some_of

_TEMPLATES = Path(tables.__file__).with_name("templates")
_LABEL_FIELDS = ("id", "tags", "description")
# A case as its file will hold it, and where it came from.
Incoming = tuple[str, dict[str, Any]]


class Addition(Struct):
    eval: str
    file: str
    added: list[str]
    present: list[str]  # ids that the eval had already
    notes: list[str] = []
    columns: dict[str, str] = {}  # how each column of a table was read


class Template(Struct):
    name: str
    description: str
    cases: int


def add_incoming(
    workspace: Workspace,
    into: str,
    incoming: list[Incoming],
    header: dict[str, Any],
    comments: Sequence[str] = (),
    compact: bool = False,
    *,
    strict: bool = False,
    create: bool = False,
    dry_run: bool = False,
) -> Addition:
    """Add all of the cases that an eval lacks, or none. A new eval starts with `header`.

    With `strict`, no case is dropped: an id that names a different case is an error. Otherwise
    the eval's case is kept, with a note. With `create`, an existing eval is an error. A `dry_run`
    saves nothing.
    """
    with nullcontext() if dry_run else editing(workspace, f"Add cases to {into}"):
        project = workspace.project
        path = project.path_for(into)
        draft = Draft(path, relative_name(path, project.root), compact)
        if create and path.exists():
            raise UsageError(f"there is an eval '{into}' already. Choose another id.")
        if not path.exists():
            header = {"version": FORMAT_VERSION} | {k: v for k, v in header.items() if v}
            is_json = path.suffix == ".json"
            text = json.dumps(header, indent=2) if is_json else to_yaml(header, compact)
            draft.replace_text(text, header)
        had = draft.document.data
        known = (
            {c.id: c for c, _ in project.load(path, draft.document).cases()}
            if had.get("cases")
            else {}
        )
        file = project.load(path, Document(draft.name, had | {"cases": [{}]}))
        standard = Standard(file, project.root, Sight())
        done = Addition(file.id, draft.name, [], [])
        fresh: dict[str, dict[str, Any]] = {}
        conflicts: list[str] = []
        for place, fields in incoming:
            try:
                if exceeds_max_depth([[fields]]):  # as deep as it will be under `cases:`
                    raise NestingError
                case = file.read_case(fields)
                if case.customer and not standard.checks_anything(case):
                    fields["checks"] = [*fields.get("checks", []), "rating"]
                    case = file.read_case(fields)
                standard.vet(case, with_code=False)
            except Invalid as error:
                raise UsageError(f"{place}: {error} Nothing was added.") from None
            id = case.id or _free_id(case, known, strict)
            if (twin := known.get(id)) is None:
                known[id], fresh[id] = case, {"id": id} | fields
                case.id = id
            elif _same(twin, case):
                done.present.append(id)
            elif strict and _same(twin, case, ignored_fields=_LABEL_FIELDS):
                done.present.append(id)
                done.notes.append(f"{place}: the case '{id}' keeps its own tags and description.")
            elif id in fresh:
                raise UsageError(f"{place}: the id '{id}' is used twice. Nothing was added.")
            elif strict:
                conflicts.append(f"'{id}' ({place})")
            else:
                done.present.append(id)
                done.notes.append(f"{place}: the eval has a different case '{id}', which was kept.")
        if conflicts:
            raise UsageError(
                f"the eval already has a different case with the id {some_of(conflicts)}. Give the "
                "new case another id, or delete the old one. Nothing was added."
            )
        if fresh:
            draft.append("cases", list(fresh.values()))
            draft.preface(comments)
            if not dry_run:
                draft.save()
        done.added = list(fresh)
        if file.eval.target is None and any("customer" in fields for fields in fresh.values()):
            done.notes.append(f"Name the agent before you run it: add `target:` to {draft.name}.")
        return done


@operation("propose")
def add_cases(
    workspace: Workspace, eval: str, cases: list[dict[str, Any]], target: str | None = None
) -> Addition:
    """Add cases to an eval, which may be new. Those that it has already are left out."""
    incoming = [(f"case {number}", case) for number, case in enumerate(cases, 1)]
    header = {"target": _target(workspace, eval, target)}
    return add_incoming(workspace, eval, incoming, header, strict=True)


def _target(workspace: Workspace, eval: str, named: str | None) -> str | None:
    is_new = not workspace.project.path_for(eval).exists()
    return named or (workspace.project.usual_target() if is_new else None)


def _same(one: Case, other: Case, ignored_fields: Sequence[str] = ("id",)) -> bool:
    fields = (field for field in Case.__struct_fields__ if field not in ignored_fields)
    return all(getattr(one, field) == getattr(other, field) for field in fields)


def _free_id(case: Case, known: dict[str, Case], strict: bool) -> str:
    """Return the id of the same case, or else a new one. One question may be asked in two ways."""
    id = stem = compute_case_id(case)
    number = 1
    while id in known and not _same(known[id], case, _LABEL_FIELDS):
        if not strict and (known[id].data, known[id].checks) == (case.data, case.checks):
            break
        number += 1
        id = f"{stem}-{number}"
    return id


def import_cases(
    workspace: Workspace,
    path: Path,
    into: str,
    target: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    preview: bool = False,
    create: bool = False,
) -> Addition:
    """Add a simulation for each row of a table of questions. With `create`, `into` must be new."""
    table = read_questions(path, sheet, encoding)
    project = workspace.project
    if target and not create and (eval_path := project.path_for(into)).is_file():
        data = Draft(eval_path, relative_name(eval_path, project.root)).document.data
        if data.get("target") not in (None, target):
            raise UsageError(
                f"the eval '{into}' exists and tests another target. Choose another id, or name "
                "no target. Nothing was added."
            )
    header = {"target": _target(workspace, into, target)}
    addition = add_incoming(
        workspace, into, table.rows, header, strict=True, create=create, dry_run=preview
    )
    addition.columns = table.columns
    addition.notes += table.notes
    if preview:
        addition.notes.insert(0, f"{len(table.rows):,} rows were read.")
        addition.added = []
    return addition


@operation("view")
def list_templates(workspace: Workspace) -> list[Template]:
    """List the evals that can be added ready-made."""
    found = {path.stem: Document.read(path, path.name).data for path in _TEMPLATES.glob("*.yaml")}
    return [Template(n, d["description"], len(d["cases"])) for n, d in sorted(found.items())]


@operation("propose")
def add_template(
    workspace: Workspace, name: str, into: str | None = None, target: str | None = None
) -> Addition:
    """Copy a template into the project as a new eval."""
    with editing(workspace, f"Add the template {name}"):
        project, names = (
            workspace.project,
            [template.name for template in list_templates(workspace)],
        )
        if name not in names:
            raise UsageError(f"there is no template '{name}'. {suggest(name, names)}")
        if not (target := target or project.usual_target()):
            raise UsageError("say which agent to test, with --target module:function.")
        if (path := project.path_for(into or name).with_suffix(".yaml")).exists():
            raise UsageError(
                f"{relative_name(path, project.root)} exists. Name another with --into."
            )
        draft = Draft(path, relative_name(path, project.root))
        source = (_TEMPLATES / f"{name}.yaml").read_text("utf-8")
        text = source.replace("target: AGENT\n", to_yaml({"target": target}))
        draft.replace_text(text, Document.parse(source, name).data | {"target": target})
        file = project.load(path, draft.document)
        draft.save()
        return Addition(file.id, draft.name, [case.id for case, _ in file.cases()], [])
