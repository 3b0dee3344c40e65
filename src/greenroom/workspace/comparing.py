"""Setting two runs side by side, and holding a new run to a baseline."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from greenroom.services.analysis.baseline_sources import (
    find_newest_baseline_run,
    iter_verdict_sources,
)
from greenroom.services.analysis.baseline_verdicts import collect_verdicts
from greenroom.spec.comparison import Changes, CheckShift, Compared, Comparison, Shift, SpendShift
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.run import Options, Run, Summary
from greenroom.spec.spending import Spend
from greenroom.stats import changes
from greenroom.stats.changes import Side
from greenroom.stats.regressions import find_regressions, get_run_verdicts
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.outlines import ids_in
from greenroom.workspace.sides import (
    Source,
    differences,
    incompleteness,
    is_history_name,
    read_side,
)

_OUTDATED = "The baseline could not be read again, so its lists leave out later reviews."
_UNKNOWN = Spend()


@operation("view")
def compare(workspace: Workspace, a: str, b: str, eval: str | None = None) -> Comparison:
    """Compare B against A. Each is a run, `last`, a release or an exported file."""
    return comparison(*_sides(Source(workspace, a), Source(workspace, b), eval))


def choose_run_pair(workspace: Workspace, run: Run) -> tuple[str, str]:
    """Return the ids of `run` and of its nearest run of the same eval, the older one first.

    An earlier run is preferred to a later one, and one of the same release to one of another.
    The first id is empty if the eval has no other run.
    """
    others = [other for other in workspace.history.runs(run.eval) if other.id != run.id]
    if not others:
        return "", run.id

    def get_distance(other: Run) -> tuple[bool, bool, float]:
        seconds_later = other.started.timestamp() - run.started.timestamp()
        return other.release != run.release, seconds_later > 0, abs(seconds_later)

    older, newer = sorted([min(others, key=get_distance), run], key=lambda r: r.started.timestamp())
    return older.id, newer.id


def comparison(old: Side, new: Side) -> Comparison:
    cases, evidence = changes.compare(old, new)
    before, after = old.run.summary, new.run.summary
    return Comparison(
        **asdict(cases),
        **evidence._asdict(),
        a=_compared(old),
        b=_compared(new),
        warnings=[*differences(old, new), *_caveats(old.run, new.run, cases, evidence.paired)],
        checks=_checks(before, after),
        latency={
            name: Shift.of(*(getattr(s.latency, name, None) for s in (before, after)))
            for name in ("mean", "median", "p95")
        },
        usage={
            role: _spend(before.usage.get(role, _UNKNOWN), after.usage.get(role, _UNKNOWN))
            for role in {"target": _UNKNOWN} | before.usage | after.usage
        },
    )


def baselines(
    workspace: Workspace, evals: Sequence[str], options: Options, besides: str | None = None
) -> dict[str, Side]:
    """Return the baseline of each eval that has one. It is an error if none has.

    `besides` is the id of a run that is being resumed, and so is not its own baseline.
    """
    if options.baseline is None:
        return {}
    source, sides = Source(workspace, options.baseline), {}

    def find_side(eval_id: str) -> Side | None:
        if name := source.history_name:
            run = find_newest_baseline_run(workspace, name, eval_id, options, besides)
            return Side(run, {}, {}, name) if run else None
        run = source.pick(eval_id, options, besides)
        return _validate_complete(source.side(run)) if run else None

    for eval_id in evals:
        side = find_side(eval_id)
        if side is None and (previous_id := source.find_previous_eval_id(eval_id)):
            side = find_side(previous_id)
        if side is not None:
            sides[eval_id] = side
    if not sides:
        raise UsageError(
            f"the baseline '{source.name}' has no run of {', '.join(evals)}. See `greenroom runs`."
        )
    return sides


def _validate_complete(side: Side) -> Side:
    reason = incompleteness(side.run)
    if not reason and any("s" in statuses for statuses in side.plays.values()):
        reason = "it has skipped results"
    if reason:
        raise UsageError(
            f"run {side.run.id} is incomplete, so it cannot be a baseline: {reason}. "
            "Resume it, or name another."
        )
    return side


def hold_to_baseline(
    workspace: Workspace, run: Run, baseline: Side, *, is_review: bool = False
) -> None:
    """Set `run.baseline` from the statuses that the history holds now.

    With `is_review`, runs that ended after `run` started count only if they did before.
    """
    side = read_side(workspace, run)
    if baseline.history_name:
        sources = iter_verdict_sources(workspace, baseline.history_name, run, is_review)
        verdicts, newest_run = collect_verdicts(workspace, side, sources)
        verdicts.run_ids = verdicts.run_ids or [baseline.run.id]
        baseline = Side(newest_run or baseline.run, {}, verdicts.digests)
    else:
        verdicts = get_run_verdicts(baseline, run.options)
    run.baseline = find_regressions(verdicts, side, lambda: read_eval_case_ids(workspace, run))
    run.baseline.warnings = list(differences(baseline, side))


def read_eval_case_ids(workspace: Workspace, run: Run) -> set[str]:
    """Return the ids that the eval of `run` has now, or none if its file cannot be read."""
    if run.file is None:
        return set()
    try:
        project = workspace.view(run.release).project
        case_ids = ids_in(project, project.load(project.root / run.file))
    except (UsageError, OSError):
        return set()
    return set(map(project.secrets.mask, case_ids))


def baseline_name(workspace: Workspace, run: Run) -> str | None:
    """Return the value of `--baseline` that gives `run` the protection that it had."""
    if not run.baseline:
        return None
    name, history = run.options.baseline, workspace.history
    run_ids = run.baseline.runs or [run.baseline.run]
    missing_ids = [run_id for run_id in run_ids if not history.runs(prefix=run_id, limit=1)]
    if name is None or not is_history_name(workspace, name):
        return name if missing_ids else run.baseline.run
    if missing_ids:
        raise UsageError(
            f"the baseline of run {run.id} rests on run {missing_ids[0]}, which this history "
            "does not have. Import that run, or name another baseline with --baseline."
        )
    return name


def hold_again(workspace: Workspace, run: Run) -> None:
    """Bring `run.baseline` up to date with results that people have changed."""
    if not run.baseline:
        return
    try:
        options = replace(run.options, baseline=baseline_name(workspace, run))
        baseline = baselines(workspace, [run.eval], options, besides=run.id)[run.eval]
        hold_to_baseline(workspace, run, baseline, is_review=True)
    except UsageError:
        run.baseline.outdated = True
        if _OUTDATED not in run.baseline.warnings:
            run.baseline.warnings.append(_OUTDATED)


def _sides(a: Source, b: Source, eval: str | None) -> tuple[Side, Side]:
    """The side that leaves less choice goes first, and tells the other which run to match."""
    first, second = sorted((b, a), key=lambda source: source.breadth)
    evals = {eval} if eval else first.evals
    if len(evals) > 1:
        evals &= second.evals
    if len(evals) != 1:
        raise UsageError(
            f"which eval? Name one that both have with --eval. {suggest('', sorted(evals))}"
        )
    one = _picked(first, evals.pop(), Options(), None, strict=True)
    other = _picked(second, one.eval, one.options, one.id, strict=bool(eval))
    sides = first.side(one), second.side(other)
    return sides if first is a else sides[::-1]


def _picked(source: Source, eval: str, like: Options, besides: str | None, strict: bool) -> Run:
    run = source.pick(eval, like, besides)
    if not run and not strict and source.breadth < 2 and len(evals := source.evals) == 1:
        run = source.pick(evals.pop(), like)  # it can mean only that run, though of another eval
    if not run:
        which = "other run" if besides else "run"
        raise UsageError(f"'{source.name}' has no {which} of '{eval}'. See `greenroom runs`.")
    return run


def _compared(side: Side) -> Compared:
    run, plays = side.run, "".join(side.plays.values())
    about = run.id, run.eval, run.release, run.target, run.state, run.started
    return Compared(*about, len(plays), plays.count("p"))


def _caveats(a: Run, b: Run, cases: Changes, paired: int) -> Iterator[str]:
    if a.id == b.id:
        yield "Both sides are the same run."
    for run in (a, b):
        if fault := incompleteness(run):
            yield f"Run {run.id} is incomplete: {fault}."
    if a.options.repeat != b.options.repeat:
        fewer = min(a.options.repeat, b.options.repeat)
        yield f"The repeats differ, so the test reads only the first {fewer} of each case."
    if wanting := len(cases.errored) + len(cases.pending) + len(cases.skipped):
        yield f"The test leaves out {wanting:,} of the cases for want of a verdict."
    if not paired:
        yield "No case is the same in both runs and has verdicts in both."


def _checks(a: Summary, b: Summary) -> list[CheckShift]:
    rates = [{c.check: c.passed / c.total for c in s.checks if c.total} for s in (a, b)]
    means = [{c.check: c.mean for c in s.checks} for s in (a, b)]
    return [
        CheckShift(
            label,
            Shift.of(*(r.get(label) for r in rates)),
            Shift.of(*(m.get(label) for m in means)),
        )
        for label in means[0] | means[1]
    ]


def _spend(a: Spend, b: Spend) -> SpendShift:
    names = SpendShift.__struct_fields__
    return SpendShift(*(Shift.of(getattr(a, name), getattr(b, name)) for name in names))
