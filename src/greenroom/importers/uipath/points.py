"""One data point as a case."""

from collections.abc import Callable
from typing import Any

from greenroom.importers.uipath import outputs, tools
from greenroom.importers.uipath.criteria import Converted, Criteria, Unscorable
from greenroom.importers.uipath.evaluators import Evaluator
from greenroom.importers.uipath.mocks import Mocking
from greenroom.importers.uipath.notes import Notes
from greenroom.importers.uipath.records import Record
from greenroom.importers.uipath.wording import lift, written
from greenroom.spec.values import as_text, is_blank

_CONVERTERS: dict[str, Callable[[Criteria], Converted]] = {
    "contains": outputs.contains,
    "exact_match": outputs.exact_match,
    "json_similarity": outputs.json_similarity,
    "classification": outputs.classification,
    "semantic_similarity": outputs.output_judge,
    "strict_json_similarity": outputs.output_judge,
    "trajectory_similarity": outputs.trajectory_judge,
    "trajectory_simulation": outputs.trajectory_judge,
    "tool_args": tools.tool_args,
    "tool_count": tools.tool_count,
    "tool_order": tools.tool_order,
    "tool_output": tools.tool_output,
}
_OF_THE_OUTPUT = (
    outputs.contains,
    outputs.exact_match,
    outputs.json_similarity,
    outputs.output_judge,
)
_RATING_NOTE = "The case has a `rating` in its place, so that it does not pass unseen."
_EXPECTATIONS = {"expected": "expectedOutput", "behavior": "expectedAgentBehavior"}


def read_point(
    point: Record, evaluators: list[Evaluator], is_flow: bool, notes: Notes
) -> dict[str, Any]:
    """Return the case's fields but for its id, with all of its checks."""
    checks = _checks(point, evaluators, is_flow, notes)
    fields = lift(checks)
    descriptions = [point.text("name")]
    for key, name in _EXPECTATIONS.items():
        given = point.get(name, str) if key == "behavior" else point.get(name)
        used = [fields.get(key), *(check.options.get(key) for check in checks)]
        if not is_blank(given) and given not in used:
            if key in fields:
                notes.leave_out(f"a data point's own {name}, where its evaluators read another.")
            elif key == "expected" and any(check.kind == "rating" for check in checks):
                fields[key] = given
                notes.differ(f"an {name} that no evaluator reads is kept as `{key}`, unchecked.")
            else:
                descriptions.append(f"Unchecked {name}: {as_text(given)}")
                notes.differ(f"an {name} that no evaluator reads is kept in `description`.")
    mocking = Mocking(point, notes)
    case = {"description": "\n".join(filter(None, descriptions)), "todo": " ".join(mocking.gaps)}
    case = {key: text for key, text in case.items() if text}
    stand_ins = {"mocks": mocking.mocks} if mocking.mocks else {}
    inputs = {"inputs": point.get("inputs", dict, default={})}
    notes.leave_keys_out(point.unread(), "data points")
    return case | inputs | fields | stand_ins | {"checks": [written(check) for check in checks]}


def _checks(
    point: Record, evaluators: list[Evaluator], is_flow: bool, notes: Notes
) -> list[Converted]:
    entries = point.child("evaluationCriterias")
    checks, needs_person = [], False
    for evaluator in evaluators:
        key = next((key for key in entries.data if key in evaluator.names), None)
        own = entries.child(key) if key else entries.part({})
        convert = _CONVERTERS.get(evaluator.kind or "")
        is_implied = is_flow and convert in _OF_THE_OUTPUT and point.get("expectedOutput")
        if not convert and (key or is_flow or evaluator.scores_all):
            needs_person = True
            notes.on(evaluator.title).differ(_RATING_NOTE)
        if not convert or not (key or is_implied or evaluator.scores_all):
            own.account_for()
            continue
        about = notes.on(evaluator.title)
        try:
            check = convert(Criteria(evaluator, point, own, about))
        except Unscorable as error:
            needs_person |= error.fails
            own.account_for()
            about.leave_out(f"{error}. {_RATING_NOTE}" if error.fails else f"{error}.")
            continue
        evaluator.checks.add(check.kind)
        if evaluator.is_legacy:
            about.differ("scores run from 0 to 1, where legacy ones run to 100.")
        checks.append(Converted(check.kind, evaluator.label | check.options))
    for key in entries.data:
        if not any(key in evaluator.names for evaluator in evaluators):
            entries.get(key)
            notes.on(key).leave_out("it has criteria, but is not among the set's evaluators.")
    if not checks:
        notes.differ(
            "with no check left a case would pass on nothing, so it has a `rating`: it stays "
            "pending until a person rates it, and errors if the target crashes."
        )
    return [*checks, Converted("rating", {})] if needs_person or not checks else checks
