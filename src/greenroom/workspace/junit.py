"""Runs as JUnit XML: a suite for each run and a test for each result, so that the counts agree."""

from collections.abc import Iterator
from html import escape

from greenroom.reports.gate import format_gate_line
from greenroom.spec.errors import UsageError
from greenroom.spec.gate import Gate, decide_gate
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import masked, results
from greenroom.workspace.wording import cause, line_of, plain_report, play_name

_ELEMENTS = {"failed": "failure", "errored": "error", "pending": "skipped", "skipped": "skipped"}
_LONGEST = 100_000  # characters about one result; parsers refuse very long texts


def as_junit(workspace: Workspace, gate: Gate) -> Iterator[bytes]:
    for run in gate.runs:
        if run.state == "running":
            raise UsageError(f"run {run.id} is still running. Wait, or `greenroom stop` it.")
    lines = _document(workspace, [masked(workspace, run) for run in gate.runs], gate.exit_status)
    return (f"{line}\n".encode() for line in lines)


def _document(workspace: Workspace, runs: list[Run], command_exit_status: int) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f"<testsuites{_attributes(name='greenroom', **_totals(runs))}>"
    for run in runs:
        started = f"{run.started:%Y-%m-%dT%H:%M:%S}"
        yield f"<testsuite{_attributes(name=run.eval, **_totals([run]), timestamp=started)}>"
        yield "<properties>"
        for name, value in _properties(run, command_exit_status).items():
            yield f"<property{_attributes(name=name, value=value)}/>"
        yield "</properties>"
        broken = set(run.baseline.broken if run.baseline else ())
        for result in results(workspace, run):
            yield _test(result, run, result.case in broken)
        if not run.ok:
            gate_line = format_gate_line(decide_gate([run]), line_of)
            yield f"<system-err>{escape(gate_line, quote=False)}</system-err>"
        yield "</testsuite>"
    yield "</testsuites>"


def _totals(runs: list[Run]) -> dict[str, object]:
    seconds = sum(((run.finished or run.started) - run.started).total_seconds() for run in runs)
    return {
        "tests": sum(run.summary.total for run in runs),
        "failures": sum(run.summary.failed for run in runs),
        "errors": sum(run.summary.errored for run in runs),
        "skipped": sum(run.summary.pending + run.summary.skipped for run in runs),
        "time": f"{seconds:.3f}",
    }


def _properties(run: Run, command_exit_status: int) -> dict[str, object]:
    was = run.baseline
    gate = {"baseline": was.run, "broken": was.broken, "unsettled": was.unsettled} if was else {}
    return {
        "run": run.id,
        "state": run.state,
        "pending": run.summary.pending,
        "pass_rate": run.summary.pass_rate,
        "min_pass_rate": run.min_pass_rate,
        "exit_status": run.exit_status,
        "command_exit_status": command_exit_status,
        **gate,
        **({"stale": True, "changed": run.changed} if run.stale else {}),
    }


def _test(result: Result, run: Run, is_broken: bool) -> str:
    name, time = play_name(result, run), f"{result.latency or 0:.3f}"
    test = f"<testcase{_attributes(classname=run.eval, name=name, time=time)}"
    if result.status == "passed":
        return f"{test}/>"
    element, message = _ELEMENTS[result.status], cause(result)
    if result.status == "pending":
        message = f"pending: {message}"
    elif result.status == "failed" and is_broken:
        message = f"regression: {message}"
    about = _attributes(type=result.status, message=message)
    text = escape(plain_report(result, run, detailed=True, limit=_LONGEST), quote=False)
    return f"{test}><{element}{about}>{text}</{element}></testcase>"


def _attributes(**values: object) -> str:
    return "".join(f' {name}="{escape(line_of(value))}"' for name, value in values.items())
