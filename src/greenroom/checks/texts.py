"""The decoded text of a value, as a reader would see it and not as JSON encodes it."""

from collections.abc import Iterator
from typing import Any

from greenroom.spec.json_text import decode_escapes, parse_json_text
from greenroom.spec.values import as_text, leaves, map_text, plain, quoted


def list_decoded_forms(text: str) -> list[str]:
    """Return `text` without JSON escapes and, unless all of it is JSON, as it stands too."""
    if "\\" not in text:
        return [text]
    decoded = plain(decode_escapes(text))  # an escape may be half of a surrogate pair
    if decoded == text or parse_json_text(text, allows_prose=False) is not text:
        return [decoded]
    return [text, decoded]  # its backslashes may be those of a Windows path


def iter_decoded_leaves(value: Any, with_keys: bool = False) -> Iterator[Any]:
    """Yield the leaves of `value`. A string that is a JSON document gives its own leaves."""
    for path, leaf in leaves(value):
        document = _parse_document(leaf)
        if document is leaf:
            yield leaf
        else:
            yield from iter_decoded_leaves(document, with_keys)
        if with_keys:
            yield from (key for key in path if isinstance(key, str))


def _parse_document(value: Any) -> Any:
    """Return the object, list or string that `value` encodes, or else `value`."""
    document = parse_json_text(value, allows_prose=False)
    if document is value or not isinstance(document, dict | list | str):
        return value
    return plain(document)


def join_strings(value: Any) -> str:
    """Return the strings in `value`, without keys or JSON syntax, one on each line."""
    strings = (leaf for leaf in iter_decoded_leaves(value) if isinstance(leaf, str))
    return "\n".join(list_decoded_forms(text)[-1] for text in strings)


def decode_embedded_json(value: Any) -> Any:
    """Return `value` with each string that is JSON with escapes replaced by what it encodes."""
    return map_text(_decode_string, value)


def _decode_string(text: str) -> Any:
    if "\\" not in text:
        return text
    if (document := _parse_document(text)) is not text:
        return decode_embedded_json(document)
    return text if parse_json_text(text) is text else list_decoded_forms(text)[-1]


def quote_for_judge(value: Any) -> str:
    """Return `value` as JSON on one line, encoded once however often it was before."""
    return quoted(decode_embedded_json(value))


def format_for_judge(value: Any) -> str:
    """Like `quote_for_judge`, but return a string without quotes."""
    return as_text(decode_embedded_json(value))
