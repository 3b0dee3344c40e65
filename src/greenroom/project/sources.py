"""`file:` entries: turning each row or record of a data file into the fields of a case."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET

from greenroom.project import tables
from greenroom.project.document import MAX_FILE, Document, json_fault, open_text, parse_json
from greenroom.spec.cells import (
    Cell,
    attribute_value,
    convert_cell,
    fold,
    from_json,
    validate_json_depth,
)
from greenroom.spec.convert import build
from greenroom.spec.errors import Invalid, Trail, UsageError, suggest
from greenroom.spec.eval import Case, Customer, Spec, doc
from greenroom.spec.paths import parse_path, select
from greenroom.spec.sheets import EXPORT_COLUMNS, restore_formula
from greenroom.spec.values import brief, is_blank, leaves, map_text

Fields = dict[str, Any]
# Gives `file:line` for a trail inside one case. Finding a line is slow, so only errors do it.
Place = Callable[[Trail], str]

RECORDED = ("output", "transcript")
_CUSTOMER = Customer.__struct_fields__
_JSON_FIELDS = ("tools", "transcript", "mocks", "checks", "history", "data")
_PARSED_FIELDS = (*_JSON_FIELDS, "expected", "output")


class DataFile(Spec, kw_only=True):
    """Cases from a file. Any field of a case may stand beside these, naming a column or path."""

    file: Annotated[str, doc("A CSV, TSV, xlsx, JSONL or JSON file, relative to the eval.")]
    sheet: Annotated[str | None, doc("The workbook's sheet.")] = None
    encoding: Annotated[str | None, doc("A table's, if not UTF-8, UTF-16 or Windows-1252.")] = None
    at: Annotated[str | None, doc("The path to the list of records in a JSON file.")] = None
    types: Annotated[
        dict[str, Literal["text", "number", "boolean", "json"]],
        doc("The types of a table's input columns, for a target that declares none."),
    ] = {}


class Source:
    """One `file:` entry. `recorded` says that the eval has no target."""

    def __init__(self, entry: Fields, folder: Path, root: Path, recorded: bool) -> None:
        fields = {key: value for key, value in entry.items() if key in Case.__struct_fields__}
        known = DataFile.__struct_fields__ + Case.__struct_fields__
        for key in entry:
            if key not in known:
                raise Invalid(f"unknown key '{key}'. {suggest(key, known)}", key)
        self.options = build(DataFile, {k: v for k, v in entry.items() if k not in fields})
        self.path = folder / self.options.file.replace("\\", "/")
        self.name = relative_name(self.path, root)
        self.recorded = recorded
        # Lists of tags, checks or tools, and mocks, are meant as they stand.
        self.constants = {
            key: value
            for key, value in fields.items()
            if (isinstance(value, list) and key in ("tags", "checks", "tools"))
            or (isinstance(value, dict) and key == "mocks")
        }
        self.mapping = {key: value for key, value in fields.items() if key not in self.constants}
        for trail, source in leaves(self.mapping) if self.mapping else ():
            if not isinstance(source, str):
                raise Invalid(f"expected a column's name or a path, got {brief(source)}.", *trail)

    def __iter__(self) -> Iterator[tuple[Any, Place]]:
        readers = {".jsonl": self._lines, ".ndjson": self._lines, ".json": self._items}
        readers |= dict.fromkeys(tables.SUFFIXES, self._rows)
        if not (reader := readers.get(self.path.suffix.lower())):
            raise Invalid(
                f"'{self.name}' is not a .csv, .tsv, .xlsx, .jsonl or .json file.", "file"
            )
        if not self.path.is_file():
            raise Invalid(
                f"'{self.name}' does not exist. Paths start at the eval's folder.", "file"
            )
        if self.options.types and reader != self._rows:
            raise Invalid("'types' is for tables. JSON values have their own types.", "types")
        found = False
        for case in reader():
            found = True
            yield case
        if not found:
            raise Invalid(f"'{self.name}' holds no cases.", "file")

    def _line(self, number: int) -> Place:
        return lambda _: f"{self.name}:{number}"

    # JSON

    def _lines(self) -> Iterator[tuple[Any, Place]]:
        with open_text(self.path, self.name) as lines:
            for number, line in enumerate(iter(partial(lines.readline, MAX_FILE), ""), 1):
                if len(line) == MAX_FILE:
                    limit = f"{MAX_FILE // 2**20} MB. JSONL has one case on each line"
                    raise UsageError(f"{self.name}:{number}: this line is over {limit}.")
                if line.isspace():
                    continue
                try:
                    fields = self._from_record(parse_json(line.removeprefix("\ufeff")))
                except json.JSONDecodeError as error:
                    fault = f"{json_fault(error)} JSONL has one whole object on each line."
                    raise UsageError(f"{self.name}:{number}: {fault}") from None
                except Invalid as error:
                    raise UsageError(f"{self.name}:{number}: {error}") from None
                yield fields, self._line(number)

    def _items(self) -> Iterator[tuple[Any, Place]]:
        document = Document.read(self.path, self.name)
        records, at = document.data, self.options.at
        if at is None and isinstance(records, dict):
            lists = [key for key, value in records.items() if isinstance(value, list)]
            at = lists[0] if len(lists) == 1 else None
        if not isinstance(records := select(records, at or "$"), list):
            raise Invalid(f"found no list in '{self.name}'. Give its path with `at:`.", "file")
        above = tuple(step for step in parse_path(at or "$") if step is not None)
        for index, record in enumerate(records):
            with document.blamed(*above, index):
                fields = self._from_record(record)
            yield fields, lambda trail, i=index: document.place((*above, i, *trail))  # type: ignore[misc]

    def _from_record(self, record: Any) -> Any:
        if not self.mapping:
            return record
        fields = {key: _pick(record, path) for key, path in self.mapping.items()}
        if isinstance(tools := fields.get("tools"), dict):  # a list for each key, in step
            columns = [value if isinstance(value, list) else [value] for value in tools.values()]
            if len(set(map(len, columns))) > 1:
                raise Invalid("the paths under 'tools' give lists of different lengths.")
            fields["tools"] = [
                dict(zip(tools, row, strict=True)) for row in zip(*columns, strict=True)
            ]
        for key in record if isinstance(record, dict) else ():
            if key in Case.__struct_fields__ and (self.recorded or key not in RECORDED):
                fields.setdefault(key, record[key])
        return fields

    # Tables

    def _rows(self) -> Iterator[tuple[Any, Place]]:
        mapped = {fold(column) for _, column in leaves(self.mapping)} if self.mapping else set()

        def is_header(names: set[str]) -> bool:
            if mapped:
                return mapped <= names
            return any(
                re.match(r"(id|tags|customer\.\w+|expected(\.[^,;|\t]+)?)$", name) for name in names
            )

        try:
            table = tables.read_table(
                self.path, self.name, is_header, self.options.sheet, self.options.encoding
            )
        except OSError as error:
            raise UsageError(f"{self.name}: cannot be read: {error.strerror}.") from None
        exported = set(EXPORT_COLUMNS) <= set(table.header)
        layout = self._layout(table.header, exported)
        column_types = self._get_column_types(table.header, layout)
        readers = {
            key: _reader(at, column_types if key == "inputs" else {}) for key, at in layout.items()
        }
        for line, cells in table.rows:
            if exported:
                cells = [type(cell)(restore_formula(cell)) for cell in cells]
            try:
                fields = {key: _from_cells(key, read(cells)) for key, read in readers.items()}
            except Invalid as error:
                raise UsageError(f"{self.name}:{line}: {error}") from None
            yield {k: v for k, v in fields.items() if v is not UNSET}, self._line(line)

    def _get_column_types(self, header: list[Cell], layout: Fields) -> dict[int, str]:
        """Return the entry's `types` by column index."""
        input_indexes = [index for _, index in leaves(layout.get("inputs", {})) if index != {}]
        indexes = {fold(header[index]): index for index in input_indexes}
        for title in self.options.types:
            if fold(title) not in indexes:
                fix = suggest(title, [header[index] for index in input_indexes])
                raise Invalid(f"'{self.name}' has no input column '{title}'. {fix}", "types", title)
        return {indexes[fold(title)]: name for title, name in self.options.types.items()}

    def _layout(self, header: list[Cell], exported: bool) -> Fields:
        """Return the shape of a case, with a column's number in place of each value."""
        numbers = {fold(title): number for number, title in enumerate(header)}

        def locate(source: Any, *trail: str | int) -> Any:
            if isinstance(source, dict):
                return {key: locate(value, *trail, key) for key, value in source.items()}
            if isinstance(source, list):
                return [locate(value, *trail, index) for index, value in enumerate(source)]
            if fold(source) not in numbers:
                fix = suggest(source, header)
                raise Invalid(f"'{self.name}' has no column '{source}'. {fix}", *trail)
            return numbers[fold(source)]

        layout: Fields = locate(self.mapping)
        used = {number for _, number in leaves(layout)} if layout else set()
        whole = ("id", "tags", "expected", *(RECORDED if self.recorded else ()))
        is_simulation = "customer" in self.mapping or any(
            f"customer.{key}" in numbers for key in _CUSTOMER
        )
        for number, title in enumerate(header):
            field, _, inner = (part.strip() for part in title.partition("."))
            field = "id" if exported and field == "case" else fold(field)
            if inner and field in ("inputs", "expected", *(("output",) if self.recorded else ())):
                keys = [field, *map(Cell, inner.split("."))]
            elif inner and field == "customer" and fold(inner.split(".")[0]) in _CUSTOMER:
                keys = [field, fold(inner.split(".")[0]), *inner.split(".")[1:]]
            elif inner and field == "data" and is_simulation:
                keys = [field, *inner.split(".")]
            elif field in whole and not inner:
                keys = [field]
            elif number in used or exported or is_simulation:
                continue
            else:
                keys = ["inputs", title]
            if keys[0] not in self.mapping:
                self._put(layout, keys, number)
        return layout

    def _put(self, layout: Fields, keys: list[str], number: int) -> None:
        for key in keys[:-1]:
            layout = layout.setdefault(key, {})
            if not isinstance(layout, dict):
                break
        if not isinstance(layout, dict) or layout.setdefault(keys[-1], number) != number:
            raise Invalid(f"two columns of '{self.name}' both fill '{keys[0]}'. Map one.", "file")


