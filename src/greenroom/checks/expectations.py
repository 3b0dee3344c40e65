"""Finding an `expected`, `tools` or `behavior`, or a call's field, that no check reads."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

from msgspec import UNSET

from greenroom.checks.base import Check
from greenroom.checks.tools import CallsCheck
from greenroom.project.evals import EvalFile
from greenroom.spec.errors import Invalid, Trail, UsageError
from greenroom.spec.eval import Case, ExpectedCall
from greenroom.spec.values import step_into

_SUGGESTED_CHECKS = {
    "expected": "`exact_match` or `semantic_similarity`",
    "tools": "`tool_args` or `tool_order`",
    "behavior": "`trajectory_similarity`",
}
_CHECK_BY_CALL_FIELD = {"args": "`tool_args`", "output": "`tool_output`"}
EXPECTATION_KEYS = tuple(_SUGGESTED_CHECKS)


def get_expectation_keys(case: Case) -> list[str]:
    """Return the keys in EXPECTATION_KEYS that `case` sets."""
    keys = []
    if case.expected is not UNSET:
        keys.append("expected")
    if case.tools is not None:
        keys.append("tools")
    if case.behavior.strip():
        keys.append("behavior")
    return keys


def is_expectation_read(key: str, checks: Iterable[Check], with_code: bool) -> bool:
    """Return whether any of `checks` reads the case's `key`.

    Without `with_code`, a `python` check is not imported, and is assumed to read `expected`.
    """
    for check in checks:
        if check.kind == "python" and not with_code:
            if key == "expected":
                return True
        elif check.get_expectation_key() == key:
            return True
    return False


class ExpectationValidator:
    """Refuses unread expectations that are written in an eval file, and counts the others.

    An expectation that several cases inherit is refused only when none of them reads it.
    """

    def __init__(self, file: EvalFile) -> None:
        self._file = file
        self._read_key_paths: set[tuple[Trail, Trail]] = set()
        self._unread_inherited_counts: Counter[tuple[Trail, Trail]] = Counter()
        self._unread_data_file_counts: Counter[tuple[str, str]] = Counter()

    def validate_case(self, case: Case, checks: list[Check], with_code: bool) -> None:
        """Raise Invalid for an unread key of `case`, which the eval file has just yielded."""
        is_stored_trace = case.transcript == [] and case.output is UNSET  # as under `score`
        if case.todo or is_stored_trace:
            return
        _validate_own_calls(case, checks)
        for key in get_expectation_keys(case):
            is_read = is_expectation_read(key, checks, with_code)
            self._validate_expectation(case, (key,), is_read)
            if key == "tools" and is_read:
                for index, call in enumerate(case.tools or ()):
                    for field in _list_call_fields(call):
                        is_field_read = _is_call_field_read(call, field, case, checks)
                        self._validate_expectation(case, (key, index, field), is_field_read)

    def _validate_expectation(self, case: Case, case_path: Trail, is_read: bool) -> None:
        """Record or refuse the value at `case_path`, which is relative to `case`."""
        parent_path = self._find_inherited_parent_path(case, str(case_path[0]))
        if is_read:
            if parent_path:
                self._read_key_paths.add((parent_path, case_path))
        elif parent_path:
            self._unread_inherited_counts[parent_path, case_path] += 1
        elif source := self._file.sources.get(self._file.entry_index):
            self._unread_data_file_counts[source.name, _format_path(case_path)] += 1
        else:
            raise Invalid(_format_unread_error(case_path), *case_path)

    def finish_validation(self) -> list[str]:
        """Return a note for each unread expectation that is not an error. Call it last."""
        counts = Counter(self._unread_data_file_counts)
        for (parent_path, case_path), case_count in self._unread_inherited_counts.items():
            location = self._file.document.place((*parent_path, *case_path))
            if (parent_path, case_path) not in self._read_key_paths:
                raise UsageError(f"{location}: {_format_unread_error(case_path)}")
            counts[location, _format_path(case_path)] = case_count
        return [
            f"No check reads `{key}` from {location} in {case_count:,} "
            f"{'case' if case_count == 1 else 'cases'}."
            for (location, key), case_count in counts.items()
        ]

    def _find_inherited_parent_path(self, case: Case, key: str) -> Trail:
        """Return the path of the `defaults` or `file:` entry that sets `key`, or () if none did."""
        file, value = self._file, getattr(case, key)
        source = file.sources.get(file.entry_index)
        if source and key in source.constants:
            return ("cases", file.entry_index)
        if key in file.eval.defaults and value == getattr(file.default_case, key):
            return ("defaults",)
        return ()


def _list_call_fields(call: ExpectedCall) -> list[str]:
    """Return which of `args` and `output` are set in `call`."""
    fields = []
    if call.args is not None:
        fields.append("args")
    if call.output is not UNSET:
        fields.append("output")
    return fields


def _is_call_field_read(call: ExpectedCall, field: str, case: Case, checks: list[Check]) -> bool:
    return any(
        isinstance(check, CallsCheck)
        and check.compared_field == field
        and call in check.wanted(case)
        for check in checks
    )


def _validate_own_calls(case: Case, checks: list[Check]) -> None:
    """Raise Invalid for an unread `args` or `output` in the `expected` of a tool check."""
    for check in checks:
        if not isinstance(check, CallsCheck):
            continue
        for index, call in enumerate(check.expected or ()):
            if isinstance(call, str):
                continue
            for field in _list_call_fields(call):
                if not _is_call_field_read(call, field, case, checks):
                    raise Invalid(
                        f"{check.kind}: no check reads `expected[{index}].{field}`, so it has no "
                        f"effect on the verdict. Give the call to {_CHECK_BY_CALL_FIELD[field]}, "
                        f"or remove `{field}`."
                    )


def _format_path(case_path: Trail) -> str:
    return reduce(step_into, case_path, "")


def _format_unread_error(case_path: Trail) -> str:
    key = str(case_path[-1])
    suggested_checks = (_SUGGESTED_CHECKS | _CHECK_BY_CALL_FIELD)[key]
    return (
        f"no check reads `{_format_path(case_path)}`, so it has no effect on the verdict. Add a "
        f"check such as {suggested_checks}, with no value of its own, or remove `{key}`."
    )
