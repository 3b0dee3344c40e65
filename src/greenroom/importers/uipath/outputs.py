"""Evaluators of the output, and the judges."""

import re
from typing import Any

from msgspec import UNSET

from greenroom.importers.uipath.criteria import Converted, Criteria, Unscorable
from greenroom.spec.cells import from_json
from greenroom.spec.errors import Invalid
from greenroom.spec.paths import parse_path, select
from greenroom.spec.values import as_text, is_blank, leaves

_PLACEHOLDERS = {
    "ActualOutput": "the output",
    "ExpectedOutput": "the expected output",
    "ExpectedAgentBehavior": "the expected behaviour",
    "AgentRunHistory": "the steps",
    "UserOrSyntheticInput": "the input",
    "SimulationInstructions": "what was simulated",
}
_PLACEHOLDER = rf"\{{\{{\s*({'|'.join(_PLACEHOLDERS)})\s*\}}\}}"
# A placeholder with at most a short label, or a rule between two of them.
_SECTION = re.compile(rf"(?m)^(?:(?:\w+ ?){{1,3}}:\s{{0,4}})?{_PLACEHOLDER} *$|^-{{3,}}$")


def contains(criteria: Criteria) -> Converted:
    options, field = criteria.evaluator.options, _field(criteria)
    try:
        text = as_text(criteria.get("searchText"))
    except Unscorable:
        if not isinstance(text := _picked(_expected(criteria, field), field), str):
            raise
        criteria.notes.differ("it has no searchText, so the expected output is looked for.")
    if not text:
        raise Unscorable("its searchText is empty, which is in any output", options.flag("negated"))
    criteria.notes.differ(
        "UiPath searches the value as Python prints it, with its keys, None, and 5 as 5.0. "
        "Greenroom searches only the values, as JSON writes them."
    )
    flags = {"case_sensitive": options.flag("caseSensitive"), "negate": options.flag("negated")}
    return Converted("contains", {"text": text} | field | {k: v for k, v in flags.items() if v})


def exact_match(criteria: Criteria) -> Converted:
    evaluator, field = criteria.evaluator, _field(criteria)
    expected = _expected(criteria, field)
    options: dict[str, Any] = field | {"expected": expected}
    if evaluator.is_legacy:
        criteria.notes.differ(
            'Greenroom reads text as JSON against anything else, so "5" equals 5. An output '
            "that lacks the key fails, where UiPath passes it."
        )
        return Converted("exact_match", options)
    # UiPath ignores case in a text, but never inside an object or a list.
    if not evaluator.options.flag("caseSensitive") and type(_picked(expected, field)) is str:
        options["case_sensitive"] = False
    if evaluator.options.flag("negated"):
        options["negate"] = True
    criteria.notes.differ(
        'against text, UiPath compares as Python prints (5 matches "5.0" but not "5", null '
        'matches "none"), and Greenroom reads the text as JSON. In Greenroom, true is not 1 and '
        "large integers keep their digits."
    )
    return Converted("exact_match", options)


def json_similarity(criteria: Criteria) -> Converted:
    expected = _expected(criteria, field := _field(criteria))
    if any(leaf in ([], {}) for _, leaf in leaves(_picked(expected, field))):
        criteria.notes.differ(
            "an empty list or object is expected. UiPath passes over it, and Greenroom checks it."
        )
    criteria.notes.differ("Greenroom reads an output of JSON text as JSON, and UiPath as text.")
    return Converted("json_similarity", field | {"expected": expected})


def classification(criteria: Criteria) -> Converted:
    criteria.notes.differ(
        "each case scores 1 or 0 as in UiPath, but the run's score is its pass rate, not "
        "precision, recall or F-score. A label outside the classes is an ordinary miss."
    )
    expected = {"case_sensitive": False, "expected": criteria.get("expectedClass")}
    return Converted("exact_match", _field(criteria) | expected)


def output_judge(criteria: Criteria) -> Converted:
    expected = _expected(criteria, field := _field(criteria))
    if is_blank(value := _picked(expected, field)):
        raise Unscorable("its expectedOutput is empty, so there is nothing to judge")
    kind = criteria.evaluator.kind or ""
    if kind == "strict_json_similarity":
        if isinstance(value := from_json(value), dict) and value:
            criteria.notes.differ("the judge compares only unequal values, and code does the sum.")
        else:
            kind = "semantic_similarity"
            criteria.notes.differ(f"what it expects has no keys to compare, so it became {kind}.")
    return Converted(kind, field | {"expected": expected} | _judging(criteria))


def trajectory_judge(criteria: Criteria) -> Converted:
    evaluator = criteria.evaluator
    inherited = evaluator.is_legacy or not criteria.point.has("evaluationCriterias")
    if not (behavior := criteria.get("expectedAgentBehavior", str, inherited=inherited)).strip():
        raise Unscorable("its expectedAgentBehavior is empty")
    if evaluator.options.data.get("targetOutputKey") == "*":
        evaluator.options.get("targetOutputKey")
    criteria.notes.differ("Greenroom's judge sees the final answer as well as the tool calls.")
    return Converted(evaluator.kind or "", {"behavior": behavior} | _judging(criteria))


def _judging(criteria: Criteria) -> dict[str, str]:
    options, notes = criteria.evaluator.options, criteria.notes
    notes.differ("a case passes on the judge's yes, where UiPath asks for a score out of 100.")
    if model := options.text("model"):
        notes.leave_out(f"the model {model}. Name one judge for all checks with --model.")
    prompt = _SECTION.sub("", options.text("prompt").replace("\r\n", "\n"))
    prompt = re.sub(_PLACEHOLDER, lambda found: _PLACEHOLDERS[found[1]], prompt)
    if not (lines := [line.rstrip() for line in prompt.splitlines() if line.strip()]):
        return {}
    notes.differ("the prompt lost its placeholders, and now ends in a question of yes or no.")
    return {"prompt": "\n".join([*lines, "By that standard, does it earn about full marks?"])}


def _field(criteria: Criteria) -> dict[str, Any]:
    """Return the option that narrows a check as the evaluator does."""
    options = criteria.evaluator.options
    key = options.get("targetOutputKey", str, list) or "*"
    by_line = options.flag("lineByLineEvaluator") | options.flag("lineByLineEvaluation")
    options.get("lineDelimiter")
    if by_line and not isinstance(key, list):
        criteria.notes.differ(
            "UiPath scores line by line and takes the mean. Greenroom scores the whole value at "
            "once, blank lines included, so what UiPath gives a partial score may pass or fail."
        )
    if options.get("ignoreCase") is not None:
        criteria.notes.leave_out("ignoreCase, which UiPath does not read: caseSensitive decides.")
    try:
        for path in key if isinstance(key, list) else [key]:
            if not isinstance(path, str):
                raise options.fault(f"expected paths, got {as_text(path)}.", "targetOutputKey")
            parse_path(path)
    except Invalid:
        raise Unscorable(f"its targetOutputKey {as_text(key)} is not a path") from None
    return {} if key == "*" else {"field": key}


def _expected(criteria: Criteria, field: dict[str, Any]) -> Any:
    _picked(expected := criteria.get("expectedOutput", inherited=True), field)
    return expected


def _picked(expected: Any, field: dict[str, Any]) -> Any:
    if isinstance(key := field.get("field"), list):
        return {path: _picked(expected, {"field": path}) for path in key}
    if (value := expected if key is None else select(expected, key)) is UNSET:
        raise Unscorable(f"its expectedOutput has no '{key}'")
    return value
