"""A gate as text: the last line of a report."""

from collections.abc import Callable

from greenroom.spec.gate import Gate, GateReason, GateViolation
from greenroom.spec.run import Run

_MAX_LISTED_VIOLATIONS = 10
_COMMAND_DESCRIPTIONS = {
    GateReason.INTERRUPTED: "interrupted",
    GateReason.NO_RUNS: "nothing ran",
    GateReason.REPORT_NOT_WRITTEN: "a report could not be written",
}


def format_gate_line(gate: Gate, quote: Callable[[str], str]) -> str:
    """Return the total over `gate.runs`, the exit status and the violations, on one line.

    `quote` formats each eval id for the output medium.
    """
    descriptions = [
        _describe_violation(violation, quote)
        for violation in gate.violations[:_MAX_LISTED_VIOLATIONS]
    ]
    if len(gate.violations) > _MAX_LISTED_VIOLATIONS:
        descriptions.append(f"and {len(gate.violations) - _MAX_LISTED_VIOLATIONS:,} more")
    outcome = "; ".join(descriptions) or "every gate is met"
    return f"Total: {_format_totals(gate)}. Exit status {gate.exit_status}: {outcome}."


def _format_totals(gate: Gate) -> str:
    def sum_counts(field_name: str) -> int:
        return sum(getattr(run.summary, field_name) for run in gate.runs)

    parts = [f"{sum_counts('passed'):,}/{sum_counts('total'):,} passed"]
    for status in ("failed", "errored", "pending", "skipped"):
        if sum_counts(status):
            parts.append(f"{sum_counts(status):,} {status}")
    return f"{', '.join(parts)} in {_format_count(len(gate.runs), 'eval')}"


def _describe_violation(violation: GateViolation, quote: Callable[[str], str]) -> str:
    if violation.run is None:
        return _COMMAND_DESCRIPTIONS[violation.reason]
    return f"{quote(violation.run.eval)} {describe_reason(violation.reason, violation.run)}"


def describe_reason(reason: GateReason, run: Run) -> str:
    """Return a predicate, such as "is stale", whose subject is the eval of `run`."""
    baseline = run.baseline
    min_pass_rate = f"min_pass_rate of {run.min_pass_rate * 100:g}%"
    match reason:
        case GateReason.INTERRUPTED:
            return "was interrupted"
        case GateReason.REGRESSION if baseline:
            return f"has {_format_count(len(baseline.broken), 'regression')}"
        case GateReason.PASS_RATE:
            return f"missed its {min_pass_rate}"
        case GateReason.MISSING_VERDICTS if not run.min_pass_rate:
            return "has no result with a verdict"
        case GateReason.MISSING_VERDICTS:
            return f"lacks the verdicts to meet its {min_pass_rate}"
        case GateReason.UNSETTLED if baseline:
            case_count = _format_count(len(baseline.unsettled), "case")
            return f"has no verdict for {case_count} that passed in the baseline"
        case GateReason.UNCOMPARED if baseline and baseline.outdated:
            return "could not be compared with its baseline after a review"
        case GateReason.UNCOMPARED:
            return "has no case with a verdict in the baseline"
        case GateReason.STALE:
            return "is stale, so its results are not those of the current code"
        case _:
            return "is incomplete"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
