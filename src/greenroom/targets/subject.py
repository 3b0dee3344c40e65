"""All that an eval tests: its target, with the fixture and the workflows that can take over."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from copy import deepcopy
from functools import partial
from typing import Any

from greenroom.isolation.timeouts import get_case_time
from greenroom.project.code import load
from greenroom.project.folder import CONFIG, Project
from greenroom.recording import recorder
from greenroom.spec.config import TargetConfig, target_config
from greenroom.spec.errors import Invalid, UsageError, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.trace import Sight
from greenroom.spec.values import snapshot
from greenroom.targets.base import Target
from greenroom.targets.catalog import PartCatalog
from greenroom.targets.frameworks import is_agent, open_agent
from greenroom.targets.mocks import MockTable
from greenroom.targets.play import Play
from greenroom.targets.python import PythonTarget
from greenroom.targets.recorded import RecordedTarget


class Subject:
    def __init__(self, reference: Any, eval: Eval, project: Project) -> None:
        self.version: str | None = None
        self.workflows: dict[str, Target] = {}
        self._eval, self._project = eval, project
        self.target: Target = RecordedTarget()
        if reference is not None:
            config = self._settings(reference)
            self.target, self.version = self._open(config, eval), config.version
        self.sight = self.target.sight
        try:
            self._fixture = eval.fixture and load(eval.fixture)
        except Invalid as error:
            raise error.under("fixture") from None

    def vet(self, case: Case) -> None:
        if case.customer and not self.workflows:
            self._open_workflows()
        self.target.vet(case)
        self.vet_mocks(case.mocks)

    def vet_mocks(self, mocks: MockTable) -> None:
        for name in mocks:
            targets = (self.target, *self.workflows.values())
            if name in (self._eval.node, self._eval.procedure):
                kind = "node" if self._eval.node else "procedure"
                raise Invalid(f"'{name}' is the {kind} under test. Remove its mock.", "mocks", name)
            if not any(name in target.mockable for target in targets):
                known = sorted({known for target in targets for known in target.mockable})
                fix = self.target.mock_advice or suggest(name, known)
                raise Invalid(
                    f"cannot mock '{name}': the target has no tool or node of that name that a "
                    f"mock can replace. {fix}",
                    "mocks",
                    name,
                )

    async def play(
        self, case: Case, play: Play, act: Callable[[Case, Play], Awaitable[Any]]
    ) -> Any:
        """Set the stage for one play, and return what `act` does on it."""
        recorder.set(play)
        with play.lane:
            if not self._fixture:
                return await _timed(act(case, play), play)
            # A fixture runs where the target does, as a SQLite connection needs.
            call = partial(play.run, blocks=self.target.blocks)
            async with _entered(self._fixture, case, call) as play.fixture:
                output = await _timed(act(case, play), play)
                play.trace.state = await call(partial(snapshot, play.fixture))
                play.over = True
                return output

    async def close(self) -> None:
        for target in (self.target, *self.workflows.values()):
            await target.close()

    def _settings(self, reference: Any) -> TargetConfig:
        named = self._project.config.targets
        if isinstance(reference, str) and reference in named:
            return self._expanded(named[reference])
        if isinstance(reference, str) and ":" not in reference:
            fix = f"Write module:function, a URL, or a name from {CONFIG}. "
            fix += suggest(reference, named)
            raise Invalid(f"unknown target '{reference}'. {fix}", "target")
        return target_config(reference)

    def _expanded(self, entry: str | TargetConfig) -> TargetConfig:
        return self._project.expand(target_config(entry))

    def _open(self, config: TargetConfig, eval: Eval) -> Target:
        if config.python is None:
            from greenroom.targets.remote import open_remote

            return open_remote(config, eval, self._project)
        try:
            entry = load(config.python, lambda found: callable(found) or is_agent(found))
        except Invalid as error:
            raise error.under("target") from None
        if is_agent(entry):
            return open_agent(entry, config, eval, self._project.root)
        catalog = PartCatalog(entry, config, self._project.root)
        return PythonTarget(entry, config.options, eval, catalog)

    def _open_workflows(self) -> None:
        for name, entry in self._project.config.workflows.items():
            try:
                is_named = isinstance(entry, str) and entry in self._project.config.targets
                config = self._settings(entry) if is_named else self._expanded(entry)
                self.workflows[name] = workflow = self._open(config, Eval())
            except Invalid as error:
                raise UsageError(f"{CONFIG}: the workflow '{name}': {error}") from None
            if not (self.target.hides_nothing and workflow.hides_nothing):
                self.sight = Sight(self.sight.kinds)
            self.sight = _combined(self.sight, workflow.sight, name)


def _combined(agent: Sight, workflow: Sight, name: str) -> Sight:
    """A workflow shows as a node. What either of the two would hide is still not seen."""
    if agent.names is None or workflow.names is None:
        return Sight(agent.kinds & workflow.kinds | {"node"} | agent.kinds & {"handoff"})
    kinds = {*agent.names, *workflow.names, "node"}
    names = {k: {*agent.names.get(k, ()), *workflow.names.get(k, ())} for k in kinds}
    names["node"].add(name)
    return Sight(agent.kinds | kinds, {kind: sorted(names[kind]) for kind in sorted(kinds)})


async def _timed(work: Awaitable[Any], play: Play) -> Any:
    started = get_case_time()
    output = await work
    play.trace.latency = round(get_case_time() - started, 6)
    return output


@asynccontextmanager
async def _entered(
    fixture: Any, case: Case, call: Callable[[Callable[[], Any]], Awaitable[Any]]
) -> AsyncIterator[Any]:
    """Enter a fixture: a function, a generator or a context manager, sync or async."""
    arguments = [deepcopy(case)] if inspect.signature(fixture).parameters else []
    if inspect.isgeneratorfunction(fixture):
        fixture = contextmanager(fixture)
    elif inspect.isasyncgenfunction(fixture):
        fixture = asynccontextmanager(fixture)
    made = await call(partial(fixture, *arguments))
    if isinstance(made, AbstractAsyncContextManager):
        enter, leave = made.__aenter__, made.__aexit__
    elif isinstance(made, AbstractContextManager):
        enter, leave = made.__enter__, made.__exit__
    else:
        yield made
        return
    state = await call(enter)
    try:
        yield state
    finally:
        # As in pytest, the code after the fixture's `yield` runs whatever the target raised.
        await call(partial(leave, None, None, None))
