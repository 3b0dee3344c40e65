"""Runs as a comment on a pull request.

Every text of the user's is set as code, where no tag, image, link or @mention takes effect.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from click import unstyle

from greenroom.reports.gate import format_gate_line
from greenroom.spec.gate import Gate
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import faults, masked
from greenroom.workspace.wording import (
    NOT_PASSED,
    baseline_lines,
    line_of,
    percent,
    plain_report,
    verdict,
)

_MOST_BYTES = 64_000  # GitHub takes 65,536 characters
_SHOWN = 20  # results of each run
_GATES = {0: "met", 1: "**missed**", 3: "**not settled**", 130: "**interrupted**"}
_COUNTS = ("total", "passed", "failed", "errored", "pending", "skipped")


def as_markdown(workspace: Workspace, gate: Gate) -> Iterator[bytes]:
    # What went wrong comes first, since the end may be cut.
    runs = sorted((masked(workspace, run) for run in gate.runs), key=lambda run: run.ok)
    sections = (_section(workspace, run) for run in runs)
    gate_line = format_gate_line(gate, _code)
    return _fitted(chain(_overview(runs), [f"\n{gate_line}"], *sections))


def _fitted(blocks: Iterable[str]) -> Iterator[bytes]:
    room = _MOST_BYTES
    for block in blocks:
        piece = f"{block}\n".encode()
        if (room := room - len(piece)) < 0:
            yield b"\nThe rest does not fit in a comment. `greenroom show` has it all.\n"
            return
        yield piece


def _overview(runs: Sequence[Run]) -> Iterator[str]:
    if not runs:
        yield "## Greenroom: nothing ran"
        return
    yield f"## Greenroom: {sum(run.ok for run in runs):,} of {len(runs):,} evals met their gates\n"
    yield f"| Eval | Gate | {' | '.join(map(str.title, _COUNTS))} | Pass rate |"
    yield f"|---|---|{'--:|' * len(_COUNTS)}--:|"
    for run in runs:
        name = _code(run.eval).replace("|", "\\|")
        counts = " | ".join(f"{getattr(run.summary, status):,}" for status in _COUNTS)
        rate = percent(run.summary.pass_rate)
        yield f"| {name} | {_GATES[run.exit_status]} | {counts} | {rate} |"


def _section(workspace: Workspace, run: Run) -> Iterator[str]:
    yield f"\n### {_code(run.name or run.eval)}\n"
    yield unstyle(" ".join(verdict(run, _code)))
    for line in baseline_lines(run.baseline, _code) if run.baseline else ():
        yield f"\n{line}"
    if run.note:
        yield f"\nNote: {_code(run.note)}"
    for result in faults(workspace, run, _SHOWN):
        text = plain_report(result, run, detailed=False, limit=2000)
        fence = _ticks(text, least=3)
        yield f"\n{fence}text\n{text}\n{fence}"
    hidden = sum(getattr(run.summary, status) for status in NOT_PASSED) - _SHOWN
    more = f"… and {hidden:,} more. " if hidden > 0 else ""
    yield f"\n{more}See the run with `greenroom show {run.id}`."


def _code(text: str) -> str:
    line = line_of(text, 300)
    ticks = _ticks(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _ticks(text: str, least: int) -> str:
    """Return more backticks than `text` ever has in a row."""
    return "`" * max([least, *(len(row) + 1 for row in re.findall("`+", text))])
