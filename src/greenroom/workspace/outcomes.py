"""How a routine's run stands against that routine's run before."""

from msgspec import Struct

from greenroom.services.analysis.baseline_sources import Rank, VerdictSource
from greenroom.services.analysis.baseline_verdicts import collect_verdicts
from greenroom.spec.comparison import Verdict
from greenroom.spec.people import Caller
from greenroom.spec.run import Run
from greenroom.stats.regressions import find_regressions
from greenroom.store.firings import Firings
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import compare, read_eval_case_ids
from greenroom.workspace.sides import incompleteness, stored_side

_AUTHOR = "routine:"


class RoutineRun(Struct):
    run: Run
    before: str | None = None  # the run that it is compared with
    broken: int = 0
    fixed: int = 0
    verdict: Verdict | None = None
    regressed: bool = False
    change: str = ""  # all that in a sentence


def caller_for(routine: str) -> Caller:
    """A run has its author from its first moment, so even the quickest is known for a routine's."""
    return Caller(f"{_AUTHOR}{routine}", "publish")


def routine_of(run: Run) -> str | None:
    return run.author.removeprefix(_AUTHOR) if run.author.startswith(_AUTHOR) else None


def outcome_of(workspace: Workspace, routine: str, run: Run) -> RoutineRun:
    if run.state == "running":
        return RoutineRun(run, change="Still running.")
    history = workspace.history
    earlier_ids = Firings(history).runs_before(routine, run)
    earlier_runs = (history.runs(prefix=run_id)[0] for run_id in earlier_ids)
    before = next((other for other in earlier_runs if not incompleteness(other)), None)
    if before is None:
        return RoutineRun(run, change="No whole run before it to compare with.")
    found = compare(workspace, before.id, run.id)
    broken, fixed = len(_find_broken_cases(workspace, run, earlier_ids)), len(found.fixed)
    change = (
        f"Against run {before.id}: {broken:,} broken and {fixed:,} fixed, "
        f"of {found.paired:,} compared ({found.verdict})."
    )
    regressed = bool(broken) or found.verdict == "worse"
    return RoutineRun(run, before.id, broken, fixed, found.verdict, regressed, change)


def _find_broken_cases(workspace: Workspace, run: Run, earlier_ids: list[str]) -> list[str]:
    """Hold each case to its latest verdict in `earlier_ids`, so that an outage hides nothing."""
    earlier_runs = (workspace.history.runs(prefix=run_id)[0] for run_id in earlier_ids)
    sources = (VerdictSource(other, Rank.SAME, not incompleteness(other)) for other in earlier_runs)
    side = stored_side(workspace, run)
    verdicts, _ = collect_verdicts(workspace, side, sources)
    return find_regressions(verdicts, side, lambda: read_eval_case_ids(workspace, run)).broken
