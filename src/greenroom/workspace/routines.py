"""Routines: evals that run on a schedule, named in main's greenroom.yaml."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from greenroom.project.editing import Draft
from greenroom.project.folder import CONFIG
from greenroom.spec.errors import GreenroomError, UsageError, describe, suggest
from greenroom.spec.fingerprints import compute_routine_error_key
from greenroom.spec.languages import language_code
from greenroom.spec.run import Run
from greenroom.spec.team import Routine
from greenroom.spec.values import plain
from greenroom.store.firings import Firing, Firings
from greenroom.workspace.background import list_workers, start_run
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_arguments
from greenroom.workspace.notifying import announce_misfire
from greenroom.workspace.operations import operation
from greenroom.workspace.outcomes import RoutineRun, caller_for, outcome_of
from greenroom.workspace.releases import editing
from greenroom.workspace.runs import get_run
from greenroom.workspace.schedule import Schedule

_UPCOMING = 3
_LONGEST_START = timedelta(minutes=20)
_UNATTENDED = (
    "Nothing is running that could fire a routine. Start `greenroom serve` or `greenroom worker`."
)


class RoutineStatus(Struct):
    name: str
    routine: Routine
    next: list[datetime] = []
    fault: str | None = None  # why it could not fire
    last: Firing | None = None
    runs: list[RoutineRun] = []  # of the last firing


class Routines(Struct):
    routines: list[RoutineStatus]
    warning: str | None = None


@operation("view")
def list_routines(workspace: Workspace) -> Routines:
    """List the routines, with their next times and their last outcome."""
    found = [_status(workspace, *entry) for entry in workspace.settings.routines.items()]
    is_unattended = found and all(worker.errand for worker in list_workers(workspace))
    return Routines(found, _UNATTENDED if is_unattended else None)


@operation("publish")
def save_routine(
    workspace: Workspace, name: str, routine: Routine, replace: bool = False
) -> Routines:
    """Add a routine on main, or with `replace` change one. Return it as `list_routines` would."""
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise UsageError(f"'{name}' cannot name a routine. Use letters, digits and hyphens.")
    schedule = Schedule(routine)
    _vet(_view(workspace, name, routine), routine)
    with editing(main := workspace.view(), f"Save the routine {name}"):
        if name in main.project.config.routines and not replace:
            raise UsageError(f"there is a routine '{name}' already. Remove it, or use --replace.")
        _write(main, name, plain(routine))
    firings = Firings(workspace.history)
    firings.forget_schedules(name, but=schedule.key if replace else "")
    firings.reached(name, schedule.key, schedule.slot(datetime.now(UTC)))
    every = list_routines(workspace.view())
    return Routines([status for status in every.routines if status.name == name], every.warning)


@operation("publish", destructive=True)
def remove_routine(workspace: Workspace, name: str) -> None:
    """Take a routine out of main. Its past runs stay."""
    with editing(main := workspace.view(), f"Remove the routine {name}"):
        _named(main, name)
        _write(main, name, None)
    Firings(workspace.history).forget_schedules(name)


@operation("propose")
def run_routine(workspace: Workspace, name: str) -> list[Run]:
    """Fire a routine now, in the background. Its schedule is as it was."""
    routine = _named(workspace, name)
    firing = Firings(workspace.history).claim(name, f"by hand {datetime.now(UTC).isoformat()}")
    assert firing
    runs = _fire(workspace, routine, firing)
    if firing.fault:
        raise UsageError(f"the routine '{name}' could not start: {firing.fault}")
    return runs


def fire_due(workspace: Workspace, now: datetime | None = None) -> None:
    """Fire each routine whose time has come. Of times that were missed, only the last is owed."""
    firings = Firings(workspace.history)
    for name, routine in workspace.settings.routines.items():
        moment = now or datetime.now(UTC)
        for last in firings.latest(name, 1):
            if not (last.runs or last.fault) and moment - last.time > _LONGEST_START:
                _misfire(workspace, last, "the process that was starting it ended.")
        try:
            schedule = Schedule(routine)
        except UsageError as error:
            if firing := firings.claim(name, f"never {compute_routine_error_key(str(error))}"):
                _misfire(workspace, firing, str(error))
            continue
        slot = schedule.last_slot(moment)
        is_due = slot > firings.reached(name, schedule.key, schedule.slot(moment))
        if is_due and (firing := firings.claim(name, slot, schedule.key)):
            if busy := _still_running(workspace, name):
                _misfire(workspace, firing, f"its run {busy} had not ended.")
            else:
                _fire(workspace, routine, firing)


def _still_running(workspace: Workspace, name: str) -> str | None:
    """A routine that is slower than its schedule must not pile up runs."""
    latest = Firings(workspace.history).latest(name, 1, with_runs=True)
    ids = (id for firing in latest for id in firing.runs if workspace.history.is_running(id))
    return next((id for id in ids if get_run(workspace, id).state == "running"), None)


def _fire(workspace: Workspace, routine: Routine, firing: Firing) -> list[Run]:
    try:
        view = _view(workspace, firing.routine, routine)
        runs = start_run(view, routine.eval_ids, routine.options)
    except (GreenroomError, OSError) as error:
        _misfire(workspace, firing, describe(error))
        return []
    firing.runs = [run.id for run in runs]
    Firings(workspace.history).settle(firing)
    return runs


def _misfire(workspace: Workspace, firing: Firing, fault: str) -> None:
    firing.fault = fault
    Firings(workspace.history).settle(firing)
    announce_misfire(workspace, firing)


def _view(workspace: Workspace, name: str, routine: Routine) -> Workspace:
    view = workspace.view(routine.release, caller_for(name))
    if view.release:
        view.branches.get(view.release)  # which says so if it is gone
    return view


def _named(workspace: Workspace, name: str) -> Routine:
    if name not in (routines := workspace.settings.routines):
        raise UsageError(f"main has no routine '{name}'. {suggest(name, routines)}")
    return routines[name]


def _vet(view: Workspace, routine: Routine) -> None:
    """Find now what would otherwise show in the night, as far as that takes no code."""
    vet_arguments(view, {"evals": routine.eval_ids})
    files, options = view.project.evals(routine.eval_ids), routine.options
    if files[1:] and options.budget is not None:
        raise UsageError("workers cannot share a budget between runs. Name one eval.")
    for language in options.languages:
        language_code(language)
    known = {tag for file in files for tag in file.eval.tags}
    if not known.issuperset(options.tags):
        known.update(tag for file in files for case, _ in file.cases() for tag in case.tags)
    for tag in options.tags:
        if tag not in known:
            raise UsageError(f"nothing is tagged '{tag}'. {suggest(tag, sorted(known))}")


def _write(main: Workspace, name: str, entry: Any) -> None:
    draft = Draft(main.project.root / CONFIG, CONFIG)
    data = dict(draft.document.data)
    entries = data.get("routines", {}) | {name: entry}
    data["routines"] = {key: value for key, value in entries.items() if value is not None}
    if not data["routines"]:
        del data["routines"]
    draft.change(data)
    draft.save()


def _status(workspace: Workspace, name: str, routine: Routine) -> RoutineStatus:
    status = RoutineStatus(name, routine)
    try:
        status.next = Schedule(routine).upcoming(datetime.now(UTC), _UPCOMING)
        if routine.eval_ids:  # which may have been renamed or deleted since
            _view(workspace, name, routine).project.evals(routine.eval_ids)
    except UsageError as error:
        status.fault = str(error)
    for last in Firings(workspace.history).latest(name, 1):
        status.last = last
        status.runs = [outcome_of(workspace, name, get_run(workspace, id)) for id in last.runs]
    return status
