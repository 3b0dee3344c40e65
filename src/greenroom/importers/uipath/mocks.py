"""A data point's stand-ins: fixed answers, invented ones, and Flow's simulations."""

import builtins
from typing import Any

from greenroom.importers.uipath.notes import Notes
from greenroom.importers.uipath.records import Record
from greenroom.spec.values import as_text, leaves, quoted

Mock = dict[str, Any]

_ANYTHING = "Return a realistic result."


class Mocking:
    """`gaps` holds what is missing. A case with any must not be played: real tools would run."""

    def __init__(self, point: Record, notes: Notes) -> None:
        self.mocks: dict[str, Mock | list[Mock]] = {}
        self.gaps: list[str] = []
        self._notes = notes
        self._read_inputs(point)
        self._read_strategy(point.child("mockingStrategy"))
        if point.flag("simulateTools"):
            self._invent(point, point.text("simulationInstructions"))
        for simulation in point.children("simulations"):
            self._read_simulation(simulation)
        if self.mocks:
            notes.differ(
                "a mock needs a tool or node of its name in the target, such as a function marked "
                "@greenroom.tool, and calls to a mocked tool count in the tool checks."
            )

    def _read_inputs(self, point: Record) -> None:
        strategy = point.child("inputMockingStrategy")
        if strategy.data or point.flag("simulateInput"):
            prompt = strategy.text("prompt") or point.text("inputGenerationInstructions")
            self.gaps.append(f"Write the inputs, which UiPath had a model invent. {prompt}".strip())
            self._notes.leave_out(
                "inputs that a model generates. The case errors until you write them and remove "
                "its `todo`, which holds the prompt."
            )

    def _read_strategy(self, strategy: Record) -> None:
        behaviors = [*strategy.children("behaviors"), *strategy.children("config")]
        sort = strategy.text("type").lower()
        if sort == "mockito" or (behaviors and not sort):
            self._read_behaviors(behaviors)
        elif sort == "llm" or (strategy.has("toolsToSimulate") and not sort):
            self._invent(strategy, strategy.text("prompt"))
        elif strategy.data:
            self._lack("this case", f"the mockingStrategy '{sort}' is unknown")
            strategy.account_for()

    def _read_behaviors(self, behaviors: list[Record]) -> None:
        turns: dict[str, list[list[Mock]]] = {}
        for behavior in behaviors:
            name = behavior.need("function", str)
            arguments = behavior.child("arguments")
            places = enumerate(arguments.get("args", list, default=[]))
            when = {str(i): v for i, v in places} | arguments.get("kwargs", dict, default={})
            answers = [_answer(answer) for answer in behavior.children("then")]
            if code := _code_in([when, answers]):
                self._lack(name, f"it names code ({code}), which is never run")
            elif not answers:
                self._lack(name, "it has no answer")
            else:
                mocks = [({"when": when} if when else {}) | answer for answer in answers]
                turns.setdefault(name, []).append(mocks)
            if arguments.data:
                self._notes.differ("a mock also answers calls with more arguments than it lists.")
        for name, lists in turns.items():
            if len(lists) > 1:
                self._notes.differ("of two mocks that fit a call, the narrower or later answers.")
            lists = sorted(lists, key=lambda mocks: len(mocks[0].get("when", ())))[::-1]
            every = [m for *first, last in lists for m in (*first, last | {"always": True})]
            self.mocks[name] = every if len(every) > 1 else lists[0][0]

    def _invent(self, holder: Record, prompt: str) -> None:
        for tool in holder.children("toolsToSimulate", "name"):
            self._simulate(tool.need("name", str), prompt)
        if prompt and not holder.get("toolsToSimulate"):
            self._notes.leave_out(f"instructions that name no tool to simulate: {quoted(prompt)}.")

    def _simulate(self, name: str, prompt: str, schema: Any = None) -> None:
        shape = f"\nThe result fits this JSON Schema: {as_text(schema)}" if schema else ""
        self.mocks[name] = {"simulate": (prompt.strip() or _ANYTHING) + shape}
        self._notes.differ("simulated results come from Greenroom's judge model and own prompt.")

    def _read_simulation(self, simulation: Record) -> None:
        name = simulation.need("componentId", str)
        sort = simulation.text("simulationStrategy").lower()
        if name in self.mocks:
            self._notes.leave_out(f"an earlier mock of {name}, which a simulation replaces.")
        if sort == "llm":
            prompt = simulation.text("simulationInstruction")
            self._simulate(name, prompt, simulation.get("outputSchema"))
        elif sort not in ("static", ""):
            self._lack(name, f"the simulationStrategy '{sort}' is unknown")
        elif simulation.has("mockValue"):
            self.mocks[name] = {"returns": simulation.get("mockValue")}
        else:
            self._lack(name, "it has no mockValue")

    def _lack(self, name: str, why: str) -> None:
        self.gaps.append(f"Write the mock of {name}: in UiPath {why}.")
        self._notes.leave_out(
            f"the mock of {name}: {why}. So that no real call is made, the case errors until you "
            "write the mock and remove its `todo`."
        )


def _answer(answer: Record) -> Mock:
    sort, value = answer.text("type").lower() or "return", answer.get("value")
    if sort not in ("return", "raise"):
        raise answer.fault(f"expected return or raise, got '{sort}'.", "type")
    if sort == "return":
        return {"returns": value}
    value = _builtin_error(value) or value
    return {"raises": value if _code_in(value) else as_text(value)}


def _builtin_error(value: Any) -> str | None:
    """Spell one of Python's own exceptions as `raises` does."""
    if not isinstance(value, dict) or not value.keys() <= {"_target_", "_args_"}:
        return None
    name, args = str(value.get("_target_")).removeprefix("builtins."), value.get("_args_", [])
    cls = vars(builtins).get(name)
    if isinstance(cls, type) and issubclass(cls, Exception) and isinstance(args, list):
        return None if _code_in(args) else ": ".join([name, *map(as_text, args)])
    return None


def _code_in(value: Any) -> str | None:
    return next((quoted(leaf) for trail, leaf in leaves(value) if "_target_" in trail), None)
