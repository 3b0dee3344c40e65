"""Recording a program's real runs, without ever holding it up or breaking it."""

import atexit
import concurrent.futures.thread  # noqa: F401 (the writer's, and not importable at exit)
import inspect
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache, wraps
from pathlib import Path
from queue import Empty, Full, Queue
from typing import Any, Self, TypeVar, cast

import msgspec
from msgspec import UNSET

from greenroom.recording import Part, UnrecordedCalls, is_under_test, recorder
from greenroom.spec.errors import NoCaseError, describe
from greenroom.spec.messages import (
    get_last_turn,
    get_reply_text,
    is_message,
    read_messages,
    read_transcript,
)
from greenroom.spec.messages.decoders import agents_sdk, pydantic_ai
from greenroom.spec.messages.deduplication import list_new_steps
from greenroom.spec.messages.fields import get_fields
from greenroom.spec.python_types import find_lost_types
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Call, Message, Sight, Step
from greenroom.spec.values import snapshot, snapshot_input
from greenroom.targets.signatures import signature_of
from greenroom.utils.redaction import Secrets

F = TypeVar("F", bound=Callable[..., Any])
_MOST_WAITING = 10_000
_PATIENCE_AT_EXIT = 10
_within: ContextVar[tuple[str, ...]] = ContextVar("recorded_within", default=())
_log = logging.getLogger("greenroom")


def record(
    name: str | Callable[..., Any] = "", /, *, inputs: Any = UNSET, project: str | Path = "."
) -> Any:
    """Store each call of a decorated function, or what happens in a `with` block, as a trace."""
    if callable(name):
        return Live("", inputs, project)(name)
    return Live(name, inputs, project)


