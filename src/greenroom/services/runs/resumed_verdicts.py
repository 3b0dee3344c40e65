"""Keeping the passes that a resume discards, so that a baseline can still count them."""

from collections.abc import Container

from msgspec import UNSET, UnsetType

from greenroom.services.analysis.baseline_sources import can_accept_failures
from greenroom.spec.run import Run
from greenroom.store.history import History


def list_discarded_passes(
    history: History, earlier: Run, kept_positions: Container[int]
) -> list[str] | UnsetType:
    """Return `passed_before_resume` for a resume of `earlier` that keeps `kept_positions`."""
    rows = history.fingerprints(earlier.id)
    failed_ids = {row.case_id for row in rows if row.status == "failed"}
    case_ids = set(earlier.passed_before_resume or ())
    if can_accept_failures(earlier):
        case_ids -= failed_ids
    for row in rows:
        is_discarded = row.position not in kept_positions
        if is_discarded and row.status == "passed" and row.case_id not in failed_ids:
            case_ids.add(row.case_id)
    return sorted(case_ids) or UNSET
