"""A case's inputs as the JSON that a remote target is sent."""

from typing import Any

from greenroom.spec.cells import Cell, convert_cell
from greenroom.spec.errors import Invalid
from greenroom.spec.numbers import JsonNumber, Spelled
from greenroom.spec.values import as_text, plain

_TEXT_INPUT = "message"


def convert_inputs(inputs: Any) -> Any:
    """Give each cell its column's type. Raises Invalid for a number that is ambiguous."""
    try:
        return _convert_cells(inputs)
    except Invalid as error:
        fix = "If the column is text, say so in the `file:` entry's `types`."
        raise Invalid(f"{error} {fix}", "inputs") from None


def _convert_cells(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: v if k == _TEXT_INPUT else _convert_cells(v) for k, v in value.items()}
    if isinstance(value, list):
        return list(map(_convert_cells, value))
    return convert_cell(value, value.column_type) if isinstance(value, Cell) else value


def keep_spelling(value: Any) -> Any:
    """Return `value` as JSON values whose numbers are encoded as the case wrote them: 19.90."""
    if isinstance(value, dict):
        return {as_text(plain(key)): keep_spelling(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(keep_spelling, value))
    return JsonNumber(value.json_text, True) if isinstance(value, Spelled) else plain(value)
