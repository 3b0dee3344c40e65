"""Reasons not to merge a release, for one eval at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from greenroom.project.branches import MAIN
from greenroom.services.analysis.baseline_sources import iter_next_run_sources
from greenroom.services.analysis.baseline_verdicts import collect_verdicts
from greenroom.services.releases.uncommitted_files import list_uncommitted_used_files
from greenroom.spec.comparison import Comparison
from greenroom.spec.config import Concern
from greenroom.spec.run import Run
from greenroom.stats.regressions import find_regressions
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import read_eval_case_ids
from greenroom.workspace.sides import stored_side
from greenroom.workspace.staleness import Present
from greenroom.workspace.wording import counts, some_of

Finding = tuple[Concern, str]


def find_run_concerns(run: Run, main_min_pass_rate: float | None) -> Iterator[Finding]:
    """Yield the concerns of a release's `run` alone. A release cannot lower main's pass rate."""
    if run.stale:
        yield "stale", f"{some_of(run.changed)} changed since run {run.id}"
    if run.rate_status:
        yield "failing", counts(run.summary)
    elif main_min_pass_rate and replace(run, min_pass_rate=main_min_pass_rate).rate_status:
        required = f"{main_min_pass_rate * 100:g}%"
        yield "failing", f"{counts(run.summary)}, and main's min_pass_rate is {required}"


def find_regression_concerns(
    workspace: Workspace,
    run: Run,
    case_ids: Sequence[str],
    main_case_ids: Sequence[str],
    comparison: Comparison | None,
    is_main_stale: bool,
) -> Iterator[Finding]:
    """Hold each case of a release's `run` to its latest verdict on main.

    `comparison` is with main's last complete run, if it has one.
    """
    mask = workspace.project.secrets.mask
    side = stored_side(workspace, run)
    sources = iter_next_run_sources(workspace, MAIN, run)
    verdicts, _ = collect_verdicts(workspace, side, sources)
    masked_ids = set(map(mask, case_ids))
    baseline = find_regressions(verdicts, side, lambda: masked_ids)
    worse = list(dict.fromkeys([*baseline.broken, *(comparison.worsened if comparison else ())]))
    if worse:
        yield "worse", f"{some_of(worse)} did better on main"
    if baseline.unsettled:
        yield "worse", f"{some_of(baseline.unsettled)} passed on main, and now lack a verdict"
    if comparison is None:
        yield "uncompared", "main has no complete run of it"
        return

    masked_main_ids = set(map(mask, main_case_ids))
    # The baseline lists a renamed case as edited. One that main never ran is not in it at all.
    missing = [case for case in baseline.removed if case in masked_main_ids]
    missing += sorted(masked_main_ids - masked_ids - verdicts.verdicts.keys())
    if missing:
        yield "uncompared", f"main has {some_of(missing)}, which this release lacks"
    not_passed = [c for c in comparison.errored + comparison.pending if set(side.plays[c]) != {"p"}]
    undecided = list(dict.fromkeys([*baseline.unsettled, *baseline.unguarded, *not_passed]))
    if undecided:
        yield "uncompared", f"verdicts are wanting for {some_of(undecided)}"
    elif is_main_stale:
        yield "uncompared", f"main's run {comparison.a.id} is stale"
    elif not baseline.is_conclusive and not missing:
        yield "uncompared", "none of its cases has a verdict on main"


def find_later_run_concerns(workspace: Workspace, run: Run, files: Present) -> Iterator[Finding]:
    """Yield a concern for each partial run after `run`, on the same code, with a regression."""
    for later in workspace.history.runs(run.eval, release=run.release):
        is_later = (later.finished or later.started) > run.started and later.id != run.id
        is_comparable = (later.target, later.options.languages) == (
            run.target,
            run.options.languages,
        )
        if not (is_later and is_comparable) or files.changes(later):
            continue
        side = stored_side(workspace, later)
        verdicts, _ = collect_verdicts(
            workspace, side, iter_next_run_sources(workspace, MAIN, later)
        )
        broken = find_regressions(
            verdicts, side, partial(read_eval_case_ids, workspace, run)
        ).broken
        if broken:
            yield "worse", f"{some_of(broken)} passed on main, and failed in run {later.id}"


def find_commit_concerns(workspace: Workspace, run: Run, commit: str) -> Iterator[Finding]:
    """Yield a concern if `run` used files that merging `commit` would leave out."""
    missing = list_uncommitted_used_files(workspace, run, commit)
    if missing:
        fix = "Commit them to the release, or add them to .gitignore"
        yield "stale", f"run {run.id} used files that are not committed: {some_of(missing)}. {fix}"


def find_divergence_concerns(
    run: Run, main_changes: set[str], main_files: Present
) -> Iterator[Finding]:
    """Yield a concern if the merge would change the agent, eval or settings that `run` tested.

    `main_changes` are the files that main has changed and the release has not taken over.
    """
    changed = sorted(name for name in main_changes if main_files.affects_run(name, run))
    if changed:
        fix = "Merge main into the release, and run it again"
        yield "stale", f"{some_of(changed)} changed on main since the release began. {fix}"
