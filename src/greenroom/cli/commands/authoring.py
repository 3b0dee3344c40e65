"""Commands that read and write the project's files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.base import command, group, release_option, tags_option
from greenroom.cli.session import Session

if TYPE_CHECKING:
    from greenroom.workspace.authoring import Addition

importing = group("import", "Bring in cases, traces or runs from a file.")
template = group("template", "Ready-made evals.")
file_argument = click.argument("file", type=Path)


@command()
@click.argument("folder", type=Path, default=".")
def init(session: Session, folder: Path) -> None:
    """Write a small project that runs."""
    from greenroom.workspace import evals

    folder = session.folder / folder
    files = evals.init(folder)
    there = "" if folder == Path() else f"cd {folder} && "
    lines = [*(f"Wrote {folder / name}" for name in files), f"Next: {there}greenroom run"]
    session.answer({"folder": str(folder), "files": files}, lines)


@command()
def schema(session: Session) -> None:
    """Print the JSON Schema of eval files."""
    from greenroom.workspace import evals

    session.console.write([evals.schema()])


@command("list")
@click.argument("text", default="")
@tags_option
@release_option
def list_evals(session: Session, text: str, tags: tuple[str, ...]) -> None:
    """List the evals, or those in which TEXT occurs."""
    from greenroom.cli.report import line_of, table
    from greenroom.workspace import evals
    from greenroom.workspace.wording import added_here

    found = evals.list_evals(session.workspace, text, tags)
    rows = [
        (
            e.id,
            e.name,
            f"{e.cases:,}",
            e.target or "recorded",
            e.node or e.procedure or "",
            ", ".join(e.tags),
            added_here(e.added, e.added_cases),
        )
        for e in found
    ]
    header = ("Eval", "Name", "Cases", "Target", "Part", "Tags", "")
    lines = table([header, *([line_of(cell) for cell in row] for row in rows)])
    session.answer({"evals": found}, lines if found else ["No eval matches."])


@command("cases", importing)
@file_argument
@click.option("--into", required=True, metavar="EVAL", help="The eval to add to, or to make.")
@click.option("--target", metavar="TARGET", help="The agent, for a new eval.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
@click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252.")
@release_option
def import_cases(session: Session, file: Path, **given: Any) -> None:
    """Add a simulation for each row of a CSV or xlsx file."""
    from greenroom.workspace import authoring

    report_addition(session, authoring.import_cases(session.workspace, file, **given))


@command("list", template)
def list_templates(session: Session) -> None:
    """List the templates."""
    from greenroom.cli.report import table
    from greenroom.workspace import authoring

    found = authoring.list_templates(session.workspace)
    rows = [(t.name, str(t.cases), t.description) for t in found]
    session.answer({"templates": found}, table([("Template", "Cases", "Tests"), *rows]))


@command("add", template)
@click.argument("name")
@click.option("--into", metavar="EVAL", help="The new eval's id [the template's name].")
@click.option("--target", metavar="TARGET", help="The agent [the one that other evals test].")
@release_option
def add_template(session: Session, name: str, into: str | None, target: str | None) -> None:
    """Copy a template into evals/, ready to run."""
    from greenroom.workspace import authoring

    report_addition(session, authoring.add_template(session.workspace, name, into, target))


def report_addition(session: Session, done: "Addition") -> None:
    session.answer(done, addition_lines(done))


def addition_lines(done: "Addition") -> list[str]:
    from greenroom.cli.report import line_of, table

    columns = [(line_of(title), line_of(field)) for title, field in done.columns.items()]
    lines = list(table([("Column", "Read as"), *columns])) if columns else []
    present = f" {len(done.present):,} were there already." if done.present else ""
    lines.append(
        f"Added {len(done.added):,} case{'s' * (len(done.added) != 1)} to {done.file}.{present}"
    )
    return [*lines, *map(line_of, done.notes)]
