"""Operations that read and change evals and scorecards, as data.

A change to something that exists names the `version` that it was based on, so that it can never
overwrite an edit that was made meanwhile.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct

from greenroom.checks import spelt_out
from greenroom.project.cards import card_paths, load_card
from greenroom.project.dumping import encode_exact
from greenroom.project.editing import Draft
from greenroom.project.sources import relative_name
from greenroom.runner.standard import Standard
from greenroom.spec.cells import Cell
from greenroom.spec.config import is_url
from greenroom.spec.errors import Invalid, UsageError, suggest
from greenroom.spec.eval import FORMAT_VERSION
from greenroom.spec.numbers import Spelled
from greenroom.spec.people import Caller
from greenroom.spec.trace import Sight
from greenroom.spec.values import dump
from greenroom.utils.redaction import MARKER_PATTERN, Secrets
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_eval
from greenroom.workspace.operations import operation
from greenroom.workspace.releases import editing

Data = dict[str, Any]


class Definition(Struct):
    """An eval or a scorecard, as its file has it."""

    id: str
    file: str
    version: str
    data: Data


@operation("view")
def get_eval(workspace: Workspace, eval: str) -> Definition:
    """Return an eval's definition, with the version to name when changing it."""
    return _definition(workspace, eval, _existing(workspace, eval))


@operation("propose")
def save_eval(
    workspace: Workspace, eval: str, data: Data, version: str | None = None
) -> Definition:
    """Create an eval, or given its version make it hold `data`. Comments are kept."""
    with editing(workspace, f"{'Edit' if version else 'Add'} the eval {eval}"):
        draft = _existing(workspace, eval, version) if version else _new(workspace, eval)
        if version:
            draft.change(_restore_spelling(draft.document.data, data, workspace.home.secrets))
        else:
            draft.change({"version": FORMAT_VERSION} | data)
        _save(workspace, draft)
    return _definition(workspace, eval, draft)


@operation("propose")
def change_eval(workspace: Workspace, eval: str, changes: Data, version: str) -> Definition:
    """Set some of an eval's top-level keys. One that is given as null is removed."""
    data = get_eval(workspace, eval).data
    changes = _spelt_as(data, _restore_spelling(data, changes, workspace.home.secrets))
    cases = {"cases": data.pop("cases")} if "cases" in data else {}
    changed = {k: v for k, v in (data | changes).items() if v is not None or k not in changes}
    return save_eval(workspace, eval, changed | cases, version)


@operation("propose")
def save_case(
    workspace: Workspace,
    eval: str,
    case: Data,
    replaces: str | None = None,
    version: str | None = None,
) -> Definition:
    """Add a case to an eval, or given the eval's version put it in the place of another."""
    with editing(workspace, f"{'Edit' if replaces else 'Add'} a case of {eval}"):
        draft = _existing(workspace, eval, version or ("" if replaces else None))
        cases = list(draft.document.data.get("cases") or [])
        if replaces:
            at = _place_of(workspace, draft, replaces)
            edited = _spelt_as(
                cases[at], _restore_spelling(cases[at], case, workspace.home.secrets)
            )
            if encode_exact(edited) != encode_exact(cases[at]):
                # A generated id depends on the content, so it is written out to keep the history.
                cases[at] = {"id": replaces} | edited
        else:
            cases.append(case)
        draft.change(draft.document.data | {"cases": cases})
        _save(workspace, draft)
    return _definition(workspace, eval, draft)


@operation("propose", destructive=True)
def delete_case(workspace: Workspace, eval: str, case: str) -> Definition:
    """Take a case out of an eval. Its past results stay."""
    with editing(workspace, f"Delete the case {case} of {eval}"):
        draft = _existing(workspace, eval)
        cases = list(draft.document.data.get("cases") or [])
        del cases[_place_of(workspace, draft, case)]
        draft.change(draft.document.data | {"cases": cases})
        draft.save()
    return _definition(workspace, eval, draft)


@operation("propose")
def duplicate_eval(workspace: Workspace, eval: str, to: str) -> Definition:
    """Copy an eval, comments and all, under another id."""
    with editing(workspace, f"Copy the eval {eval} to {to}"):
        draft = _copied(workspace, eval, to)
    return _definition(workspace, to, draft)


