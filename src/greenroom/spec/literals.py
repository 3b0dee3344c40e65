"""Lists and mappings as Python, pandas and NumPy print them into a table's cell.

`ast.literal_eval` cannot do this: it rejects `np.int64(1)` and `nan`, and reads NumPy's
`['a' 'b']` as `['ab']`.
"""

import re
import warnings
from typing import Any

from greenroom.spec.errors import Invalid, NestingError
from greenroom.spec.numbers import parse_spelled_float
from greenroom.utils.nesting import MAX_DEPTH

_TOKEN = re.compile(
    r"""\s*+(?:(?P<string>u?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"))"""
    r"|(?P<number>[-+]?(?:(?:0|[1-9]\d{0,3999})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?(?![\w.+-]))"
    r"|(?P<name>-?[A-Za-z_][\w.]*+=?|<NA>)"
    r"|(?P<symbol>\.\.\.|\S))",
    re.ASCII | re.DOTALL,
)
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": True, "False": False, "None": None, "<NA>": None, "NaT": None}
_CONSTANTS |= {"True_": True, "False_": False, "true": True, "false": False, "null": None}
_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
# The value of a call to one of these is its first argument.
_WRAPPER = re.compile(r"array|list|Timestamp|datetime64|UUID|str_|bool_?|(u?int|float)\d+")


class LiteralSyntaxError(Invalid):
    """The text is not a printed list or mapping."""

    def __init__(self, token: str) -> None:
        cause = f"'{token[:20]}' is not expected" if token else "a bracket is not closed"
        if token == "...":
            cause = "'...' stands for items that were left out when it was saved"
        super().__init__(f"{cause}. Write it as JSON.")


def parse_literal(text: str, as_json: bool) -> Any:
    """Return the value that `text` prints, with tuples and sets as lists.

    With `as_json`, keys are strings, and so are numbers that are not finite.
    """
    parser = _LiteralParser(text, as_json)
    value = parser.parse_value(0)
    parser.expect_token("")
    return value


class _LiteralParser:
    def __init__(self, text: str, as_json: bool) -> None:
        self._matches = _TOKEN.finditer(text.strip())
        self._as_json = as_json
        self._kind = self._token = ""
        self._take_token()

    def _take_token(self) -> str:
        token = self._token
        match = next(self._matches, None)
        self._kind = (match and match.lastgroup) or ""
        self._token = match[self._kind] if match else ""
        return token

    def _accept_token(self, token: str) -> bool:
        if self._token != token:
            return False
        self._take_token()
        return True

    def expect_token(self, token: str) -> None:
        if not self._accept_token(token):
            raise LiteralSyntaxError(self._token)

    def parse_value(self, depth: int) -> Any:
        if depth > MAX_DEPTH + 1:
            raise NestingError
        kind, token = self._kind, self._take_token()
        if kind == "string":
            return _parse_string(token)
        if kind == "number":
            return _parse_number(token)
        if kind == "name":
            name = re.sub(r"^(np|numpy|pd|datetime)\.", "", token)
            if self._accept_token("("):
                return self._parse_call(name, depth + 1)
            if name in _CONSTANTS:
                return _CONSTANTS[name]
            if name in _NON_FINITE:
                return _NON_FINITE[name] if self._as_json else float(name)
        if token not in _CLOSERS:
            raise LiteralSyntaxError(token)
        return self._parse_container(token, depth + 1)

    def _parse_container(self, opener: str, depth: int) -> Any:
        items: list[Any] = []
        mapping: dict[Any, Any] = {}
        has_commas = None if opener == "[" else True  # a NumPy array has none
        while not self._accept_token(_CLOSERS[opener]):
            item = self.parse_value(depth)
            if opener == "{" and not items and (mapping or self._token == ":"):
                self.expect_token(":")
                mapping[self._convert_key(item)] = self.parse_value(depth)
            else:
                items.append(item)
            if has_commas is None:
                has_commas = self._token == ","
            # Parentheses without a comma are no tuple: accountants write -5 as (5).
            is_last = self._token == _CLOSERS[opener] and (opener != "(" or len(items) > 1)
            if has_commas and not is_last:
                self.expect_token(",")
        return mapping if opener == "{" and not items else items

    def _convert_key(self, key: Any) -> Any:
        if isinstance(key, list | dict):
            raise LiteralSyntaxError(":")
        if isinstance(key, str) or not self._as_json:
            return key
        return "null" if key is None else str(key).lower()

    def _parse_call(self, name: str, depth: int) -> Any:
        arguments = []
        while not self._accept_token(")"):
            if self._token == "dtype=":
                self._take_token()
                self._take_token()
            elif self._token == "tz=":  # a Timestamp's text has the offset too
                self._take_token()
                self.parse_value(depth)
            else:
                arguments.append(self.parse_value(depth))
            if self._token != ")":
                self.expect_token(",")
        if len(arguments) == 1 and _WRAPPER.fullmatch(name):
            is_timestamp = name == "Timestamp" and isinstance(arguments[0], str)
            return arguments[0].replace(" ", "T") if is_timestamp else arguments[0]
        if name == "Decimal" and len(arguments) == 1 and isinstance(arguments[0], str):
            return _LiteralParser(arguments[0], self._as_json).parse_value(depth)
        if name in ("date", "datetime", "time"):
            import datetime

            try:
                return getattr(datetime, name)(*arguments).isoformat()
            except (TypeError, ValueError, OverflowError):
                pass
        if name == "set" and not arguments:
            return []
        raise LiteralSyntaxError(name)


def _parse_string(token: str) -> str:
    if "\\" not in token:
        return token.removeprefix("u")[1:-1]
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):  # about an unknown escape, which is kept
            return str(ast.literal_eval(token))
    except (SyntaxError, ValueError):
        raise LiteralSyntaxError(token) from None


def _parse_number(token: str) -> int | float:
    if token.lstrip("+-").isdigit():
        return int(token)
    return parse_spelled_float(re.sub(r"\.(?!\d)", ".0", token.removeprefix("+")))
