"""Reasoning that a model writes into its text, between tags."""

import json
import re

# A tag after a backtick is quoted code.
_THINK_BLOCK = re.compile(r"(?<!`)<think>.*?</think>\s*", re.DOTALL)
_UNCLOSED_BLOCK = re.compile(r"(?:\A|\n)\s*<think>.*", re.DOTALL)
# Some chat templates put the opening tag in the prompt.
_UNOPENED_BLOCK = re.compile(r"\A(?:(?!<think>).)*?(?<!`)</think>\s*", re.DOTALL)
_LEADING_BLOCK = re.compile(r"\A(?:\s*<(thinking|thought|reasoning)>.*?</\1>)+\s*", re.DOTALL)
_JSON_ANSWER = re.compile(
    r"\s*(?:<think>(?:(?!</think>).)*</think>\s*)?"
    r"((?:```(?:json)?\s*)?([{\[].*[}\]])(?:\s*```)?)\s*",
    re.DOTALL,
)


def strip_reasoning(text: str, *, think_only: bool = False) -> str:
    """Remove `<think>` blocks and, unless `think_only`, leading blocks with a similar tag."""
    if "<" not in text:
        return text
    if "think>" in text and (answer := _JSON_ANSWER.fullmatch(text)) and _is_json(answer[2]):
        return answer[1]  # a tag inside one of its strings is data
    stripped = text
    if "</think>" in text:
        stripped = _THINK_BLOCK.sub("", _UNOPENED_BLOCK.sub("", text))
    if "<think>" in stripped:
        stripped = _UNCLOSED_BLOCK.sub("", stripped)
    if not think_only:
        stripped = _LEADING_BLOCK.sub("", stripped)
    return text if stripped == text else stripped.strip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
