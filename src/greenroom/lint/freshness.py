"""Whether an eval's last verdict is about the target as it is now."""

from collections.abc import Iterator, Sequence

from greenroom.lint.base import Weakness, some
from greenroom.spec.run import Run


def last_whole_run(runs: Sequence[Run], target: str | None, size: int) -> Run | None:
    """Pick from runs, newest first. One of a few cases, or of another target, vouches for less."""
    for run in runs:
        options = run.options
        is_chosen = options.cases or options.tags or options.languages
        has_all = not is_chosen or run.summary.total >= size * len(options.takes)
        is_whole = has_all and run.state == "complete" and not run.summary.skipped
        if is_whole and options.target in (None, target):
            return run
        if run.erasures and has_all and options.target in (None, target):
            return None  # its failures may have been erased, so no earlier run may replace it
    return None


def not_run(id: str, run: Run | None, changes: Sequence[str]) -> Iterator[Weakness]:
    fix = f"Run it: greenroom run {id}"
    if run is None:
        yield Weakness("never-run", "The history has no run of the whole eval.", fix)
    elif changes:
        cause = f"Not run since the target changed: {some(changes)}."
        yield Weakness("stale-run", f"{cause} The last run was on {run.started:%Y-%m-%d}.", fix)
