"""Insert a guard call at the top of chosen functions while their modules are imported.

A framework's tool has no Greenroom decorator to refuse a call that no mock can answer. An executor
imports this module, and also puts its directory on the PYTHONPATH of its subprocesses, where Python
runs it at start-up. So it uses the standard library only.
"""

from __future__ import annotations

import builtins
import json
import os
import sys
from collections.abc import Callable, Collection
from importlib.machinery import PathFinder, SourceFileLoader
from types import CodeType

# A JSON object: `guard`, the path of the guard file, and `functions`, their names by file.
GUARDED_FUNCTIONS_VARIABLE = "GREENROOM_GUARDED_FUNCTIONS"
_GUARD_NAME = "__greenroom_require_case__"


def install_function_guards(
    get_function_names: Callable[[str], Collection[str]], guard: Callable[[str], object]
) -> Callable[[], None]:
    """From now on, compile the functions that `get_function_names(path)` lists to call `guard`.

    Methods are left unchanged. Returns a function that stops this for later imports.
    """
    get_code = SourceFileLoader.get_code

    def get_guarded_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        code = get_code(loader, fullname)
        names = get_function_names(loader.path)
        if code is None or not names or not _defines_any(code, names):
            return code
        return _compile_with_guards(loader.get_data(loader.path), loader.path, names)

    setattr(builtins, _GUARD_NAME, guard)
    setattr(SourceFileLoader, "get_code", get_guarded_code)  # noqa: B010
    return lambda: setattr(SourceFileLoader, "get_code", get_code)


def _defines_any(code: CodeType, names: Collection[str]) -> bool:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return any(each.co_name in names or _defines_any(each, names) for each in nested)


def _compile_with_guards(source: bytes, path: str, names: Collection[str]) -> CodeType:
    import ast

    tree = ast.parse(source, path)
    for parent in ast.walk(tree):
        for node in () if isinstance(parent, ast.ClassDef) else ast.iter_child_nodes(parent):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name in names:
                [call] = ast.parse(f"{_GUARD_NAME}({node.name!r})").body
                for part in ast.walk(call):
                    ast.copy_location(part, node)
                node.body.insert(0 if ast.get_docstring(node) is None else 1, call)
    return compile(tree, path, "exec", dont_inherit=True)


def _guard_this_subprocess() -> None:
    settings = json.loads(os.environ.get(GUARDED_FUNCTIONS_VARIABLE) or "null")
    if not settings:
        return

    def refuse_call(name: str) -> None:
        message = f"{name} was called during a run but in another process, so it did not run."
        with open(settings["guard"], "a", encoding="utf-8") as guard_file:  # noqa: PTH123
            print(message, file=guard_file)
        raise RuntimeError(message)

    functions = settings["functions"]
    install_function_guards(lambda path: functions.get(os.path.realpath(path), ()), refuse_call)


def _run_shadowed_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _guard_this_subprocess()
    _run_shadowed_sitecustomize()
