"""The tools, nodes and procedures of a Python target, decorated or from a framework."""

import inspect
from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from greenroom.project.code import is_inside
from greenroom.recording import Part, get_recorder
from greenroom.spec.config import TargetConfig
from greenroom.spec.errors import Invalid, MockError
from greenroom.spec.eval import Case, Eval
from greenroom.spec.trace import Sight, Unobserved
from greenroom.targets.base import OpenNames
from greenroom.targets.discovery import is_same, parts_among, reachable
from greenroom.targets.frameworks import (
    Framework,
    import_adapter,
    is_agent,
    list_imported_frameworks,
)
from greenroom.targets.frameworks.session import Session, current_session, run_in_session
from greenroom.targets.play import Play


class PartCatalog:
    def __init__(self, entry: Any, config: TargetConfig, root: Path) -> None:
        self.cache: dict[Any, Any] = {}  # for the adapters; it lasts as long as the target
        self.guarded_functions: set[CodeType] = set()
        self._adapters: dict[Framework, ModuleType] = {}
        self._adapter_errors: dict[Framework, str] = {}
        self._import_adapters()
        self.values = reachable(entry, root, self._list_children)
        if self._import_adapters():  # discovery imports what functions would import when called
            self.values = reachable(entry, root, self._list_children)
        self.framework_parts: list[tuple[Part, Any]] = [
            pair
            for adapter in self._adapters.values()
            for value in self.values
            for pair in adapter.list_parts(value)
        ]
        self.decorated_parts = [
            (part, value)
            for part, value in parts_among(self.values)
            if not any(o.kind == part.kind and is_same(o, part) for o, _ in self.framework_parts)
        ]
        names = [part[:2] for part, _ in (*self.framework_parts, *self.decorated_parts)]
        if isinstance(config.reports, dict):
            names += [
                (kind, name) for kind in config.reports for name in config.reports[kind] or ()
            ]
        self.mockable: Collection[str] = {name for _, name in names}
        self._confirmed_names = frozenset(self.mockable)
        if self._adapters and any(map(self._belongs_to_framework, self.values)):
            names += self._scan_sources(root, is_factory=not is_agent(entry))
        for adapter in self._adapters.values():
            if list_names := getattr(adapter, "list_unmockable_tool_names", None):
                names += [("tool", name) for value in self.values for name in list_names(value)]
        self.sight = _build_sight(names)

    def _import_adapters(self) -> list[Framework]:
        """Import the adapters of the frameworks that are new in this process, and return those."""
        new_frameworks = [
            framework
            for framework in list_imported_frameworks()
            if framework not in self._adapters and framework not in self._adapter_errors
        ]
        for framework in new_frameworks:
            try:
                self._adapters[framework] = import_adapter(framework)
            except Invalid as error:
                self._adapter_errors[framework] = str(error).rstrip(".")
        return new_frameworks

    def _list_children(self, value: Any) -> list[Any]:
        return [
            child for adapter in self._adapters.values() for child in adapter.list_children(value)
        ]

    def _belongs_to_framework(self, value: Any) -> bool:
        package = _get_module_name(value).partition(".")[0]
        return any(package in framework.packages for framework in self._adapters)

    def _scan_sources(self, root: Path, is_factory: bool) -> list[tuple[str, str]]:
        """Return the parts that the project's code builds, and widen `mockable` to match."""
        from greenroom.targets.frameworks.source_scan import scan_sources

        files = (vars(value).get("__file__") for value in self.values if type(value) is ModuleType)
        paths = {Path(file) for file in files if file and is_inside(file, str(root))}
        scanned = scan_sources(path for path in paths if path.suffix == ".py")
        module_names = {*scanned.imports, *map(_get_module_name, self.values)}
        uses_mcp = any("mcp" in name.lower() for name in module_names)
        # A tool that exists already is known by the name that the model sees.
        functions = (part.function for part, _ in self.framework_parts)
        registered = {getattr(function, "__name__", "") for function in functions}
        scanned.tools -= registered
        candidates = scanned.mentioned - registered if is_factory else ()
        known_names = {*self.mockable, *scanned.tools, *scanned.nodes}
        self.mockable = OpenNames(known_names, None if uses_mcp else candidates)
        return [*(("tool", n) for n in scanned.tools), *(("node", n) for n in scanned.nodes)]

    def guard_tools(self, definition: Eval | Case) -> None:
        """Intercept direct calls to the tools that `definition` mocks or does not allow."""
        allowed_names = definition.allowed_tools
        for part, _ in self.framework_parts:
            is_forbidden = allowed_names is not None and part.name not in allowed_names
            is_decorated = hasattr(part.function, "__greenroom__")  # its mock applies anyway
            if part.kind != "tool" or is_decorated:
                continue
            if is_forbidden or part.name in definition.mocks:
                from greenroom.targets.frameworks.direct_calls import guard_function

                guard_function(part.function, _refuse_direct_call)
                code = getattr(inspect.unwrap(part.function), "__code__", None)
                if code:
                    self.guarded_functions.add(code)

    async def observe(self, session: Session, awaitable: Awaitable[Any]) -> Any:
        """Await a call to the target, with the frameworks' agents recorded and mocked."""
        play = session.play
        self._import_adapters()  # another eval's target may have imported a framework since
        hooked_frameworks = set(self._adapters)
        if not hooked_frameworks:
            output = await awaitable
        else:
            play.expect_mocked_names(self.mockable, self._confirmed_names)
            output = await run_in_session(session, awaitable)
        for framework in list_imported_frameworks():
            # The agent frameworks import the MCP SDK lazily, and record its calls themselves.
            is_covered = framework.extra == "mcp" and bool(play.declared_names)
            if framework not in hooked_frameworks and not is_covered:
                self._record_unhooked(framework, play)
        return output

    def _record_unhooked(self, framework: Framework, play: Play) -> None:
        self._import_adapters()
        reason = self._adapter_errors.get(framework) or (
            f"{framework.extra} was first imported while the case ran, so its tools were not "
            "recorded. Import it at the top of the target's module"
        )
        decorated = tuple(part.name for part, _ in self.decorated_parts if part.kind == "tool")
        step = Unobserved(reason, ("tool",), decorated)
        if step not in play.trace.steps:
            play.trace.steps.append(step)


def _get_module_name(value: Any) -> str:
    """Return the module that `value` is, or that defines it or its class."""
    if type(value) is ModuleType:
        return value.__name__
    is_definition = issubclass(type(value), type) or type(value) is FunctionType
    return str((value if is_definition else type(value)).__module__)


def _build_sight(parts: Iterable[tuple[str, str]]) -> Sight:
    """Return what can be observed of Python code that has these parts, by kind and name."""
    names: dict[str, set[str]] = defaultdict(set)
    for kind, name in parts:
        names[kind].add(name)
    kinds = frozenset({*names, "handoff", "attribute", "guardrail"})
    return Sight(kinds, {kind: sorted(names[kind]) for kind in names})


def _refuse_direct_call(function: Any) -> None:
    """Raise MockError if every tool that `function` implements is mocked in the running case."""
    get_recorder(function.__name__)  # refuses a call outside any case
    if (session := current_session.get()) is None:
        return
    names = [
        part.name
        for part, _ in session.catalog.framework_parts
        if part.kind == "tool" and getattr(part.function, "__func__", part.function) is function
    ]
    if names and all(map(session.play.is_mocked, names)):
        error = MockError(
            f"the function of the mocked tool {names[0]} was called directly, where the mock "
            "cannot answer, so the call was refused. Mark the function with @greenroom.tool."
        )
        raise session.play.broken(error)
