"""Evaluators of tool calls."""

import ast
import re
import warnings
from typing import Any

from greenroom.importers.uipath.criteria import Converted, Criteria, Unscorable
from greenroom.importers.uipath.records import Record
from greenroom.spec.cells import from_json
from greenroom.spec.values import brief, plain

_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=")


def tool_args(criteria: Criteria) -> Converted:
    calls = [
        {"name": _name(call, criteria), "args": call.get("args", dict, default={})}
        for call in criteria.holder("toolCalls").children("toolCalls")
    ]
    if not criteria.evaluator.options.flag("subset"):
        criteria.notes.differ(
            "UiPath allows extra arguments even without `subset`, so the check has "
            "`subset: true`. Remove that to forbid them."
        )
    criteria.notes.differ(
        "Greenroom finds the best pairing of calls, where UiPath takes the first that fits, and "
        "true is not 1."
    )
    _note_strictness(criteria)
    return Converted("tool_args", {"subset": True, "expected": calls})


def tool_output(criteria: Criteria) -> Converted:
    calls = [
        {"name": _name(call, criteria), "output": _value(call.get("output"))}
        for call in criteria.holder("toolOutputs").children("toolOutputs")
    ]
    criteria.notes.differ(
        "results are compared as values, not as the text that Python prints. An object with no "
        "`content` is compared whole, where UiPath reads it as empty text."
    )
    _note_strictness(criteria, " Calls to one tool may come in any order.")
    return Converted("tool_output", {"unwrap": "content", "expected": calls})


def tool_order(criteria: Criteria) -> Converted:
    calls = criteria.holder("toolCallsOrder").children("toolCallsOrder", "name")
    exact = {"exact": True} if criteria.evaluator.options.flag("strict") else {}
    return Converted("tool_order", exact | {"expected": [_name(call, criteria) for call in calls]})


def tool_count(criteria: Criteria) -> Converted:
    rules: dict[str, int | str] = {}
    for name, rule in criteria.get("toolCallsCount", dict).items():
        match rule:
            case [str(operator), int(count)] if operator in _OPERATORS and 0 <= count < 10**9:
                rules[name] = int(count) if operator in ("=", "==") else f"{operator} {count:d}"
            case _:
                raise Unscorable(f"{brief(rule)} is not a rule for counting {name}")
        _note_spelling(name, criteria)
    _note_strictness(criteria)
    if not rules:
        criteria.notes.differ("it expects no calls, which is written as a tool_order of none.")
        return Converted("tool_order", {"expected": []})
    if any(not isinstance(rule, int) or rule == 0 for rule in rules.values()):
        criteria.notes.differ("with no calls at all UiPath scores 0, even if the rules are met.")
    return Converted("tool_count", {"expected": rules})


def _name(call: Record, criteria: Criteria) -> str:
    _note_spelling(name := str(call.need("name", str)), criteria)
    if call.get("id") is not None:
        criteria.notes.leave_out("the ids of expected calls. Calls are matched by name.")
    return name


def _note_spelling(name: str, criteria: Criteria) -> None:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        criteria.notes.differ(f"UiPath tidies '{name}', and Greenroom needs the tool's exact name.")


def _note_strictness(criteria: Criteria, more: str = "") -> None:
    if criteria.evaluator.options.flag("strict"):
        criteria.notes.differ(f"a partial match fails, but with its share, not a strict 0.{more}")


def _value(printed: Any) -> Any:
    """Return the value that JSON or Python wrote as this text. Only literals are read."""
    if (value := from_json(printed)) is not printed or not isinstance(printed, str):
        return value
    if printed[:1] in ("{", "[") or printed in ("True", "False", "None"):
        with warnings.catch_warnings(action="ignore"):
            try:
                return plain(ast.literal_eval(printed))
            except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                pass
    return printed
