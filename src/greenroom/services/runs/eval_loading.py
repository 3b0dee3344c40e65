"""Choose the evals of a command, and load them under a supervisor."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from msgspec.structs import replace

from greenroom.isolation.child_process import get_start_method
from greenroom.project.evals import EvalFile
from greenroom.runner.plan_summary import PlanRequest
from greenroom.runner.supervisor import LoadedEval, Supervisor
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.eval import Eval
from greenroom.spec.languages import language_code
from greenroom.spec.run import Options
from greenroom.workspace.base import Workspace
from greenroom.workspace.quota import quota_for


def create_supervisor(workspace: Workspace) -> Supervisor:
    """Return a supervisor whose executor is a child process."""
    # A server has many threads, whose locks a forked process would inherit.
    return Supervisor(workspace.project, "spawn" if workspace.served else get_start_method())


@asynccontextmanager
async def load_selected_evals(
    workspace: Workspace, names: Sequence[str | Eval], options: Options
) -> AsyncIterator[list[LoadedEval]]:
    """Load the evals in `names`, or all, and yield those that have a case to run with `options`.

    An `Eval` object is loaded in this process, and an eval file in a child process.
    """
    has_objects = any(isinstance(name, Eval) for name in names)
    if has_objects and not workspace.is_at_home:
        raise UsageError("an Eval built in code is in no release. Name the eval's file.")
    languages = dict.fromkeys(map(language_code, options.languages))
    options = replace(options, languages=list(languages))
    file_supervisor = create_supervisor(workspace)
    object_supervisor = Supervisor(workspace.project, None)
    files = workspace.project.evals(names)
    if not has_objects:
        files = _skip_scoring_evals(workspace, files, names)
    loaded_evals: list[LoadedEval] = []
    async with AsyncExitStack() as stack:
        for supervisor, is_file in ((file_supervisor, True), (object_supervisor, False)):
            requests = [PlanRequest(f, options) for f in files if f.document.is_file == is_file]
            if requests:
                await stack.enter_async_context(supervisor)
                loaded_evals += await supervisor.load_evals(requests)
        file_indexes = {id(file): index for index, file in enumerate(files)}
        loaded_evals.sort(key=lambda eval: file_indexes[id(eval.file)])
        for eval in loaded_evals:
            quota_for(workspace, eval)  # raises now if the quota's settings are invalid
        yield select_evals(loaded_evals, options)


def select_evals(evals: list[LoadedEval], options: Options) -> list[LoadedEval]:
    """Return the evals that have cases. Raises UsageError if a filter in `options` matches none."""
    if options.cases:
        case_ids = {case_id for eval in evals for case_id in eval.summary.case_ids}
        for case_id in options.cases:
            if case_id not in case_ids:
                raise UsageError(
                    f"no case '{case_id}' in the chosen evals. See their ids with `show`."
                )
    tags = sorted({tag for eval in evals for tag in eval.summary.tags})
    for tag in options.tags:
        if tag not in tags:
            raise UsageError(f"nothing is tagged '{tag}'. {suggest(tag, tags)}")
    selected = [eval for eval in evals if eval.summary.case_ids]
    if not selected:
        raise UsageError(
            "no case is left to run. Check --case and --tag. --language runs only simulations."
        )
    return selected


def _skip_scoring_evals(
    workspace: Workspace, files: list[EvalFile], names: Sequence[str | Eval]
) -> list[EvalFile]:
    """Leave out evals that exist only for `score`, unless they are named or there is no other."""
    named_ids = set()
    for name in names:
        matches = workspace.project.evals([name]) if any(map(is_scoring_eval, files)) else []
        if len(matches) == 1:
            named_ids.add(matches[0].id)
    runnable = [file for file in files if not is_scoring_eval(file) or file.id in named_ids]
    return runnable or files


def is_scoring_eval(file: EvalFile) -> bool:
    """Return whether `file` has checks or a scorecard, but neither a target nor cases."""
    eval = file.eval
    return bool(eval.checks or eval.scorecard) and not eval.cases and eval.target is None
