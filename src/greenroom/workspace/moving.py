"""Taking a laptop's history to a team's database."""

from contextlib import closing

from greenroom.spec.errors import UsageError
from greenroom.store.database import URL_VARIABLE, Database, own_file
from greenroom.store.moving import copy_history
from greenroom.workspace.base import Workspace


def move_history(workspace: Workspace) -> dict[str, int]:
    """Copy the project's SQLite history to the database in use. The file is left as it is."""
    root = workspace.home.root
    if not (file := own_file(root)).is_file():
        raise UsageError(f"there is no history to move: {file} does not exist.")
    target = workspace.history.database
    if target.url.get_backend_name() != "postgresql":
        example = "postgresql://user:password@host/name"
        raise UsageError(f"where to? Set {URL_VARIABLE} to the new database, as in {example}.")
    with closing(Database(root, own=True)) as source:
        return copy_history(source, target)
