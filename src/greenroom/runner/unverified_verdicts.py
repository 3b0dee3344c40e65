"""Withhold the verdicts that a trace cannot support: it lacks steps, or a secret."""

from collections.abc import Collection

from greenroom.checks.base import Check
from greenroom.checks.events import Attribute, Handoff, Procedure
from greenroom.checks.judged import Criterion, Grounded
from greenroom.checks.outcomes import Guardrail, Raises
from greenroom.checks.output import Contains
from greenroom.checks.python import Python
from greenroom.checks.reading import Comparison, ValueCheck
from greenroom.checks.replies import Language, Rating
from greenroom.checks.tools import CallsCheck, PairingCheck, ToolCheck, ToolCount
from greenroom.spec.eval import Case
from greenroom.spec.paths import parse_path
from greenroom.spec.result import Fault, Result, Score
from greenroom.spec.trace import Message, Trace
from greenroom.spec.values import dump
from greenroom.utils.redaction import is_formatted_key_marker

# These checks read the names of steps, and no values.
_NAME_ONLY_KINDS = frozenset({"tool_order", "tool_count", "handoff"})
_KINDS_BY_SOURCE = {"output": "message", "tools": "tool", "nodes": "node", "cost": "model"}
_INCOMPLETE_MESSAGE = (
    "the trace lacks spans or messages, and this verdict depends on what they contain. "
    "Send or import the rest, and score it again."
)


def withhold_unverified_verdicts(
    result: Result, checks: list[Check], case: Case, trace: Trace
) -> None:
    """Make an error of each score in `result` that the unobserved part of `trace` could reverse.

    `checks` has the check of each score, in the same order.
    """
    for index, (score, check) in enumerate(zip(result.scores, checks, strict=True)):
        if score.error:
            continue
        gap_message = _describe_gap(check, case, trace)
        if score.passed is False:
            needs_steps = gap_message and _could_pass_with_more_steps(check, case, trace)
            markers = _list_markers_compared(check, result)
        else:
            needs_steps = gap_message and _depends_on_absence(check, case)
            markers = _list_markers_of_pass(check, result)
        if gap_message and needs_steps:
            message = gap_message
        elif markers:
            message = (
                f"the stored trace contains {markers[0]}, whose original value is not available. "
                "Set its variable to the original value, or run the case again."
            )
        else:
            continue
        error = Fault("check", message)
        result.scores[index] = Score(
            None, message, check=score.check, label=score.label, error=error
        )


def _describe_gap(check: Check, case: Case, trace: Trace) -> str | None:
    """Return why `trace` may lack steps that `check` reads, or None if it has them all."""
    if trace.sight.incomplete:
        return _INCOMPLETE_MESSAGE
    kinds = _get_kinds_read(check)
    for gap in trace.unobserved:
        if kinds is not None and gap.kinds and kinds.isdisjoint(gap.kinds):
            continue
        if gap.observed_names and _reads_only_tools(check, case, gap.observed_names):
            continue
        return f"this verdict depends on steps that were not observed: {gap.reason}."
    return None


def _get_kinds_read(check: Check) -> set[str] | None:
    """Return the kinds of step on which `check` depends, or None for every kind."""
    if isinstance(check, ToolCheck):
        return {"tool"}
    if isinstance(check, Handoff | Procedure | Attribute | Guardrail | Raises):
        return {check.kind}
    if isinstance(check, Python) and not check.reads_trace:
        return {"message"}
    if isinstance(check, Criterion) and not (check.source or check.field):
        return None
    if isinstance(check, ValueCheck):
        sources = [check.source or "output"]
        if isinstance(check, Grounded):
            sources += check.sources()
        return {_KINDS_BY_SOURCE.get(str(parse_path(source)[0]), "") for source in sources} - {""}
    return {"message"} if isinstance(check, Language | Rating) else None


def _reads_only_tools(check: Check, case: Case, names: Collection[str]) -> bool:
    """Return whether calls to tools other than `names` cannot change the verdict of `check`."""
    if not isinstance(check, ToolCheck):
        return check.uses_judge  # it is shown the recorded calls, as for any undecorated tool
    if check.only:
        return set(check.only).issubset(names)
    if isinstance(check, ToolCount) and check.expected:
        read_names = set(check.expected)
    else:
        read_names = {call.name for call in check.wanted(case)}
    return bool(read_names) and not check.exact and read_names.issubset(names)


def _depends_on_absence(check: Check, case: Case) -> bool:
    """Return whether further steps could turn a pass of `check` into a failure."""
    if getattr(check, "negate", False):
        return True
    if isinstance(check, Handoff):
        return check.to == "none"
    if isinstance(check, Guardrail):
        return check.expected == "none"
    if isinstance(check, Raises):
        return False
    if isinstance(check, ToolCheck) and check.exact:
        return True
    if isinstance(check, ToolCount):
        rules = [str(rule).replace(" ", "") for rule in (check.expected or {}).values()]
        return not rules or not all(rule.startswith(">") or rule == "!=0" for rule in rules)
    if isinstance(check, CallsCheck):
        return not check.wanted(case)
    if isinstance(check, Procedure):
        return check.expected == "none" or bool(check.ends)
    if isinstance(check, ValueCheck):
        return check.uses_judge or not (check.reads_output or isinstance(check, Contains))
    return True


def _could_pass_with_more_steps(check: Check, case: Case, trace: Trace) -> bool:
    """Return whether further steps could turn a failure of `check` into a pass."""
    if isinstance(check, ToolCheck):
        return bool(check.scored(check.compute_max_value(case, trace), "").passed)
    if isinstance(check, Handoff):
        return check.to != "none"
    if isinstance(check, Guardrail):
        return check.expected != "none"
    if isinstance(check, Procedure):
        return (check.expected == "none") == check.negate
    if isinstance(check, Attribute):
        return not check.negate
    if isinstance(check, Contains) and not check.negate:
        return True
    if isinstance(check, ValueCheck) and check.source:
        root, *path = parse_path(check.source)
        return root in ("tools", "nodes") and not trace.calls(str(root)[:-1], str(path[0]))
    # A judge or a user's function does not say whether it failed for something that is missing.
    reads_every_step = _get_kinds_read(check) is None
    return reads_every_step and not getattr(check, "negate", False)


def _list_markers_compared(check: Check, result: Result) -> list[str]:
    """Return the unrestored markers in `result` that may hide the value that `check` expects."""
    if not isinstance(check, Comparison | PairingCheck) or getattr(check, "negate", False):
        return []
    # A key in a known format is restored if the case expects it.
    return [m for m in _list_markers_read(check, result) if not is_formatted_key_marker(m)]


def _list_markers_of_pass(check: Check, result: Result) -> list[str]:
    """Return the unrestored markers in `result` that may hide a reason for `check` to fail."""
    markers = _list_markers_read(check, result)
    if isinstance(check, Contains) and check.text and not check.negate:
        # Text that was found outside the markers is in the original as well.
        return [marker for marker in markers if check.text.casefold() in marker.casefold()]
    return markers


def _list_markers_read(check: Check, result: Result) -> list[str]:
    """Return the unrestored markers in `result` on which the verdict of `check` may depend."""
    if not result.redactions or check.kind in _NAME_ONLY_KINDS:
        return []
    values = [result.inputs, result.output, result.raw_output, result.trace, result.state]
    if isinstance(check, ValueCheck) and check.reads_output and not check.uses_judge:
        replies = [s.content for s in result.trace if isinstance(s, Message) and s.role != "user"]
        values = [result.output, result.raw_output, replies]
    text = dump(values).decode()
    return [marker for marker in result.redactions if marker in text]
