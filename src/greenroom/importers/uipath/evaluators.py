"""Finding a set's evaluators, and telling which check stands for each."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from greenroom.importers.uipath.notes import Notes
from greenroom.importers.uipath.records import Record, is_current
from greenroom.spec.errors import UsageError, suggest

_CURRENT = {
    "uipath-contains": "contains",
    "uipath-exact-match": "exact_match",
    "uipath-json-similarity": "json_similarity",
    "uipath-binary-classification": "classification",
    "uipath-multiclass-classification": "classification",
    "uipath-tool-call-args": "tool_args",
    "uipath-tool-call-count": "tool_count",
    "uipath-tool-call-order": "tool_order",
    "uipath-tool-call-output": "tool_output",
    "uipath-llm-judge-output-semantic-similarity": "semantic_similarity",
    "uipath-llm-judge-output-strict-json-similarity": "strict_json_similarity",
    "uipath-llm-judge-trajectory-similarity": "trajectory_similarity",
    "uipath-llm-judge-trajectory-simulation": "trajectory_simulation",
}
# By category and type, or by category alone.
_LEGACY: dict[object, str] = {
    (0, 1): "exact_match",
    (0, 6): "json_similarity",
    1: "semantic_similarity",
    3: "trajectory_similarity",
}
_LEGACY_WITHOUT_MATCH: dict[object, str] = {
    (0, 10): "Greenroom has no check of CSV columns. Write one as a `python` check.",
    (1, 8): "Greenroom has no check of context precision. A `criterion` with `from:` comes near.",
    (1, 9): "faithfulness needs to be told where the context is. Add `grounded: tools.NAME`.",
}


@dataclass
class Evaluator:
    id: str
    title: str  # what reports call it
    names: set[str]  # all that a data point may call it
    record: Record
    options: Record
    defaults: Record
    is_legacy: bool
    kind: str | None = None  # None where no check can stand for it
    is_named_by_file: bool = False  # as only Flow does
    scores_all: bool = False  # as in a legacy set, whose data points cannot choose
    label: dict[str, str] = field(default_factory=dict)  # the option that names its checks
    checks: set[str] = field(default_factory=set)  # the kinds of check that it has become

    def unread(self) -> list[str]:
        self.defaults.account_for()  # they are in every case that falls back on them
        return self.record.unread()


def read_evaluators(eval_set: Record, path: Path, notes: Notes) -> list[Evaluator]:
    """Return the evaluators that the set at `path` refers to."""
    refs = eval_set.children("evaluatorRefs", "ref")
    if configs := eval_set.children("evaluatorConfigs", "ref"):
        for ref in refs:
            if ref.get("ref") not in [config.get("ref") for config in configs]:
                text = "evaluatorConfigs takes the place of evaluatorRefs, and does not list it."
                notes.on(ref.text("ref")).leave_out(text)
    if not (refs := configs or refs):
        return []
    folder = _Folder(path)
    found: dict[str, Evaluator] = {}
    for ref in refs:
        file, record = folder.find(ref)
        if (id := record.text("id") or file.stem) not in found:
            names = {id, file.name, file.stem}
            found[id] = _evaluator(id, names, record, notes)
        found[id].names.add(ref.text("ref"))
        found[id].is_named_by_file |= ref.text("ref") != id
        if (weight := ref.get("weight")) not in (None, 1):
            notes.on(found[id].title).leave_out(f"the weight {weight}. Every check must pass.")
    return list(found.values())


class _Folder:
    def __init__(self, eval_set: Path) -> None:
        home = eval_set.parent
        above = home.parent if home.name not in ("", "..") else home / ".."
        places = [above / "evaluators", home / "evaluators"]
        self._path = next(filter(Path.is_dir, places), places[0])
        self._records: dict[Path, Record] = {}
        self._faults: dict[Path, UsageError] = {}  # which matter only if the set may mean them
        for file in sorted(self._path.glob("[!.]*.[jJ][sS][oO][nN]")):
            try:
                self._records[file] = Record.read(file)
            except UsageError as error:
                self._faults[file] = error

    def find(self, ref: Record) -> tuple[Path, Record]:
        wanted = str(ref.need("ref", str, int))
        name = PureWindowsPath(wanted).name  # which reads both kinds of slash
        ids = {
            file: str(record.data.get("id", file.stem)) for file, record in self._records.items()
        }
        files = [file for file, id in ids.items() if id == wanted]
        files = files or [f for f in ids if f.name == name] or [f for f in ids if f.stem == name]
        if len(files) > 1:
            raise ref.fault(f"{files[0]} and {files[1]} are both '{wanted}'. Keep one.")
        if files:
            return files[0], self._records[files[0]]
        fix = suggest(wanted, ids.values()) if ids else "Put that folder beside the set's folder."
        unread = "".join(f" It may be in {fault}" for fault in self._faults.values())
        raise ref.fault(f"there is no evaluator '{wanted}' in {self._path}.{unread or f' {fix}'}")


def _evaluator(id: str, names: set[str], record: Record, notes: Notes) -> Evaluator:
    is_legacy = not is_current(record) and not record.has("evaluatorTypeId")
    options = record if is_legacy else record.child("evaluatorConfig")
    name = [text for text in (record.text("name"), options.text("name")) if text]
    is_generated = sum(map(str.isdigit, id)) > 8  # such as a UUID
    title = name[0] if name and is_generated else id
    defaults = options.child("defaultEvaluationCriteria")
    evaluator = Evaluator(id, title, names, record, options, defaults, is_legacy)
    if is_legacy:
        sort = record.need("category", int, str), record.get("type", int, str)
        why = _LEGACY_WITHOUT_MATCH.get(sort)
        evaluator.kind = None if why else _LEGACY.get(sort) or _LEGACY.get(sort[0])
        why = why or f"the legacy category {sort[0]} with type {sort[1]} is unknown."
    elif (code := record.text("evaluatorSchema")).startswith("file:"):
        why = f"it is custom code ({code}), which is never run. Rewrite it as a `python` check."
    else:
        evaluator.kind = _CURRENT.get(type_id := record.need("evaluatorTypeId", str))
        why = f"the evaluator type {type_id} is unknown."
    if evaluator.kind is None:
        notes.on(title).leave_out(why)
    return evaluator
