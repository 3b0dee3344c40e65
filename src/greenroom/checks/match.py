"""The check that a value has a shape, a range, or roughly the expected content."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta

from greenroom.checks.base import Lacking, listed
from greenroom.checks.json_schema import add_implied_types
from greenroom.checks.negation import is_blank_output, score_negated
from greenroom.checks.output import Negate
from greenroom.checks.pairing import best_pairing
from greenroom.checks.reading import Comparison
from greenroom.checks.texts import iter_decoded_leaves, list_decoded_forms
from greenroom.spec.cells import from_json, settle
from greenroom.spec.errors import CheckError, Invalid
from greenroom.spec.eval import Case, doc
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.numbers import to_decimal
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace
from greenroom.spec.values import align, as_number, as_text, brief, composed, difference, dump

_REGEX_SECONDS = 2


class Match(Comparison, kw_only=True):
    """1 when the value meets every rule that is given."""

    kind = "match"
    shorthand = "regex"

    regex: Annotated[str | None, doc("Found anywhere in the value; anchor it with ^ and $.")] = None
    schema: Annotated[dict[str, Any] | None, doc("A JSON Schema.")] = None
    min: Annotated[float | None, doc("The least that the number may be.")] = None
    max: Annotated[float | None, doc("The most that the number may be.")] = None
    tolerance: Annotated[
        Annotated[float, Meta(ge=0)] | None, doc("Equal to `expected`, numbers within this.")
    ] = None
    any_order: Annotated[bool, doc("The items of the list `expected`, in any order.")] = False
    negate: Negate = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regex == "" or self.schema == {}:
            raise ValueError("an empty rule would match anything. Fill it in")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max'. Swap them")
        try:
            re.compile(self.regex or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"'regex' is not a regular expression: {error}") from None
        if self.schema:
            _validator(dump(self.schema))

    def expects_structure(self, case: Case) -> bool:
        if self.schema:
            return bool(add_implied_types(self.schema).get("type") == "object")
        return self.compares and super().expects_structure(case)

    @property
    def compares(self) -> bool:
        asked = self.tolerance is not None or self.any_order or self.expected is not UNSET
        return asked or (self.regex, self.schema, self.min, self.max) == (None,) * 4

    def get_expectation_key(self) -> str | None:
        return super().get_expectation_key() if self.compares else None

    def vet(self, case: Case) -> None:
        if self.compares:
            wanted = self.wanted(case)
            if self.any_order and not isinstance(from_json(wanted), list):
                raise Invalid(f"`any_order` needs a list as `expected`, not {brief(wanted)}.")

    def score(self, case: Case, trace: Trace) -> Score:
        if self.negate:
            return score_negated(self, case, trace, self._score_value)
        return self._score_value(case, self.actual(case, trace))

    def _score_value(self, case: Case, actual: Any) -> Score:
        faults = list(self._faults(case, actual))
        reason = listed(faults) or f"{self.where or 'the output'} fits: {brief(actual)}"
        return self.scored(
            bool(faults) == self.negate, f"must not fit: {reason}" if self.negate else reason
        )

    def _faults(self, case: Case, actual: Any) -> Iterator[str]:
        what = self.where or "the output"
        if self.regex and not any(
            _is_found(self.regex, text) for text in _iter_searchable_texts(actual, self.negate)
        ):
            yield f"{what} does not match /{self.regex}/: {brief(actual)}"
        if self.schema:
            yield from self._schema_faults(actual)
        if self.min is not None or self.max is not None:
            if (number := as_number(actual)) is None:
                raise Lacking(f"{what} is not a number: {brief(actual)}")
            if self.min is not None and to_decimal(number) < to_decimal(self.min):
                yield f"{what} is {brief(number)}, below {self.min:g}"
            if self.max is not None and to_decimal(number) > to_decimal(self.max):
                yield f"{what} is {brief(number)}, above {self.max:g}"
        if self.any_order:
            yield from self._unordered_faults(from_json(self.wanted(case)), parse_json_text(actual))
        elif self.compares:
            expected = self.wanted(case)
            if self.tolerance is not None and isinstance(expected, str):
                numbers = as_number(expected), as_number(actual)
                expected, actual = (expected, actual) if None in numbers else numbers
            if fault := difference(*align(expected, actual), self.where, self.tolerance or 0):
                yield f"{fault} (tolerance {self.tolerance:g})" if self.tolerance else fault

    def _schema_faults(self, actual: Any) -> list[str]:
        from referencing.exceptions import Unresolvable

        assert self.schema
        validator = _validator(dump(self.schema))
        value = actual if validator.schema.get("type") == "string" else parse_json_text(actual)
        try:
            errors = list(validator.iter_errors(value))
        except Unresolvable as error:
            raise CheckError(f"the schema refers to {error.ref}, which is not in it.") from None
        return [f"{error.json_path}: {error.message[:200]}" for error in errors]

    def _unordered_faults(self, expected: list[Any], actual: Any) -> Iterator[str]:
        if not isinstance(actual, list):
            raise Lacking(f"{self.where or 'the output'} is not a list: {brief(actual)}")
        tolerance = self.tolerance or 0
        pairs = best_pairing(
            expected, actual, lambda e, a: not difference(settle(e, a), a, "", tolerance)
        )
        paired = set(pairs.values())
        yield from (f"{brief(e)} is missing" for i, e in enumerate(expected) if i not in pairs)
        yield from (f"{brief(a)} is not expected" for j, a in enumerate(actual) if j not in paired)


def _iter_searchable_texts(value: Any, is_negated: bool) -> Iterator[str]:
    """Yield `value` as one decoded text, then the strings in it that an anchor may be meant for.

    Of several strings, none is tried alone unless `is_negated`: `^[^0-9]*$` must hold for all.
    """
    if not isinstance(value, str) and is_blank_output(value):
        yield ""  # or `.+` would match the JSON spelling `null`
        return
    yield from list_decoded_forms(as_text(value))
    decoded_leaves = list(iter_decoded_leaves(value))
    for leaf in decoded_leaves if is_negated or len(decoded_leaves) == 1 else ():
        if isinstance(leaf, str) and leaf is not value:
            yield from list_decoded_forms(leaf)


def _is_found(pattern: str, text: str) -> bool:
    try:
        return bool(_compiled(composed(pattern)).search(composed(text), timeout=_REGEX_SECONDS))
    except TimeoutError:
        fix = "Simplify its nested repeats"
        raise CheckError(f"/{pattern}/ took over {_REGEX_SECONDS} s. {fix}.") from None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    import regex  # unlike `re`, it can be given a time limit

    return regex.compile(pattern)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not _is_found(pattern, value):
        yield ValidationError(f"{brief(value)} does not match /{pattern}/")


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> Any:
    import jsonschema
    import referencing

    schema = msgspec.json.decode(encoded)
    cls = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        cls.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"'schema' is not a JSON Schema: {error.message}") from None
    cls = jsonschema.validators.extend(cls, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    # With an empty registry, a $ref is never fetched from the network.
    schema = add_implied_types(schema)
    return cls(schema, registry=referencing.Registry(), format_checker=cls.FORMAT_CHECKER)
