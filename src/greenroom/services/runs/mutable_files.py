"""Recording the committed files that a run's agent both reads and writes, such as a database."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from greenroom.project.access import FileVersion, read_file_version, stamp
from greenroom.project.file_lineage import get_origin, read_lineage, record_versions
from greenroom.project.git import GitError, names, repository
from greenroom.spec.run import Run


def record_mutable_files(
    root: Path, home: Path, run: Run, written: set[str], initial_versions: Mapping[str, FileVersion]
) -> None:
    """Update `run.basis.origins`, and record the versions in which the run leaves `written`.

    `initial_versions` has the files that the agent read, each as it was before the first write.
    """
    lineage, origins = read_lineage(home), run.basis.origins
    new_names = [
        name
        for name in (written & initial_versions.keys()) - origins.keys()
        # A later version may be the unrecorded work of a concurrent run's agent.
        if initial_versions[name].digest and initial_versions[name].modified_ns < run.basis.since
    ]
    for name in _select_committed_files(home, run.commit, new_names):
        origins[name] = get_origin(lineage, name, initial_versions[name].digest)
    for name in written & origins.keys():
        _, wal_size = stamp(root / f"{name}-wal") or (0, 0)
        if wal_size:  # SQLite modifies the file again when the executor closes the connection
            del origins[name]
    tracked_names = written & (origins.keys() | lineage.keys())
    if tracked_names:
        digests = {name: read_file_version(root / name).digest for name in tracked_names}
        record_versions(home, digests, origins)


def _select_committed_files(home: Path, commit: str | None, file_names: list[str]) -> set[str]:
    if commit and file_names:
        with suppress(GitError):
            listing = "ls-tree", "-r", "--name-only", commit, str(repository(home))
            return set(file_names).intersection(names(home, *listing))
    return set()
