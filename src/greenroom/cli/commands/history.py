"""Commands that read the history."""

from pathlib import Path

import click

from greenroom.cli.base import command, run_argument
from greenroom.cli.commands.authoring import file_argument, importing
from greenroom.cli.session import Session
from greenroom.spec.errors import UsageError


@command("runs")
@click.argument("eval", required=False)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--release", metavar="NAME", help="Only this release's, or main's.")
def list_runs(session: Session, eval: str | None, limit: int | None, release: str | None) -> None:
    """List the runs, newest first."""
    from greenroom.cli.report import runs_table
    from greenroom.workspace import runs

    found = runs.list_runs(session.workspace, eval, limit, release)
    session.answer({"runs": found}, runs_table(found))


@command()
@run_argument
@click.option("--case", "cases", multiple=True, metavar="ID", help="This case, with its trace.")
@click.option("--all", "everything", is_flag=True, help="Passed cases too.")
def show(session: Session, name: str, cases: tuple[str, ...], everything: bool) -> None:
    """Show a run, with the trace of each case that did not pass."""
    from greenroom.cli.report import run_report
    from greenroom.workspace import export, runs
    from greenroom.workspace.wording import NOT_PASSED

    run = runs.get_run(session.workspace, name)
    if session.as_json:
        session.console.write(export.as_json(session.workspace, [run], cases=cases))
        return
    shown = runs.results(session.workspace, run, () if everything or cases else NOT_PASSED, cases)
    session.console.print(run_report(run, shown, detailed=True, hidden=0))


@command()
@run_argument
def stop(session: Session, name: str) -> None:
    """Stop a run. The cases in flight finish, and the rest are skipped."""
    from greenroom.workspace import runs

    run = runs.stop_run(session.workspace, name)
    news = "will start no more cases" if run.state == "running" else f"is already {run.state}"
    session.answer({"runs": [run]}, [f"Run {run.id} {news}."])


@command()
@click.argument("a", metavar="RUN_A")
@click.argument("b", metavar="RUN_B")
@click.option("--eval", metavar="EVAL", help="Which, where both sides have runs of several.")
def compare(session: Session, a: str, b: str, eval: str | None) -> None:
    """Say whether B is better than A. Each is a run, a release or an exported file."""
    from greenroom.cli.comparison import comparison_report
    from greenroom.workspace import comparing

    found = comparing.compare(session.workspace, a, b, eval)
    session.answer(found, comparison_report(found))


@command("export")
@run_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "csv", "junit", "markdown", "html"]),
    help="[by the file's name]",
)
@click.option("--output", "-o", type=Path, metavar="FILE", help="Write here, not to stdout.")
def export_run(session: Session, name: str, form: str | None, output: Path | None) -> None:
    """Write a run out as JSON, CSV, JUnit XML, Markdown or one HTML page."""
    from greenroom.workspace import export, runs

    run = runs.get_run(session.workspace, name)
    form = form or export.format_of(output)
    if form == "html":
        from greenroom.web.report import as_html

        pieces = as_html(session.workspace, run)
    else:
        pieces = export.render(session.workspace, [run], form)
    if output:
        export.write_file(output, pieces)
        session.answer({"run": run.id, "file": str(output)}, [f"Wrote {output}"])
    elif form != "json" and session.as_json:
        raise UsageError(f"{form} is not JSON. Add --output FILE, or drop --json.")
    else:
        session.console.write(pieces)


@command("runs", importing)
@file_argument
def import_runs(session: Session, file: Path) -> None:
    """Add the runs that `export` or `run --json` wrote to the history."""
    from greenroom.cli.report import runs_table
    from greenroom.workspace import exported

    done = exported.import_runs(session.workspace, file)
    present = " The history had the rest." if done.present else ""
    added = f"Added {len(done.added):,} of {len(done.runs):,} runs.{present}"
    session.answer(done, [*runs_table(done.runs), added, *done.notes])
