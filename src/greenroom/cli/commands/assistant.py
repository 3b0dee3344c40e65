"""Commands that use the assistant's model, and the MCP server."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.base import command, release_option, run_argument
from greenroom.cli.session import Session
from greenroom.spec.errors import GreenroomError, UsageError

if TYPE_CHECKING:
    from greenroom.assistant.turns import Turn
    from greenroom.workspace.base import Workspace

_model = click.option("--model", metavar="SPEC", help="In place of the assistant's model.")
_TEXT_SUFFIXES = (".md", ".txt", ".rst", ".markdown")


@command()
@click.argument("about", required=False, default="", metavar="[DESCRIPTION]")
@click.option(
    "--from",
    "paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A policy or a help article, as text or Markdown, or a folder of them.",
)
@click.option("--part", "parts", multiple=True, help="A procedure or tool of the target, or `all`.")
@click.option("--conversations", is_flag=True, help="From the newest stored conversations.")
@click.option("--run", metavar="RUN", help="Vary this run's failed cases.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case of that run.")
@click.option("--into", metavar="EVAL", help="Add them to this eval. Otherwise they are printed.")
@click.option("--preview", is_flag=True, help="Suit them to that eval, but only print them.")
@click.option("--count", type=click.IntRange(1, 100), default=10, metavar="N", help="[10]")
@click.option("--target", help="The agent, for a new eval.")
@_model
@release_option
def draft(
    session: Session, paths: tuple[Path, ...], into: str | None, preview: bool, **given: Any
) -> None:
    """Have a model propose cases, and point out unclear criteria."""
    from greenroom.project.dumping import to_yaml
    from greenroom.spec.values import plain
    from greenroom.workspace import authoring, drafts
    from greenroom.workspace.wording import line_of

    count, target, model = (given.pop(name) for name in ("count", "target", "model"))
    material = drafts.Material(documents=list(_texts(paths)), **given)
    workspace = session.workspace
    done = drafts.draft_cases(workspace, material, into, count, target, model)
    lines, report = to_yaml({"cases": done.cases}).splitlines(), plain(done)
    if into and not preview:
        added = authoring.add_cases(workspace, into, done.cases, target)
        lines += ["", f"# Added {len(added.added)} cases to {line_of(added.file)}."]
        done.notes += added.notes
        report |= {"eval": added.eval, "added": added.added, "notes": done.notes}
    remarks = (f"# {line_of(remark)}" for remark in (*done.notes, *done.concerns))
    session.answer(report, [*lines, *remarks])


def _texts(paths: tuple[Path, ...]) -> Iterator[str]:
    from greenroom.project.document import open_text

    for path in paths:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        if not (texts := [file for file in files if file.suffix.lower() in _TEXT_SUFFIXES]):
            raise UsageError(
                f"{path} holds no text. Save it as one of {', '.join(_TEXT_SUFFIXES)}."
            )
        for file in texts:
            with open_text(file, str(file)) as stream:
                yield stream.read()


@command()
@run_argument
@_model
@click.option("--no-model", is_flag=True, help="Only group them, with no model's advice.")
def explain(session: Session, name: str, model: str | None, no_model: bool) -> None:
    """Group a run's failures by cause, and say what changed since the last good run."""
    from greenroom.workspace.explaining import explain_run, explanation_lines

    told = explain_run(session.workspace, name, not no_model, model)
    session.answer(told, explanation_lines(told))


@command()
@click.argument("words", nargs=-1, metavar="[REQUEST]")
@_model
@release_option
def ask(session: Session, words: tuple[str, ...], model: str | None) -> int:
    """Say what you want in words. Each change is shown, and waits for your yes.

    With no REQUEST, it reads one after another.
    """
    from greenroom.assistant.understanding import understand

    workspace = session.workspace
    turns: list[Turn] = []
    subject: list[str] = []
    for request in [" ".join(words)] if words else iter(lambda: _typed("> "), ""):
        try:
            turns += _converse(session, understand(workspace, request, model, subject))
        except GreenroomError as error:
            if words:
                raise
            session.console.complain(str(error))
    session.answer({"turns": turns}, [])
    return 3 if any(turn.fault for turn in turns) else 0


def _converse(session: Session, steps: list[Any]) -> "Iterator[Turn]":
    from greenroom.assistant.turns import begin, proceed
    from greenroom.spec.controls import visible
    from greenroom.workspace.background import follow

    def say(*lines: str) -> None:
        shown = [visible(session.console.mask(line)) for line in lines]
        if session.as_json:
            click.echo("\n".join(shown), err=True)
        else:
            session.console.print(shown)

    workspace = session.workspace
    workspace.served = True  # an edit of the agent between two steps must not go unseen
    turn = begin(workspace, steps)
    while True:
        yield turn
        say(*turn.lines)
        if turn.fault:
            session.console.complain(turn.fault)
        if not turn.steps:
            return
        if turn.proposal:
            say("", turn.proposal.title, *turn.proposal.detail.splitlines())
            if _typed("Approve? [y/N] ").lower() not in ("y", "yes"):
                say("Rejected. Nothing was changed.")
                return
        else:
            say(f"Waiting for run {turn.waits_for} to end.")
            list(follow(workspace, turn.waits_for or ""))
        turn = proceed(workspace, turn.steps, approved=bool(turn.proposal))


def _typed(prompt: str) -> str:
    click.echo(prompt, nl=not sys.stdin.isatty(), err=True)
    return sys.stdin.readline().strip()


@command()
def mcp(session: Session) -> None:
    """Serve the Model Context Protocol over stdio. GREENROOM_TOKEN limits it to a user's role."""
    from greenroom.spec.extras import require_extra

    require_extra("server", "mcp", "mcp")
    from greenroom.assistant.mcp import serve_stdio
    from greenroom.spec.errors import Forbidden
    from greenroom.spec.people import OWNER
    from greenroom.workspace.base import Workspace
    from greenroom.workspace.team import accounts

    token = os.environ.pop("GREENROOM_TOKEN", None)  # the agent under test has no need of it

    def enter() -> "Workspace":
        if not (caller := OWNER if token is None else accounts(home).holder(token)):
            raise Forbidden("GREENROOM_TOKEN is not a valid token.")
        home.refresh()
        return home.view(home.release, caller)

    with Workspace(session.folder, served=True) as home:
        serve_stdio(enter)