def relative_name(path: Path, root: Path) -> str:
    """Name `path` for messages and ids. A link in `evals/` keeps its name there."""
    if not path.is_relative_to(root / "evals") or ".." in path.parts:
        path = path.resolve()
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)


def _pick(record: Any, source: Any) -> Any:
    if isinstance(source, dict):
        return {key: _pick(record, path) for key, path in source.items()}
    if isinstance(source, list):
        return [_pick(record, path) for path in source]
    if (value := select(record, source)) is UNSET:
        keys = suggest(source, record) if isinstance(record, dict) else "It is not an object."
        raise Invalid(f"this record has no '{source}'. {keys}")
    return value


def _reader(layout: Any, column_types: dict[int, str]) -> Callable[[list[Cell]], Any]:
    if isinstance(layout, int):
        if layout in column_types:
            return lambda cells: convert_cell(cells[layout], column_types[layout])
        return itemgetter(layout)
    if isinstance(layout, list):
        items = [_reader(inner, column_types) for inner in layout]
        return lambda cells: [read(cells) for read in items]
    fields = [(key, _reader(inner, column_types)) for key, inner in layout.items()]
    return lambda cells: {key: read(cells) for key, read in fields}


def _validate_cell_depth(cell: str) -> str:
    validate_json_depth(cell)
    return cell


def _from_cells(field: str, value: Any) -> Any:
    if field == "inputs":  # text, unless a parameter's type makes it JSON
        return value
    if field in _PARSED_FIELDS:
        map_text(_validate_cell_depth, value)
    if field == "output":
        return value
    if is_blank(value):
        return UNSET
    if field == "data" and isinstance(value, dict):
        return map_text(attribute_value, value)
    if field == "customer" and isinstance(value, dict):
        return {key: item for key, item in value.items() if not is_blank(item)}
    if not isinstance(value, Cell):
        return [value] if field == "tools" else value
    if field == "tags":
        return [tag.strip() for tag in re.split("[,;|]", value) if tag.strip()]
    if field in _JSON_FIELDS:
        return from_json(value)
    return value if field in ("expected", "max_turns") else value.strip()
