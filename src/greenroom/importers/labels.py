"""A file of answers that people have judged, read as cases for a judge."""

from typing import Any

from greenroom.spec.cells import Cell, fold, from_json
from greenroom.spec.errors import Invalid
from greenroom.spec.values import as_text, brief

_NAMES = {
    "label": ("human", "label", "verdict", "pass", "passed", "correct"),
    "output": ("actual", "output", "answer", "response", "reply"),
    "inputs": ("question", "input", "inputs", "prompt"),
    "transcript": ("conversation", "transcript", "messages"),
    "criterion": ("criterion", "criteria"),
    "expected": ("expected", "reference"),
}
_WORDS = {"pass": True, "passed": True, "good": True, "fail": False, "failed": False, "poor": False}


def labelled_case(record: Any) -> tuple[dict[str, Any], bool]:
    """Return the case in one record, and whether the person passed it."""
    if not isinstance(record, dict):
        raise Invalid(f"expected an object, got {brief(record)}.")
    inner = record.get("inputs")
    if isinstance(inner, dict) and any(isinstance(key, Cell) for key in inner):  # a table's row
        record = inner | {key: value for key, value in record.items() if key != "inputs"}
    given = {fold(key): value for key, value in record.items()}
    case = {
        field: given[name]
        for field, names in _NAMES.items()
        for name in reversed(names)
        if name in given and (given[name] != "" or field == "output")
    }
    word = as_text(case.pop("label", "")).strip().lower()
    if (passed := _WORDS.get(word, Cell(word).boolean())) is None:
        raise Invalid(f"the person's verdict is {brief(word)}. Give true or false as `human`.")
    if "transcript" in case:
        case["transcript"] = from_json(case["transcript"])
    elif "output" not in case:
        raise Invalid("there is nothing to judge. Give an `output` or a `conversation`.")
    if criterion := case.pop("criterion", None):
        case.pop("expected", None)  # a criterion's judge is not shown it
        return case | {"checks": [{"criterion": criterion}]}, passed
    if "expected" not in case:
        raise Invalid("there is no question for the judge. Give a `criterion` or an `expected`.")
    return case | {"checks": ["semantic_similarity"]}, passed
