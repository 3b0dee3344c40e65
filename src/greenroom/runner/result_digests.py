"""Record in each result what a review of it would be a review of."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from greenroom.checks.base import Check
from greenroom.checks.python import Python
from greenroom.project.code import load
from greenroom.spec.eval import Case
from greenroom.spec.fingerprints import (
    compute_check_digest,
    compute_expectations_digest,
    compute_trace_digest,
)
from greenroom.spec.result import Result, ResultDigests
from greenroom.spec.trace import Trace

_MEASUREMENTS = ("latency", "cost")  # attributes of a Trace that its digest leaves out


class ResultHasher:
    """Computes `Result.digests` where checks run, before any secret is redacted."""

    def __init__(self, shared_checks: Iterable[Check]) -> None:
        """`shared_checks` apply to every case, and must outlive this object."""
        self._shared_digests = {
            id(check): compute_check_digest(check, _describe_function(check))
            for check in shared_checks
            if not _list_measurements(check)
        }

    def compute_digests(
        self, result: Result, case: Case, trace: Trace, checks: Iterable[Check]
    ) -> ResultDigests:
        # A trace that is scored again keeps its digest, since its secrets may not be restorable.
        trace_digest = result.digests.trace if result.digests else compute_trace_digest(result)
        check_digests = [
            self._shared_digests.get(id(check)) or _compute_digest(check, trace) for check in checks
        ]
        return ResultDigests(trace_digest, compute_expectations_digest(case), check_digests)


def _compute_digest(check: Check, trace: Trace) -> str:
    measurements = [getattr(trace, name) for name in _list_measurements(check)]
    return compute_check_digest(check, [*_describe_function(check), *measurements])


def _list_measurements(check: Check) -> list[str]:
    """Return those of _MEASUREMENTS that `check` is seen to read."""
    names: tuple[object, ...] = (getattr(check, "source", None),)
    if isinstance(check, Python):
        with suppress(AttributeError):  # a callable that is not a function
            names = load(check.function).__code__.co_names
    return [name for name in _MEASUREMENTS if name in names]


def _describe_function(check: Check) -> list[Any]:
    """Return what identifies a Python check's function where its name does not."""
    if not isinstance(check, Python) or isinstance(check.function, str | partial):
        return []
    function = check.function
    if not hasattr(function, "__code__"):
        return [type(function).__qualname__]
    if "<" not in function.__qualname__:  # neither a lambda nor a local function
        return []
    code = function.__code__
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that is not assigned yet
            captured.append(cell.cell_contents)
    values = [*code.co_consts, *(function.__defaults__ or ()), *captured]
    scalars = [value for value in values if isinstance(value, str | int | float)]
    return [code.co_code.hex(), code.co_names, scalars]
