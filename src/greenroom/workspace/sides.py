"""Finding the runs that a name stands for: a run, `last`, a release or an exported file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from greenroom.project.branches import MAIN
from greenroom.services.analysis.renamed_evals import (
    find_previous_eval_id,
    find_previous_eval_id_in_history,
)
from greenroom.services.releases.run_lookup import find_release_index
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Options, Run
from greenroom.spec.values import digest, dump
from greenroom.stats.changes import Side
from greenroom.store.reviews import get_review_revision
from greenroom.workspace.base import Workspace
from greenroom.workspace.exported import Exported, read_runs
from greenroom.workspace.runs import get_run

_MOST_RECENT = 20
_recent: dict[object, Side] = {}  # which a server is likely to be asked for again


class Source:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self.name = name = _normalize_name(workspace, name)
        self._workspace = workspace
        self._release = find_release_index(workspace, name)
        self._is_release = self._release is not None
        # Set if the name stands for many runs of the history: `last`, or a release.
        self.history_name = "last" if name == "last" else self._release
        self._runs: Sequence[Run] | None = None  # unless they are looked up for each eval
        if self._is_release or name == "last":
            return
        files = () if workspace.is_remote else (Path(name), workspace.project.root / name)
        if path := next(filter(_exists, files), None):
            self._runs = sorted(read_runs(path), key=lambda run: -run.started.timestamp())
        elif name and workspace.history.runs(prefix=name, limit=1):
            self._runs = [get_run(workspace, name)]
        else:
            raise UsageError(f"no run, release or file goes by '{name}'. See `greenroom runs`.")

    @property
    def evals(self) -> set[str]:
        if self.name == "last":
            return {get_run(self._workspace, "last").eval}
        return {run.eval for run in self._every(None)}

    @property
    def breadth(self) -> int:
        """How much choice the name leaves: 0 for given runs, 1 for `last`, 2 for a release."""
        return 2 if self._is_release else int(self._runs is None)

    def pick(self, eval: str, like: Options, besides: str | None = None) -> Run | None:
        """Return the run of `eval` that is meant, to set beside a run with the options `like`."""
        runs = [run for run in self._every(eval) if run.id != besides or not self.breadth]
        if not (runs and self._is_release):
            return next(iter(runs), None)
        if not (fit := [run for run in runs if stands_for_release(run, like)]):
            raise UsageError(
                f"{self.name} has no complete run of the whole of '{eval}' on its own target and "
                "free of regressions. Make one, or name a run by its id."
            )
        return min(
            fit, key=lambda r: (bool(r.options.target), r.options.languages != like.languages)
        )

    def find_previous_eval_id(self, eval_id: str) -> str | None:
        """Return the id that `eval_id` has in these runs, if it was renamed since."""
        if self._runs is None:
            return find_previous_eval_id_in_history(self._workspace, eval_id, self._release)
        return find_previous_eval_id(
            self._workspace, eval_id, self._runs, lambda run: self.side(run).plays
        )

    def side(self, run: Run) -> Side:
        if not isinstance(run, Exported):
            is_open = run.state == "running"  # its summary is not stored yet
            return stored_side(
                self._workspace, get_run(self._workspace, run.id) if is_open else run
            )
        heads, mask = run.results, self._workspace.project.secrets.mask
        case_ids = [mask(head.case) for head in heads[:: len(run.options.takes)]]
        rows = ((at, head.status, head.played, head.judged) for at, head in enumerate(heads))
        return Side.of(run, case_ids, rows)

    def _every(self, eval: str | None) -> list[Run]:
        """Newest first."""
        if self._runs is not None:
            return [run for run in self._runs if eval in (None, run.eval)]
        return self._workspace.history.runs(eval, release=self._release)


def is_history_name(workspace: Workspace, name: str) -> bool:
    """Whether `name` is `last` or a release with runs, rather than one run or a file."""
    return (
        name == "last"
        or find_release_index(workspace, _normalize_name(workspace, name)) is not None
    )


def _normalize_name(workspace: Workspace, name: str) -> str:
    is_main = name in workspace.branches.all and workspace.branches.release(name) is None
    return MAIN if is_main else name


def read_side(workspace: Workspace, run: Run) -> Side:
    history = workspace.history
    return Side.of(run, history.case_ids(run.id), history.statuses(run.id))


def stored_side(workspace: Workspace, run: Run) -> Side:
    if not workspace.served or run.state == "running":
        return read_side(workspace, run)
    # An ended run's statuses change only by a resume, an erasure or a review.
    review_revision = get_review_revision(workspace.history)
    key = run.id, run.finished, run.erasures, digest(dump(run.summary)), review_revision
    if not (side := _recent.get(key)):
        side = read_side(workspace, run)
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        _recent[key] = side
    return side._replace(run=run)


def clear_side_cache() -> None:
    _recent.clear()


def incompleteness(run: Run) -> str | None:
    summary = run.summary
    if run.state != "complete":
        return f"it is {run.state}"
    if summary.skipped:
        return f"{summary.skipped:,} of its results were skipped"
    return None if summary.passed + summary.failed else "none of its results has a verdict"


def differences(a: Side, b: Side) -> Iterator[str]:
    """Say what else than the target could explain a change."""
    old, new = a.run, b.run
    if old.eval != new.eval:
        yield f"The evals differ: {old.eval} and {new.eval}."
    if old.digests.setup != new.digests.setup:
        yield "The eval's node, procedure, fixture or mocks differ."
    labels = [{check.check for check in run.summary.checks} for run in (old, new)]
    is_narrowed = any(run.options.cases or run.options.tags for run in (old, new))
    if old.digests.checks != new.digests.checks or (labels[0] != labels[1] and not is_narrowed):
        yield "The checks differ, so a change may come from them and not from the target."
    for role in ("judge", "customer", "simulator"):
        was, now = old.models.get(role), new.models.get(role)
        if was and now and was != now:
            yield f"The {role} differs: {was} and {now}."
    if set(old.options.languages) != set(new.options.languages):
        yield "The languages differ. Those in both runs are paired, or if there are none, by order."
    if not (a.digests and b.digests):
        yield "One run has no digests of its cases, so edited cases cannot be told."


def stands_for_release(run: Run, like: Options) -> bool:
    """A run that regressed must not, or running again would pass the gate."""
    chosen = set(run.options.cases), set(run.options.tags)
    return (
        not incompleteness(run)
        and (not any(chosen) or chosen == (set(like.cases), set(like.tags)))
        and run.options.target in (None, like.target)
        and not (run.options.strict and run.summary.passed < run.summary.total)
        and not (run.baseline and (run.baseline.broken or run.baseline.unsettled))
    )


def _exists(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()
    except OSError:
        return False
