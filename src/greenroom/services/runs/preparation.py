"""Validate the evals of `run`, `resume` or `rescore`, and create their runs in the history."""

import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.project.evals import EvalFile
from greenroom.runner.estimate import is_paid
from greenroom.runner.executor import StoredTrialLoader
from greenroom.runner.plan_summary import PlanRequest
from greenroom.runner.supervisor import LoadedEval
from greenroom.runner.trace_reuse import StoredTraces, find_reusable_results
from greenroom.services.runs.eval_loading import (
    create_supervisor,
    load_selected_evals,
    select_evals,
)
from greenroom.services.runs.groups import list_group_runs
from greenroom.services.runs.resumed_verdicts import list_discarded_passes
from greenroom.spec.errors import UsageError
from greenroom.spec.eval import Eval
from greenroom.spec.run import Baseline, Options, Run
from greenroom.spec.spending import Estimate
from greenroom.stats.changes import Side
from greenroom.stats.tally import Tally
from greenroom.workspace import basis
from greenroom.workspace.base import Workspace
from greenroom.workspace.closing import close_if_unattended
from greenroom.workspace.comparing import baseline_name, baselines
from greenroom.workspace.runs import get_run, tally_of

_ESTIMATE_RUN_COUNT = 10


@dataclass
class PreparedRun:
    """A run that is in the history and ready to be executed or enqueued."""

    workspace: Workspace
    run: Run
    eval: LoadedEval
    tally: Tally  # of the results that it has already
    positions: Iterable[int]  # of the trials to execute
    baseline: Side | None = None
    load_stored_trial: StoredTrialLoader | None = None


@asynccontextmanager
async def prepare_runs(
    workspace: Workspace, evals: Sequence[str | Eval], options: Options
) -> AsyncIterator[list[PreparedRun]]:
    """Prepare one run group of the named `evals`, or of all. Every eval is validated first."""
    async with load_selected_evals(workspace, evals, options) as loaded_evals:
        eval_ids = [eval.file.id for eval in loaded_evals]
        baseline_sides = baselines(workspace, eval_ids, loaded_evals[0].options)
        runs = [build_run(workspace, eval) for eval in loaded_evals]
        prepared_runs = []
        for run, eval in zip(runs, loaded_evals, strict=True):
            run.group, run.started = runs[0].group, runs[0].started
            prepared_runs.append(await prepare_run(workspace, run, eval, baseline_sides))
        for prepared in prepared_runs:
            insert_run(prepared)
        yield prepared_runs


@asynccontextmanager
async def prepare_resumed_runs(
    workspace: Workspace, name: str, changes: Options
) -> AsyncIterator[list[PreparedRun]]:
    """Reopen the run `name`, or for `last` the newest run group, with today's evals.

    A result is kept only if it has a verdict, and today's code and case would have produced it.
    """
    earlier_runs = list_group_runs(workspace, name)
    for earlier in earlier_runs:
        if earlier.state == "running":
            raise UsageError(f"run {earlier.id} is still running. Wait, or `greenroom stop` it.")
    workspace = _get_release_workspace(workspace, earlier_runs[0])
    async with create_supervisor(workspace) as supervisor:
        requests, baseline_sides = [], []
        for earlier in earlier_runs:
            baseline = changes.baseline or baseline_name(workspace, earlier)
            options = _merge_options(earlier.options, replace(changes, baseline=baseline))
            baseline_sides.append(baselines(workspace, [earlier.eval], options, besides=earlier.id))
            requests.append(PlanRequest(_load_eval_file(workspace, earlier), options))
        loaded_evals = await supervisor.load_evals(requests)
        for eval in loaded_evals:
            select_evals([eval], replace(eval.options, cases=[], tags=[]))
        yield [
            await _reopen_run(workspace, *arguments)
            for arguments in zip(earlier_runs, loaded_evals, baseline_sides, strict=True)
        ]


@asynccontextmanager
async def prepare_rescored_run(
    workspace: Workspace, name: str, changes: Options
) -> AsyncIterator[list[PreparedRun]]:
    """Prepare a new run that applies today's checks to the traces of the run `name`."""
    earlier = get_run(workspace, name)
    workspace = _get_release_workspace(workspace, earlier)
    options = _merge_options(earlier.options, changes)
    baseline_sides = baselines(workspace, [earlier.eval], options)
    async with create_supervisor(workspace) as supervisor:
        request = PlanRequest(_load_eval_file(workspace, earlier), options, earlier.sight)
        [eval] = select_evals(await supervisor.load_evals([request]), replace(options, cases=[]))
        run = replace(build_run(workspace, eval), rescored_from=earlier.id)
        prepared = await prepare_run(workspace, run, eval, baseline_sides)
        if not eval.summary.loads_target:  # otherwise the cases hold their own traces
            basis.inherit(workspace, run, earlier)
            run.commit, run.target_version = earlier.commit, earlier.target_version
            traces = StoredTraces(earlier, eval, workspace.history)
            prepared.positions = traces.prefetch_traces(prepared.positions)
            prepared.load_stored_trial = traces.load_trial
            if traces.missing_count:
                run.note = (
                    f"{traces.missing_count} skipped for want of a trace: never played, or the "
                    f"inputs, mocks or subject changed. `greenroom resume {run.id}` plays them."
                )
        insert_run(prepared)
        yield [prepared]


