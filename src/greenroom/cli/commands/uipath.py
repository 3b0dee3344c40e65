"""The command that brings in UiPath's eval sets."""

from pathlib import Path

import click

from greenroom.cli.base import command, release_option
from greenroom.cli.commands.authoring import addition_lines, file_argument, importing
from greenroom.cli.session import Session


@command("uipath", importing)
@file_argument
@click.option("--target", required=True, metavar="TARGET", help="The flow or agent to test.")
@click.option("--into", metavar="EVAL", help="The eval to add to, or to make [the set's name].")
@release_option
def import_uipath(session: Session, file: Path, target: str, into: str | None) -> None:
    """Turn a UiPath eval set, with its evaluators and mocks, into an eval."""
    from greenroom.cli.report import line_of, table
    from greenroom.workspace import uipath

    done = uipath.import_uipath(session.workspace, file, target, into)
    rows = [(line_of(name), kind or "left out") for name, kind in done.evaluators.items()]
    lines = [*table([("Evaluator", "Check"), *rows]), ""] if rows else []
    for title, items in (("Not carried over", done.left_out), ("Differences", done.differences)):
        lines += [title, *(f"- {line_of(item)}" for item in items), ""] if items else []
    session.answer(done, [*lines, *addition_lines(done), f"Next: greenroom run {done.eval}"])
