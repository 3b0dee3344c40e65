"""How far a release has come: what it changes, and how its evals have fared."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from greenroom.lint.freshness import last_whole_run
from greenroom.project.branches import Branch, uncommitted
from greenroom.project.git import git, names, repository
from greenroom.services.releases.concerns import (
    find_commit_concerns,
    find_divergence_concerns,
    find_later_run_concerns,
    find_regression_concerns,
    find_run_concerns,
)
from greenroom.spec.comparison import Comparison
from greenroom.spec.config import Concern
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.comparing import comparison
from greenroom.workspace.evals import case_ids
from greenroom.workspace.operations import operation
from greenroom.workspace.sides import stored_side
from greenroom.workspace.staleness import Present

_CHANGES = {"A": "added", "D": "deleted"}


class ChangedFile(Struct):
    file: str
    change: str  # added, edited or deleted
    authors: list[str]


class EvalStatus(Struct):
    eval: str
    added: bool  # in this release
    added_cases: list[str]
    run: Run | None  # its last of the whole eval in this release
    stale: bool = False
    comparison: Comparison | None = None  # of that with main's last
    main_stale: bool = False


class Worry(Struct):
    kind: Concern
    eval: str
    detail: str
    blocks: bool  # the merge


class ReleaseStatus(Struct):
    release: str
    commit: str
    ahead: int  # commits
    behind: int
    files: list[ChangedFile]
    uncommitted: list[str]
    evals: list[EvalStatus]
    run: int  # how many of them have been run
    total: int
    progress: str
    concerns: list[Worry]
    main_commit: str  # that it was compared with


@operation("view")
def release_status(workspace: Workspace, name: str | None = None) -> ReleaseStatus:
    """Say what a release changes, which evals have been run, and how each compares with main."""
    view, main = of_release(workspace, name), workspace.view(None)
    branch, trunk = view.branches.get(view.release), view.branches.get(None)
    root = workspace.home.root
    faults: list[str] = []
    main_evals = _list_runnable_evals(main, [])
    release_evals = _list_runnable_evals(view, faults)
    here, there = Present(view), Present(main)
    main_changes = _list_unmerged_main_changes(root, branch, trunk)
    evals: list[EvalStatus] = []
    found: list[tuple[str, Concern, str]] = []
    for id, (target, cases) in release_evals.items():
        main_target, had = main_evals.get(id, (None, []))
        run = _last(view, here, id, target, len(cases))
        evals.append(one := EvalStatus(id, id not in main_evals, _without(cases, had), run))
        if run is None:
            found.append((id, "unrun", "it has no complete run of all its cases in this release"))
            continue
        one.stale = run.stale
        concerns = [
            *find_run_concerns(run, _read_min_pass_rate(main, id) if had else None),
            *find_commit_concerns(view, run, branch.commit),
            *find_divergence_concerns(run, main_changes, there),
        ]
        if had:
            if before := _last(main, there, id, main_target, len(had)):
                one.comparison = comparison(stored_side(main, before), stored_side(view, run))
                one.main_stale = before.stale
            concerns += find_regression_concerns(
                view, run, cases, had, one.comparison, one.main_stale
            )
            concerns += find_later_run_concerns(view, run, here)
        found += [(id, *concern) for concern in concerns]
    for id in sorted(main_evals.keys() - release_evals.keys()):
        found.append((id, "uncompared", "main has cases of this eval, and this release has none"))
    if not (release_evals or faults):
        found.append(("", "unrun", "this release has no eval with cases"))
    gate = main.project.config.releases.gate  # so that a release cannot lift it
    found += [("", "unrun", fault) for fault in faults]
    worries = [
        Worry(k, id, why, gate if isinstance(gate, bool) else k in gate) for id, k, why in found
    ]
    run_count, total = sum(bool(one.run) for one in evals), len(evals) + len(faults)
    return ReleaseStatus(
        *(view.release_name, branch.commit),
        *distance(root, branch, trunk),
        files=_changed_files(root, branch, trunk),
        uncommitted=uncommitted(root) if view.is_at_home else [],
        evals=evals,
        run=run_count,
        total=total,
        progress=f"{run_count}/{total} run",
        concerns=worries,
        main_commit=trunk.commit,
    )


def of_release(workspace: Workspace, name: str | None) -> Workspace:
    view = workspace.view(workspace.release if name is None else name)
    view.branches.get(view.release)
    if view.release is None:
        raise UsageError("main is not a release. Name one from `greenroom release list`.")
    return view


def distance(root: Path, branch: Branch, main: Branch) -> tuple[int, int]:
    """Return how many commits only the branch has, and how many only main."""
    between = f"{branch.commit}...{main.commit}"
    ahead, behind = git(root, "rev-list", "--left-right", "--count", between).split()
    return int(ahead), int(behind)


def _without(cases: list[str], had: list[str]) -> list[str]:
    if cases == had:
        return []
    old = set(had)
    return [case for case in cases if case not in old]


def _last(
    workspace: Workspace, files: Present, eval: str, target: str | None, size: int
) -> Run | None:
    runs = workspace.history.runs(eval, release=workspace.release_name)
    # A run in another language, which may pass where the usual one fails, is only a fallback.
    usual_runs = [run for run in runs if not run.options.languages]
    if run := last_whole_run(usual_runs, target, size) or last_whole_run(runs, target, size):
        files.mark(run)
    return run


def _list_runnable_evals(
    workspace: Workspace, faults: list[str]
) -> dict[str, tuple[str | None, list[str]]]:
    """Return each eval's target and case ids. An eval without cases only scores traces."""
    evals = case_ids(workspace.project, faults)
    return {eval_id: (target, cases) for eval_id, (target, cases) in evals.items() if cases}


def _read_min_pass_rate(workspace: Workspace, eval_id: str) -> float:
    return workspace.project.evals([eval_id])[0].eval.min_pass_rate


def _list_unmerged_main_changes(root: Path, branch: Branch, main: Branch) -> set[str]:
    """Return the files that main changed after `branch` left it, and that differ between them."""
    top = repository(root) or root
    diff = "diff", "--name-only", "--no-renames"
    try:
        changed = set(names(top, *diff, f"{branch.commit}...{main.commit}", "--"))
    except UsageError:  # a branch may share no history with main
        return set()
    if changed:
        changed &= set(names(top, *diff, branch.commit, main.commit, "--"))
    return {Path(os.path.relpath(top / file, root)).as_posix() for file in changed}


def _changed_files(root: Path, branch: Branch, main: Branch) -> list[ChangedFile]:
    top, authors = repository(root) or root, defaultdict[str, dict[str, None]](dict)
    log = "log", "-z", "--reverse", "--name-only", "--no-renames", "--no-show-signature"
    history = git(top, *log, "--format=%x01%an", f"{main.commit}..{branch.commit}", "--")
    for entry in history.split("\x01")[1:]:
        author, _, files = entry.partition("\0")
        for file in files.removeprefix("\n").split("\0"):
            authors[file][author] = None
    fields = []
    with suppress(UsageError):  # a branch may share no history with main
        between = f"{main.commit}...{branch.commit}"
        fields = names(top, "diff", "--name-status", "--no-renames", between, "--")
    return [
        ChangedFile(
            Path(os.path.relpath(top / file, root)).as_posix(),
            _CHANGES.get(letter, "edited"),
            [*authors[file]],
        )
        for letter, file in zip(fields[::2], fields[1::2], strict=True)
    ]