@operation("propose")
def rename_eval(workspace: Workspace, eval: str, to: str) -> Definition:
    """Give an eval another id. Its past runs stay under the old one."""
    with editing(workspace, f"Rename the eval {eval} to {to}"):
        draft = _copied(workspace, eval, to)
        workspace.project.path_for(eval).unlink()
    return _definition(workspace, to, draft)


@operation("propose", destructive=True)
def delete_eval(workspace: Workspace, eval: str) -> None:
    """Delete an eval's file. Its past runs stay."""
    with editing(workspace, f"Delete the eval {eval}"):
        _existing(workspace, eval).path.unlink()


@operation("propose")
def tag_eval(
    workspace: Workspace, eval: str, tags: list[str], version: str | None = None
) -> Definition:
    """Set an eval's tags. They apply to main at once, from a release too."""
    if version is not None:
        _existing(workspace, eval, version)
    main = workspace.view(None, Caller(workspace.caller.name, "publish"))
    is_on_main = main.project.path_for(eval).is_file()
    places = [main] * is_on_main + [workspace] * (bool(workspace.release) or not is_on_main)
    for place in places:
        with editing(place, f"Tag the eval {eval}"):
            draft = _existing(place, eval)
            data = draft.document.data
            top = {key: data[key] for key in ("version", "name", "description") if key in data}
            rest = {key: value for key, value in data.items() if key != "tags"}
            draft.change(top | {"tags": tags} | rest if tags else rest)
            draft.save()
    return _definition(workspace, eval, draft)


@operation("view")
def list_scorecards(workspace: Workspace) -> list[Definition]:
    """Return the project's scorecards, and the default one."""
    paths = card_paths(workspace.project.root).items()
    return [
        _definition(workspace, name, Draft(path, f"scorecards/{path.name}")) for name, path in paths
    ]


@operation("publish")
def save_scorecard(
    workspace: Workspace, name: str, data: Data, version: str | None = None
) -> Definition:
    """Create a scorecard, or given its version change it."""
    if not name.replace("-", "_").isidentifier() or len(name) > 100:
        raise UsageError(f"'{name}' cannot name a scorecard. Use letters, digits and -.")
    with editing(workspace, f"Save the scorecard {name}"):
        root = workspace.project.root
        if known := card_paths(root).get(name):
            if not version:
                raise UsageError(f"there is a scorecard '{name}' already. Choose another id.")
            _vet_version(Draft(known, f"scorecards/{known.name}"), version)
        path = root / "scorecards" / (known.name if known else f"{name}.yaml")
        draft = Draft(path, relative_name(path, root), compact=True)
        draft.change(_restore_spelling(draft.document.data, data, workspace.home.secrets))
        load_card(name, root, draft.document)
        draft.save()
    return _definition(workspace, name, draft)


def _spelt_as(old: Data, new: Data) -> Data:
    """Keep the spelling of the checks that have not changed, and so their comments and anchors."""
    if not isinstance(new.get("checks"), list) or not old.get("checks"):
        return new
    written = {encode_exact(spelt_out(check)): check for check in old["checks"]}
    return new | {"checks": [written.get(encode_exact(spelt_out(c)), c) for c in new["checks"]]}


def _restore_spelling(stored: Any, edited: Any, secrets: Secrets) -> Any:
    """Restore stored values that came back unchanged through a response.

    A response loses the spelling of 1.10, and has a marker in place of each secret.
    """
    if isinstance(stored, dict) and isinstance(edited, dict):
        return {
            key: _restore_spelling(stored[key], item, secrets) if key in stored else item
            for key, item in edited.items()
        }
    if isinstance(stored, list) and isinstance(edited, list):
        # An item is matched by its content, else by its id, else by its index.
        by_content = {dump(item): item for item in stored}
        by_id = {dump(item["id"]): item for item in stored if _has_id(item)}
        items = []
        for index, item in enumerate(edited):
            counterpart = stored[index] if index < len(stored) else None
            if _has_id(item):
                counterpart = by_id.get(dump(item["id"]), counterpart)
            if index >= len(stored) or dump(stored[index]) != dump(item):
                counterpart = by_content.get(dump(item), counterpart)
            items.append(_restore_spelling(counterpart, item, secrets))
        return items
    if isinstance(stored, str) and isinstance(edited, str) and stored != edited:
        return _restore_secrets(stored, edited, secrets)
    has_spelling = isinstance(edited, Spelled | Cell)
    return stored if not has_spelling and dump(stored) == dump(edited) else edited


