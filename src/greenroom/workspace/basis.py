"""Recording the files that a run's verdicts rest on, so that it can go stale."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from greenroom.project import nearby
from greenroom.project.access import stamp
from greenroom.project.code import is_inside
from greenroom.project.file_tracking import FileUsage
from greenroom.project.git import GitError, names, owner, repository
from greenroom.project.mirror import mirrored
from greenroom.project.provenance import content_digest
from greenroom.runner.supervisor import LoadedEval, Supervisor
from greenroom.services.runs.agent_outputs import select_agent_outputs
from greenroom.services.runs.check_files import find_check_only_files
from greenroom.services.runs.mutable_files import record_mutable_files
from greenroom.services.runs.variables import compute_variable_digests
from greenroom.spec.config import target_config
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Basis, Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.staleness import Present, agent_settings, meanings, model_settings, name_of

_EDITED = "edited"  # since it was loaded, so no digest says what ran
_MOST_UNCOMMITTED = 500
_MAX_LISTED_ENTRIES = 2000


def record_start(workspace: Workspace, run: Run, eval: LoadedEval) -> None:
    project, summary, supervisor = workspace.project, eval.summary, eval.supervisor
    root = project.root
    said = meanings(project, eval.file)
    said |= {name_of(p, root): summary.scorecard_digest for p in summary.scorecard_paths}
    basis = run.basis = Basis(
        since=time.time_ns(),
        commit=run.commit,
        meanings=said,
        agent=agent_settings(project, run),
        models=model_settings(project, run),
        variables=compute_variable_digests(project, workspace.home.root, run),
    )
    for name in said:
        is_edited = (stamp(root / name) or (0,))[0] > supervisor.started_ns
        run.files[name] = _EDITED if is_edited else content_digest(root / name)
    for path in summary.paths:
        if (name := name_of(path, root)) not in run.files:
            run.files[name] = content_digest(path)
    for path in (*summary.paths, *(source.path for source in eval.file.sources.values())):
        _record_symlinks(root, run, path, supervisor.started_ns)
    if summary.calls_target:
        entry = project.config.targets.get(
            run.target or "", eval.options.target or eval.file.eval.target
        )
        basis.opaque = bool((config := target_config(entry)).command or config.http)
        found, is_whole = nearby.survey(root)
        if basis.opaque and not is_whole and run.commit and workspace.is_at_home:
            found |= {name: nearby.glance(root / name) for name in _uncommitted(root)}
        written = nearby.outputs(workspace.home.root)
        basis.nearby = {
            name: now for name, now in found.items() if now not in ("", written.get(name))
        }
        basis.nearby = {n: now for n, now in basis.nearby.items() if n not in run.files}
        basis.surveyed = "all" if is_whole else "some"
    usage = supervisor.file_usage
    _record_use(root, run, supervisor, {_get_used_name(path, root) for path in usage.written})
    _record_mutable_files(workspace, run, usage, _list_written_files(root, run, supervisor))


def record_file_usage(workspace: Workspace, run: Run, supervisor: Supervisor) -> set[str]:
    """Add the files imported or read so far. Drop and return those that the run wrote."""
    root = workspace.project.root
    written = _list_written_files(root, run, supervisor)
    _record_use(root, run, supervisor, written)
    _drop_files(run, written)
    return written


def record_end(workspace: Workspace, run: Run, supervisor: Supervisor) -> set[str]:
    """Add what was imported or read on the way. Drop and return what the run itself wrote."""
    root, basis, since = workspace.project.root, run.basis, supervisor.started_ns
    written = record_file_usage(workspace, run, supervisor)
    external_names = _list_files_read_outside_checkout(root, supervisor.file_usage) - written
    if not run.rescored_from:
        basis.opaque |= supervisor.file_usage.has_spawned
        moved = [name for name in basis.nearby if _is_fresh(f"{root}/{name}", since)]
        moved = [name for name in moved if nearby.glance(root / name) != basis.nearby[name]]
        moved += [
            name
            for name, digest in run.files.items()
            if _is_fresh(f"{root}/{name}", since) and content_digest(root / name) != digest
        ]
        if basis.opaque:
            moved += Present(workspace).beyond(run)
        moved += Present(workspace).list_changed_entries(run)
        moved = [name for name in moved if name not in external_names]
        written |= select_agent_outputs(root, workspace.home.root, moved, run)
    _record_mutable_files(workspace, run, supervisor.file_usage, written)
    if written:
        with suppress(UsageError, OSError):
            nearby.note_outputs(workspace.home.root, {n: nearby.glance(root / n) for n in written})
    _drop_files(run, written)
    if not basis.opaque:
        basis.nearby = {name: was for name, was in basis.nearby.items() if not name.endswith(".py")}
    edited = {name for name, was in run.files.items() if was == _EDITED} - basis.meanings.keys()
    if edited or external_names or basis.listings or run.stale or _is_touched(root, run, since):
        run.changed = Present(workspace).changes(run)
        run.stale = bool(run.changed)
    return written


def merge_file_usage(run: Run, worker_run: Run, written: set[str]) -> None:
    """Add to `run` what a worker has recorded in its own copy, `worker_run`."""
    basis, worker_basis = run.basis, worker_run.basis
    for name, digest in worker_run.files.items():
        if run.files.setdefault(name, digest) != digest:
            run.files[name] = _EDITED
        basis.nearby.pop(name, None)
    basis.opaque |= worker_basis.opaque
    basis.listings = worker_basis.listings | basis.listings
    basis.origins = worker_basis.origins | basis.origins
    _drop_files(run, written)


def inherit(workspace: Workspace, run: Run, earlier: Run) -> None:
    """Traces that are kept still rest on the agent that made them."""
    own = earlier.basis.meanings.keys() | run.basis.meanings.keys()
    if run.rescored_from:
        own |= find_check_only_files(workspace.project, earlier, run)
    run.files |= {name: was for name, was in earlier.files.items() if name not in own}
    run.basis = replace(earlier.basis, meanings=run.basis.meanings, models=run.basis.models)
    run.changed = Present(workspace).changes(run)
    run.stale = bool(run.changed)


def _drop_files(run: Run, names: set[str]) -> None:
    for name in names:
        run.files.pop(name, None)
        run.basis.nearby.pop(name, None)


def _list_written_files(root: Path, run: Run, supervisor: Supervisor) -> set[str]:
    usage = supervisor.file_usage
    fresh_paths = (path for path in usage.written if _is_fresh(path, supervisor.started_ns))
    written = {_get_used_name(path, root) for path in fresh_paths}
    if written:
        written -= {name_of(Path(path), root) for path in usage.imported}
    return written - run.basis.meanings.keys()


def _get_used_name(file: str, root: Path) -> str:
    """Name a file of the user's working tree after its counterpart in the checkout, if any."""
    counterpart = mirrored(Path(file), root)
    return name_of(counterpart if counterpart.exists() else Path(file), root)


