"""A comparison as text for a terminal."""

from collections.abc import Callable, Iterator

from click import style

from greenroom.cli.report import table
from greenroom.spec.comparison import Changes, Comparison, Shift
from greenroom.workspace.wording import line_of, listed, percent

_COLOURS = {"better": "green", "worse": "red"}
_FEWEST_FLIPS = 6


def comparison_report(found: Comparison) -> Iterator[str]:
    runs = [
        (
            name,
            run.id,
            f"{run.started.astimezone():%Y-%m-%d %H:%M}",
            *map(line_of, (run.eval, run.release, run.target or "recorded")),
            f"{run.passed:,}/{run.total:,}",
        )
        for name, run in (("A", found.a), ("B", found.b))
    ]
    yield from table([("", "Run", "Started", "Eval", "Release", "Target", "Passed"), *runs])
    yield ""
    yield from table([("Whole runs", "A", "B", "Change"), *_figures(found)])
    yield ""
    for name in Changes.__struct_fields__:
        if cases := getattr(found, name):
            yield listed(name.title(), cases)
    for warning in found.warnings:
        yield style(f"Warning: {line_of(warning)}", fg="yellow")
    verdict = f"B is {found.verdict}" if found.verdict in _COLOURS else "Not enough evidence"
    points = f"{(found.difference or 0) * 100:+.3g} points on {found.paired:,} paired cases"
    p_value = "p < 0.0001" if found.p_value < 0.0001 else f"p = {found.p_value:.3g}"
    yield f"{style(verdict, fg=_COLOURS.get(found.verdict), bold=True)}: {points}, {p_value}."
    changed = sum(map(len, (found.fixed, found.broken, found.improved, found.worsened)))
    if 0 < changed < _FEWEST_FLIPS:
        yield f"It takes at least {_FEWEST_FLIPS} cases that change the same way."


def _figures(found: Comparison) -> Iterator[tuple[str, ...]]:
    for check in found.checks:
        yield _row(f"{check.check}, passed", check.pass_rate, percent, "-")
        if check.mean != check.pass_rate:
            yield _row(f"{check.check}, mean", check.mean, "{:.3f}".format, "-")
    for name, shift in found.latency.items():
        yield _row(f"latency, {name}", shift, lambda seconds: f"{seconds * 1000:,.1f} ms")
    for role, spend in found.usage.items():
        yield _row(f"{role}, tokens in", spend.input_tokens, "{:,}".format)
        yield _row(f"{role}, tokens out", spend.output_tokens, "{:,}".format)
        yield _row(f"{role}, cost", spend.cost, "{:,.6g}".format)


def _row(
    name: str, shift: Shift, show: Callable[[float], str], absent: str = "unknown"
) -> tuple[str, ...]:
    a, b = (absent if value is None else show(value) for value in (shift.a, shift.b))
    change = f"{'-' if shift.change < 0 else '+'}{show(abs(shift.change))}" if shift.change else ""
    return line_of(name), a, b, change
