"""Operations that lend an eval's subject, or its checks, to something other than its cases."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from greenroom.checks.expectations import EXPECTATION_KEYS
from greenroom.project.document import Document
from greenroom.project.evals import EvalFile
from greenroom.project.sources import relative_name
from greenroom.runner.executor import Observer
from greenroom.runner.executor_service import StoredTrial
from greenroom.runner.plan_summary import PlanRequest
from greenroom.runner.supervisor import LoadedEval
from greenroom.runner.trial_dispatcher import TrialDispatcher
from greenroom.services.runs.eval_loading import create_supervisor
from greenroom.services.runs.execution import execute_unsaved_eval
from greenroom.spec.errors import OverQuota, UsageError
from greenroom.spec.fingerprints import TRACE_RUN_SUFFIX
from greenroom.spec.recording import Recording
from greenroom.spec.result import Fault, Result
from greenroom.spec.run import Options, Run
from greenroom.spec.values import plain
from greenroom.store.history import decode_result
from greenroom.store.quota import Meter, refusal
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_eval
from greenroom.workspace.notifying import announce_quota
from greenroom.workspace.quota import quota_for
from greenroom.workspace.traces import decode_recording, trace_bodies

_SUBJECT = ("target", "node", "procedure", "fixture", "mocks", "allowed_tools", "approvals")
_SIMULATION_KEYS = ("customer", "history", "data", "max_turns")


def _load_modified_eval(
    workspace: Workspace, name: str, changes: dict[str, Any], without: Sequence[str]
) -> EvalFile:
    """Load an eval with some keys changed, and others left out of it and of its defaults."""
    project = workspace.project
    if not (path := project.path_for(name)).is_file():
        project.evals([name])  # which says what there is
        raise UsageError(f"'{name}' is not one eval in evals/. Name one.")
    document = Document.read(path, relative_name(path, project.root))
    if not isinstance(data := document.data, dict) or not isinstance(
        data.get("defaults", {}), dict
    ):
        return project.load(path, document)  # which says what is wrong
    defaults = {k: v for k, v in data.get("defaults", {}).items() if k not in without}
    data = {k: v for k, v in data.items() if k not in without} | {"defaults": defaults}
    return project.load(path, Document(document.name, data | changes))


class DebugRun(Recording, kw_only=True):
    """The stored trace of a debug run. `result` has the verdicts, if it was checked."""

    result: Result | UnsetType = UNSET


async def run_first_trial(eval: LoadedEval) -> Result:
    """Return the result of the first trial of `eval`, which is stored nowhere."""
    async with TrialDispatcher(eval) as dispatcher:
        result = await dispatcher.run_trial(0)
    assert result
    return result


async def try_once(
    workspace: Workspace,
    eval: str,
    case: dict[str, Any],
    options: Options,
    with_checks: bool = False,
) -> DebugRun:
    """Run one unsaved case on an eval's subject, with its mocks, and store the trace.

    The eval's checks and the case's apply if `with_checks` is set or the case has its own.
    """
    started, case = datetime.now(UTC), case | {"id": "try"}
    simulation_keys = () if "customer" in case else _SIMULATION_KEYS
    is_checked = bool(case.get("checks"))
    if with_checks or is_checked:
        file = _load_modified_eval(workspace, eval, {"cases": [case]}, simulation_keys)
        is_checked = bool(file.checks or next(file.cases())[0].checks)
    if not is_checked:
        case = {key: value for key, value in case.items() if key not in EXPECTATION_KEYS}
        removed_keys = ("checks", "scorecard", *EXPECTATION_KEYS, *simulation_keys)
        file = _load_modified_eval(
            workspace, eval, {"cases": [case], "checks": ["rating"]}, removed_keys
        )
    vet_eval(workspace, file)
    async with create_supervisor(workspace) as supervisor:
        [loaded] = await supervisor.load_evals([PlanRequest(file, options)])
        if quota := quota_for(workspace, loaded):
            if not Meter(workspace.history, quota).claim():
                raise OverQuota(refusal())
            announce_quota(workspace)
        result = await run_first_trial(loaded)
    played, _ = next(file.cases())
    recording = Recording(
        id=os.urandom(5).hex(),
        source="try",
        name=file.id,
        started=started,
        inputs=UNSET if result.conversation else result.inputs,
        output=UNSET if result.unscored else result.output,
        raw_output=result.raw_output,
        trace=result.trace,
        error=result.error.message if result.error and result.unscored else None,
        latency=result.latency,
        state=result.state,
        data=plain(played.data),
        now=played.now or UNSET,
        sight=result.sight or loaded.summary.sight,
        target=loaded.summary.target_title,
        node=file.eval.node,
    )
    stored = decode_recording(workspace.archive.store([recording]).bodies[0])
    if not is_checked:
        return DebugRun(**asdict(stored))
    return DebugRun(**asdict(stored), result=decode_result(workspace.project.secrets.dump(result)))


async def score_traces(
    workspace: Workspace,
    eval: str,
    names: Sequence[str],
    source: str | None,
    options: Options,
    observer: Observer | None = None,
) -> Run:
    """Apply an eval's own checks to the named traces, or to all, as a run."""
    archive, project = workspace.archive, workspace.project
    every = (
        map(archive.get, names) if names else map(decode_recording, trace_bodies(workspace, source))
    )
    trace_ids = list(dict.fromkeys(trace.id for trace in every))
    cases = [{"id": trace_id, "transcript": []} for trace_id in trace_ids]
    if not cases:
        raise UsageError("there are no traces to score. See `greenroom import --help`.")
    file = _load_modified_eval(workspace, eval, {"cases": cases}, (*_SUBJECT, *_SIMULATION_KEYS))
    file.id = file.id + TRACE_RUN_SUFFIX  # these results are not the eval's own history

    def load_stored_trial(position: int) -> StoredTrial:
        trace_id = trace_ids[position]
        recording = project.secrets.restore_trace(archive.get(trace_id))
        result = Result(
            case=trace_id,
            inputs={} if recording.inputs is UNSET else recording.inputs,
            output=None if recording.output is UNSET else recording.output,
            raw_output=recording.raw_output,
            trace=recording.trace,
            latency=recording.latency,
            redactions=recording.redactions,
        )
        if recording.error:
            result.error = Fault("target", recording.error)
            return StoredTrial(result, None)
        return StoredTrial(result, recording.as_trace())

    return await execute_unsaved_eval(workspace, file, options, observer, load_stored_trial)
