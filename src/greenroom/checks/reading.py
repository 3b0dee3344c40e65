"""How a check picks out the two values that it compares."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET

from greenroom.checks.base import Check, Lacking
from greenroom.spec.errors import CheckError, Invalid, suggest
from greenroom.spec.eval import Case, doc
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.paths import follow, parse_path, select
from greenroom.spec.trace import Trace, Usage
from greenroom.spec.values import brief

_ROOTS = ("output", "inputs", "data", "state", "latency", "cost", "nodes", "tools")
_JSON_STARTS = ("{", "[", "```")


def vet_source(source: str) -> None:
    root, *rest = parse_path(source) or [""]
    if root not in _ROOTS:
        raise Invalid(f"'{source}' is not something to read. {suggest(root, _ROOTS)}")
    if root in ("nodes", "tools") and not (rest and isinstance(rest[0], str)):
        raise Invalid(f"'{source}' needs a name, as in {root}.search.")


def require_sight(trace: Trace, kind: str, name: str | None = None) -> None:
    """Refuse to conclude anything from the absence of steps that could not have been seen."""
    sight = trace.sight
    if any(step.kind == kind and name in (None, getattr(step, "name", None)) for step in trace):
        return
    if kind not in sight.kinds:
        if kind in ("handoff", "attribute", "guardrail"):
            raise CheckError(f"the target does not report {kind}s, so they cannot be checked.")
        raise CheckError(
            f"the target has no known {kind}s, so their calls cannot be checked. "
            f"Mark them with @greenroom.{kind}, record them in the case's transcript, "
            f"or have a remote agent report them (`reports: [{kind}]`)."
        )
    if name and sight.names is not None and name not in (known := sight.names.get(kind, [name])):
        raise CheckError(f"the target has no {kind} '{name}'. {suggest(name, known)}")


def read_source(source: str, case: Case, trace: Trace) -> Any:
    """Return what `from` or `context` names. A part that ran several times gives a list."""
    root, *rest = parse_path(source)
    if root in ("nodes", "tools"):
        kind, name = str(root)[:-1], str(rest.pop(0))
        require_sight(trace, kind, name)
        calls = trace.calls(kind, name)
        if any(call.output is UNSET and not call.error for call in calls):
            raise CheckError(f"the result of {name} was not recorded.")
        outputs = [call.output for call in calls if call.output is not UNSET]
        if not outputs:
            raise Lacking(f"the {kind} {name} never returned")
    else:
        outputs = [getattr(case if root in ("inputs", "data") else trace, str(root))]
        if root == "state" and trace.state is UNSET:
            raise CheckError("there is no state to read. Give the eval a `fixture:`.")
        if root == "cost" and trace.cost is None and any(isinstance(s, Usage) for s in trace):
            raise CheckError(
                "the cost is not known: a model call has no token count or no known price. "
                "Prices go under `prices:` in greenroom.yaml."
            )
        if root in ("latency", "cost") and outputs[0] is None:
            raise CheckError(f"the {root} is not known, because the target did not report it.")
    values = [follow(output, tuple(rest)) for output in outputs]
    if root == "output" and values[0] is UNSET:
        values = [follow(trace.raw_output, tuple(rest))]
    if any(value is UNSET for value in values):
        raise Lacking(f"there is no {source} in {brief(outputs[0])}")
    return values[0] if len(values) == 1 else values


class ValueCheck(Check, kw_only=True):
    """A check on the output, or on what `from` names."""

    field: Annotated[str | list[str] | None, doc("A path, or a list of paths, to narrow to.")] = (
        None
    )
    source: Annotated[
        str | None, doc("Read `state`, `latency`, `cost`, `nodes.NAME` or `tools.NAME` instead.")
    ] = msgspec.field(name="from", default=None)

    def __post_init__(self) -> None:
        try:
            for path in self.paths():
                parse_path(path)
            if self.source is not None:
                vet_source(self.source)
        except Invalid as error:
            raise ValueError(str(error)) from None
        if self.field == []:
            raise ValueError("'field' is an empty list. Name a field, or remove it")

    @property
    def reads_output(self) -> bool:
        return (self.source or "output").startswith("output")

    def paths(self) -> list[str]:
        return [self.field] if isinstance(self.field, str) else self.field or []

    @property
    def where(self) -> str:
        """The start of a path in a reason."""
        return ".".join(p for p in (self.source, self.field) if isinstance(p, str))

    def expects_structure(self, case: Case) -> bool:
        """Return whether only a mapping can satisfy this check."""
        return False

    def _needs_raw_output(self, case: Case, trace: Trace) -> bool:
        """Return whether this check is written for the returned message, and not for its text."""
        if (self.source or "output") != "output":
            return False
        if self.field is not None:
            return any(select(trace.output, path) is UNSET for path in self.paths())
        is_text = isinstance(trace.output, str) and not trace.output.lstrip().startswith(
            _JSON_STARTS
        )
        return is_text and self.expects_structure(case)

    def actual(self, case: Case, trace: Trace) -> Any:
        try:
            whole = read_source(self.source, case, trace) if self.source else trace.output
        except Lacking as error:
            raise CheckError(f"nothing to judge: {error}.") if self.uses_judge else error from None
        if trace.raw_output is not UNSET and self._needs_raw_output(case, trace):
            whole = trace.raw_output
        if self.field is None:
            return whole
        picked = {path: select(whole, path) for path in self.paths()}
        for path, value in picked.items():
            if value is UNSET:
                raise Lacking(f"{self.source or 'the output'} has no '{path}': {brief(whole)}")
        return picked[self.field] if isinstance(self.field, str) else picked


class Comparison(ValueCheck, kw_only=True):
    """A check of the output against an expected value."""

    expected: Annotated[Any, doc("Use this in place of the case's `expected`.")] = UNSET

    def get_expectation_key(self) -> str | None:
        return "expected" if self.expected is UNSET else None

    def expects_structure(self, case: Case) -> bool:
        # A list is not taken as a sign, because `contains` reads one as several phrases.
        return isinstance(case.expected if self.expected is UNSET else self.expected, dict)

    def vet(self, case: Case) -> None:
        self.wanted(case)

    def wanted(self, case: Case) -> Any:
        whole = case.expected if self.expected is UNSET else self.expected
        if whole is UNSET:
            raise Invalid("nothing to compare with. Give the case, or the check, an `expected`.")
        if self.field is None:
            return whole
        picked = {path: select(whole, path) for path in self.paths()}
        missing = [path for path, value in picked.items() if value is UNSET]
        if not missing:
            return picked[self.field] if isinstance(self.field, str) else picked
        # What lacks the one field is its value, unless it looks like the case's whole output.
        is_value = self.expected is not UNSET or not isinstance(parse_json_text(whole), dict)
        if isinstance(self.field, str) and is_value:
            return whole
        raise Invalid(f"`expected` has no '{missing[0]}' to compare with. Add it.", "expected")
