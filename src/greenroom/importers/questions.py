"""A sheet of customers' questions, as support teams keep them, read as simulations."""

import re
from collections.abc import Sequence
from typing import Any

from greenroom.spec.cells import Cell, CommaCell, attribute_value, fold, from_json
from greenroom.spec.errors import Invalid

_TITLES = {
    "says": "question, questions, message, messages, opening message, first message, says, query, "
    "customer message, user message, customer question, user question, customer says, initial "
    "message, input, prompt, text, utterance, user input",
    "id": "id, case id, test id",
    "description": "name, title, description, note, notes, simulation, simulation name, test name",
    "persona": "persona, customer persona, personality, mood, user description",
    "goal": "goal, customer goal, scenario, objective, situation",
    "knows": "knows, facts, context, details, extra details, additional details, customer context, "
    "additional context",
    "criteria": "criteria, criterion, success criteria, evaluation criteria, pass criteria, "
    "expected behavior, expected behaviour, expected outcome, checks, rubric",
    "expected": "expected, expected answer, expected response, expected reply, expected output, "
    "ideal answer, correct answer, reference answer, ground truth, ground truths",
    "tags": "tags, tag, labels, label, category, topic",
    "handoff": "handoff, expected handoff, handover, escalation",
    "procedure": "procedure, expected procedure",
    "max_turns": "max turns, turns",
    "now": "now, simulated time",
    "data": "data, attributes",
}
_FIELDS = {fold(title): field for field, titles in _TITLES.items() for title in titles.split(", ")}
_HANDOFFS = {"none": "none", "no": "none", "nohandoff": "none", "false": "none", "ignore": "ignore"}
_HANDOFFS |= dict.fromkeys(("any", "yes", "true", "anyone"), "any")
_HANDOFFS |= {"y": "any", "n": "none", "notneeded": "none", "never": "none"}
_OPTIONAL = ("criteria", "expected", "handoff", "procedure", "persona", "goal", "knows", "tags")
IGNORED = "ignored"
# Folded columns that mark a Ragas or DeepEval table, where some titles mean something else.
_RAG_COLUMNS = frozenset({
    "input", "userinput", "groundtruth", "groundtruths", "actualoutput", "userdescription",
    "contexts", "retrievedcontexts", "referencecontexts", "retrievalcontext",
})  # fmt: skip


def field_of(title: str) -> str:
    """Return the field that a column fills, by any of its usual titles."""
    if inner := re.fullmatch(r"(?i)(?:customer\.)?(data|attributes?|knows)[.:] ?(.+)", title):
        return f"{'knows' if inner[1].lower() == 'knows' else 'data'}.{inner[2]}"
    bare = fold(re.sub(r"(?i)^customer\.|\(.*\)|[*:#]", "", title))
    numbered = _FIELDS.get(bare.rstrip("0123456789"))
    if re.fullmatch(r"(should|must|expect(ed)?)?(escalat|hand(s|ed)?o(ff|ver))\w{0,11}\??", bare):
        return "handoff"
    if re.fullmatch(r"(test|customer|user|sample|example|batch|support)(question|message)s?", bare):
        return "says"
    return _FIELDS.get(bare) or ("criteria" if numbered == "criteria" else IGNORED)


def is_header(names: set[str]) -> bool:
    return any(field_of(name) in ("says", "goal") for name in names)


def read_columns(header: Sequence[str]) -> dict[str, str]:
    columns = {str(title): field_of(title) for title in header}
    if not _RAG_COLUMNS.isdisjoint(map(fold, header)):
        _remap_rag_columns(columns)
    for field in set(columns.values()) - {"criteria", "tags", "description", "knows", IGNORED}:
        if len(titles := [title for title in columns if columns[title] == field]) > 1:
            raise Invalid(f"'{titles[0]}' and '{titles[1]}' both give the {field}. Rename one.")
    if not {"says", "goal"} & set(columns.values()):
        raise Invalid(
            f"none of the columns ({', '.join(columns)}) holds the customer's message. "
            "Call that one Question."
        )
    return columns


def _remap_rag_columns(columns: dict[str, str]) -> None:
    """Give the titles that Ragas and DeepEval use in their own sense those meanings."""
    titles = {fold(title): title for title in columns}
    if "context" in titles:  # retrieved passages, which would tell the customer the answer
        columns[titles["context"]] = IGNORED
    if "turns" in titles and "userdescription" in titles:  # earlier messages, not their number
        columns[titles["turns"]] = IGNORED
    if "groundtruth" in titles and "groundtruths" in titles:
        columns[titles["groundtruths"]] = IGNORED
    if "reference" in titles and "expected" not in columns.values():
        columns[titles["reference"]] = "expected"


