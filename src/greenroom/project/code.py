"""Importing the project's Python, always as it stands on disk now."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from greenroom.project.access import Stamp, access, list_entry_names, stamp
from greenroom.project.git import owner, repository
from greenroom.project.mirror import standing_in
from greenroom.spec.errors import Invalid, describe, suggest

# The modules that were imported for a run: name, file, and the file's time and size then.
_imported: dict[str, tuple[Path, Stamp | None]] = {}


class _Loader(SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, int]:
        """Date bytecode in nanoseconds. Python's seconds miss a quick edit of the same length."""
        time, size = stamp(Path(path)) or (0, 0)
        _imported[self.name] = Path(path), (time, size)
        return {"mtime": time, "size": size}


class _Finder:
    def __init__(self, root: Path) -> None:
        self._root = str(root)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folders = [f for f in (sys.path if path is None else path) if is_inside(f, self._root)]
        spec = PathFinder.find_spec(name, folders) if folders else None
        if not spec or not spec.origin or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


def is_inside(path: str, root: str) -> bool:
    """Whether `path` is the project's own, and not in an environment kept in its folder."""
    inside = path.startswith(root) and path[len(root) : len(root) + 1] in "/\\"
    return inside and "site-packages" not in path and not path.startswith(_OURS)


_OURS = str(Path(__file__).parents[1])
_STANDARD_LIBRARY = str(Path(os.__file__).parent)
_EXTENSION_SUFFIXES = tuple(EXTENSION_SUFFIXES)  # these cannot be imported twice


@contextmanager
def importing_from(root: Path) -> Iterator[None]:
    """Put the project on the import path. Forget its modules if they or what they read changed."""
    for file in [*access.written]:
        access.read.pop(file, None)
    used = [*_imported.values(), *((Path(file), was) for file, was in [*access.read.items()])]
    is_another = any(not path.is_relative_to(root) for path, _ in _imported.values())
    has_new_entries = any(list_entry_names(path) != was for path, was in [*access.listed.items()])
    if is_another or has_new_entries or any(stamp(path) != was for path, was in used):
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
        access.read.clear()
        access.listed.clear()
    importlib.invalidate_caches()
    with standing_in(root), access.watching(root):
        finder = _Finder(root)
        sys.path.insert(0, str(root))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            if str(root) in sys.path:
                sys.path.remove(str(root))


def unload_project_modules(root: Path) -> None:
    """Remove the modules that a forked process has inherited from the repository of `root`.

    They may be outdated, come from another release, or depend on threads that a fork lacks. Another
    project's modules go too, if they would be imported in place of this one's.
    """
    checkout_root = repository(root)
    home = (checkout_root and owner(checkout_root)) or root
    top = str(repository(home) or home)
    own_names = {entry.name.removesuffix(".py") for entry in root.iterdir()}
    paths = {name: _get_module_path(module) for name, module in list(sys.modules.items())}
    for name, path in paths.items():
        if name == "__main__" or not path or path.endswith(_EXTENSION_SUFFIXES):
            continue
        is_installed = "site-packages" in path or path.startswith(_OURS)
        is_shadowing = name.partition(".")[0] in own_names and not is_installed
        is_outdated = name in _imported or is_shadowing or is_inside(path, top)
        if is_outdated and not is_inside(path, _STANDARD_LIBRARY):
            del sys.modules[name]
    _imported.clear()
    access.read.clear()
    access.listed.clear()


def _get_module_path(module: object) -> str:
    """Return a module's file, a namespace package's first directory, or else an empty string."""
    attributes = vars(module) if type(module) is ModuleType else {}
    with suppress(KeyError):  # from a namespace package whose parent is not imported
        return str(attributes.get("__file__") or next(iter(attributes.get("__path__", ())), ""))
    return ""


def imported_files() -> dict[Path, Stamp | None]:
    return dict(_imported.values())


def load(reference: Any, fits: Callable[[Any], bool] = callable) -> Any:
    """Return what `module:attribute` names, if it `fits`. What fits stands for itself."""
    if fits(reference):
        return reference
    module_name, _, attribute = str(reference).partition(":")
    if not module_name or not attribute:
        raise Invalid(f"'{reference}' is not `module:attribute`, such as flow:handle_email.")
    module_name = module_name.removesuffix(".py").replace("/", ".")
    from greenroom.isolation.loops import allow_nested_run

    try:
        with allow_nested_run():
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = isinstance(error, ModuleNotFoundError) and module_name.startswith(f"{error.name}")
        fault = "it is not in the project's folder or installed." if missing else describe(error)
        raise Invalid(f"cannot import '{module_name}': {fault}") from None
    try:
        found = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name, v in vars(module).items() if fits(v) and name[0] != "_"]
        fix = suggest(attribute, public)
        raise Invalid(f"'{module_name}' has no '{attribute}'. {fix}") from None
    if not fits(found):
        raise Invalid(f"'{reference}' is not a function.")
    return found
