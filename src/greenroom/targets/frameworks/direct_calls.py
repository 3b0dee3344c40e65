"""Intercepting calls to the function behind a framework's tool that bypass the framework.

Such a call holds the function object itself, so only replacing its code can intercept it.
"""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from types import CodeType, FunctionType
from typing import Any

_GUARD_PARAMETER = "__greenroom_guard__"
_TRAMPOLINE_SOURCE = """
def enclose({free_variables}):
    {prefix}def trampoline(*args, {guard}, **kwargs):
        if False:
            ({free_variables})
        return {await_}{guard}(*args, **kwargs)
    return trampoline
"""


def guard_function(function: Any, before_call: Callable[[Any], None]) -> None:
    """Make `function` call `before_call(function)` first. Other callables are left unchanged."""
    function = getattr(function, "__func__", function)
    if type(function) is not FunctionType or _GUARD_PARAMETER in (function.__kwdefaults__ or {}):
        return
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return
    original = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(original, function)
    del original.__wrapped__  # type: ignore[attr-defined]
    vars(original).update(vars(function))

    def call_original(*args: Any, **kwargs: Any) -> Any:
        before_call(function)
        return original(*args, **kwargs)

    function.__code__ = _compile_trampoline(original)
    function.__defaults__ = None
    function.__kwdefaults__ = {_GUARD_PARAMETER: call_original}
    vars(function)["__wrapped__"] = original  # for inspect.signature and tool discovery


def _compile_trampoline(function: FunctionType) -> CodeType:
    """Return code that forwards its arguments, with as many free variables as `function` has."""
    is_async = inspect.iscoroutinefunction(function)
    source = _TRAMPOLINE_SOURCE.format(
        free_variables=", ".join(f"v{index}" for index in range(len(function.__closure__ or ()))),
        prefix="async " if is_async else "",
        await_="await " if is_async else "",
        guard=_GUARD_PARAMETER,
    )
    module_code = compile(source, "<greenroom guard>", "exec")
    return _get_nested_code(_get_nested_code(module_code))


def _get_nested_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
