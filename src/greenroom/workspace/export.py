"""Writing runs out as JSON, CSV, JUnit XML or Markdown, a result at a time."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import UNSET

from greenroom.spec.errors import UsageError
from greenroom.spec.gate import Gate, decide_gate
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.spec.sheets import neutralise_formula
from greenroom.spec.trace import Message
from greenroom.spec.values import as_text, dump
from greenroom.workspace.base import Workspace
from greenroom.workspace.junit import as_junit
from greenroom.workspace.markdown import as_markdown
from greenroom.workspace.runs import definition, result_bodies, results

_FORMATS = {".csv": "csv", ".xml": "junit", ".md": "markdown", ".html": "html"}


def as_json(
    workspace: Workspace,
    runs: Sequence[Run],
    cases: Sequence[str] = (),
    whole: bool = False,
    gate: Gate | None = None,
) -> Iterator[bytes]:
    """Yield the pieces of `{"runs": […]}`. `whole` adds each eval's definition.

    `gate` adds `exit_status`, and the reasons for it as `violations`.
    """
    bodies = [result_bodies(workspace, run, cases) for run in runs]
    yield b'{"runs":['
    for number, run in enumerate(runs):
        yield b"," * bool(number) + workspace.project.secrets.dump(run)[:-1]
        if whole:
            yield b',"definition":' + dump(definition(workspace, run))
        yield b',"results":['
        for index, body in enumerate(bodies[number]):
            yield b",\n" + body if index else body
        yield b"]}"
    yield b"]"
    if gate is not None:
        violations = [
            {"reason": reason.value, "run": run.id if run else None}
            for reason, run in gate.violations
        ]
        yield b',"exit_status":%d,"violations":%b' % (gate.exit_status, dump(violations))
    yield b"}\n"


def as_csv(workspace: Workspace, run: Run) -> Iterator[bytes]:
    """Yield a table with a row for each result, which an eval can read back as its cases."""
    columns = {column: None for result in results(workspace, run) for column in _row(result)}
    yield "\ufeff".encode() + _line(list(columns))  # the mark tells Excel that this is UTF-8
    for result in results(workspace, run):
        row = _row(result)
        yield _line([row.get(column, "") for column in columns])


def render(
    workspace: Workspace, runs: Sequence[Run], form: str, gate: Gate | None = None
) -> Iterator[bytes]:
    """Yield `runs` in one of the formats. A CSV file holds one run.

    `gate` is that of the command that made `runs`. It defaults to the gate of `runs` alone.
    """
    gate = gate or decide_gate(runs)
    if form == "junit":
        return as_junit(workspace, gate)
    if form == "markdown":
        return as_markdown(workspace, gate)
    return as_csv(workspace, *runs) if form == "csv" else as_json(workspace, runs, whole=True)


def format_of(path: Path | None) -> str:
    return _FORMATS.get(path.suffix.lower(), "json") if path else "json"


def write_file(path: Path, pieces: Iterator[bytes]) -> None:
    with _writing(path), path.open("wb") as file:
        file.writelines(pieces)


def vet_files(paths: Sequence[Path]) -> None:
    """Refuse files that could not be written later, and leave them as they are."""
    for number, path in enumerate(paths):
        if path in paths[:number]:
            raise UsageError(f"two reports would go to {path}. Give each a file of its own.")
        with _writing(path):
            existed = os.path.lexists(path)
            path.open("ab").close()
            if not existed:
                path.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = " Make its folder first." if isinstance(error, FileNotFoundError) else ""
        raise UsageError(f"cannot write {path}: {error.strerror}.{fix}") from None


def _row(result: Result) -> dict[str, Any]:
    error = f"{result.error.source}: {result.error.message}" if result.error else ""
    row = {"case": result.case, "repeat": result.repeat, "status": result.status, "error": error}
    if result.language:
        row["language"] = result.language
    if result.status == "skipped":
        return row
    if talk := result.conversation:
        said = (f"{s.role}: {s.content}" for s in result.trace if isinstance(s, Message))
        row |= {
            "conversation": "\n".join(said),
            "outcome": talk.outcome or "",
            "ended": talk.ended or "",
        }
    for field in ("inputs", "expected"):
        if isinstance(value := getattr(result, field), dict):
            row |= {f"{field}.{key}": item for key, item in value.items()}
        elif value is not UNSET:
            row[field] = value
    row["output"] = "" if result.unscored else result.output
    beside = (
        [result.scorecard] if result.scorecard and result.scorecard not in result.scores else []
    )
    for number, score in enumerate([*result.scores, *beside], 1):
        label = f"{score.label} ({number})" if f"{score.label} score" in row else score.label
        row[f"{label} score"] = "" if score.value is None else score.value
        row[f"{label} reason"] = score.reason
    return row


def _line(cells: list[Any]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(neutralise_formula(as_text(cell)) for cell in cells)
    return line.getvalue().encode()
