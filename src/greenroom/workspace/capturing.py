"""Making a case from a stored trace."""

from greenroom.importers.capture import Fields, data_point, simulation
from greenroom.importers.masking import Masker
from greenroom.project.credentials import find_case_credentials
from greenroom.project.editing import Draft
from greenroom.project.sources import relative_name
from greenroom.services.evals.captured_tools import restrict_captured_tools
from greenroom.spec.errors import UsageError
from greenroom.spec.fingerprints import compute_captured_case_id
from greenroom.spec.trace import Call
from greenroom.spec.values import dump
from greenroom.targets.remote.capabilities import get_target_config
from greenroom.utils.nesting import NESTING_ERROR, exceeds_max_depth
from greenroom.workspace.authoring import Addition, add_incoming
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.releases import editing


@operation("propose")
def capture(
    workspace: Workspace,
    name: str,
    into: str,
    node: str | None = None,
    id: str | None = None,
    target: str | None = None,
    mask: bool = True,
) -> Addition:
    """Add a data point, or from a conversation a simulation, to an eval that may be new."""
    with editing(workspace, f"Capture a trace into {into}"):
        project, recording = workspace.project, workspace.archive.get(name)
        path = project.path_for(into)
        eval = Draft(path, relative_name(path, project.root)).document.data
        if eval and node and eval.get("node") != node:
            raise UsageError(
                f"{into} does not test the node {node}. Name another eval with --into."
            )
        node = eval.get("node") if eval else node or recording.node
        if recording.node and not node:
            raise UsageError(
                f"this trace is of the node {recording.node}, and {into} tests a flow."
            )
        step_values = [
            (call.args, call.output) for call in recording.trace if isinstance(call, Call)
        ]
        if exceeds_max_depth([recording.inputs, recording.output, recording.data, *step_values]):
            raise UsageError(f"this trace has a value {NESTING_ERROR}, so it cannot be a case.")
        is_talk = recording.is_conversation and not node
        case = simulation(recording) if is_talk else data_point(recording, node)
        target = (
            eval.get("target") if eval else target or recording.target or project.usual_target()
        )
        if not target and not is_talk:
            raise UsageError(f"{into} has no target to play the case on. Give a new eval --target.")
        tool_warnings = restrict_captured_tools(
            case, recording, get_target_config(target, project), _list_mock_names(eval)
        )
        shared = eval.get("checks") if isinstance(eval.get("checks"), list) else []
        case["checks"] = [check for check in case["checks"] if check not in shared]
        if not case["checks"]:
            del case["checks"]
        masker = Masker()
        for key in find_case_credentials(case, workspace.home.root) if mask else ():
            masker.add_key(key)
        # An id outlives its case in reports and URLs, so it holds nothing that the customer said.
        case_id = id or compute_captured_case_id(recording.id)
        case = {"id": case_id} | (masker.mask(case) if mask else case)
        done = add_incoming(
            workspace, into, [(f"trace {recording.id}", case)], {"target": target, "node": node}
        )
        if done.added:
            done.notes += _list_warnings(case, masker.count, tool_warnings)
        return done


def _list_mock_names(eval: Fields) -> list[str]:
    """Return the mocks that each case of `eval` inherits. `eval` has not been validated yet."""
    names: list[str] = []
    for fields in (eval, eval.get("defaults")):
        if isinstance(fields, dict) and isinstance(fields.get("mocks"), dict):
            names += fields["mocks"]
    return names


def _list_warnings(case: Fields, masked_value_count: int, tool_warnings: list[str]) -> list[str]:
    warnings = []
    if masked_value_count:
        warnings.append(
            f"Masked {masked_value_count} values. Names and street addresses are not masked."
        )
    warnings += tool_warnings
    if b"[secret " in dump(case):
        warnings.append("It names a secret in place of its value. Edit that out.")
    warnings.append("It expects what happened in the trace. Read it, and correct what was wrong.")
    return warnings
