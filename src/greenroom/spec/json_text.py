"""JSON inside a text: in a Markdown code fence, or with escapes that hide its characters."""

import re
from typing import Any

from greenroom.spec.cells import EXACT_JSON, from_json

_OPENING_FENCE = re.compile(r"(```+|~~~+)[ \t]*+(?:([A-Za-z][\w+-]*+)(?=[\s{\[])[ \t]*+)?\s*+")
_CLOSING_FENCE = re.compile(r"\s*+(?:```+|~~~+|\Z)")
_OBJECT_START = re.compile(r'\{\s*"[^"\n]*"\s*:')
_STRING_LITERAL = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')
_ESCAPES = re.compile(r'(?:\\u[\da-fA-F]{4}|\\["\\/bfnrt])+')


def parse_json_text(value: Any, allows_prose: bool = True) -> Any:
    """Return the JSON that the text `value` holds, bare or in a code fence, or else `value`.

    With `allows_prose`, other text may surround a fenced object or list, if there is only one.
    """
    if not isinstance(value, str):
        return value
    parsed = from_json(value)
    if parsed is not value or ("```" not in value and "~~~" not in value):
        return parsed
    documents, position = [], 0
    while opening := _OPENING_FENCE.search(value, position):
        try:
            document, end = EXACT_JSON.raw_decode(value, opening.end())
            closing = _CLOSING_FENCE.match(value, end)
        except (ValueError, RecursionError):
            closing = None
        if closing is None:
            if (opening[2] or "").lower().startswith("json"):
                return value  # another block may be only a draft of this broken one
            if (end := value.find(opening[1], opening.end())) < 0:
                break
            position = end + len(opening[1])
            continue
        position = closing.end()
        if not (value[: opening.start()].strip() or value[position:].strip()):
            return document
        if isinstance(document, dict | list):
            documents.append(document)
            if _OBJECT_START.search(f"{value[: opening.start()]}\n{value[position:]}"):
                return value  # the fenced one may be only an example
    return documents[0] if allows_prose and len(documents) == 1 else value


def decode_escapes(text: str) -> str:
    """Return `text` with the JSON escapes in its quoted strings replaced by their characters."""
    return _STRING_LITERAL.sub(_decode_literal, text) if "\\" in text else text


def _decode_literal(literal: re.Match[str]) -> str:
    decoded = _ESCAPES.sub(lambda escapes: EXACT_JSON.decode(f'"{escapes[0]}"'), literal[0])
    content = decoded[1:-1]
    if "\\" in content and parse_json_text(content) is not content:  # JSON that was encoded twice
        return f'"{decode_escapes(content)}"'
    return decoded
