"""The decorators and calls that users put in their own code.

Production code imports this, so it imports next to nothing. Outside a run it does nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any, NamedTuple, Protocol, TypeVar, cast, overload

from greenroom.isolation.tool_guard import (
    GUARD_VARIABLE,
    find_guard,
    get_guard_path,
    is_mocked_by_request,
    record_refusal,
)
from greenroom.spec.errors import NoCaseError

F = TypeVar("F", bound=Callable[..., Any])


class Part(NamedTuple):
    """A decorated function."""

    kind: str
    name: str
    function: Callable[..., Any]


class Recorder(Protocol):
    """The case that is being played."""

    @property
    def state(self) -> Any: ...

    @property
    def now(self) -> datetime: ...
    def call(self, part: Part, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

    def note(self, kind: str, **fields: Any) -> object: ...


recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


class UnrecordedCalls:
    """Counts decorated calls with no recorder. An open `record` block may have caused one."""

    count = 0


def is_under_test() -> bool:
    return find_guard() is not None


def get_recorder(caller: str) -> Recorder | None:
    """Return the recorder for a call by `caller`. Refuses a call that a run cannot see or mock."""
    current = recorder.get()
    if current is None:
        guard_path = find_guard()
        if guard_path is not None:
            is_same_process = guard_path == get_guard_path(os.getpid())
            location = "outside any case" if is_same_process else "in another process"
            message = (
                f"{caller} was called during a run but {location}, so no mock could apply and it "
                "did not run. Call it from the target, or from a thread, thread pool or task that "
                "the target starts."
            )
            record_refusal(guard_path, message)
            raise NoCaseError(message)
        UnrecordedCalls.count += 1
    return current


def _clear_recorder_under_test() -> None:
    if GUARD_VARIABLE in os.environ:
        recorder.set(None)


if hasattr(os, "register_at_fork"):  # a forked process has a copy of the case, which nothing reads
    os.register_at_fork(after_in_child=_clear_recorder_under_test)


def _decorate(kind: str, function: Any, name: str | None) -> Any:
    from inspect import iscoroutinefunction

    if isinstance(function, str | None):
        return partial(_decorate, kind, name=name or function)
    part = Part(kind, name or function.__name__, function)

    def call(*args: Any, **kwargs: Any) -> Any:
        current = get_recorder(part.name)
        if current:
            return current.call(part, args, kwargs)
        if is_mocked_by_request(part.name):
            raise NoCaseError(
                f"{part.name} is mocked, so it did not run. Answer from the request's `mocks`."
            )
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    wrapper = wraps(function)(call_async if iscoroutinefunction(function) else call)
    cast(Any, wrapper).__greenroom__ = part
    return wrapper


class _Decorator:
    """Use it bare, or with the name to go by: `@greenroom.tool(name="search")`."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    @overload
    def __call__(self, function: F, /, *, name: str | None = None) -> F: ...

    @overload
    def __call__(
        self, function: str | None = None, /, *, name: str | None = None
    ) -> Callable[[F], F]: ...

    def __call__(self, function: Any = None, /, *, name: str | None = None) -> Any:
        return _decorate(self._kind, function, name)


tool = _Decorator("tool")
node = _Decorator("node")
procedure = _Decorator("procedure")


def state() -> Any:
    """Return what the eval's fixture made for the running case."""
    if (current := get_recorder("greenroom.state()")) is None:
        raise NoCaseError("greenroom.state() works only inside a run of an eval with a fixture.")
    return current.state


def now() -> datetime:
    """Return the case's simulated time, or else the real time."""
    return current.now if (current := recorder.get()) else datetime.now(UTC)


def handoff(team: str | None = None, workflow: str | None = None) -> None:
    """Record that the agent hands the conversation over: to a team, a workflow or anyone."""
    if team and workflow:
        raise TypeError("a handoff goes to a team or to a workflow, not to both")
    if current := get_recorder("greenroom.handoff()"):
        current.note("handoff", team=team, workflow=workflow)


def record_guardrail(name: str) -> None:
    """Record that the guardrail `name` blocked a message or a call, for `guardrail` checks."""
    if current := get_recorder("greenroom.record_guardrail()"):
        current.note("guardrail", name=name)


def set_attribute(name: str, value: Any) -> None:
    """Record that the agent sets an attribute. Later turns find it in their `data`."""
    if current := get_recorder("greenroom.set_attribute()"):
        current.note("attribute", name=name, value=value)


def record_usage(
    model: str,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cost: float | None = None,
    *,
    cached_input_tokens: int | None = None,
    cache_write_tokens: int | None = None,
) -> None:
    """Add one of the target's model calls to the trace, for checks on `cost`.

    `input_tokens` includes `cached_input_tokens` and `cache_write_tokens`, which were read from
    and written to the provider's prompt cache, and have their own prices.
    """
    if current := recorder.get():
        current.note(
            "model",
            model=model,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost=cost if cost is None else float(cost),  # it may be a Decimal
            cached_input_tokens=cached_input_tokens,
            cache_write_tokens=cache_write_tokens,
        )
