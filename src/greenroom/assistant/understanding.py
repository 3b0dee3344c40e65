"""From a person's words to steps.

The model is shown those words and the project's names, and never a transcript or a result. So no
text that an agent or a customer wrote can choose a step.
"""

import re

from msgspec import Struct
from rapidfuzz import fuzz

from greenroom.assistant.actions import ACTIONS, candidates
from greenroom.assistant.blanks import Blanks
from greenroom.drafting.adviser import TEXT, Adviser, Refused, one_of
from greenroom.models.base import Json, object_schema
from greenroom.spec.errors import UsageError
from greenroom.spec.values import quoted
from greenroom.workspace.base import Workspace

MOST_STEPS = 6
_LONGEST_REQUEST = 2000
_NOTHING = "nothing"
_SYSTEM = (
    "You route requests in a tool that tests AI agents. An eval is a set of test cases, also "
    'called simulations. A release is a draft branch. Reply in JSON: "steps", each with "words" '
    'copied from the request and their "action". Most requests are one step. Add no step that was '
    "not asked for."
)
_JOINED = re.compile(r"(?i)\b(and|then|also|after that)\b|&|;")


class Step(Struct):
    operation: str
    arguments: Json
    release: str | None = None


def understand(
    workspace: Workspace, request: str, model: str | None = None, subject: list[str] | None = None
) -> list[Step]:
    """`subject` is the evals that were last spoken of, which "them" would mean. It is updated."""
    if not request.strip() or len(request) > _LONGEST_REQUEST:
        raise UsageError(f"say what you want, in up to {_LONGEST_REQUEST:,} characters.")
    adviser = Adviser(workspace.view().project, model, 2 + 2 * MOST_STEPS)
    blanks = Blanks(workspace, adviser, request, list(subject or ()))
    parts = _parts(adviser, request, blanks.glossary())
    if len(parts) > MOST_STEPS:
        raise UsageError(f"that is more than {MOST_STEPS} steps. Ask for some of them first.")
    steps = []
    for words, name in parts:
        blanks.words = words if parts[1:] else request
        arguments = ACTIONS[name].fill(blanks)
        steps.append(Step(ACTIONS[name].operation, arguments, blanks.release))
    if subject is not None:
        subject[:] = blanks.subject
    return steps


def _parts(adviser: Adviser, request: str, glossary: str) -> list[tuple[str, str]]:
    """Return each step's words and action."""
    offered = candidates(glossary + request) if adviser.is_small else ACTIONS
    menu = {name: ACTIONS[name].meaning for name in offered}
    menu[_NOTHING] = "it has nothing to do with tests"
    actions = "".join(f"{name}: {meaning}\n" for name, meaning in menu.items())
    step = object_schema({"words": TEXT, "action": one_of(list(menu))})
    parts = adviser.ask(
        _SYSTEM,
        f"Actions:\n{actions}\n{glossary}Request: {quoted(request)}",
        {"steps": {"type": "array", "items": step}},
        lambda reply: _anchored(reply["steps"], request),
    )
    if not parts[1:] or not adviser.is_small or _JOINED.search(request):
        return parts
    # It has cut one request in two: "refunds", to be run, and "every Monday", to be scheduled.
    names = list(dict.fromkeys(name for _, name in parts))
    if names == ["run", "schedule"] or not names[1:]:
        return [(request, names[-1])]
    return [(words, name) for words, name in parts if name in candidates(glossary + words)] or parts


def _anchored(steps: list[Json], request: str) -> list[tuple[str, str]]:
    """Keep the steps that have words of their own in the request. A small model adds others."""
    if not steps:
        raise Refused("it has no step")
    left, kept = request.casefold(), []
    for step in steps:
        words = str(step["words"]).strip()
        at = fuzz.partial_ratio_alignment(words.casefold(), left, score_cutoff=80)
        if at and re.search(r"\w", left[at.dest_start : at.dest_end]):
            left = (
                left[: at.dest_start] + "\0" * (at.dest_end - at.dest_start) + left[at.dest_end :]
            )
            kept.append((words, step["action"]))
    kept = kept or [(request, steps[0]["action"])]
    return [(words, action) for words, action in kept if action != _NOTHING]
