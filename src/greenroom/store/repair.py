"""Repair stored JSON in which version 0.1.0 redacted Greenroom's own keys and values.

A marker that replaced part of a key, an enumerated value or a value that a column also holds can
be solved for its text. That text then repairs the other fields, such as digests and timestamps.
Users' values keep their markers.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import inspect

from greenroom.spec.recording import Recording
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.spec.trace import Message
from greenroom.spec.values import dump
from greenroom.store.outbox import Bulletin
from greenroom.store.reviews import ReviewRecord
from greenroom.utils.redaction import MARKER_PATTERN, MARKER_PREFIX
from greenroom.utils.secret_detection import MIN_SECRET_LENGTH
from greenroom.utils.user_content import OWN_STRUCT_FIELDS, is_own_field

# For each table: its primary key, the type of its body, and the columns that repeat body fields.
_TABLES: dict[str, tuple[list[str], type, list[str]]] = {
    "runs": (["key"], Run, ["id", "eval", "release", "state", "started"]),
    "results": (["run", "position"], Result, ["status"]),
    "traces": (["key"], Recording, ["source"]),
    "reviews": (["key"], ReviewRecord, []),
    "outbox": (["subject", "channel"], Bulletin, []),
}


def repair_redacted_history(connection: sa.Connection) -> None:
    """Rewrite every damaged row. Damaged cached verdicts are deleted, and computed again."""
    repairer = _Repairer()
    # A marker that one row solves may be needed in a row that was read before it.
    for _ in _iter_updates(connection, repairer):
        pass
    for update in _iter_updates(connection, repairer):
        connection.execute(update)
    runs = sa.table("runs", sa.column("key"), sa.column("definition", sa.LargeBinary))
    for row in _select_rows_with_markers(connection, runs):
        definition = dump(repairer.repair_keys(msgspec.json.decode(row.definition)))
        connection.execute(runs.update().where(runs.c.key == row.key).values(definition=definition))
    verdicts = sa.table("verdicts", sa.column("key"), _create_body_column())
    for row in _select_rows_with_markers(connection, verdicts):
        connection.execute(verdicts.delete().where(verdicts.c.key == row.key))


def _iter_updates(connection: sa.Connection, repairer: "_Repairer") -> Iterator[sa.Update]:
    for name, (key_names, body_type, column_names) in _TABLES.items():
        table = sa.table(name, *map(sa.column, [*key_names, *column_names]), _create_body_column())
        schema = inspect.type_info(body_type)
        for row in _select_rows_with_markers(connection, table):
            columns = {column: getattr(row, column) for column in column_names}
            document = msgspec.json.decode(row.body)
            repaired = repairer.repair_row(document, schema, columns)
            if repaired != document:
                is_row = [table.c[key] == getattr(row, key) for key in key_names]
                yield table.update().where(*is_row).values(body=dump(repaired))


def _create_body_column() -> sa.ColumnClause[bytes]:
    return sa.column("body", sa.LargeBinary)


def _select_rows_with_markers(connection: sa.Connection, table: sa.TableClause) -> list[Any]:
    """Return the rows of `table` whose last column, which holds JSON, has a marker."""
    rows = connection.execute(sa.select(table).execution_options(yield_per=200))
    return [row for row in rows if MARKER_PREFIX.encode() in row[-1]]


class _Repairer:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}  # by marker
        self._fallback_time = datetime.now(UTC)
        self._may_omit_time = False

    def repair_keys(self, value: Any) -> Any:
        """Return an eval's definition with the solved markers in its keys replaced."""
        if isinstance(value, dict):
            return {
                self._substitute_markers(key): self.repair_keys(item) for key, item in value.items()
            }
        return [self.repair_keys(item) for item in value] if isinstance(value, list) else value

    def repair_row(self, document: Any, schema: inspect.Type, columns: dict[str, Any]) -> Any:
        """Return `document` repaired. `columns` has the undamaged values of top-level fields."""
        if "started" in columns:
            self._fallback_time = datetime.fromtimestamp(columns["started"], UTC)
            columns = columns | {"started": msgspec.to_builtins(self._fallback_time)}
        for name, value in columns.items():
            self._solve_markers(document.get(name), [value])
        # A trace may have no start time, and an invented one would decide when it is pruned.
        self._may_omit_time = "source" in columns
        repaired = self._repair_value(document, schema, is_own=False)
        return repaired | {k: v for k, v in columns.items() if _has_marker(document.get(k))}

    def _repair_value(self, value: Any, schema: inspect.Type, is_own: bool) -> Any:
        match schema:
            case inspect.Metadata():
                return self._repair_value(value, schema.type, is_own)
            case inspect.UnionType():
                return self._repair_value(value, self._select_member(value, schema.types), is_own)
            case inspect.StructType() if isinstance(value, dict):
                return self._repair_struct(value, schema, is_own)
            case inspect.CollectionType() if isinstance(value, list):
                return [self._repair_value(item, schema.item_type, is_own) for item in value]
            case inspect.DictType() if isinstance(value, dict):
                if isinstance(schema.value_type, inspect.AnyType):
                    return value
                return {
                    self._repair_text(key): self._repair_value(item, schema.value_type, is_own)
                    for key, item in value.items()
                }
            case inspect.LiteralType() if _has_marker(value):
                return self._solve_markers(value, map(str, schema.values)) or value
            case inspect.DateTimeType() if _has_marker(value):
                return self._repair_time(value)
            case inspect.StrType() if is_own:
                return self._repair_text(value)
        return value

    def _select_member(self, value: Any, members: tuple[inspect.Type, ...]) -> inspect.Type:
        tagged = {str(m.tag): m for m in members if isinstance(m, inspect.StructType) and m.tag}
        if tagged and isinstance(value, dict):
            return tagged[self._solve_markers(value["kind"], tagged) or value["kind"]]
        return next(member for member in members if not isinstance(member, inspect.NoneType))

    def _repair_struct(
        self, value: dict[str, Any], schema: inspect.StructType, is_own: bool
    ) -> dict[str, Any]:
        fields = {field.encode_name: field for field in schema.fields}
        names = list(fields)
        repaired: dict[str, Any] = {}
        next_index = 0
        for key, item in value.items():
            # Keys were written in the order of the fields, which narrows the candidates.
            candidates = [name for name in names[next_index:] if name not in value]
            if _has_marker(key):
                candidates = [
                    name for name in candidates if _accepts_value(fields[name].type, item)
                ]
            name = self._solve_markers(key, candidates) or key
            if name == schema.tag_field:
                repaired[name] = schema.tag
            elif field := fields.get(name):
                next_index = names.index(name) + 1
                if schema.cls is Message and name == "role":
                    self._solve_markers(item, ["assistant"])  # the only role that is long enough
                is_own_value = is_own or name in (*OWN_STRUCT_FIELDS, "check")
                is_own_value = is_own_value or is_own_field(schema.cls.__name__, name)
                repaired[name] = self._repair_value(item, field.type, is_own_value)
            else:
                repaired[name] = item
        return repaired

    def _solve_markers(self, damaged: Any, candidates: Iterable[str]) -> str | None:
        """Return the candidate that redaction could have turned into `damaged`, if there is one."""
        if not _has_marker(damaged):
            return None
        candidates = list(candidates)
        if (substituted := self._substitute_markers(damaged)) in candidates:
            return substituted
        pattern = f"(.{{{MIN_SECRET_LENGTH},}})".join(map(re.escape, MARKER_PATTERN.split(damaged)))
        for candidate in candidates:
            if match := re.fullmatch(pattern, candidate):
                markers = MARKER_PATTERN.findall(damaged)
                self._values.update(zip(markers, match.groups(), strict=True))
                return candidate
        return None

    def _substitute_markers(self, text: str) -> str:
        return MARKER_PATTERN.sub(lambda match: self._values.get(match[0], match[0]), text)

    def _repair_text(self, value: Any) -> Any:
        if not _has_marker(value):
            return value
        return self._substitute_markers(value)

    def _repair_time(self, value: str) -> str | None:
        try:
            time = msgspec.convert(self._substitute_markers(value), datetime)
        except msgspec.ValidationError:
            if self._may_omit_time:
                return None
            time = self._fallback_time
        return str(msgspec.to_builtins(time))


def _has_marker(value: Any) -> bool:
    return isinstance(value, str) and MARKER_PREFIX in value


def _accepts_value(schema: inspect.Type, value: Any) -> bool:
    """Return whether the JSON type of `value` fits `schema`."""
    match schema:
        case inspect.Metadata():
            return _accepts_value(schema.type, value)
        case inspect.UnionType():
            return any(_accepts_value(member, value) for member in schema.types)
        case inspect.StructType() | inspect.DictType():
            return isinstance(value, dict)
        case inspect.CollectionType() | inspect.TupleType():
            return isinstance(value, list)
        case inspect.BoolType():
            return isinstance(value, bool)
        case inspect.IntType() | inspect.FloatType():
            return type(value) in (int, float)
        case inspect.StrType() | inspect.LiteralType() | inspect.DateTimeType():
            return isinstance(value, str)
        case inspect.NoneType():
            return value is None
    return True
