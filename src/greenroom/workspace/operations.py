"""The register of operations, from which REST routes and the assistant's tools derive."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial, wraps
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast, get_type_hints

import msgspec
from msgspec.structs import asdict

from greenroom.spec.errors import UsageError
from greenroom.spec.people import Role
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_arguments

P = ParamSpec("P")
T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]


class Operation(NamedTuple):
    name: str
    function: Callable[..., Any]
    role: Role
    changes: bool
    destructive: bool

    @property
    def summary(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def arguments(self) -> type[msgspec.Struct]:
        """Its parameters as a struct, which gives their schema and checks their values."""
        return _arguments(self.name, self.function)

    def read(self, body: bytes) -> dict[str, Any]:
        """Return the arguments in a JSON object from outside, checked and typed."""
        try:
            arguments = asdict(msgspec.json.decode(body or b"{}", type=self.arguments))
            if _contains_nul(msgspec.to_builtins(arguments, builtin_types=(bytes,))):
                raise ValueError("a text holds a NUL character")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"the arguments of {self.name} are wrong: {error}.") from None
        return arguments

    @property
    def returns(self) -> Any:
        return get_type_hints(self.function)["return"]


_REGISTER: dict[str, Operation] = {}


def operation(
    role: Role, *, changes: bool | None = None, destructive: bool = False, runs_code: bool = False
) -> Callable[[Callable[Concatenate[Workspace, P], T]], Callable[Concatenate[Workspace, P], T]]:
    """Offer a function to callers with `role`. It is not async, and takes and returns plain data.

    Unless told otherwise, what needs more than `view` counts as a change. With `runs_code`, a
    served workspace calls it in a child process.
    """

    def register(function: Callable[Concatenate[Workspace, P], T]) -> Callable[..., T]:
        name = function.__name__

        @wraps(function)
        def guarded(workspace: Workspace, /, *args: P.args, **kwargs: P.kwargs) -> T:
            workspace.caller.require(role, name.replace("_", " "))
            _, *given = (
                inspect.signature(function).bind(workspace, *args, **kwargs).arguments.items()
            )
            vet_arguments(workspace, dict(given))
            if not (runs_code and workspace.served):
                return function(workspace, *args, **kwargs)
            from greenroom.services.child_operations import call_operation_in_child

            return cast(T, call_operation_in_child(workspace, _REGISTER[name], dict(given)))

        is_change = role != "view" if changes is None else changes
        _REGISTER[name] = Operation(name, guarded, role, is_change, destructive)
        return guarded

    return register


def registered(name: str) -> Operation:
    return _REGISTER[name]


@cache
def operations() -> dict[str, Operation]:
    """Return every operation, by name."""
    import importlib
    import pkgutil

    for package_name in ("greenroom.workspace", "greenroom.services"):
        package = importlib.import_module(package_name)
        for module in pkgutil.walk_packages(package.__path__, f"{package_name}."):
            importlib.import_module(module.name)
    return dict(sorted(_REGISTER.items()))


def _contains_nul(value: Any) -> bool:
    """Return whether a string or key in `value` has a NUL, which paths, git and PostgreSQL reject.

    Bytes are the content of an uploaded file, where NUL is valid.
    """
    if isinstance(value, str):
        return "\0" in value
    if isinstance(value, dict):
        return any(map(_contains_nul, [*value, *value.values()]))
    return isinstance(value, list | tuple) and any(map(_contains_nul, value))


def _fresh(default: Any) -> Any:
    is_mutable = isinstance(default, msgspec.Struct)
    return msgspec.field(default_factory=partial(deepcopy, default)) if is_mutable else default


@cache
def _arguments(name: str, function: Callable[..., Any]) -> type[msgspec.Struct]:
    hints = get_type_hints(function, include_extras=True)
    _, *parameters = inspect.signature(function).parameters.values()
    fields: list[Any] = [
        (p.name, hints[p.name], *([] if p.default is p.empty else [_fresh(p.default)]))
        for p in parameters
    ]
    title = f"{name.title().replace('_', '')}Arguments"
    return msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)
