"""Carrying steps out. What only reads is done at once, and a change waits for a person's yes."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from greenroom.assistant.actions import ACTIONS
from greenroom.assistant.replies import cost_lines, reply_lines
from greenroom.assistant.understanding import MOST_STEPS, Step
from greenroom.spec.errors import GreenroomError, UsageError
from greenroom.spec.values import as_text, dump
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operations
from greenroom.workspace.releases import Rehearsed
from greenroom.workspace.runs import get_run
from greenroom.workspace.wording import words

_ALLOWED = {action.operation for action in ACTIONS.values()} | {"add_cases"}
_EDITS = {"add_cases", "add_template", "save_routine", "remove_routine"}
_EDITS |= {f"{verb}_eval" for verb in ("tag", "rename", "duplicate", "delete")}
_ON_MAIN = {"create_release", "save_routine", "remove_routine"}
_HELP = (
    "I did not find anything to do in that. I can write cases, run evals, explain failures, "
    "compare runs, schedule routines and manage releases."
)


class Proposal(Struct):
    title: str
    detail: str  # a diff, or a cost


class Turn(Struct):
    """What was said, and what is left. The first of `steps` is the one proposed, or waiting."""

    lines: list[str]
    steps: list[Step] = []
    proposal: Proposal | None = None
    waits_for: str | None = None  # a run that must end first
    fault: str | None = None


def begin(workspace: Workspace, steps: list[Step]) -> Turn:
    writes = (_EDITS | {"draft_cases"}) - _ON_MAIN - {"tag_eval"}
    on_main = [step for step in steps if not step.release]
    if workspace.caller.role == "propose" and any(step.operation in writes for step in on_main):
        name = f"{workspace.caller.name}-drafts"
        for step in on_main:
            step.release = name
        if name not in workspace.branches.all:
            steps = [Step("create_release", {"name": name}), *steps]
    return proceed(workspace, steps) if steps else Turn([_HELP])


def proceed(workspace: Workspace, steps: list[Step], approved: bool = False) -> Turn:
    """Go on until a step needs approval or a run's end. `approved` is for the first step alone."""
    if len(steps) > MOST_STEPS + 1 or any(step.operation not in _ALLOWED for step in steps):
        raise UsageError("these are not steps that the assistant takes.")
    turn = Turn([], list(steps))
    try:
        while turn.steps and not (turn.proposal or turn.waits_for):
            _advance(workspace, turn, approved)
            approved = False
    except GreenroomError as error:
        turn.fault, turn.steps = str(error), []
    return turn


def _advance(workspace: Workspace, turn: Turn, approved: bool) -> None:
    step = turn.steps[0]
    operation = operations()[step.operation]
    view = workspace.view(None if step.operation in _ON_MAIN else step.release)
    view.caller.require(operation.role, words(operation.name))
    _name_runs(view, step)
    if step.operation in ("explain_run", "compare"):
        run = step.arguments.get("run") or step.arguments["b"]
        with suppress(UsageError):  # it may name a release
            if get_run(view, run).state == "running":
                turn.waits_for = run
                return
    if operation.changes and not approved:
        turn.proposal = _proposal(view, step)
        return
    result = _call(view, step.operation, step.arguments)
    turn.lines += reply_lines(step.operation, result)
    del turn.steps[0]
    if step.operation == "draft_cases":
        addition = {"eval": step.arguments["eval"], "cases": result.cases}
        turn.steps.insert(0, Step("add_cases", addition, step.release))


def _call(workspace: Workspace, name: str, arguments: dict[str, Any]) -> Any:
    operation = operations()[name]
    return operation.function(workspace, **operation.read(dump(arguments)))


def _name_runs(workspace: Workspace, step: Step) -> None:
    """Turn `last:EVAL` into an id, so that what is approved is what is done."""
    for key, value in step.arguments.items():
        which, colon, eval = str(value).partition(":")
        if colon and which in ("last", "previous") and key in ("run", "name", "a", "b"):
            history, release = workspace.history, workspace.release_name
            newest = history.runs(eval or None, limit=1, release=release)
            runs = history.runs(newest[0].eval, limit=2, release=release) if newest else []
            if not (found := runs[which == "previous" :]):
                raise UsageError(f"there is no {which} run{eval and ' of '}{eval} on {release}.")
            step.arguments[key] = found[0].id


def _proposal(workspace: Workspace, step: Step) -> Proposal:
    given = [as_text(v) for k, v in step.arguments.items() if v and k not in ("cases", "routine")]
    where = "" if step.operation.endswith("_release") else f", on {workspace.release_name}"
    title = f"{words(step.operation).capitalize()}: {' '.join(given) or 'every eval'}{where}"
    if step.operation in _EDITS:
        workspace.rehearses = True
        try:
            _call(workspace, step.operation, step.arguments)
        except Rehearsed as diff:
            return Proposal(title, str(diff) or "It would change nothing.")
    lines: list[str] = []
    if step.operation == "start_run":
        lines += cost_lines(_call(workspace, "estimate_run", step.arguments))
    elif step.operation == "merge_release":
        status = _call(workspace, "release_status", {"name": step.arguments["name"]})
        step.arguments["commit"] = status.commit  # so that approval merges only what was shown
        lines += reply_lines("release_status", status)
    elif step.operation != "create_release":
        run = get_run(workspace, step.arguments.get("run") or step.arguments["name"])
        lines += reply_lines("get_run", run)
        if step.operation != "stop_run":
            whole = {"evals": [run.eval], "options": run.options}
            lines += ["At most:", *cost_lines(_call(workspace, "estimate_run", whole))]
    return Proposal(title, "\n".join(lines))
