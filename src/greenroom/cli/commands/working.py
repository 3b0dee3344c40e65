"""Commands for background runs and the workers that play them."""

import click

from greenroom.cli.base import command, run_argument
from greenroom.cli.session import Session


@command()
@click.option(
    "--concurrency", type=click.IntRange(1), metavar="CASES", help="In flight [10 for each run]."
)
@click.option("--errand", hidden=True)
def worker(session: Session, concurrency: int | None, errand: str | None) -> None:
    """Play background runs until Ctrl-C."""
    import logging
    import signal

    from greenroom.worker.job_process import JobProcess

    console, first = session.console, JobProcess()  # it loads while this process does

    from greenroom.worker.service import Service, log

    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    service = Service(session.workspace, concurrency, errand, first)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: service.closing.set())
    with service:
        if session.as_json:
            session.answer({"workers": [service.me]}, [])
        else:
            console.print([f"Worker {service.me.id} is ready. Ctrl-C hands its cases back."])
        service.serve()


@command()
def workers(session: Session) -> None:
    """List the workers that are alive."""
    from greenroom.cli.report import table
    from greenroom.workspace.background import list_workers

    found = list_workers(session.workspace)
    rows = [
        (w.id, w.host, str(w.pid), str(w.concurrency or ""), w.folder, "yes" if w.errand else "")
        for w in found
    ]
    header = ("Worker", "Host", "Process", "Concurrency", "Folder", "Temporary")
    none = ["No worker is running. `greenroom worker` starts one."]
    session.answer({"workers": found}, table([header, *rows]) if rows else none)


@command()
@run_argument
def watch(session: Session, name: str) -> int:
    """Wait for a run, or the `last` command's runs, then report and exit as `run` does."""
    import asyncio

    from greenroom.cli.watcher import Watcher
    from greenroom.services.runs.groups import list_group_runs
    from greenroom.workspace import background, runs

    workspace = session.workspace
    group = list_group_runs(workspace, name)
    is_interrupted = False
    for run in group:
        bar = Watcher(None, session.console.mask)
        try:
            bar.started(run)
            for done, passed in background.follow(workspace, run.id):
                bar.reached(done, passed)
        except KeyboardInterrupt:
            is_interrupted = True
            break
        finally:
            bar.finished(run)

    async def report(watcher: Watcher) -> None:
        for run in group:
            watcher.finished(runs.get_run(workspace, run.id))
        if is_interrupted:
            raise asyncio.CancelledError

    return session.watch(report)


@command("move-history")
def move_history(session: Session) -> None:
    """Copy the SQLite history, whole, to the PostgreSQL at GREENROOM_DATABASE_URL."""
    from greenroom.workspace import moving

    rows = moving.move_history(session.workspace)
    copied = ", ".join(f"{count:,} {table}" for table, count in rows.items() if count) or "nothing"
    session.answer({"rows": rows}, [f"Copied {copied}. The SQLite file is left as it was."])
