"""UiPath's JSON objects, read so that whatever was not used can be named afterwards."""

from pathlib import Path
from typing import Any

from greenroom.project.document import Document
from greenroom.spec.cells import fold
from greenroom.spec.errors import Trail, UsageError
from greenroom.spec.values import brief, is_blank, plain, step_into
from greenroom.utils.nesting import MAX_DEPTH

_WORDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_DEEPEST = MAX_DEPTH - 10  # an eval file puts some levels of its own around a value


class Record:
    """An object whose keys may be in camelCase or snake_case. Null counts as absent."""

    def __init__(self, document: Document, data: Any, trail: Trail = ()) -> None:
        self._document, self._trail = document, trail
        if not isinstance(data, dict):
            raise self.fault(f"expected an object, got {brief(data)}.")
        self.data: dict[str, Any] = data
        self._keys = {fold(key): key for key in data}
        self._read: set[str] = set()
        self._parts: list[Record] = []

    @classmethod
    def read(cls, path: Path) -> "Record":
        document = Document.read(path, str(path))
        level = [document.data]
        for _ in range(_DEEPEST):
            level = [part for value in level for part in _parts_of(value)]
        if level:
            raise UsageError(f"{path}: this is nested more than {_DEEPEST} levels deep.")
        return cls(document, plain(document.data))

    def has(self, name: str) -> bool:
        return fold(name) in self._keys

    def get(self, name: str, *kinds: type, default: Any = None) -> Any:
        self._read.add(key := self._key(name))
        if (value := self.data.get(key)) is None:
            return default
        if kinds and type(value) not in kinds:
            wanted = " or ".join(_WORDS[kind] for kind in kinds)
            raise self.fault(f"expected {wanted}, got {brief(value)}.", key)
        return value

    def need(self, name: str, *kinds: type) -> Any:
        if (value := self.get(name, *kinds)) in (None, ""):
            raise self.fault(f"'{name}' is missing. Add it.")
        return value

    def text(self, name: str) -> str:
        return str(self.get(name, str, int, default=""))

    def flag(self, name: str) -> bool:
        return bool(self.get(name, bool))

    def child(self, name: str) -> "Record":
        return self.part(self.get(name, default={}), self._key(name))

    def children(self, name: str, shorthand: str | None = None) -> list["Record"]:
        """Return the objects of a list, in which a bare text may stand for {shorthand: text}."""
        items = self.get(name, list, default=[])
        items = [{shorthand: i} if shorthand and isinstance(i, str) else i for i in items]
        return [self.part(item, self._key(name), index) for index, item in enumerate(items)]

    def part(self, data: Any, *trail: str | int) -> "Record":
        self._parts.append(part := Record(self._document, data, (*self._trail, *trail)))
        return part

    def account_for(self) -> None:
        """Count all of it as read, because a note speaks of it as a whole."""
        self._read, self._parts = set(self.data), []

    def unread(self) -> list[str]:
        keys = [k for k, value in self.data.items() if k not in self._read and not is_blank(value)]
        return list(dict.fromkeys([*keys, *(key for part in self._parts for key in part.unread())]))

    def fault(self, message: str, *trail: str | int) -> UsageError:
        path = ""
        for step in (trail := (*self._trail, *trail)):
            path = step_into(path, step)
        return UsageError(f"{self._document.place(trail)}: {path}{path and ': '}{message}")

    def _key(self, name: str) -> str:
        return name if name in self.data else self._keys.get(fold(name), name)


def _parts_of(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def is_current(record: Record) -> bool:
    """Tell the current format from the legacy one, which has no version."""
    if (version := record.get("version")) is not None and str(version) not in ("1.0", "1"):
        raise record.fault(
            f'only "1.0" and the legacy format are known, not {brief(version)}.', "version"
        )
    return version is not None
