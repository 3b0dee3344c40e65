"""Loading one eval, and refusing whatever is wrong in it with file, line and fix."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from greenroom.project.document import Document
from greenroom.project.sources import RECORDED, Fields, Place, Source
from greenroom.spec.cells import Cell, fold
from greenroom.spec.convert import build
from greenroom.spec.errors import Invalid, NestingError, UsageError, suggest
from greenroom.spec.eval import FORMAT_VERSION, Case, Customer, Eval
from greenroom.spec.fingerprints import DataFileHasher, compute_case_id, compute_eval_digest
from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import Message
from greenroom.spec.values import brief, is_blank
from greenroom.utils.nesting import exceeds_max_depth

CheckClasses = Mapping[str, type[Any]]

_SUBJECT = ("target", "node", "procedure")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


class EvalFile:
    """An eval whose own keys have been checked. Its cases are read when they are asked for."""

    def __init__(
        self, id: str, document: Document, folder: Path, root: Path, classes: CheckClasses
    ) -> None:
        self.id = id
        self.document = document
        self._classes = classes
        self.entry_index = 0  # under `cases:`, of the case that `cases()` last yielded
        self.sources: dict[int, Source] = {}
        self.source_meanings: dict[int, str] = {}  # like `meaning`, once each has been read
        with document.blamed():
            if not document.is_file and exceeds_max_depth(document.data):
                raise NestingError
            self.eval = self._read_eval(document.data)
            self.checks = self._read_checks(self.eval.checks)
        for index, entry in enumerate(self.eval.cases):
            if isinstance(entry, dict) and "file" in entry:
                with document.blamed("cases", index):
                    _refuse_subject(entry)
                    self.sources[index] = Source(entry, folder, root, self.eval.target is None)

    def cases(self) -> Iterator[tuple[Case, Place]]:
        """Yield each case, complete with its id and its own checks, and where it stands."""
        first: dict[str, Place] = {}
        repeats: Counter[str] = Counter()
        for raw, constants, place in self._entries():
            try:
                case = self.read_case(raw, constants)
                if not case.id:
                    case.id = stem = compute_case_id(case)
                    while case.id in first:
                        repeats[stem] += 1
                        case.id = f"{stem}-{repeats[stem] + 1}"
                elif case.id in first:
                    other = first[case.id](("id",))
                    raise Invalid(
                        f"the id '{case.id}' is already used at {other}. Change one.", "id"
                    )
            except Invalid as error:
                raise UsageError(f"{place(error.trail)}: {error}") from None
            first[case.id] = place
            yield case, place

    def entries(self) -> Iterator[tuple[Case, int]]:
        """Yield each case with the index, under `cases:`, of what it comes from."""
        return ((case, self.entry_index) for case, _ in self.cases())

    def _entries(self) -> Iterator[tuple[Any, Fields, Place]]:
        for index, entry in enumerate(self.eval.cases):
            self.entry_index = index
            if source := self.sources.get(index):
                with self.document.blamed("cases", index):
                    rows = DataFileHasher()
                    for fields, place in source:
                        rows.add_row(fields)
                        yield fields, source.constants, place
                    self.source_meanings[index] = rows.get_digest()
            else:
                yield entry, {}, self._place(index)

    def meaning(self) -> str:
        """Return a digest of what the file says, but for its tags."""
        return compute_eval_digest(self.document.data, self.eval)

    def _place(self, index: int) -> Place:
        return lambda trail: self.document.place(("cases", index, *trail))

    def _read_eval(self, raw: Any) -> Eval:
        if isinstance(raw, dict):
            if isinstance(version := raw.get("version"), int) and version > FORMAT_VERSION:
                raise Invalid(f"format {version} needs a newer Greenroom. Upgrade it.", "version")
            raw = {k: v for k, v in raw.items() if k != "$schema" and (k, v) != ("cases", None)}
        eval = build(Eval, raw)
        if eval.node and eval.procedure:
            raise Invalid(
                "an eval has one subject: a node or a procedure. Remove one.", "procedure"
            )
        try:
            _refuse_subject(eval.defaults)
            self.default_case = build(Case, _spelt_out(eval.defaults))
            self._read_checks(self.default_case.checks)
        except Invalid as error:
            raise error.under("defaults") from None
        return eval

    def read_case(self, raw: Any, constants: Fields | None = None) -> Case:
        if isinstance(raw, dict):
            _refuse_subject(raw)
            raw = _merge(_spelt_out(self.eval.defaults), _merge(constants or {}, _spelt_out(raw)))
        case = build(Case, raw)
        if case.checks:
            case.checks = self._read_checks(case.checks)
        if _UNPRINTABLE.search(case.id) or len(case.id) > 500:
            raise Invalid("an id must be one line of at most 500 characters.", "id")
        case.id = str(case.id)
        recorded = [key for key in RECORDED if key in raw]
        if case.now is not None:
            case.now = _moment(case.now)
        _vet_simulation(case)
        if self.eval.target is not None or case.customer:
            if recorded:
                fix = "Remove it, or call it 'expected' if it is the right answer."
                raise Invalid(f"'{recorded[0]}' is for evals with no target. {fix}", recorded[0])
        elif case.output is UNSET and case.transcript is None:
            raise Invalid("nothing to score. Give the eval a `target:`, or the case an `output:`.")
        elif case.mocks:
            raise Invalid("'mocks' needs a `target:` to run.", "mocks")
        elif case.allowed_tools is not None:
            raise Invalid("'allowed_tools' needs a `target:` to run.", "allowed_tools")
        elif case.approvals is not None:
            raise Invalid("'approvals' needs a `target:` to run.", "approvals")
        return case

    def _read_checks(self, entries: list[Any]) -> list[Any]:
        checks = []
        for index, entry in enumerate(entries):
            try:
                checks.append(self._read_check(entry))
            except Invalid as error:
                raise error.under("checks", index) from None
        return checks

    def _read_check(self, entry: Any) -> Any:
        if callable(entry):
            entry = {"python": entry}
        elif isinstance(entry, str):
            entry = {entry: None}
        if not isinstance(entry, dict) or len(entry) != 1:
            raise Invalid(
                f"a check is a name, or one name with its options under it, not {brief(entry)}. "
                "Indent the options further, or start each check with '-'."
            )
        [(kind, options)] = entry.items()
        if not (cls := self._classes.get(kind)):
            raise Invalid(f"unknown check '{kind}'. {suggest(kind, self._classes)}")
        if not isinstance(options, dict | None) and cls.shorthand:
            options = {cls.shorthand: options}
        try:
            return build(cls, {} if options is None else options)
        except Invalid as error:
            raise Invalid(f"{kind}: {error}", kind, *error.trail) from None


def as_written(value: Any) -> Any:
    """Return an Eval or Case made in code as the data that its file would hold."""
    if not isinstance(value, Eval | Case | Customer):
        return value
    blank: Struct = type(value)()
    fields = {k: v for k, v in asdict(value).items() if _differs(v, getattr(blank, k))}
    if "cases" in fields:
        fields["cases"] = [as_written(case) for case in fields["cases"]]
    if "customer" in fields:
        fields["customer"] = as_written(fields["customer"])
    return fields


def _spelt_out(fields: Fields) -> Fields:
    is_short = isinstance(fields.get("customer"), str)
    return fields | {"customer": {"says": fields["customer"]}} if is_short else fields


def _moment(written: Any) -> datetime:
    try:
        moment = written if isinstance(written, datetime) else Cell(written).moment()
    except Invalid as error:
        raise error.under("now") from None
    if moment is None:
        raise Invalid(f"{brief(written)} is not a time. Write it as 2027-03-01T09:00:00Z.", "now")
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()))


def _vet_simulation(case: Case) -> None:
    if not (customer := case.customer):
        for key in ("history", "data", "max_turns"):
            if getattr(case, key):
                raise Invalid(f"'{key}' is for simulations. Give the case a `customer:`.", key)
        return
    if is_blank([customer.says, customer.goal, customer.script]):
        fix = "Give it `says`, a `goal` or a `script`."
        raise Invalid(f"the customer has nothing to talk about. {fix}", "customer")
    if not isinstance(case.inputs, dict):
        raise Invalid("a simulation's inputs must have names.", "inputs")
    steps = read_transcript(case.history, "history")
    if steps and isinstance(steps[-1], Message) and steps[-1].role == "user":
        fix = "Move that last message to the customer's `says`."
        raise Invalid(f"the history must not end with the customer. {fix}", "history")


def _differs(value: Any, default: Any) -> bool:
    return type(value) is not type(default) or value != default


def _refuse_subject(fields: Fields) -> None:
    for key in _SUBJECT:
        if key in fields:
            raise Invalid(
                f"a case cannot name its own '{key}': an eval has one subject. "
                "Set it at the top of the file, or move this case to an eval of its own.",
                key,
            )


def _merge(defaults: Fields, own: Fields) -> Fields:
    """Tags and checks add up, mappings merge key by key, and otherwise the case's own wins."""
    if not defaults:
        return own
    merged = defaults | own
    for key in defaults.keys() & own.keys():
        if key in ("tags", "checks") and isinstance(own[key], list):
            merged[key] = own[key] + defaults[key]
        elif isinstance(own[key], dict) and isinstance(defaults[key], dict):
            headers = {fold(name) for name in own[key] if isinstance(name, Cell)}
            merged[key] = {k: v for k, v in defaults[key].items() if fold(k) not in headers}
            merged[key] |= own[key]
    return merged
