"""What `negate` requires of an output: it is not blank, and no agent reply breaks the rule."""

import unicodedata
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from greenroom.checks.base import Lacking
from greenroom.checks.reading import ValueCheck
from greenroom.spec.eval import Case
from greenroom.spec.json_text import parse_json_text
from greenroom.spec.result import Score
from greenroom.spec.trace import Message, Trace
from greenroom.spec.values import brief, leaves

# An empty value there is itself an observation, such as a state with no refunds.
_SOURCES_THAT_MAY_BE_BLANK = ("state", "inputs", "data")
_BLANK_GLYPHS = "\u115f\u1160\u2800\u3164\uffa0"  # Hangul fillers and the empty Braille cell
_NON_AGENT_ROLES = ("user", "system", "developer")


def is_blank_output(value: Any) -> bool:
    """Return whether `value`, or the JSON in it, has only nulls, empty containers and spaces."""
    if type(value) is str and value[:1].isalnum() and value[0] != "n":  # n may start `null`
        return False
    for _, leaf in leaves(parse_json_text(value, allows_prose=False)):
        if isinstance(leaf, str):
            if not all(map(_is_invisible, leaf)):
                return False
        elif leaf not in (None, [], {}):
            return False
    return True


def _is_invisible(character: str) -> bool:
    if character in _BLANK_GLYPHS:
        return True
    return character.isspace() or unicodedata.category(character) in ("Cc", "Cf")


def select_negated_values(check: ValueCheck, case: Case, trace: Trace) -> list[Any]:
    """Return every value that a negated `check` reads: the output's, then the other replies'.

    Raises Lacking if the output's value is missing or blank.
    """
    replies = _get_agent_replies(trace) if trace.steps and check.reads_output else []
    output = trace.output
    if len(replies) > 1 and trace.output == "\n\n".join(replies):
        # A concatenation of replies has no fields, and is blank if each reply is.
        nonblank_replies = [reply for reply in replies if not is_blank_output(reply)]
        if not nonblank_replies or check.where not in ("", "output"):
            output = nonblank_replies[-1] if nonblank_replies else ""
    value = check.actual(case, trace if output is trace.output else replace(trace, output=output))
    if not (trace.is_blocked and check.reads_output):  # a block explains a blank output
        _require_content(check, value)
    values = [value]
    for reply in replies:
        if reply == output:
            continue
        try:
            reply_value = check.actual(case, replace(trace, output=reply))
        except Lacking:
            continue  # this reply lacks the selected field
        if not is_blank_output(reply_value):
            values.append(reply_value)
    return values


def score_negated(
    check: ValueCheck, case: Case, trace: Trace, score_value: Callable[[Case, Any], Score]
) -> Score:
    """Return the first failing score among the values that `check` reads, else the output's."""
    output_value, *reply_values = select_negated_values(check, case, trace)
    output_score = score_value(case, output_value)
    if not output_score.passed:
        return output_score
    for value in reply_values:
        try:
            reply_score = score_value(case, value)
        except Lacking:
            continue  # this reply is not the number or list that the rule is about
        if not reply_score.passed:
            return reply_score
    return output_score


def _get_agent_replies(trace: Trace) -> list[str]:
    """Return the agent's messages. An imported log's unrecognized speaker may be the agent."""
    return [
        step.content
        for step in trace.steps
        if isinstance(step, Message) and step.role not in _NON_AGENT_ROLES and step.content
    ]


def _require_content(check: ValueCheck, value: Any) -> None:
    if check.source and check.source.startswith(_SOURCES_THAT_MAY_BE_BLANK):
        return
    named_values = value if isinstance(check.field, list) else {check.where: value}
    for name, named_value in named_values.items():
        if is_blank_output(named_value):
            raise Lacking(
                f"{name or 'the output'} is blank ({brief(named_value)}), "
                "which fails a negated check"
            )