def _read_rag_cell(title: str, text: str) -> str:
    """Return the text of a Ragas cell, which pandas may have saved as a list or as `nan`."""
    if fold(title) not in ("groundtruth", "groundtruths", "reference"):
        return text
    answers = from_json(Cell(text)) if fold(title) == "groundtruths" else text
    if isinstance(answers, list):
        return " | ".join(" ".join(str(answer).split()) for answer in answers if answer)
    return "" if text == "nan" else text


def _read_script(text: str) -> list[str]:
    """Return the user's messages if `text` is a Ragas multi-turn sample's list of messages."""
    messages = from_json(Cell(text))
    if not (isinstance(messages, list) and all(isinstance(item, dict) for item in messages)):
        return []
    return [str(item.get("content", "")) for item in messages if item.get("type") == "human"]


def is_total(cells: Sequence[str]) -> bool:
    return bool(re.fullmatch(r"(?i)(grand |sub)?totals?:?[\s\d.,%]*", " ".join(cells).strip()))


def read_row(columns: dict[str, str], cells: Sequence[str]) -> dict[str, Any]:
    """Return the case in one row."""
    lists: dict[str, list[str]] = {}
    comma_fields: set[str] = set()  # attributes whose column has a decimal comma
    for (title, field), cell in zip(columns.items(), cells, strict=True):
        text = _read_rag_cell(title, cell.replace("\r\n", "\n").strip())
        if "\0" in text and field != IGNORED:
            raise Invalid("a cell holds a NUL character. Remove it.")
        if field.startswith("data.") and isinstance(cell, CommaCell):
            comma_fields.add(field.removeprefix("data."))
        is_gap = field in _OPTIONAL and re.fullmatch(
            r"(?i)#?n/a|n\.a\.|tbd|[-?\u2013\u2014]+", text
        )
        if text and not is_gap:
            lists.setdefault(field, []).append(text)
    row = {field: "\n".join(texts) for field, texts in lists.items()}
    if not row.keys() & {"says", "goal"}:
        raise Invalid("this row has no question. Fill it in, or delete the row.")
    customer: dict[str, Any] = {k: row[k] for k in ("says", "persona", "goal", "knows") if k in row}
    if script := _read_script(customer.get("says", "")):
        customer = {"script": script}
    if facts := _under("knows", row):
        customer["knows"] = facts | ({"other": row["knows"]} if "knows" in row else {})
    if not isinstance(data := from_json(row.get("data", "{}")), dict):
        raise Invalid('the data must be JSON such as {"plan": "premium"}, or columns: data.plan.')
    for name, text in _under("data", row).items():
        data[name] = _parse_attribute(text, has_decimal_comma=name in comma_fields)
    case = {
        "id": row.get("id"),
        "description": row.get("description"),
        "tags": [tag.strip() for tag in re.split("[,;|\n]", row.get("tags", "")) if tag.strip()],
        "customer": customer,
        "data": data,
        "now": row.get("now"),
        "max_turns": _turns(row.get("max_turns")) or (1 if list(customer) == ["says"] else None),
        "expected": row.get("expected"),
        "checks": _checks(row),
    }
    return {key: value for key, value in case.items() if value}


def _parse_attribute(text: str, has_decimal_comma: bool) -> Any:
    """Return a Boolean or number if `text` is its plain spelling, and otherwise `text`."""
    if not has_decimal_comma:
        return attribute_value(text)
    if "." in text:  # a thousands separator here, so 1.234 is not a fraction
        return text
    value = attribute_value(text.replace(",", "."))
    return text if isinstance(value, str) else value


def _under(field: str, row: dict[str, str]) -> dict[str, str]:
    return {key[len(field) + 1 :]: text for key, text in row.items() if key.startswith(f"{field}.")}


def _turns(text: str | None) -> int | None:
    if text is None:
        return None
    number = Cell(text).number()
    if not number or number < 1 or number != int(number):
        raise Invalid(f"the number of turns is '{text}'. Write a whole number from 1 up.")
    return int(number)


def _checks(row: dict[str, str]) -> list[Any]:
    lines = re.split(r"\n| \| ", row.get("criteria", ""))
    criteria = (re.sub(r"^\s*([-*•]|\d+[.)])\s+", "", line).strip() for line in lines)
    checks: list[Any] = [{"criterion": text} for text in criteria if text]
    if "expected" in row:
        checks.append("semantic_similarity")
    if "procedure" in row:
        checks.append({"procedure": row["procedure"]})
    if handoff := row.get("handoff"):
        named = re.fullmatch(r"(?is)(?:(team|workflow)\s*:)?\s*(.*)", handoff)
        assert named
        checks.append(
            {"handoff": _HANDOFFS.get(fold(handoff)) or {(named[1] or "team").lower(): named[2]}}
        )
    return checks
