"""The command that finds weak evals."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from greenroom.cli.base import command, release_option
from greenroom.cli.session import Session

if TYPE_CHECKING:
    from greenroom.workspace.linting import Report

_MOST_OF_A_KIND = 10


@command()
@click.argument("evals", nargs=-1, metavar="[EVAL]...")
@click.option("--strict", is_flag=True, help="Exit with 1 if anything is found.")
@release_option
def lint(session: Session, evals: tuple[str, ...], strict: bool) -> int:
    """Find weak evals. Nothing is played, and no model is used."""
    from greenroom.services.child_operations import call_operation_in_child
    from greenroom.spec.values import map_text, plain
    from greenroom.workspace import linting
    from greenroom.workspace.operations import registered

    operation = registered(linting.lint.__name__)
    report = call_operation_in_child(session.workspace, operation, {"evals": evals})
    session.answer(map_text(session.console.mask, plain(report)), _lines(report))
    for error in report.errors:
        session.console.complain(error)
    return 2 if report.errors else int(strict and bool(report.findings))


def _lines(report: "Report") -> Iterator[str]:
    from greenroom.cli.report import line_of
    from greenroom.lint.base import counted

    seen: Counter[tuple[str, str]] = Counter()
    for finding in report.findings:
        seen[kind := (finding.eval, finding.rule)] += 1
        if seen[kind] <= _MOST_OF_A_KIND:
            place = line_of(f"{finding.file}:{finding.line}" if finding.line else finding.file)
            yield f"{place}: {click.style(finding.rule, fg='yellow')}: {line_of(finding.cause)}"
            yield f"  {line_of(finding.fix)}"
    yield from (f"Note: {line_of(note)}" for note in report.notes)
    hidden = sum(max(0, number - _MOST_OF_A_KIND) for number in seen.values())
    summary = [
        f"{counted(len(report.findings), 'finding')} in {counted(len(report.evals), 'eval')}"
    ]
    summary += [f"{hidden:,} of them shown only by --json"] * bool(hidden)
    summary += [f"{report.silenced:,} silenced"] * bool(report.silenced)
    summary += [f"{counted(len(report.errors), 'file')} not loaded"] * bool(report.errors)
    yield ", ".join(summary) + "."
    if report.findings:
        yield click.style("To silence a rule, give the eval `lint_ignore: [RULE]`.", dim=True)
