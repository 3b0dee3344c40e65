"""Commands that weigh verdicts: by people, against people, and over time."""

from pathlib import Path

import click

from greenroom.cli.base import command, release_option
from greenroom.cli.session import Session
from greenroom.spec.errors import UsageError


@command()
@click.argument("name", metavar="[RUN]", default="last")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="N results drawn at random.")
@click.option("--all", "everything", is_flag=True, help="Every verdict, not just the undecided.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Every verdict of this case.")
@click.option("--item", metavar="ID", help="Answer this item without the queue.")
@click.option("--answer", metavar="TEXT", help="pass, fail, agree, disagree or a rating.")
@click.option("--note", default="", metavar="TEXT", help="Why.")
@click.option("--replace", default="", metavar="AUTHOR", help="Overrule this person's answer.")
def review(
    session: Session,
    name: str,
    sample: int | None,
    everything: bool,
    cases: tuple[str, ...],
    item: str | None,
    answer: str | None,
    note: str,
    replace: str,
) -> None:
    """Settle what is pending, or check the judge. With --json, list the queue."""
    from greenroom.cli.reviews import work_through
    from greenroom.services.reviews import queue
    from greenroom.workspace import runs
    from greenroom.workspace.wording import counts

    workspace = session.workspace
    run = runs.get_run(workspace, name)
    if sample and (cases or everything):
        raise UsageError("a random sample cannot be picked by hand. Drop --case and --all.")
    queue.extend_sample(workspace, run, sample or 0)
    items = queue.iter_items(workspace, run, cases, everything)
    if answer is None and item is None:
        if session.as_json:
            session.answer({"run": run.id, "items": list(items)}, [])
        else:
            work_through(session, run, list(items))
        return
    ids = [item] if item else [found.id for found in items]
    if answer is None or len(ids) != 1:
        raise UsageError("give --answer with --item ID. `greenroom review --json` lists the ids.")
    made = queue.record_answer(workspace, run, ids[0], answer, note, replace)
    session.answer({"review": made, "runs": [run]}, [f"Recorded. Now {counts(run.summary)}."])


@command()
@click.argument("source", metavar="[FILE|RUN]", required=False)
@click.option("--model", metavar="SPEC", help="The judge to try on the file.")
def calibrate(session: Session, source: str | None, model: str | None) -> int:
    """Measure the judge against reviews, or against a file that people have labelled."""
    from greenroom.cli.reviews import calibration_report
    from greenroom.cli.watcher import Watcher
    from greenroom.isolation.loops import run_sync
    from greenroom.services.reviews.calibration import calibrate_from_file, calibration
    from greenroom.spec.run import Options

    workspace = session.workspace
    if source and Path(source).suffix:
        options = Options(model=model)
        watcher = Watcher(None, session.console.mask)
        found = run_sync(calibrate_from_file(workspace, Path(source), options, watcher))
    else:
        found = calibration(workspace, source)
    session.answer(found, calibration_report(found))
    return 3 if found.errors else 0


@command()
@click.argument("eval", required=False)
@click.option("--limit", type=click.IntRange(1), default=15, metavar="N", help="Runs of each [15].")
@release_option
def trend(session: Session, eval: str | None, limit: int) -> None:
    """Show how evals and their cases have fared, and what changed while the code did not."""
    from greenroom.cli.reviews import trend_report
    from greenroom.workspace.trends import trends

    found = trends(session.workspace, eval, limit)
    lines = [line for one in found for line in trend_report(one, detailed=bool(eval))]
    session.answer({"trends": found}, lines or ["No runs yet. Make one with: greenroom run"])
