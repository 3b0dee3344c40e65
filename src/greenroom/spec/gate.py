"""The gate of a command: one exit status, decided over all of its runs."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from greenroom.spec.run import Run


class GateReason(StrEnum):
    """Why a gate is not met."""

    INTERRUPTED = "interrupted"
    REGRESSION = "regression"
    PASS_RATE = "pass_rate"
    INCOMPLETE = "incomplete"
    MISSING_VERDICTS = "missing_verdicts"
    UNSETTLED = "unsettled"
    UNCOMPARED = "uncompared"
    STALE = "stale"
    NO_RUNS = "no_runs"
    REPORT_NOT_WRITTEN = "report_not_written"

    @property
    def exit_status(self) -> int:
        if self is GateReason.INTERRUPTED:
            return 130
        return 1 if self in (GateReason.REGRESSION, GateReason.PASS_RATE) else 3


class GateViolation(NamedTuple):
    reason: GateReason
    run: "Run | None" = None  # None if the reason concerns the whole command


class Gate(NamedTuple):
    runs: "Sequence[Run]"
    violations: list[GateViolation]  # the first one determines the exit status

    @property
    def exit_status(self) -> int:
        return self.violations[0].reason.exit_status if self.violations else 0


_EXIT_STATUS_PRECEDENCE = (130, 1, 3)


def decide_gate(runs: "Sequence[Run]", command_reasons: Sequence[GateReason] = ()) -> Gate:
    """Decide the gate of `runs`. `command_reasons` are violations that belong to no single run."""
    violations = [GateViolation(reason, run) for run in runs for reason in find_gate_reasons(run)]
    run_reasons = {violation.reason for violation in violations}
    violations += [
        GateViolation(reason)
        for reason in dict.fromkeys(command_reasons)
        if reason not in run_reasons
    ]
    if not runs:
        violations.append(GateViolation(GateReason.NO_RUNS))
    violations.sort(key=lambda entry: _EXIT_STATUS_PRECEDENCE.index(entry.reason.exit_status))
    return Gate(runs, violations)


def find_gate_reasons(run: "Run") -> Iterator[GateReason]:
    """Yield every reason for which `run` does not meet its gate."""
    if run.state == "interrupted":
        yield GateReason.INTERRUPTED
        return
    baseline = run.baseline
    is_complete = run.state == "complete" and not run.summary.skipped
    if baseline and baseline.broken:
        yield GateReason.REGRESSION
    if run.rate_status == 1:
        yield GateReason.PASS_RATE
    if not is_complete:
        yield GateReason.INCOMPLETE
    elif run.rate_status == 3:
        yield GateReason.MISSING_VERDICTS
    if baseline and baseline.unsettled:
        yield GateReason.UNSETTLED
    if baseline and is_complete and not baseline.is_conclusive:
        yield GateReason.UNCOMPARED
    if run.stale:
        yield GateReason.STALE