def _restore_secrets(stored: str, edited: str, secrets: Secrets) -> str:
    """Return `stored` if `edited` is its redacted form. Never save a marker over a secret."""
    redacted = secrets.mask(stored)
    new_markers = [marker for marker in MARKER_PATTERN.findall(edited) if marker not in stored]
    if redacted == stored or not new_markers:
        return edited
    # A marker's name depends on which other secrets the request knew.
    if MARKER_PATTERN.split(redacted) == MARKER_PATTERN.split(edited):
        return stored
    raise UsageError(
        f"'{edited}' has {new_markers[0]} in place of a secret, which saving it would erase. "
        "Remove the marker, or edit the file. Nothing was saved."
    )


def _has_id(item: Any) -> bool:
    return isinstance(item, dict) and "id" in item


def _definition(workspace: Workspace, id: str, draft: Draft) -> Definition:
    data = dict(draft.document.data)
    if is_url(data.get("target")):
        data["target"] = workspace.home.shown(data["target"])
    return Definition(id, draft.name, draft.version, data)


def _draft(workspace: Workspace, path: Path) -> Draft:
    return Draft(path, relative_name(path, workspace.project.root), compact=True)


def _existing(workspace: Workspace, eval: str, version: str | None = None) -> Draft:
    project = workspace.project
    if not (path := project.path_for(eval)).is_file():
        raise UsageError(
            f"there is no eval '{eval}'. {suggest(eval, map(project.id_of, project.paths()))}"
        )
    draft = _draft(workspace, path)
    if path.suffix.lower() == ".json" and "cases" not in draft.document.data:
        raise UsageError(f"{draft.name} holds data, not an eval.")
    workspace.home.register_url_secrets(draft.document.data.get("target"))
    if version is not None:
        _vet_version(draft, version)
    return draft


def _vet_version(draft: Draft, version: str) -> None:
    if version != draft.version:
        raise UsageError(
            f"{draft.name} has changed since you read it, so nothing was saved. "
            "Open it afresh, in a new tab to keep what you typed, and make your change there."
        )


def _new(workspace: Workspace, eval: str) -> Draft:
    if (path := workspace.project.path_for(eval)).exists():
        raise UsageError(f"there is an eval '{eval}' already. Choose another id.")
    return _draft(workspace, path.with_suffix(".yaml"))


def _copied(workspace: Workspace, eval: str, to: str) -> Draft:
    source, draft = _existing(workspace, eval), _new(workspace, to)
    draft.replace_text(source.text, source.document.data)
    draft.original_data = source.document.data
    _save(workspace, draft)  # which finds data files that the new folder lacks
    return draft


def _save(workspace: Workspace, draft: Draft) -> None:
    """Refuse what could not be run, as far as that shows without the target."""
    project = workspace.project
    file = project.load(draft.path, draft.document)
    vet_eval(workspace, file)
    with draft.document.blamed():
        standard = Standard(file, project.root, Sight())
    for case, place in file.cases():
        try:
            standard.vet(case, with_code=False)
        except Invalid as error:
            raise UsageError(f"{place(error.trail)}: case '{case.id}': {error}") from None
    standard.expectations.finish_validation()
    draft.save()


def _place_of(workspace: Workspace, draft: Draft, id: str) -> int:
    file = workspace.project.load(draft.path, draft.document)
    places = {case.id: index for case, index in file.entries()}
    if id not in places:
        raise UsageError(f"there is no case '{id}' in {draft.name}. {suggest(id, places)}")
    if source := file.sources.get(places[id]):
        raise UsageError(f"the case '{id}' comes from {source.name}. Edit that file.")
    return places[id]
