"""Finding the tools and nodes that a Python target can reach."""

import dis
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from greenroom.project.code import is_inside
from greenroom.recording import Part
from greenroom.targets.frameworks import FRAMEWORKS

# Larger collections are data, not tables of tools.
_LARGEST = 1000
_APPLICATION_PARAMETERS = (("scope", "receive", "send"), ("environ", "start_response"))
_FRAMEWORK_PACKAGES = {package for framework in FRAMEWORKS for package in framework.packages}


def parts_among(values: Iterable[Any]) -> list[tuple[Part, Any]]:
    return [(part, value) for value in values if (part := _part_of(value))]


def is_same(one: Part, other: Part) -> bool:
    """Whether two parts are one function, whatever has been wrapped around it."""
    return inspect.unwrap(one.function) is inspect.unwrap(other.function)


def reachable(
    target: Any, root: Path, contents: Callable[[Any], Iterable[Any]] = lambda _: ()
) -> list[Any]:
    """Return all that `target`'s code can name. `contents` looks into a framework's objects."""
    home = (getattr(target, "__module__", None) or "").partition(".")[0]
    if home in sys.stdlib_module_names or list(contents(target)):
        home = ""

    def is_theirs(module_name: str | None) -> bool:
        file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
        return (module_name or "").partition(".")[0] == home or is_inside(file, str(root))

    def reach(value: Any) -> Iterator[Any]:
        # type(), not isinstance(): a lazy proxy would answer that by doing its work.
        kind = type(value)
        if kind is ModuleType:
            attributes = vars(value).values()
            mine = is_theirs(value.__name__)
            yield from attributes if mine else (v for v in attributes if _part_of(v))
        elif kind in (list, tuple, set, frozenset, dict):
            if len(value) <= _LARGEST:
                yield from value.values() if kind is dict else value
        elif kind is FunctionType:
            yield from (getattr(value, "__wrapped__", None), value.__defaults__)
            for cell in value.__closure__ or ():
                with suppress(ValueError):
                    yield cell.cell_contents
            if is_theirs(value.__globals__.get("__name__")):
                yield sys.modules.get(value.__module__)
                yield from _late_imports(value.__code__, value.__globals__, str(root))
        elif kind in (MethodType, staticmethod, classmethod):
            yield from (value.__func__, getattr(value, "__self__", None))
        elif kind is partial:
            yield from (value.func, value.args, value.keywords)
        elif issubclass(kind, type):
            if is_theirs(value.__module__):
                yield from (*vars(value).values(), *value.__bases__)
        elif is_theirs(kind.__module__):
            yield from (kind, *getattr(value, "__dict__", {}).values())
        elif _is_web_application(kind):  # its routes are in the modules that name it
            modules = (module for name, module in list(sys.modules.items()) if is_theirs(name))
            yield from (m for m in modules if any(v is value for v in vars(m).values()))
        else:  # a framework's wrapper, or a cache, around one of their functions
            fields = inspect.getattr_static(value, "__dict__", None) and vars(value)
            yield from (v for v in (fields or {}).values() if type(v) is FunctionType)

    seen: dict[int, Any] = {}
    queue = [target]
    for value in queue:
        if id(value) not in seen and type(value) not in (str, int, float, bytes):
            seen[id(value)] = value
            queue.extend((*contents(value), *reach(value)))
    return list(seen.values())


def _is_web_application(cls: type) -> bool:
    """Return whether instances of `cls` are ASGI or WSGI applications."""
    method = next(
        (vars(base)["__call__"] for base in cls.__mro__ if "__call__" in vars(base)), None
    )
    if type(method) is not FunctionType:
        return False
    code = method.__code__
    return code.co_varnames[1 : code.co_argcount] in _APPLICATION_PARAMETERS


def _part_of(value: Any) -> Part | None:
    return vars(value).get("__greenroom__") if type(value) is FunctionType else None


def _late_imports(code: CodeType, scope: dict[str, Any], root: str) -> Iterator[ModuleType]:
    """Import the project's modules and the frameworks that `code` imports when it runs."""
    if _IMPORT_NAME in code.co_code[::2]:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode != _IMPORT_NAME:
                continue
            with suppress(Exception):  # it will raise again in the case that gets there
                name = "." * level.argval + step.argval
                name = importlib.util.resolve_name(name, scope.get("__package__"))
                top = Path(root, name.partition(".")[0])
                is_local = top.is_dir() or top.with_suffix(".py").is_file()
                if is_local or top.name in _FRAMEWORK_PACKAGES:
                    yield __import__(name, fromlist=members.argval or ["__name__"])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _late_imports(constant, scope, root)


_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
