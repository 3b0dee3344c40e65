"""What Python programs call."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from greenroom.isolation.loops import run_sync
from greenroom.models import Request, open_model
from greenroom.models.base import ask
from greenroom.recording import record_usage
from greenroom.services.runs.execution import prepare_and_execute
from greenroom.services.runs.preparation import prepare_runs
from greenroom.spec.convert import build
from greenroom.spec.eval import Eval
from greenroom.spec.result import Result
from greenroom.spec.run import Options, Run
from greenroom.spec.trace import Usage
from greenroom.workspace import runs
from greenroom.workspace.base import Workspace


class Report(Run, kw_only=True, dict=True):
    """A run, with its results a step away in the history."""

    project: Path

    @cached_property
    def results(self) -> list[Result]:
        return list(self.iter_results())

    def iter_results(self) -> Iterator[Result]:
        """Yield the results without holding them all in memory."""
        with Workspace(self.project) as workspace:
            yield from runs.results(workspace, self)


async def arun(
    *evals: str | Path | Eval, project: str | Path = ".", release: str | None = None, **options: Any
) -> list[Report]:
    """Run evals, given by id, by file or as objects, or else all of the project's.

    The options are `tags`, `cases`, `repeat`, `languages`, `target`, `model`, `concurrency`,
    `timeout`, `cache`, `baseline` and `budget`. A wrong file or option raises UsageError before
    any run. An eval file runs in a child process, and an `Eval` object in this one.
    """
    names = [eval if isinstance(eval, Eval) else str(eval) for eval in evals]
    if isinstance(baseline := options.get("baseline"), Run | Path):
        options["baseline"] = baseline.id if isinstance(baseline, Run) else str(baseline)
    with Workspace(project, release) as workspace:
        finished = await prepare_and_execute(
            prepare_runs(workspace, names, build(Options, options))
        )
    return [Report(**asdict(run), project=workspace.home.root) for run in finished]


def run(*evals: str | Path | Eval, project: str | Path = ".", **options: Any) -> list[Report]:
    """Do what `arun` does, from code that is not async. It works inside a running loop too."""
    return run_sync(arun(*evals, project=project, **options))


async def complete(
    prompt: str | list[dict[str, str]], model: str = "local", schema: dict[str, Any] | None = None
) -> Any:
    """Ask a model from inside a target, and record its usage. With a JSON `schema`, return JSON."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    opened = open_model(model)
    calls: list[Usage] = []
    try:
        reply = await ask(opened, Request(messages, schema), None, calls)
    finally:
        for call in calls:
            record_usage(
                call.model,
                call.input_tokens,
                call.output_tokens,
                call.cost,
                cached_input_tokens=call.cached_input_tokens,
                cache_write_tokens=call.cache_write_tokens,
            )
        await opened.close()
    return reply.json() if schema else reply.text
