"""Stored traces as text for a terminal."""

from collections.abc import Iterable, Iterator

from click import style
from msgspec import UNSET

from greenroom.cli.report import line_of, step_line, table
from greenroom.spec.recording import Recording


def traces_table(recordings: Iterable[Recording]) -> Iterator[str]:
    rows = [
        (
            line_of(recording.id),
            f"{recording.started.astimezone():%Y-%m-%d %H:%M}" if recording.started else "",
            _describe_source(recording),
            line_of(recording.name)[:30],
            str(len(recording.trace)),
            line_of(recording.opening)[:60],
        )
        for recording in recordings
    ]
    if rows:
        yield from table([("Trace", "Started", "Source", "Name", "Steps", "Begins with"), *rows])
    else:
        yield "No traces yet. Make one with `greenroom try`, or import some."


def _describe_source(recording: Recording) -> str:
    parts: list[str] = [recording.source]
    if recording.error:
        parts.append("raised")
    if recording.sight.incomplete or recording.as_trace().unobserved:
        parts.append("incomplete")
    return ", ".join(parts)


def trace_report(recording: Recording) -> Iterator[str]:
    yield style(line_of(f"Trace {recording.id}  {recording.name}"), bold=True)
    if recording.inputs is not UNSET:
        yield f"  inputs    {line_of(recording.inputs)}"
    yield from (f"  {step_line(step)}" for step in recording.trace)
    if recording.error:
        yield f"  error     {line_of(recording.error)}"
    elif not recording.is_conversation:
        output = "not recorded" if recording.output is UNSET else recording.output
        yield f"  output    {line_of(output)}"
    if recording.sight.incomplete:
        yield "This trace is incomplete: it lacks spans or messages."
    yield f"Make it a case with: greenroom capture {line_of(recording.id)} --into EVAL"
