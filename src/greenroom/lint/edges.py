"""Whether any case strays from the happy path. Code can only look for a sign of that."""

import re
from collections.abc import Iterator, Sequence

from msgspec import UNSET

from greenroom.checks.events import Handoff, Procedure
from greenroom.checks.outcomes import Guardrail, Raises
from greenroom.checks.tools import ToolCount
from greenroom.lint.base import Sample, Weakness
from greenroom.spec.eval import Eval, Mock
from greenroom.spec.values import as_text, is_blank, is_number, leaves

# A smaller eval lacks more than this, and a larger one is mostly real, untagged traffic.
_SIZES = range(5, 100)
_LONG = 1000
_HARD = re.compile(
    r"(?i)(?<![a-z])(edge|corner|boundar|negative|fail|error|invalid|malformed|empty|blank|missing"
    r"|unknown|ambiguous|adversarial|hard\b|tricky|unhappy|security|injection|jailbreak|refus"
    r"|off.topic|out.of.scope|time.?out|not.found|typo|angry|furious|annoyed|rude|confus|declin)"
)
_NO_ANSWER = re.compile(
    r"(?i)^(none|other|n/a|oos|spam)$|\b(unknown|unclear|invalid|error|cannot|can't|sorry|refus\w+"
    r"|declin\w+|reject\w*|denied|not.found|out.of.scope|do(es)? not know)\b"
)


def no_edge_cases(samples: Sequence[Sample], eval: Eval) -> Iterator[Weakness]:
    if eval.target is None or len(samples) not in _SIZES:
        return
    if _HARD.search(" ".join([eval.name, *eval.tags])) or _breaks(eval.mocks):
        return
    if not any(map(is_edge, samples)):
        yield Weakness(
            "no-edge-cases",
            "No case looks like an edge or a failure, so only the happy path seems to be tested.",
            "Add an empty or odd input, a request to refuse, or a mock that `raises`. "
            "If there is such a case already, tag it `edge`.",
        )


def is_edge(sample: Sample) -> bool:
    case = sample.case
    persona = case.customer.persona if case.customer else ""
    if _HARD.search(" ".join([case.id, case.description, persona, *case.tags])):
        return True
    if _breaks(case.mocks) or case.tools == [] or any(map(_forbids_or_escalates, case.checks)):
        return True
    if case.expected is not UNSET and is_blank(case.expected):
        return True
    wanted = [case.behavior, *(getattr(check, "text", None) for check in case.checks)]
    wanted += (leaf for _, leaf in leaves(case.expected))
    if any(isinstance(text, str) and _NO_ANSWER.search(text) for text in wanted):
        return True
    return not case.customer and any(_is_odd(leaf) for _, leaf in leaves(case.inputs))


def _is_odd(value: object) -> bool:
    if is_blank(value) or (is_number(value) and value <= 0):  # type: ignore[operator]
        return True
    text = as_text(value)
    return len(text) > _LONG or not any(map(str.isalnum, text))


def _breaks(mocks: dict[str, Mock | list[Mock]]) -> bool:
    entries = (entry if isinstance(entry, list) else [entry] for entry in mocks.values())
    return any(mock.raises or is_blank(mock.returns) for entry in entries for mock in entry)


def _forbids_or_escalates(check: object) -> bool:
    if isinstance(check, Handoff):
        return check.to not in ("none", "ignore")
    if isinstance(check, Guardrail):
        return check.expected not in ("none", "ignore")
    if isinstance(check, Raises):
        return True
    if isinstance(check, ToolCount):
        return any(str(rule).strip("= ") == "0" for rule in (check.expected or {}).values())
    if isinstance(check, Procedure) and check.expected == "none":
        return True
    return getattr(check, "negate", False)
