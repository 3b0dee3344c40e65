"""Turning a YAML or JSON text into one that holds other data, by changing as little as can be."""

import re
from bisect import bisect_right
from typing import Any

import yaml

from greenroom.project.dumping import encode_exact, to_yaml
from greenroom.spec.values import quoted


def spliced(text: str, root: Any, old: Any, new: Any, compact: bool) -> str:
    """`root` is the text's tree. Anchors can mislead this, so read the result back."""
    if root is None:
        return _ended(text) + to_yaml(new, compact)
    splicer = _Splicer(text, compact, is_json=bool(root.flow_style))
    if not splicer.within(root, old, new):
        splicer.replace_flow(root, new)
    pieces: list[str] = []
    at = 0
    for start, end, piece in sorted(splicer.edits, key=lambda edit: edit[:2]):
        pieces += text[at:start], piece
        at = max(at, end)
    return "".join(pieces) + text[at:]


class _Splicer:
    def __init__(self, text: str, compact: bool, is_json: bool) -> None:
        self.edits: list[tuple[int, int, str]] = []
        self._text, self._compact, self._is_json = text, compact, is_json
        self._lines = [0, *(found.end() for found in re.finditer("[\n\x85\u2028\u2029]", text))]
        # A block's own mark is past any comments that follow it, so its last value is looked up.
        events: list[Any] = [] if is_json else list(yaml.parse(text, yaml.CSafeLoader))
        self._ends = [
            self._at(e.end_mark)
            for e in events
            if type(e) not in _EMPTY or e.end_mark.index > e.start_mark.index
        ]

    def within(self, node: Any, old: Any, new: Any) -> bool:
        """Edit inside `node`, unless it has to be written afresh."""
        if encode_exact(old) == encode_exact(new):
            return True
        if not old or not new or type(old) is not type(new) or not isinstance(old, dict | list):
            return False
        if len(node.value) != len(old):  # merged keys
            return False
        if node.flow_style:
            return self._flow(node, old, new)
        return (
            self._mapping(node, old, new) if isinstance(old, dict) else self._list(node, old, new)
        )

    def replace_flow(self, node: Any, value: Any) -> None:
        start, end = self._at(node.start_mark), self._at(node.end_mark)
        self.edits.append((start, end, self._one_line(value)))

    def _flow(self, node: Any, old: Any, new: Any) -> bool:
        is_list = isinstance(old, list)
        keys = range(len(old)) if is_list else list(old)
        if len(new) < len(old) or not (is_list or old.keys() <= new.keys()):
            return False
        children = node.value if is_list else [value for _, value in node.value]
        if is_list and len(new) > len(old) and encode_exact(new[: len(old)]) != encode_exact(old):
            return False
        for key, child in zip(keys, children, strict=True):
            if not self.within(child, old[key], new[key]):
                self.replace_flow(child, new[key])
        first = (node.value[0] if is_list else node.value[0][0]).start_mark
        gap = (
            " "
            if first.line == node.start_mark.line and len(new) < 20
            else f"\n{' ' * first.column}"
        )
        if is_list:
            added = [self._one_line(item) for item in new[len(old) :]]
        else:
            added = [self._one_line({key: new[key]})[1:-1] for key in new if key not in old]
        end = self._at(children[-1].end_mark)
        self.edits.append((end, end, "".join(f",{gap}{piece}" for piece in added)))
        return True

    def _mapping(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> bool:
        keys = [key for key, _ in node.value]
        if [key.value for key in keys] != list(old):
            return False
        starts = [self._at(key.start_mark) for key in keys]
        ends = [self._end_before(limit) for limit in (*starts[1:], self._at(node.end_mark))]
        margin = keys[0].start_mark.column
        if keys[0].value not in new and self._text[starts[0] - margin : starts[0]].strip():
            return False  # it shares its line with a dash
        for (key, child), start, end in zip(node.value, starts, ends, strict=True):
            if key.value not in new:
                self.edits.append((start - margin, self._line_end(end), ""))
            elif not self.within(child, old[key.value], new[key.value]):
                self._replace_block(start, end, {key.value: new[key.value]}, margin)
        end_of = dict(zip(old, ends, strict=True))
        after = ends[-1]
        for key, value in new.items():
            if key in old:
                after = end_of[key]
            else:
                self._insert(after, {key: value}, margin)
        return True

    def _list(self, node: Any, old: list[Any], new: list[Any]) -> bool:
        margin = node.start_mark.column
        dashes = [self._text.rfind("-", 0, self._at(item.start_mark)) for item in node.value]
        ends = [self._end_before(limit) for limit in (*dashes[1:], self._at(node.end_mark))]
        shorter = min(len(old), len(new))
        head = next(
            (i for i in range(shorter) if encode_exact(old[i]) != encode_exact(new[i])), shorter
        )
        tail = next(
            (i for i in range(shorter - head) if encode_exact(old[~i]) != encode_exact(new[~i])),
            shorter - head,
        )
        for index in range(head, shorter - tail):
            if not self.within(node.value[index], old[index], new[index]):
                self._replace_block(dashes[index], ends[index], [new[index]], margin)
        for index in range(shorter - tail, len(old) - tail):
            self.edits.append((dashes[index] - margin, self._line_end(ends[index]), ""))
        if added := new[shorter - tail : len(new) - tail]:
            if shorter > tail:
                self._insert(ends[shorter - tail - 1], added, margin)
            else:
                self.edits.append((dashes[0] - margin,) * 2 + (self._block(added, margin),))
        return True

    def _replace_block(self, start: int, end: int, value: Any, margin: int) -> None:
        first, _, rest = self._block(value, margin)[margin:].partition("\n")
        stop = self._line_end(end)
        comment = self._text[end:stop].rstrip()
        self.edits.append((start, stop, f"{first}{comment}\n{rest}"))

    def _insert(self, after: int, value: Any, margin: int) -> None:
        at = self._line_end(after)
        is_open = at == len(self._text) and not self._text.endswith("\n")
        self.edits.append((at, at, "\n" * is_open + self._block(value, margin)))

    def _block(self, value: Any, margin: int) -> str:
        text = to_yaml(value, self._compact).removesuffix("...\n")
        if isinstance(value, dict) and list(map(type, value.values())) == [list]:
            text = re.sub(r"\n(?=.)", "\n  ", text)  # as people indent a list under its key
        return re.sub(r"(?m)^(?=.)", " " * margin, text)

    def _one_line(self, value: Any) -> str:
        if self._is_json:
            return quoted(value)
        text = to_yaml([value], flow=True).strip()[1:-1]
        return quoted(value) if "\n" in text else text

    def _at(self, mark: Any) -> int:
        return (
            self._lines[mark.line] + int(mark.column)
            if mark.line < len(self._lines)
            else len(self._text)
        )

    def _end_before(self, limit: int) -> int:
        end = self._ends[bisect_right(self._ends, limit) - 1]
        while self._text[end - 1] in " \n":  # text after | takes the line breaks with it
            end -= 1
        return end

    def _line_end(self, at: int) -> int:
        return self._text.find("\n", at) + 1 or len(self._text)


_EMPTY = (
    yaml.MappingEndEvent,
    yaml.SequenceEndEvent,
    yaml.MappingStartEvent,
    yaml.SequenceStartEvent,
    yaml.DocumentEndEvent,
    yaml.StreamEndEvent,
)


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"