def _list_files_read_outside_checkout(root: Path, usage: FileUsage) -> set[str]:
    """Return the files that the agent read from the working tree while `root` stood in for it."""
    top = repository(root)
    if not (top and owner(top)):
        return set()
    outside = (file for file in usage.read if not Path(file).resolve().is_relative_to(top))
    return {_get_used_name(file, root) for file in outside}


def _record_use(root: Path, run: Run, supervisor: Supervisor, written: set[str]) -> None:
    usage, basis = supervisor.file_usage, run.basis
    checkout_top = repository(root) or root
    home = owner(checkout_top)
    top = str((repository(home) or home) if home else checkout_top)
    for file, was in (usage.read | usage.imported).items():
        path = Path(file)
        is_tool = not is_inside(top, sys.prefix) and is_inside(file, sys.prefix)
        if not is_inside(file, top) or is_tool or path.is_dir() or path.name.startswith(".env"):
            continue
        is_external = bool(home) and not path.resolve().is_relative_to(checkout_top)
        if is_external and file not in usage.read:
            continue
        name = _get_used_name(file, root) if is_external else name_of(path, root)
        if name in written:
            continue
        if os.path.normpath(root / name) != file:
            _record_symlinks(root, run, path, supervisor.started_ns)
        if name not in run.files:
            seen = basis.nearby.pop(name, None)
            is_same = stamp(path) == was and (not seen or seen == nearby.glance(path))
            run.files[name] = content_digest(path) if is_same else _EDITED
        elif is_external and content_digest(path) != run.files[name]:
            run.files[name] = _EDITED
    entry_count = sum(map(len, basis.listings.values()))
    for directory, entry_names in sorted(usage.listed.items(), key=lambda item: len(item[1])):
        if entry_count + len(entry_names) > _MAX_LISTED_ENTRIES:
            break
        name = _get_used_name(directory, root)
        if name not in basis.listings:
            basis.listings[name] = entry_names
            entry_count += len(entry_names)


def _record_symlinks(root: Path, run: Run, path: Path, since: int) -> None:
    """Add the repository's symlinks that lead to `path`, except those that the run created."""
    for link in _iter_symlinks(path, repository(root) or root, set()):
        with suppress(OSError):
            name = Path(os.path.relpath(link, root)).as_posix()
            is_eval_file = name_of(link, root) in run.basis.meanings  # whose tags do not count
            if name not in run.files and not is_eval_file and link.lstat().st_mtime_ns < since:
                run.basis.nearby.pop(name, None)
                run.files[name] = content_digest(link)


def _iter_symlinks(path: Path, top: Path, visited: set[Path]) -> Iterator[Path]:
    for component in (path, *path.parents):
        if component.is_symlink():
            link = component.parent.resolve() / component.name
            if link.is_relative_to(top) and link not in visited:
                visited.add(link)
                yield link
                yield from _iter_symlinks(link.parent / link.readlink(), top, visited)


def _record_mutable_files(
    workspace: Workspace, run: Run, usage: FileUsage, written: set[str]
) -> None:
    if not written:
        return
    root = workspace.project.root
    initial_versions = {
        name_of(Path(file), root): version
        for file, version in usage.overwritten.items()
        if file in usage.read
    }
    with suppress(UsageError, OSError):
        record_mutable_files(root, workspace.home.root, run, written, initial_versions)


def _is_fresh(path: str, since: int) -> bool:
    """Whether a file was written, or removed, while the user's code was being watched."""
    return not (now := stamp(path)) or now[0] > since - 20_000_000  # file times are coarse


def _is_touched(root: Path, run: Run, since: int) -> bool:
    times = (stamp(f"{root}/{name}") for name in run.files | run.basis.nearby)
    return any(now and now[0] > since for now in times)


def _uncommitted(root: Path) -> list[str]:
    with suppress(GitError):
        found = names(root, "diff", "--name-only", "--relative", "HEAD", "--")
        found += names(root, "ls-files", "--others", "--exclude-standard")
        return [*filter(nearby.may_matter, found)][:_MOST_UNCOMMITTED]
    return []
