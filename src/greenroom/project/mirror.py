"""Having a checkout stand in for the user's folder, so that none of the folder's code runs."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from greenroom.project.git import ask, owner, repository
from greenroom.spec.private import FOLDER

_NEVER = (Path(__file__).parents[1], Path(os.__file__).parent)  # Greenroom and Python themselves


def mirrored(path: Path, root: Path) -> Path:
    """Where `root` is in a checkout, return the place there of a path in the user's repository."""
    top = repository(root)
    source = (home := top and owner(top)) and repository(home)
    if not (top and source) or not (real := path.resolve()).is_relative_to(source):
        return path
    inside = real.relative_to(source)
    is_foreign = {FOLDER, "site-packages"} & {*inside.parts} or any(
        map(real.is_relative_to, _NEVER)
    )
    return path if is_foreign else top / inside


@contextmanager
def standing_in(root: Path) -> Iterator[None]:
    """Move the working directory and the import path to a checkout. It takes a whole process."""
    if not (home := (top := repository(root)) and owner(top)):
        yield
        return
    path, variable, finder = sys.path[:], os.environ.get("PYTHONPATH"), _Redirect(root, home)
    moved = {entry: str(new) for entry in path if (new := _moved(Path(entry), root))}
    sys.path[:] = [moved.get(entry, entry) for entry in path]
    if moved:  # for the Python that a target starts
        os.environ["PYTHONPATH"] = os.pathsep.join([*moved.values(), *filter(None, [variable])])
    sys.meta_path.insert(0, finder)
    folder = mirrored(here := Path.cwd(), root)
    try:
        with nullcontext() if folder == here else chdir(folder if folder.is_dir() else root):
            yield
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = path
        os.environ.pop("PYTHONPATH", None)
        os.environ.update({} if variable is None else {"PYTHONPATH": variable})


def _moved(folder: Path, root: Path) -> Path | None:
    return new if (new := mirrored(folder, root)) != folder and new.is_dir() else None


class _Redirect:
    """An editable install finds the user's folder by means of its own."""

    def __init__(self, root: Path, home: Path) -> None:
        self._root, self._home = root, home

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if not (spec and spec.origin and spec.has_location) or "site-packages" in spec.origin:
            return spec
        if (file := mirrored(Path(spec.origin), self._root)) == Path(spec.origin):
            return spec
        if file.is_file():
            return spec_from_file_location(name, file)
        if ask(self._home, "check-ignore", "--", spec.origin):  # built, and so on no branch
            return spec
        raise ModuleNotFoundError(f"No module named '{name}' in this release", name=name)
