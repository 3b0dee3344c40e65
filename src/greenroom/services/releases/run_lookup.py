"""Finding the runs that a release's name stands for."""

from greenroom.store.run_index import get_archive_name
from greenroom.workspace.base import Workspace


def find_release_index(workspace: Workspace, name: str) -> str | None:
    """Return the value under which the history indexes the runs of the release `name`, if any.

    A dropped release's runs answer to its name until another branch takes that name.
    """
    releases = workspace.history.releases()
    if name in releases:
        return name
    archive_name = get_archive_name(name)
    return archive_name if archive_name in releases and name not in workspace.branches.all else None
