"""What an eval's results are held against: its checks, the default one, and its scorecard."""

from collections import Counter
from pathlib import Path

from greenroom.checks.allowed_tools import UNVERIFIABLE_ALLOWED_TOOLS
from greenroom.checks.base import Check
from greenroom.checks.events import NO_HANDOFF, Handoff
from greenroom.checks.expectations import ExpectationValidator
from greenroom.checks.outcomes import NO_GUARDRAIL, Guardrail
from greenroom.checks.scorecard import Scorecard
from greenroom.project.cards import load_card
from greenroom.project.evals import EvalFile
from greenroom.spec.errors import Invalid
from greenroom.spec.eval import CardUse, Case
from greenroom.spec.fingerprints import compute_checks_digest
from greenroom.spec.trace import Sight
from greenroom.spec.values import plain

Labelled = list[tuple[Check, str]]

# A case's own check of one of these kinds replaces the eval's.
_OVERRIDABLE_KINDS = frozenset({"handoff", "guardrail", "raises"})


class Standard:
    def __init__(
        self, file: EvalFile, root: Path, sight: Sight, hides_tool_calls: bool = False
    ) -> None:
        self.scorecard: Scorecard | None = None
        self.files: list[Path] = []
        if use := file.eval.scorecard:
            use = CardUse(name=use) if isinstance(use, str) else use
            try:
                card, self.files = load_card(use.name, root)
            except Invalid as error:
                raise error.under("scorecard") from None
            self.scorecard = Scorecard(name=use.name, card=card, gate=use.gate)
        self.digest = compute_checks_digest(file.checks, self.scorecard)
        self._common: Labelled = list(zip(file.checks, _labels(file.checks), strict=True))
        self._hides_tool_calls = hides_tool_calls
        self._has_allowed_tools = file.eval.allowed_tools is not None
        has_overridable = any(check.kind in _OVERRIDABLE_KINDS for check in file.checks)
        self._is_plain = not (self.scorecard or hides_tool_calls or has_overridable)
        self.expectations = ExpectationValidator(file)
        self._sees_handoffs = "handoff" in sight.kinds

    def checks_for(self, case: Case, is_blocked: bool = False) -> Labelled:
        """Return the checks of `case` in order, each with its label. A scorecard comes last.

        `is_blocked` says that the trace has a guardrail step, to which a default check applies.
        """
        if self._is_plain and not (case.checks or case.customer or is_blocked):
            return self._common
        overridden = _OVERRIDABLE_KINDS.intersection(check.kind for check in case.checks)
        checks = [pair for pair in self._common if pair[0].kind not in overridden]
        if "raises" in overridden:  # there is no output to read
            checks = [pair for pair in checks if not pair[0].reads_output]
        checks += [(check, _label(check)) for check in case.checks]
        kinds = {check.kind for check, _ in checks}
        checks = [pair for pair in checks if not _is_ignored(pair[0])]
        if is_blocked and "guardrail" not in kinds:
            checks.append((NO_GUARDRAIL, _label(NO_GUARDRAIL)))
        if self._sees_handoffs and self._wants_default(case):
            checks.append((NO_HANDOFF, _label(NO_HANDOFF)))
        if self._hides_tool_calls and (self._has_allowed_tools or case.allowed_tools is not None):
            checks.append((UNVERIFIABLE_ALLOWED_TOOLS, _label(UNVERIFIABLE_ALLOWED_TOOLS)))
        if self.scorecard and "raises" not in kinds:
            checks.append((self.scorecard, _label(self.scorecard)))
        return checks

    def expects_exception(self, case: Case) -> bool:
        return any(check.kind == "raises" for check, _ in self.checks_for(case))

    def decides(self, check: Check) -> bool:
        """Whether the check's score is among those that pass or fail a result."""
        return check is not self.scorecard or bool(self.scorecard and self.scorecard.gate)

    def uses_judge(self, case: Case) -> bool:
        return any(check.uses_judge for check, _ in self.checks_for(case))

    def lacks_default(self, case: Case) -> bool:
        return not self._sees_handoffs and self._wants_default(case)

    def checks_anything(self, case: Case) -> bool:
        checks = self.checks_for(case)
        return any(
            check is not NO_HANDOFF
            and check is not UNVERIFIABLE_ALLOWED_TOOLS
            and self.decides(check)
            for check, _ in checks
        )

    def vet(self, case: Case, with_code: bool = True) -> None:
        checks = [check for check, _ in self.checks_for(case)]
        for check in checks:
            try:
                if with_code or check.kind != "python":
                    check.vet(case)
            except Invalid as error:
                own = [("checks", index) for index, c in enumerate(case.checks) if c is check]
                trail = error.trail or next(iter(own), ())
                raise Invalid(f"{check.kind}: {error}", *trail) from None
        if not self.checks_anything(case):
            raise Invalid("it has no checks, so it would pass on nothing. Add one under `checks:`.")
        self.expectations.validate_case(case, checks, with_code)

    def _wants_default(self, case: Case) -> bool:
        every = (*(check for check, _ in self._common), *case.checks)
        return case.customer is not None and not any(map(_is_handoff, every))


def _is_handoff(check: Check) -> bool:
    return isinstance(check, Handoff)


def _is_ignored(check: Check) -> bool:
    if isinstance(check, Guardrail):
        return check.expected == "ignore"
    return isinstance(check, Handoff) and check.to == "ignore"


def _label(check: Check, detailed: bool = False) -> str:
    if check.name:
        return (
            f"{check.kind}: {check.name}"
            if check.kind in ("attribute", "scorecard")
            else check.name
        )
    details = (getattr(check, key, None) for key in ("text", "function", "where", "node"))
    detail = next((str(plain(detail))[:60] for detail in details if detail), "") if detailed else ""
    return f"{check.kind}: {detail}" if detail else check.kind


def _labels(checks: list[Check]) -> list[str]:
    """Name the eval's checks, telling those of one kind apart."""
    kinds = Counter(check.kind for check in checks)
    labels: list[str] = []
    for check in checks:
        label = _label(check, detailed=kinds[check.kind] > 1)
        labels.append(f"{label} ({len(labels) + 1})" if label in labels else label)
    return labels