async def estimate_runs(
    workspace: Workspace, evals: Sequence[str | Eval], options: Options
) -> list[Estimate]:
    """Return what `run` is likely to cost. No case is run."""
    async with load_selected_evals(workspace, evals, options) as loaded_evals:
        return [await _estimate_cost(workspace, eval, set()) for eval in loaded_evals]


def build_run(workspace: Workspace, eval: LoadedEval) -> Run:
    """Return a new run of `eval`, in a group of its own. It is not stored."""
    file, summary = eval.file, eval.summary
    run = Run(
        id=os.urandom(5).hex(),
        group=os.urandom(5).hex(),
        eval=file.id,
        name=file.eval.name,
        file=file.document.name if file.document.is_file else None,
        summary=_create_tally(eval).summary(),
        note=" ".join(summary.notes) or None,
        min_pass_rate=file.eval.min_pass_rate,
        started=datetime.now(UTC),
        author=workspace.author,
        release=workspace.release_name,
        commit=workspace.commit,
        target=summary.target_title,
        target_version=summary.target_version,
        node=file.eval.node,
        procedure=file.eval.procedure,
        scorecard=summary.scorecard,
        models=summary.model_names,
        options=eval.options,
        sight=summary.sight,
        digests=summary.digests,
    )
    basis.record_start(workspace, run, eval)
    return run


async def prepare_run(
    workspace: Workspace,
    run: Run,
    eval: LoadedEval,
    baseline_sides: dict[str, Side] | None = None,
    finished_positions: set[int] | None = None,
) -> PreparedRun:
    """Give `run` its estimate, and its baseline from `baseline_sides`, which are by eval."""
    finished = finished_positions or set()
    estimate = await _estimate_cost(workspace, eval, finished)
    run.estimate = estimate if estimate.plays and is_paid(estimate) else UNSET
    baseline = _assign_baseline(run, baseline_sides or {})
    positions = (position for position in range(eval.trial_count) if position not in finished)
    return PreparedRun(workspace, run, eval, _create_tally(eval), positions, baseline)


def insert_run(prepared: PreparedRun) -> None:
    eval = prepared.eval
    prepared.workspace.history.start(prepared.run, eval.file.document.data, eval.summary.case_ids)


async def _reopen_run(
    workspace: Workspace, earlier: Run, eval: LoadedEval, baseline_sides: dict[str, Side]
) -> PreparedRun:
    history = workspace.history
    fresh = replace(
        build_run(workspace, eval), id=earlier.id, group=earlier.group, started=earlier.started
    )
    run = replace(fresh, files=dict(fresh.files))
    basis.inherit(workspace, run, earlier)
    has_same_variables = earlier.basis.variables == fresh.basis.variables
    is_same_code = not run.stale and has_same_variables and _has_same_models(earlier, run)
    if is_same_code and earlier.target_version == run.target_version:
        new_positions = find_reusable_results(earlier, eval, history)
    else:
        new_positions = {}
    if not new_positions:
        run = fresh
    run.passed_before_resume = list_discarded_passes(history, earlier, new_positions)
    prepared = await prepare_run(workspace, run, eval, baseline_sides, set(new_positions.values()))
    close_if_unattended(workspace, earlier)
    history.restart(run, eval.file.document.data, eval.summary.case_ids, new_positions)
    prepared.tally = tally_of(history, run)
    prepared.tally.spending.go_on_from(earlier.summary.usage)  # replayed trials were paid for too
    run.summary = prepared.tally.summary()
    return prepared


def _has_same_models(earlier: Run, run: Run) -> bool:
    return all(run.models.get(role, name) == name for role, name in earlier.models.items())


def _assign_baseline(run: Run, baseline_sides: dict[str, Side]) -> Side | None:
    baseline = baseline_sides.get(run.eval)
    if baseline:
        run.baseline = Baseline(run=baseline.run.id)
    elif baseline_sides:
        note = "The baseline has no run of this eval, so only min_pass_rate gates it."
        run.note = " ".join(filter(None, [run.note, note]))
    return baseline


async def _estimate_cost(
    workspace: Workspace, eval: LoadedEval, finished_positions: set[int]
) -> Estimate:
    earlier_runs = workspace.history.runs(eval.file.id, limit=_ESTIMATE_RUN_COUNT)
    return await eval.supervisor.estimate_cost(eval, earlier_runs, finished_positions)


def _merge_options(options: Options, changes: Options) -> Options:
    return replace(
        options,
        model=changes.model or options.model,
        concurrency=changes.concurrency or options.concurrency,
        timeout=changes.timeout or options.timeout,
        cache=changes.cache and options.cache,
        baseline=changes.baseline,
        budget=changes.budget,
    )


def _load_eval_file(workspace: Workspace, run: Run) -> EvalFile:
    if run.file is None:
        raise UsageError(f"the eval of run {run.id} was built in code. Run that code again.")
    path = workspace.project.root / run.file
    if not path.is_file():
        raise UsageError(f"{run.file}, the eval of run {run.id}, is gone. Put it back.")
    return workspace.project.evals([str(path)])[0]


def _get_release_workspace(workspace: Workspace, run: Run) -> Workspace:
    """Return the workspace of the release of `run`, whichever release is checked out."""
    if run.archived:
        raise UsageError(
            f"run {run.id} is archived: its release was dropped, or its eval was replaced. "
            "Start a new run."
        )
    return workspace if run.release == workspace.release_name else workspace.view(run.release)


def _create_tally(eval: LoadedEval) -> Tally:
    return Tally(len(eval.summary.case_ids), eval.options.repeat, eval.options.languages)
