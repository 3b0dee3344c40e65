"""Converting a target's output to JSON values."""

from typing import Any

from greenroom.spec.errors import TargetError
from greenroom.spec.values import plain
from greenroom.utils.nesting import NESTING_ERROR, exceeds_max_depth

_DEEP_OUTPUT_ERROR = f"the output is cyclic, or {NESTING_ERROR}. Return a flatter value."


def convert_output(output: Any) -> Any:
    """Return `output` as JSON values. Raises TargetError if it is cyclic or nested too deeply."""
    try:
        json_output = plain(output)
    except RecursionError:
        raise TargetError(_DEEP_OUTPUT_ERROR) from None
    if exceeds_max_depth(json_output):
        raise TargetError(_DEEP_OUTPUT_ERROR)
    return json_output
