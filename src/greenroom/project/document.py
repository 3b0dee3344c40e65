"""Reading YAML and JSON without changing the data, and finding the line of any value."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TextIO

import yaml

from greenroom.spec.cells import Cell
from greenroom.spec.errors import Invalid, NestingError, Trail, UsageError
from greenroom.spec.numbers import Spelled, parse_spelled_float
from greenroom.utils.nesting import (
    MAX_DEPTH,
    NESTING_ERROR,
    exceeds_max_depth,
    may_exceed_max_depth,
)

MAX_FILE = 256 * 2**20  # of one that is read whole, or of one line of JSONL
MAX_ALIASED_VALUES = 5_000_000
_LARGEST_REMEMBERED = 4 * 2**20

# PyYAML's own rules turn NO into False and 12:30 into 750, so only its parser is used.
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,4000}", re.ASCII)
_FLOAT = re.compile(r"-?((0|[1-9]\d*)(\.\d+|(?=[eE]))|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Document:
    """A YAML or JSON file, or the same data made in code."""

    def __init__(self, name: str, data: Any, text: str = "") -> None:
        self.name = name
        self.data = data
        self.is_file = bool(text)
        self._text = text

    @classmethod
    def read(cls, path: Path, name: str) -> "Document":
        with open_text(path, name) as stream:
            vet_size(path, name)
            text = stream.read()
        return (_remembered if len(text) < _LARGEST_REMEMBERED else cls.parse)(text, name)

    @classmethod
    def parse(cls, text: str, name: str) -> "Document":
        if text.lstrip()[:1] in ("{", "["):
            try:
                return cls(name, parse_json(text), text)
            except json.JSONDecodeError as error:
                if name.lower().endswith(".json"):
                    raise UsageError(f"{name}:{error.lineno}: {json_fault(error)}") from None
            except NestingError as error:
                raise UsageError(f"{name}:{_find_overnested_line(text)}: {error}") from None
            except Invalid:
                pass  # the YAML parser finds the same fault, with its line
        try:
            return cls(name, _parse_yaml(text), text)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = " Check the indentation, and quote text that holds ': ' or '#'."
            if mark and text.startswith("\t", mark.index):
                hint = " Indent with spaces, not tabs."
            fault = f"{error.problem}{'' if type(error) is yaml.MarkedYAMLError else '.' + hint}"
            raise UsageError(f"{name}:{mark.line + 1 if mark else 1}: {fault}") from None
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise UsageError(f"{name}:{line}: a control character. Remove or escape it.") from None

    def nodes(self) -> Any:
        """Return the file as a tree that knows where each value stands, if that can be had."""
        try:
            # The parser refuses the escaped surrogate pairs that JSON allows.
            return yaml.compose(self._text.replace("\\ud", "\\u0"), yaml.CSafeLoader)
        except yaml.YAMLError:
            return None

    @cached_property
    def _tree(self) -> Any:
        return self.nodes()

    def place(self, trail: Trail) -> str:
        """Return `file:line` for the value at `trail`, or for the nearest one above it."""
        if (node := self._tree) is None:
            return " ".join([self.name, *([".".join(map(str, trail))] if trail else [])])
        mark = node.start_mark
        for step in trail:
            if isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[step]
                mark = node.start_mark
            elif isinstance(node, yaml.MappingNode):
                if not (pair := next((p for p in node.value if p[0].value == step), None)):
                    break
                mark, node = pair[0].start_mark, pair[1]
        return f"{self.name}:{mark.line + 1}"

    @contextmanager
    def blamed(self, *trail: str | int) -> Iterator[None]:
        """Give a file and line to whatever is found Invalid inside."""
        try:
            yield
        except Invalid as error:
            raise UsageError(f"{self.place((*trail, *error.trail))}: {error}") from None


# A server reads the same files for every request. So nothing may change a document's data.
_remembered = lru_cache(maxsize=128)(Document.parse)


def vet_size(path: Path, name: str, most: int = MAX_FILE) -> None:
    if path.stat().st_size > most:
        fix = "Split it. Cases in JSONL may be of any size."
        raise UsageError(f"{name}: this file is over the limit of {most // 2**20:,} MB. {fix}")


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    """Open a YAML, JSON or JSONL file. Those are Unicode, of the form that the first bytes show."""
    try:
        with path.open("rb") as stream:
            encoding = json.detect_encoding(stream.read(4))
        with path.open(encoding=encoding) as text:
            yield text
    except UnicodeError:
        raise UsageError(f"{name}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{name}: cannot be read: {error.strerror}.") from None


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = [key for key, _ in pairs]
        raise Invalid(_repeated(next(key for key in keys if keys.count(key) > 1)))
    return mapping


def _repeated(key: str) -> str:
    return f"the key '{key}' is repeated. Keep one."


_decode = json.JSONDecoder(
    object_pairs_hook=_unrepeated, parse_constant=str, parse_float=parse_spelled_float
).decode


def parse_json(text: str) -> Any:
    try:
        value = _decode(text)
    except RecursionError:
        raise NestingError from None
    if may_exceed_max_depth(text) and exceeds_max_depth(value):
        raise NestingError
    return value


def _find_overnested_line(json_text: str) -> int:
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]|\\.)*+"|([\[{])|([\]}])', json_text):
        if token[1]:
            if depth > MAX_DEPTH:
                return json_text.count("\n", 0, token.start()) + 1
            depth += 1
        elif token[2]:
            depth -= 1
    return 1


def json_fault(error: json.JSONDecodeError) -> str:
    return f"not valid JSON: {error.msg.lower().removesuffix(' at')} at column {error.colno}."


def _plain_scalar(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if not NUMBER.fullmatch(text):
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number if repr(number) == text else Spelled(text)
    return Cell(text)  # 0123, +4930123: text, unless a number is wanted


def _parse_yaml(text: str) -> Any:
    parser: Any = yaml.CSafeLoader(text)
    anchors: dict[str, tuple[Any, int]] = {}
    values = aliased = 0

    def refuse(event: Any, problem: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

    def read(event: Any, depth: int) -> Any:
        nonlocal values, aliased
        kind, before = type(event), values
        values += 1
        value: Any
        if kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise refuse(event, f"no anchor '&{event.anchor}' stands above. Quote the text.")
            value, size = anchors[event.anchor]
            values, aliased = values + size, aliased + size
            if aliased > MAX_ALIASED_VALUES:
                raise refuse(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values.")
            return value
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise refuse(event, f"the tag '{event.tag}' is not supported. Quote the text.")
        if kind is yaml.ScalarEvent:
            value = event.value if event.style or event.tag else _plain_scalar(event.value)
        elif depth > MAX_DEPTH:
            raise refuse(event, str(NestingError()))
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := parser.get_event()) is not yaml.SequenceEndEvent:
                value.append(read(item, depth + 1))
        else:
            value = read_mapping(event, depth + 1)
        if event.anchor:
            anchors[event.anchor] = value, values - before
        return value

    def read_mapping(start: Any, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(key := parser.get_event()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise refuse(key, "a key must be text. Quote a value that starts with '{'.")
            if key.value in mapping:
                raise refuse(key, _repeated(key.value))
            mapping[key.value] = read(parser.get_event(), depth)
        if "<<" not in mapping:
            return mapping
        merged = mapping.pop("<<")
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise refuse(start, "'<<' merges mappings only.")
            mapping = base | mapping
        return mapping

    documents = []
    while (event := parser.get_event()) is not None:
        if type(event) is yaml.DocumentStartEvent:
            if (data := read(parser.get_event(), 0)) is not None:
                if aliased and exceeds_max_depth(data):
                    raise refuse(event, f"with its aliases, this file is {NESTING_ERROR}.")
                documents.append(data)
            if len(documents) > 1:
                raise refuse(event, "a second document starts here. Give it a file of its own.")
    return documents[0] if documents else {}
