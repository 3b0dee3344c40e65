"""Checks on the tool calls that were made."""

import operator
import re
from collections import Counter
from typing import Annotated, ClassVar

from msgspec import UNSET

from greenroom.checks.base import StepCheck, listed
from greenroom.checks.pairing import best_pairing
from greenroom.checks.reading import require_sight
from greenroom.spec.cells import settle
from greenroom.spec.errors import CheckError, Invalid
from greenroom.spec.eval import Case, ExpectedCall, doc
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.result import Score
from greenroom.spec.trace import Call, Trace
from greenroom.spec.values import align, brief, difference

_RULE = re.compile(r"\s*(==?|!=|<=?|>=?|)\s*([0-9]{1,9})\s*")
_OPERATORS = {
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def allows(rule: int | str, calls: int) -> bool:
    """Whether a number of calls meets a rule such as 2 or "<= 1"."""
    found = _RULE.fullmatch(str(rule))
    assert found
    return bool(_OPERATORS.get(found[1], operator.eq)(calls, int(found[2])))


def _is_reachable(rule: str, call_count: int) -> bool:
    """Return whether `call_count`, or any higher number of calls, meets `rule`."""
    limit = int(rule.strip().lstrip("=!<>"))
    return any(allows(rule, max(count, call_count)) for count in (0, limit, limit + 1))


class ToolCheck(StepCheck, kw_only=True):
    node: Annotated[str | None, doc("Read only the calls made within this node.")] = None
    only: Annotated[list[str] | str | None, doc("Read only these tools.")] = None
    ignore: Annotated[list[str] | str, doc("Leave these tools out.")] = []
    exact: Annotated[bool, doc("Forbid calls that were not expected.")] = False

    def __post_init__(self) -> None:
        self.only = [self.only] if isinstance(self.only, str) else self.only
        self.ignore = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        if self.only is not None and not any(map(self.reads, self.only)):
            raise ValueError("'only' leaves no tool to check. Name one")

    def reads(self, tool: str) -> bool:
        return tool not in self.ignore and (self.only is None or tool in self.only)

    def get_expectation_key(self) -> str | None:
        return "tools" if getattr(self, "expected", None) is None else None

    def vet(self, case: Case) -> None:
        self.wanted(case)

    def wanted(self, case: Case) -> list[ExpectedCall]:
        own = getattr(self, "expected", None)
        if (calls := case.tools if own is None else own) is None:
            raise Invalid("nothing to compare with. List the calls as `tools:`, or `tools: []`.")
        calls = [ExpectedCall(name=call) if isinstance(call, str) else call for call in calls]
        return [call for call in calls if self.reads(call.name)]

    def made(self, trace: Trace) -> list[Call]:
        require_sight(trace, "tool")
        for tool in self.only or ():
            require_sight(trace, "tool", tool)
        calls = [call for call in trace.calls() if self.reads(call.name)]
        if self.node is None:
            return calls
        require_sight(trace, "node", self.node)
        return [call for call in calls if self.node in call.within]

    def compute_max_value(self, case: Case, trace: Trace) -> float:
        """Return the highest score that `trace` could get if calls were added to it."""
        raise NotImplementedError

    def none_expected(self, made: list[Call]) -> Score:
        names = ", ".join(call.name for call in made)
        return self.scored(not made, f"no calls were expected, and {names or 'none'} came")


class CallsCheck(ToolCheck, kw_only=True):
    compared_field: ClassVar[str | None] = None  # of an ExpectedCall, besides its name

    expected: Annotated[
        list[ExpectedCall | str] | None, doc("Use these in place of the case's `tools`.")
    ] = None


class PairingCheck(CallsCheck, kw_only=True):
    aspect: ClassVar[str]

    def fault(self, wanted: ExpectedCall, call: Call) -> str | None:
        raise NotImplementedError

    def pair_calls(self, expected_calls: list[ExpectedCall], calls: list[Call]) -> dict[int, int]:
        return best_pairing(
            expected_calls, calls, lambda w, c: w.name == c.name and not self.fault(w, c)
        )

    def compute_max_value(self, case: Case, trace: Trace) -> float:
        expected_calls, calls = self.wanted(case), self.made(trace)
        if not expected_calls:
            return float(not calls)
        unexpected_count = len(calls) - len(self.pair_calls(expected_calls, calls))
        return len(expected_calls) / (len(expected_calls) + unexpected_count) if self.exact else 1

    def score(self, case: Case, trace: Trace) -> Score:
        wanted, made = self.wanted(case), self.made(trace)
        if not wanted:
            return self.none_expected(made)
        pairs = self.pair_calls(wanted, made)
        spare = {j: made[j] for j in sorted(set(range(len(made))) - set(pairs.values()))}
        faults = []
        for want in (want for i, want in enumerate(wanted) if i not in pairs):
            if (j := next((j for j in spare if spare[j].name == want.name), None)) is not None:
                faults.append(f"call {j + 1}, {want.name}: {self.fault(want, spare.pop(j))}")
            else:
                again = any(call.name == want.name for call in made)
                faults.append(f"{want.name} was not called{' again' * again}")
        if self.exact:
            faults += [f"call {j + 1}, {call.name}, was not expected" for j, call in spare.items()]
        total = max(len(wanted), len(made)) if self.exact else len(wanted)
        reason = listed(faults) or f"every expected call was made, with the expected {self.aspect}"
        return self.scored(len(pairs) / total, reason)


class ToolArgs(PairingCheck, kw_only=True):
    """The share of expected calls that pair with a real call with the same arguments."""

    kind = "tool_args"
    aspect = "arguments"
    compared_field = "args"

    subset: Annotated[bool, doc("Allow arguments that were not expected.")] = False

    def fault(self, wanted: ExpectedCall, call: Call) -> str | None:
        if call.args is UNSET:
            if wanted.args is None:
                return None
            raise CheckError(f"the arguments of {call.name} were not recorded.")
        if not isinstance(call.args, dict):
            return f"its arguments are not a JSON object: {brief(call.args, 200)}"
        if wanted.args is None:
            return None
        args = settle(wanted.args, call.args)
        given = {k: v for k, v in call.args.items() if k in args} if self.subset else call.args
        return difference(args, given)


class ToolOutput(PairingCheck, kw_only=True):
    """The share of expected calls that pair with a real call with the same result."""

    kind = "tool_output"
    aspect = "result"
    compared_field = "output"

    unwrap: Annotated[
        str | None, doc("Where a result is an object with this key, compare only its value.")
    ] = None

    def fault(self, wanted: ExpectedCall, call: Call) -> str | None:
        if wanted.output is UNSET:
            return None
        if call.output is not UNSET:
            output = call.output
            if self.unwrap and isinstance(wrapper := parse_json_text(output), dict):
                output = wrapper.get(self.unwrap, output)
            return difference(*align(wanted.output, output))
        if call.error:
            return f"it raised {call.error}"
        raise CheckError(f"the result of {call.name} was not recorded.")


class ToolOrder(CallsCheck, kw_only=True):
    """The longest common subsequence of calls, over the number expected.

    With `exact`, 1 only for the very same sequence.
    """

    kind = "tool_order"
    shorthand = "expected"

    def compute_max_value(self, case: Case, trace: Trace) -> float:
        from rapidfuzz.distance import LCSseq

        expected_names = [call.name for call in self.wanted(case)]
        names = [call.name for call in self.made(trace)]
        if expected_names and not self.exact:
            return 1
        return float(LCSseq.similarity(expected_names, names) == len(names))

    def score(self, case: Case, trace: Trace) -> Score:
        from rapidfuzz.distance import LCSseq

        calls = self.made(trace)
        wanted, made = [call.name for call in self.wanted(case)], [call.name for call in calls]
        if not wanted:
            return self.none_expected(calls)
        value = wanted == made if self.exact else LCSseq.similarity(wanted, made) / len(wanted)
        return self.scored(
            value, f"expected {' > '.join(wanted)}, got {' > '.join(made) or 'none'}"
        )


class ToolCount(ToolCheck, kw_only=True):
    """The share of rules met about how often each tool was called."""

    kind = "tool_count"

    expected: Annotated[
        dict[str, int | str] | None,
        doc('Such as `{search: 2, refund: "<= 1"}`. Without it, `tools` are counted.'),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for tool, rule in (self.expected or {}).items():
            if not _RULE.fullmatch(str(rule)):
                raise ValueError(f'\'{tool}: {rule}\' is not a count. Write 2, "<= 1" or "!= 0"')
        if self.expected is not None and not any(map(self.reads, self.expected)):
            raise ValueError("'expected' has no rule to check. Add one")

    def vet(self, case: Case) -> None:
        if self.expected is None:
            self.wanted(case)

    def _build_rules(self, case: Case, counts: Counter[str]) -> dict[str, str]:
        given = self.expected or Counter(call.name for call in self.wanted(case))
        rules = {tool: str(rule) for tool, rule in given.items() if self.reads(tool)}
        if rules and self.exact:
            rules |= {tool: "0" for tool in counts if tool not in rules}
        return rules

    def compute_max_value(self, case: Case, trace: Trace) -> float:
        counts = Counter(call.name for call in self.made(trace))
        if not (rules := self._build_rules(case, counts)):
            return float(not counts)
        return sum(_is_reachable(rule, counts[tool]) for tool, rule in rules.items()) / len(rules)

    def score(self, case: Case, trace: Trace) -> Score:
        made = self.made(trace)
        counts = Counter(call.name for call in made)
        if not (rules := self._build_rules(case, counts)):
            return self.none_expected(made)
        met: list[str] = []
        faults: list[str] = []
        for tool, rule in rules.items():
            if holds := allows(rule, counts[tool]):
                require_sight(trace, "tool", tool)  # a misspelt tool is never called
            (met if holds else faults).append(f"calls to {tool}: {counts[tool]}, expected {rule}")
        return self.scored(len(met) / len(rules), listed(faults or met))
