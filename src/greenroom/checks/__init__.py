"""One class for each check. Its fields are its options, its schema and its reference page."""

from typing import Any

from greenroom.checks.base import Check
from greenroom.checks.events import Attribute, Handoff, Procedure
from greenroom.checks.judged import (
    Criterion,
    Grounded,
    SemanticSimilarity,
    StrictJsonSimilarity,
    TrajectorySimilarity,
    TrajectorySimulation,
)
from greenroom.checks.match import Match
from greenroom.checks.outcomes import Guardrail, Raises
from greenroom.checks.output import Contains, ExactMatch, JsonSimilarity
from greenroom.checks.python import Python
from greenroom.checks.replies import Language, Rating
from greenroom.checks.tools import ToolArgs, ToolCount, ToolOrder, ToolOutput

CHECKS: dict[str, type[Check]] = {
    cls.kind: cls
    for cls in (
        Contains,
        ExactMatch,
        JsonSimilarity,
        Match,
        ToolArgs,
        ToolCount,
        ToolOrder,
        ToolOutput,
        SemanticSimilarity,
        StrictJsonSimilarity,
        TrajectorySimilarity,
        TrajectorySimulation,
        Criterion,
        Grounded,
        Handoff,
        Guardrail,
        Raises,
        Procedure,
        Attribute,
        Language,
        Rating,
        Python,
    )
}


def spelt_out(check: Any) -> tuple[str, dict[str, Any]]:
    """Return the kind and options of a check as a file has it. Loading refuses what is no check."""
    if not isinstance(check, dict) or len(check) != 1:
        return str(check), {}
    [(kind, options)] = check.items()
    if isinstance(options, dict | None):
        return kind, dict(sorted((options or {}).items()))
    return kind, {str(getattr(CHECKS.get(kind), "shorthand", "")): options}
