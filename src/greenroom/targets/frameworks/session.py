"""Hooks on the frameworks' classes, and the session in which they are active.

A hook is installed on a class, not on the user's objects, so it also reaches the tools and agents
that a function builds while it runs. Outside a session it calls the original method.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any

from greenroom.recording import recorder
from greenroom.spec.errors import NoCaseError
from greenroom.targets.play import Play

if TYPE_CHECKING:
    from greenroom.targets.catalog import PartCatalog


@dataclass
class Session:
    """One call to the target, as the hooks see it."""

    catalog: "PartCatalog"
    play: Play
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop, kw_only=True)


current_session: ContextVar[Session | None] = ContextVar("session", default=None)
_active_sessions: dict[int, Session] = {}  # by id()


def hook(
    owner: Any, name: str, on_no_session: Callable[..., None] | None = None
) -> Callable[[Callable[..., Any]], None]:
    """In a session, send the calls of a method to `replacement(session, original, self, …)`.

    Outside a session, `on_no_session` gets the arguments before the original method does.
    """
    original = getattr(owner, name)

    def install(replacement: Callable[..., Any]) -> None:
        def call(*args: Any, **kwargs: Any) -> Any:
            if (session := current_session.get()) is None:
                if on_no_session:
                    on_no_session(*args, **kwargs)
                return original(*args, **kwargs)
            return replacement(session, original, *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        hooked: Any = wraps(original)(call_async if inspect.iscoroutinefunction(original) else call)
        hooked.is_hooked = True
        if not getattr(original, "is_hooked", False):
            setattr(owner, name, hooked)

    return install


async def run_in_session(session: Session, awaitable: Awaitable[Any]) -> Any:
    """Await `awaitable` with the hooks active. A guardrail's exception gives an empty reply."""
    token = current_session.set(session)
    _active_sessions[id(session)] = session
    try:
        return await awaitable
    except Exception as error:
        if session.play.is_guardrail_error(error):
            return ""
        raise
    finally:
        del _active_sessions[id(session)]
        current_session.reset(token)


def has_active_sessions() -> bool:
    return bool(_active_sessions)


def report_sessionless_run(subject: str, part_names: Collection[str]) -> None:
    """Handle an agent or tool that starts outside a session, as on a long-lived worker thread.

    Each case in progress whose target has one of `part_names` may have caused the run.
    Its trace becomes incomplete. If it has mocks or `allowed_tools`, NoCaseError stops the run.
    """
    if recorder.get() is not None:  # a fixture's run
        return
    reason = (
        f"{subject} ran on a thread or task that belongs to no case. Run it from the "
        "target, or from a thread, thread pool or task that the target starts"
    )
    error = None
    for play in [session.play for session in list(_active_sessions.values())]:
        names = play.trace.sight.names or {}
        if not {*names.get("node", ()), *names.get("tool", ())}.isdisjoint(part_names):
            play.record_unobserved(reason, "tool", "node", "handoff", "guardrail", "model")
            if play.mocks.table or play.allowed_tools is not None:
                error = play.broken(NoCaseError(f"{reason}, so that its mocks apply."))
    if error:
        raise error
