"""Writing checks as a person would: what they expect once on the case, the rest in short."""

from collections import Counter
from typing import Any

from greenroom.importers.uipath.criteria import Converted
from greenroom.spec.values import difference, dump


def lift(checks: list[Converted]) -> dict[str, Any]:
    """Move what the checks expect to the case, wherever that changes nothing."""
    fields: dict[str, Any] = {}
    of_tools = [check for check in checks if check.kind.startswith("tool_")]
    of_output = [check for check in checks if not check.kind.startswith("tool_")]
    for key in ("expected", "behavior"):
        if holders := [check.options for check in of_output if key in check.options]:
            counts = Counter(dump(options[key]) for options in holders)
            fields[key] = max((o[key] for o in holders), key=lambda value: counts[dump(value)])
            for options in holders:
                if difference(fields[key], options[key]) is None:
                    del options[key]
    if listing := next((check for check in of_tools if check.kind == "tool_args"), None):
        fields["tools"] = calls = listing.options["expected"]
        names = [call["name"] for call in calls]
        implied = {"tool_args": calls, "tool_order": names, "tool_count": dict(Counter(names))}
        for kind, options in of_tools:
            if difference(implied.get(kind), options["expected"]) is None:
                del options["expected"]
    return fields


def written(check: Converted) -> Any:
    kind, options = check
    for short in (("contains", "text"), ("tool_order", "expected")):
        if (kind, *options) == short:
            return {kind: options[short[1]]}
    return {kind: options} if options else kind


def shared_checks(cases: list[dict[str, Any]]) -> list[Any]:
    """Return the checks that every case has."""
    everywhere = set.intersection(*({dump(c) for c in case["checks"]} for case in cases))
    return [check for check in cases[0]["checks"] if dump(check) in everywhere]
