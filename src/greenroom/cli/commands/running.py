"""Commands that play or score cases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.base import Command, command, release_option, run_argument, tags_option
from greenroom.cli.session import Session
from greenroom.spec.errors import UsageError

if TYPE_CHECKING:
    from greenroom.services.runs.execution import Preparation
    from greenroom.spec.run import Options, Run


def _how_to_run(function: Command) -> Command:
    for option in (
        click.option(
            "--background", is_flag=True, help="Leave it to a worker, and return at once."
        ),
        click.option(
            "--markdown", type=Path, metavar="FILE", help="Write a summary for a pull request."
        ),
        click.option("--junit", type=Path, metavar="FILE", help="Write a JUnit XML report."),
        click.option(
            "--baseline", metavar="RUN|RELEASE|FILE", help="Fail on a case that passed there."
        ),
        click.option("--budget", type=float, metavar="USD", help="Stop before spending more."),
        click.option("--cache/--no-cache", default=True, help="Reuse the judge's verdicts."),
        click.option("--timeout", type=float, metavar="SECONDS", help="For each case [120]."),
        click.option("--concurrency", type=int, metavar="CASES", help="Cases in flight [10]."),
        click.option(
            "--model",
            metavar="SPEC",
            help="local, openai:NAME, openai-responses:NAME or anthropic:NAME.",
        ),
    ):
        function = option(function)
    return function


def _execute(
    session: Session,
    given: dict[str, Any],
    prepare: Callable[["Options"], "Preparation"],
    enqueue: Callable[["Options"], "list[Run]"],
) -> int:
    """Execute the runs that `prepare` yields, or with `--background` call `enqueue`."""
    from greenroom.services.runs.execution import prepare_and_execute
    from greenroom.spec.convert import build
    from greenroom.spec.run import Options

    reports = {form: given.pop(form) for form in ("junit", "markdown")}
    in_background = given.pop("background")
    options = build(Options, given)
    if not in_background:
        preparation = prepare(options)
        return session.watch(lambda watcher: prepare_and_execute(preparation, watcher), **reports)
    if any(reports.values()):
        raise UsageError("a background run writes no report. Use `greenroom export` once it ends.")
    session.report_started(enqueue(options))
    return 0


def _estimate(session: Session, evals: tuple[str, ...], given: dict[str, Any]) -> int:
    from greenroom.cli.spending import estimate_line
    from greenroom.isolation.loops import run_sync
    from greenroom.services.runs.preparation import estimate_runs
    from greenroom.spec.convert import build
    from greenroom.spec.run import Options

    options = build(Options, {k: v for k, v in given.items() if k in Options.__struct_fields__})
    found = run_sync(estimate_runs(session.workspace, evals, options))
    session.answer({"estimates": found}, map(estimate_line, found))
    return 0


@command()
@click.argument("evals", nargs=-1, metavar="[EVAL]...")
@tags_option
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case.")
@click.option("--repeat", default=1, metavar="N", help="Play each case N times.")
@click.option("--language", "languages", multiple=True, metavar="L", help="The customer speaks it.")
@click.option("--target", metavar="TARGET", help="Test this in place of the eval's own.")
@click.option("--estimate", is_flag=True, help="Say what it would cost, and play nothing.")
@_how_to_run
@release_option
def run(session: Session, evals: tuple[str, ...], estimate: bool, **given: Any) -> int:
    """Run the evals named by id, file or folder, or else all."""
    from greenroom.services.runs.preparation import prepare_runs
    from greenroom.workspace.background import start_run

    if estimate:
        return _estimate(session, evals, given)
    prepare = partial(prepare_runs, session.workspace, evals)
    return _execute(session, given, prepare, partial(start_run, session.workspace, list(evals)))


@command()
@run_argument
@_how_to_run
def resume(session: Session, name: str, **given: Any) -> int:
    """Play the cases that are missing, errored, edited or from other code. `last` is a group."""
    from greenroom.services.runs.preparation import prepare_resumed_runs
    from greenroom.workspace.background import enqueue_resumed_runs

    prepare = partial(prepare_resumed_runs, session.workspace, name)
    return _execute(session, given, prepare, partial(enqueue_resumed_runs, session.workspace, name))


@command()
@run_argument
@_how_to_run
def rescore(session: Session, name: str, **given: Any) -> int:
    """Apply today's checks to a run's traces, without calling the target."""
    from greenroom.services.runs.preparation import prepare_rescored_run
    from greenroom.workspace.background import rescore_run

    workspace = session.workspace
    prepare = partial(prepare_rescored_run, workspace, name)
    return _execute(
        session, given, prepare, lambda options: [rescore_run(workspace, name, options)]
    )
