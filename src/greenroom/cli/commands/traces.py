"""Commands that make, list, score and capture traces."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.base import command, release_option
from greenroom.cli.commands.authoring import report_addition
from greenroom.cli.session import Session
from greenroom.spec.errors import Invalid, UsageError

if TYPE_CHECKING:
    from greenroom.workspace.traces import Stored

_source = click.option(
    "--source", type=click.Choice(["try", "record", "otlp", "conversation"]), help="Only these."
)
_model = click.option(
    "--model", metavar="SPEC", help="local, openai:NAME, openai-responses:NAME or anthropic:NAME."
)
_SHOWN_AFTER_AN_IMPORT = 10


@command("try")
@click.argument("eval")
@click.option("--inputs", metavar="JSON", help="The inputs of a data point.")
@click.option("--says", multiple=True, metavar="TEXT", help="Or a customer's message. Repeatable.")
@click.option("--target", metavar="TARGET", help="Try this in place of the eval's own.")
@click.option("--timeout", type=float, metavar="SECONDS", help="[120]")
@_model
@release_option
def try_once(
    session: Session, eval: str, inputs: str | None, says: tuple[str, ...], **given: Any
) -> int:
    """Make a debug run of an eval's subject, with its mocks, and keep the trace."""
    from greenroom.cli.traces import trace_report
    from greenroom.isolation.loops import run_sync
    from greenroom.project.document import parse_json
    from greenroom.services.traces import ad_hoc_runs
    from greenroom.spec.convert import build
    from greenroom.spec.run import Options
    from greenroom.spec.values import dump

    case: dict[str, Any] = {"customer": {"script": list(says)}} if says else {}
    try:
        case |= {} if inputs is None else {"inputs": parse_json(inputs)}
    except (ValueError, Invalid) as error:
        raise UsageError(f"""--inputs is not JSON such as '{{"email": "Hi"}}': {error}""") from None
    recording = run_sync(ad_hoc_runs.try_once(session.workspace, eval, case, build(Options, given)))
    _answer(session, [dump(recording)], trace_report(recording))
    return 1 if recording.error else 0


@command("traces")
@click.argument("name", metavar="[TRACE]", required=False)
@_source
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
def list_traces(session: Session, name: str | None, source: str | None, limit: int | None) -> None:
    """List the stored traces, newest first, or show one."""
    from greenroom.cli.traces import trace_report, traces_table
    from greenroom.spec.values import dump
    from greenroom.workspace import traces

    if name:
        recording = traces.get_trace(session.workspace, name)
        _answer(session, [dump(recording)], trace_report(recording))
    else:
        bodies = traces.trace_bodies(session.workspace, source, limit)
        _answer(session, bodies, traces_table(map(traces.decode_recording, bodies)))


@command()
@click.argument("eval")
@click.argument("names", nargs=-1, metavar="[TRACE]...")
@_source
@_model
@release_option
def score(
    session: Session, eval: str, names: tuple[str, ...], source: str | None, model: str | None
) -> int:
    """Apply an eval's checks to stored traces, or to all of them."""
    from greenroom.services.traces.ad_hoc_runs import score_traces
    from greenroom.spec.run import Options

    workspace, options = session.workspace, Options(model=model)
    return session.watch(lambda w: score_traces(workspace, eval, names, source, options, w))


@command()
@click.argument("name", metavar="TRACE")
@click.option("--into", required=True, metavar="EVAL", help="The eval to add to, or to make.")
@click.option("--node", metavar="NAME", help="Capture this node's call alone.")
@click.option("--id", metavar="ID", help="The new case's id.")
@click.option("--target", metavar="TARGET", help="The target, for a new eval.")
@click.option("--mask/--no-mask", default=True, help="Replace addresses, numbers and keys.")
@release_option
def capture(session: Session, name: str, **given: Any) -> None:
    """Turn a stored trace into a case. TRACE is an id, the start of one, or `last`."""
    from greenroom.workspace import capturing

    report_addition(session, capturing.capture(session.workspace, name, **given))


def report_stored(session: Session, stored: "Stored", notes: Iterable[str] = ()) -> None:
    from greenroom.cli.traces import traces_table
    from greenroom.workspace.traces import decode_recording

    shown = stored.bodies[:_SHOWN_AFTER_AN_IMPORT]
    known = len(stored.bodies) - stored.added - stored.replaced
    counts = f"Traces: {stored.added:,} new, {stored.replaced:,} updated, {known:,} known already."
    _answer(session, stored.bodies, [*traces_table(map(decode_recording, shown)), *notes, counts])


def _answer(session: Session, bodies: Iterable[bytes], lines: Iterable[str]) -> None:
    def pieces() -> Iterator[bytes]:
        yield b'{"traces":['
        for index, body in enumerate(bodies):
            yield b",\n" + body if index else body
        yield b"]}\n"

    if session.as_json:
        session.console.write(pieces())
    else:
        session.console.print(lines)
