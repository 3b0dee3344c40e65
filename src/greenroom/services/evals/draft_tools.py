"""Keep cases that a model wrote from calling tools that their eval does not already run."""

from typing import Any

from greenroom.models.base import Json
from greenroom.project.evals import EvalFile
from greenroom.spec.trace import ToolCall
from greenroom.targets.remote.capabilities import get_target_config, hides_tool_calls
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import results


def restrict_tools(
    workspace: Workspace, file: EvalFile | None, target: Any, drafted_cases: list[Json]
) -> None:
    """Set `allowed_tools` on each of `drafted_cases` to which no such list applies yet.

    It names the tools that are mocked for the case, and those that the latest whole run of the eval
    in `file` called without a mock. A `target` that hides tool calls cannot be held to a list.
    """
    if hides_tool_calls(get_target_config(target, workspace.project)):
        return
    if file and (file.eval.allowed_tools is not None or "allowed_tools" in file.eval.defaults):
        return
    shared_names: set[str] = set()
    if file:
        shared_names = {*file.eval.mocks, *file.eval.defaults.get("mocks", ())}
        shared_names |= _list_executed_tools(workspace, file.id)
    for fields in drafted_cases:
        fields.setdefault("allowed_tools", sorted({*shared_names, *fields.get("mocks", ())}))


def _list_executed_tools(workspace: Workspace, eval_id: str) -> set[str]:
    runs = workspace.history.runs(eval_id, release=workspace.release_name)
    latest_run = next((run for run in runs if run.is_usual), None)
    if latest_run is None:
        return set()
    # A refused call is in the trace too, but its result is always an error.
    return {
        step.name
        for result in results(workspace, latest_run, ("passed", "failed", "pending"))
        for step in result.trace
        if isinstance(step, ToolCall) and not step.mocked
    }
