"""Writing YAML that reads back as the same data."""

import re
from typing import Any

import msgspec
import yaml

from greenroom.project.document import NUMBER, Document
from greenroom.spec.cells import Cell
from greenroom.spec.numbers import Spelled
from greenroom.spec.values import dump, plain, quoted, snapshot


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


class _Unquoted(str):
    """The source text of a scalar such as 1.10 or 007, whose meaning depends on its spelling."""

    __slots__ = ()


def _represent_unquoted(dumper: Any, text: _Unquoted) -> Any:
    tag = dumper.resolve(yaml.ScalarNode, str(text), (True, False))
    return dumper.represent_scalar(tag, str(text))


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(_Unquoted, _represent_unquoted)
# Text that Greenroom would read as a number, such as 1e3, needs quotes too.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"{NUMBER.pattern}$"), list("+-.0123456789")
)


class _CompactDumper(_Dumper):
    """Keeps a key's value on the key's line where it is short. Checks get a line each."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: Any = None) -> yaml.MappingNode:
        node = super().represent_mapping(tag, mapping, flow_style)
        for (key, value), (_, child) in zip(mapping.items(), node.value, strict=True):
            if isinstance(value, dict | list) and key != "checks":
                text = quoted(value)
                child.flow_style = len(key) + len(text) <= 90 and "\\n" not in text
        return node


def _to_yaml_types(value: Any) -> Any:
    """Like `plain`, but keep the spelling of numbers."""
    if type(value) is list:
        return list(map(_to_yaml_types, value))
    if type(value) is dict:
        return dict(
            zip(plain(dict.fromkeys(value)), map(_to_yaml_types, value.values()), strict=True)
        )
    if isinstance(value, Spelled):
        return _Unquoted(value.text)
    if (
        type(value) is Cell
        and NUMBER.fullmatch(value)
        and type(Document.parse(str(value), "").data) is Cell
    ):
        return _Unquoted(value)
    return plain(value)


def _encode_spelling(value: Any) -> Any:
    return msgspec.Raw(value.text) if isinstance(value, Spelled) else snapshot(value)


_EXACT_ENCODER = msgspec.json.Encoder(enc_hook=_encode_spelling)


def encode_exact(value: Any) -> bytes:
    """Encode `value` for comparison. Unlike in JSON, 1.10 and 1.1 differ."""
    try:
        return _EXACT_ENCODER.encode(value)
    except (UnicodeError, TypeError):
        return dump(value)


def to_yaml(value: Any, compact: bool = False, flow: bool = False) -> str:
    dumper = _CompactDumper if compact else _Dumper
    return yaml.dump(
        _to_yaml_types(value),
        Dumper=dumper,
        sort_keys=False,
        allow_unicode=True,
        width=10**6,
        default_flow_style=flow,
    )
