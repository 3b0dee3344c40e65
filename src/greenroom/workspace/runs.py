"""Operations that read the history."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice, product

import msgspec
from msgspec import UNSET

from greenroom.jobs.orders import Orders
from greenroom.services.releases.run_lookup import find_release_index
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.result import Result
from greenroom.spec.run import Options, Run
from greenroom.spec.values import dump
from greenroom.stats.tally import Tally
from greenroom.store.history import History, Stored, decode_result, decode_run
from greenroom.workspace.base import Workspace
from greenroom.workspace.ending import run_ended
from greenroom.workspace.operations import Count, operation
from greenroom.workspace.staleness import mark
from greenroom.workspace.wording import NOT_PASSED


@operation("view")
def list_runs(
    workspace: Workspace,
    eval: str | None = None,
    limit: Count | None = None,
    release: str | None = None,
) -> list[Run]:
    """Return the runs of one release or of all, newest first."""
    release = workspace.view(release).release_name if release else None
    release = release and (find_release_index(workspace, release) or release)
    return as_of_now(workspace, workspace.history.runs(eval, limit=limit, release=release))


def masked(workspace: Workspace, run: Run) -> Run:
    """Return `run` without secrets, for a format whose escapes would hide them from the mask."""
    return decode_run(workspace.project.secrets.dump(run))


@operation("view")
def get_run(workspace: Workspace, name: str) -> Run:
    """Return the run whose id starts with `name`, or for `last` the newest."""
    newest = name == "last"
    found = workspace.history.runs(prefix="" if newest else name or "?", limit=1 if newest else 2)
    if len(found) != 1:
        count = "more than one run" if found else "no run"
        raise UsageError(f"{count} goes by '{name}'. See `greenroom runs`.")
    return as_of_now(workspace, found)[0]


@operation("propose")
def stop_run(workspace: Workspace, name: str) -> Run:
    """Have a run, or the `last` command's runs, start no more cases. Those in flight finish."""
    run = get_run(workspace, name)
    if name == "last" and run.group:
        for other in as_of_now(workspace, workspace.history.list_group_runs(run)):
            if other.id != run.id:
                stop_run(workspace, other.id)
    if not workspace.history.is_running(run.id):
        return run
    workspace.history.request_stop(run.id)
    if run.state == "running":
        return run
    from greenroom.workspace.closing import close_if_unattended  # which reads runs itself

    close_if_unattended(workspace, run)
    return get_run(workspace, run.id)


def results(
    workspace: Workspace, run: Run, statuses: Sequence[str] = (), cases: Sequence[str] = ()
) -> Iterator[Result]:
    """Yield the results of `run`, or just those with one of `statuses` or of some `cases`."""
    return map(decode_result, result_bodies(workspace, run, cases, statuses))


def faults(workspace: Workspace, run: Run, limit: int) -> Iterator[Result]:
    """Yield the first results that did not pass, starting with the regressions."""
    broken = run.baseline.broken[:limit] if run.baseline else []
    first = results(workspace, run, NOT_PASSED, broken) if broken else ()
    rest = (result for result in results(workspace, run, NOT_PASSED) if result.case not in broken)
    return islice(chain(first, rest), limit)


def result_bodies(
    workspace: Workspace, run: Run, cases: Sequence[str] = (), statuses: Sequence[str] = ()
) -> Iterator[bytes]:
    """Yield each result as JSON, in the file's order."""
    history = workspace.history
    rows = history.results(run.id, statuses, _get_stored_case_ids(history, run, cases))
    if cases or statuses or not run.summary.skipped or run.state == "running":
        return map(_with_digests, rows)
    return _with_skipped(rows, _redact_case_ids(history, history.case_ids(run.id)), run.options)


def _get_stored_case_ids(history: History, run: Run, cases: Sequence[str]) -> list[str]:
    """Return the stored id of each of `cases`. Reports redact an id that has a secret."""
    if not cases:
        return []
    case_ids = history.case_ids(run.id)
    redacted_ids = _redact_case_ids(history, case_ids)
    stored_ids = dict(zip([*redacted_ids, *case_ids], case_ids * 2, strict=True))
    for case in set(cases).difference(stored_ids):
        raise UsageError(f"run {run.id} has no case '{case}'. {suggest(case, redacted_ids)}")
    return [stored_ids[case] for case in cases]


def _redact_case_ids(history: History, case_ids: list[str]) -> list[str]:
    return msgspec.json.decode(history.secrets.dump(case_ids), type=list[str])


def _with_digests(row: Stored) -> bytes:
    """With these, another history can tell whether a case has been edited since."""
    return b'%b,"played":"%b","judged":"%b"}' % (
        row.body[:-1],
        row.played.encode(),
        row.judged.encode(),
    )


def _with_skipped(rows: Iterator[Stored], case_ids: list[str], options: Options) -> Iterator[bytes]:
    row = next(rows, None)
    for position, (case, (language, repeat)) in enumerate(product(case_ids, options.takes)):
        if row and row.position == position:
            yield _with_digests(row)
            row = next(rows, None)
        else:
            yield dump(Result(case=case, repeat=repeat, language=language or UNSET))


def definition(workspace: Workspace, run: Run) -> object:
    """Return the eval as it was written when `run` ran."""
    history = workspace.history
    return msgspec.json.decode(history.secrets.dump(history.definition(run.id)))


def tally_of(history: History, run: Run) -> Tally:
    options = run.options
    tally = Tally(run.summary.total // len(options.takes), options.repeat, options.languages)
    for row in history.results(run.id):
        tally.add(decode_result(row.body))
    if run.state != "running":  # its own count includes the plays that a resume replaced
        tally.spending.go_on_from(run.summary.usage)
    return tally


def _so_far(workspace: Workspace, run: Run) -> Run:
    history = workspace.history
    orders = Orders(history)
    died = history.died_at(run.id)  # first: a command enqueues its run and then exits
    standing = orders.standing(run=run.id)
    run.summary = tally_of(history, run).summary()
    if standing and not orders.attendants(standing[0].order):
        # Not saved, since the run goes on by itself when a worker appears.
        run.state = "interrupted"
        fix = f"`greenroom worker` or `greenroom resume {run.id}` goes on with it."
        run.note = f"No live worker can play it. {fix}"
    elif not standing and died is not None:
        run.state, run.finished = "interrupted", datetime.fromtimestamp(died, UTC)
        # A process that has just finished is gone too, so only a run still open is closed.
        if not history.save(run, unless_alive_since=died):
            return history.runs(prefix=run.id)[0]
        run_ended(workspace, run)
    return run


def as_of_now(workspace: Workspace, runs: list[Run]) -> list[Run]:
    """Sum up the runs that have not done so themselves, and mark those that edits have outdated."""
    runs = [_so_far(workspace, run) if run.state == "running" else run for run in runs]
    mark(workspace, runs)
    return runs