class Live:
    """One real run. Set `output` on it in a `with` block."""

    def __init__(self, name: str, inputs: Any, project: str | Path) -> None:
        self.output: Any = UNSET
        self._project = project
        self._recording = Recording(id=os.urandom(8).hex(), source="record", name=name)
        self._recording.inputs = inputs if inputs is UNSET else snapshot(inputs)

    def __call__(self, function: F) -> F:
        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Live:
            name = self._recording.name or function.__name__
            live = Live(name, _named(function, args, kwargs, snapshot_input), self._project)
            if function.__module__ != "__main__" and "." not in function.__qualname__:
                live._recording.target = f"{function.__module__}:{function.__qualname__}"
            return live

        def call(*args: Any, **kwargs: Any) -> Any:
            with start(args, kwargs) as live:
                live.output = function(*args, **kwargs)
            return live.output

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with start(args, kwargs) as live:
                live.output = await function(*args, **kwargs)
            return live.output

        is_async = inspect.iscoroutinefunction(function)
        return cast(F, wraps(function)(call_async if is_async else call))

    def __enter__(self) -> Self:
        # Under test the case keeps the calls, or its mocks would be passed by.
        self._token = None if recorder.get() or is_under_test() else recorder.set(self)
        self._recording.started, self._clock = datetime.now(UTC), time.monotonic()
        self._unrecorded_call_count = UnrecordedCalls.count
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._token:
            with _quietly():
                recorder.reset(self._token)
                _writer(os.getpid()).put(Path(self._project).absolute(), self._finished(error))

    def _finished(self, error: BaseException | None) -> Recording:
        recording = self._recording
        recording.latency = round(time.monotonic() - self._clock, 6)
        recording.error = snapshot(describe(error)) if error else None
        recording.output = _seen(self.output)
        recording = msgspec.structs.replace(recording, trace=list(recording.trace))
        shows_tools = _read_returned_messages(recording, self.output)
        kinds = {"handoff", "attribute", "guardrail", *(step.kind for step in recording.trace)}
        has_unrecorded_calls = UnrecordedCalls.count != self._unrecorded_call_count
        recording.sight = Sight(
            frozenset(kinds | {"tool"} if shows_tools else kinds),
            incomplete=has_unrecorded_calls or _is_stream(self.output),
        )
        if isinstance(inputs := recording.inputs, dict) and "messages" in inputs:
            with suppress(Exception):  # then they are not chat messages
                output = None if recording.output is UNSET else recording.output
                reply = Message("assistant", get_reply_text(read_messages(output)))
                recording.trace = [*read_transcript(inputs["messages"]), *recording.trace, reply]
                recording.data = dict(inputs.get("data") or {})
        return recording

    # What the decorators call

    @property
    def state(self) -> Any:
        raise NoCaseError("greenroom.state() works only inside a run of an eval with a fixture.")

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    def note(self, kind: str, **fields: Any) -> Any:
        with _quietly():
            step = msgspec.convert({"kind": kind, **snapshot(fields)}, Step)
            self._recording.trace.append(step)
            return step
        return None

    def call(self, part: Part, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = part.function
        named = _named(function, args, kwargs)
        step = self.note(part.kind, name=part.name, args=named, within=_within.get())

        async def awaited() -> Any:
            with _inside(step):
                output = await function(*args, **kwargs)
            _record_output(step, output)
            return output

        if step is None:
            return function(*args, **kwargs)
        if inspect.iscoroutinefunction(function):
            return awaited()
        with _inside(step):
            output = function(*args, **kwargs)
        _record_output(step, output)
        return output


def _read_returned_messages(recording: Recording, value: Any) -> bool:
    """If `value` is a message or response, take its calls and its reply, and return True."""
    if recording.output is UNSET or not is_message(value):
        return False
    steps = get_last_turn(read_messages(value))
    recording.trace += list_new_steps(steps, recording.trace)
    if agents_sdk.is_run_result(value):
        output = value.final_output
    elif pydantic_ai.is_run_result(value):
        output = getattr(value, "output", None)
    else:
        output = get_fields(value).get("structured_response")
        recording.raw_output = recording.output
    recording.output = get_reply_text(steps) if output is None else snapshot(output)
    return True


def _record_output(step: Call, output: Any) -> None:
    step.output = _seen(output)
    if step.kind == "tool":
        step.output_types = find_lost_types(output) or UNSET


def _seen(value: Any) -> Any:
    """A stream is left alone, since reading it would change the program."""
    return UNSET if _is_stream(value) or value is UNSET else snapshot(value)


def _is_stream(value: Any) -> bool:
    is_streamed_run = agents_sdk.is_run_result(value) and not getattr(value, "is_complete", True)
    return is_streamed_run or isinstance(value, Iterator | AsyncIterator)


def _named(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    to_json: Callable[[Any], Any] = snapshot,
) -> Any:
    try:
        return signature_of(function).name_arguments(args, kwargs, to_json)
    except (TypeError, ValueError):  # the call itself will say so
        return {}


@contextmanager
def _inside(step: Call) -> Iterator[None]:
    token = _within.set((*step.within, step.name))
    try:
        yield
    except BaseException as error:
        step.error = snapshot(describe(error))
        raise
    finally:
        _within.reset(token)


@contextmanager
def _quietly() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever goes wrong here is not the program's concern
        message = "the queue is full" if isinstance(error, Full) else describe(error)
        _complain(Secrets().mask(message))


@cache
def _complain(fault: str) -> None:
    _log.warning("Greenroom could not record a run: %s", fault)


class _Writer:
    def __init__(self) -> None:
        self._queue: Queue[tuple[Path, Recording] | None] = Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._serve, name="greenroom.record", daemon=True)
        self._thread.start()
        atexit.register(self._drain)

    def put(self, project: Path, recording: Recording) -> None:
        self._queue.put_nowait((project, recording))

    def _drain(self) -> None:
        with suppress(Full):
            self._queue.put(None, timeout=1)
        self._thread.join(_PATIENCE_AT_EXIT)

    def _serve(self) -> None:
        while True:
            batch = [self._queue.get()]
            with suppress(Empty):
                while len(batch) < 500:
                    batch.append(self._queue.get_nowait())
            entries = list(filter(None, batch))
            for project in {project for project, _ in entries}:
                with _quietly():
                    _archive(project).store(r for place, r in entries if place == project)
            if None in batch:
                return


@cache
def _writer(process: int) -> _Writer:
    """A forked process needs its own thread and connections."""
    _archive.cache_clear()
    return _Writer()


@cache
def _archive(project: Path) -> Any:
    from greenroom.workspace.base import Workspace

    return Workspace(project).archive
