"""What happened when a case was played."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import force_setattr


class BaseStep(Struct, tag_field="kind", omit_defaults=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Message(BaseStep, tag="message"):
    role: str
    content: str


class Call(BaseStep):
    name: str
    args: Any = UNSET  # a mapping, the raw text of broken JSON, or UNSET when not recorded
    output: Any = UNSET  # UNSET when it raised, never returned, or was not recorded
    error: str | None = None
    within: tuple[str, ...] = ()  # the enclosing calls, outermost first
    mocked: bool = False
    simulated: str | None = None  # the instruction from which a model invented the output
    # Each Python type that the output lost as JSON, with the child indexes that lead to its values.
    output_types: dict[str, list[tuple[int, ...]]] | UnsetType = UNSET


class ToolCall(Call, tag="tool"):
    pass


class NodeCall(Call, tag="node"):
    pass


class ProcedureCall(Call, tag="procedure"):
    pass


class Attribute(BaseStep, tag="attribute"):
    name: str
    value: Any


class Handoff(BaseStep, tag="handoff"):
    """To a team, a workflow, another agent of the same framework, or else to whoever is free."""

    team: str | None = None
    workflow: str | None = None
    agent: str | None = None

    def __str__(self) -> str:
        kinds = (("team", self.team), ("workflow", self.workflow), ("agent", self.agent))
        return next((f"the {kind} {name}" for kind, name in kinds if name), "a person")


class Usage(BaseStep, tag="model"):
    """One call to a model. What the provider did not report is None, not 0."""

    model: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    role: str | None = None  # where the call was not the target's own
    seconds: float | None = None
    list_price: bool = False  # the cost comes from a public price list
    unanswered: bool = False  # no readable reply came, so `model` is the one that was asked for
    cached_input_tokens: int | None = None  # the part of `input_tokens` read from a prompt cache
    cache_write_tokens: int | None = None  # the part of `input_tokens` written to a prompt cache


class Guardrail(BaseStep, tag="guardrail"):
    """A guardrail blocked a message or a tool call. One that let it through leaves no step."""

    name: str
    stage: Literal["input", "output", "tool"] | None = None
    is_inferred: bool = False  # a hook skipped the model or a tool, as a cache also does

    def __str__(self) -> str:
        subject = {"input": "the message", "output": "the reply", "tool": "a tool call"}
        return f"{self.name} blocked {subject.get(self.stage or '', 'the request')}"


class Approval(BaseStep, tag="approval"):
    """The agent paused to ask for approval. A call that then runs is a step of its own."""

    name: str
    args: Any = UNSET
    decision: Literal["approve", "reject", "resume"] | None = None  # None while unanswered

    def __str__(self) -> str:
        outcomes = {"approve": "approved", "reject": "rejected", "resume": "answered"}
        return f"{self.name} was {outcomes.get(self.decision or '', 'not answered')}"


class RaisedException(BaseStep, tag="exception"):
    """The target raised, in a case that has a `raises` check."""

    type_names: list[str]  # qualified: the exception's class, then its base classes
    message: str

    def __str__(self) -> str:
        class_name = self.type_names[0].rpartition(".")[2]
        return f"{class_name}: {self.message}" if self.message else class_name


class Unobserved(BaseStep, tag="unobserved"):
    """Something happened here that could not be read, so steps may be missing."""

    reason: str  # a clause that names the cause and, if there is one, the fix
    kinds: tuple[str, ...] = ()  # the kinds of step that may be missing; empty for every kind
    observed_names: tuple[str, ...] = ()  # the tools whose calls are all recorded nevertheless

    def __str__(self) -> str:
        return self.reason


Step = (
    Message
    | ToolCall
    | NodeCall
    | ProcedureCall
    | Attribute
    | Handoff
    | Usage
    | Guardrail
    | Approval
    | RaisedException
    | Unobserved
)
Ending = Literal["goal_met", "gave_up", "handed_off", "turn_limit", "script_ended"]
Outcome = Literal["answered", "unanswered", "handed_to_team", "handed_to_workflow"]


class Conversation(Struct):
    """How a simulation went. One that broke off has no ending and no outcome."""

    id: str
    turns: int = 0  # the customer's messages
    ended: Ending | None = None
    outcome: Outcome | None = None
    retries: list[str] = []  # what was wrong with each of the customer's turns that was redone


class _Sorted(frozenset[str]):
    """A set that every process writes in the same order, so that equal traces have equal bytes."""

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(super().__iter__()))


class Sight(Struct, frozen=True, omit_defaults=True):
    """What could be seen of a target. Without it, 'no calls' would not mean that none were made."""

    kinds: frozenset[str] = frozenset()  # the kinds of step that it reports
    names: dict[str, list[str]] | None = None  # by kind, where the full list is known
    incomplete: bool = False  # steps may be missing, as in a trace that lacks spans

    def __post_init__(self) -> None:
        if self.kinds:
            force_setattr(self, "kinds", _Sorted(self.kinds))


class Trace(Struct):
    """The steps in the order that they began, and the output."""

    output: Any = None
    steps: list[Step] = []
    state: Any = UNSET  # the fixture's final value
    latency: float | None = None
    sight: Sight = Sight()
    conversation: Conversation | None = None
    language: str | None = None  # that the customer was made to speak
    raw_output: Any = UNSET  # the message or envelope from which the output was taken

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def calls(self, kind: str = "tool", name: str | None = None) -> list[Call]:
        """Return the calls of one kind, or just those of one name."""
        return [
            step
            for step in self.steps
            if isinstance(step, Call) and step.kind == kind and name in (None, step.name)
        ]

    def said_by(self, role: str) -> list[str]:
        return [step.content for step in self if isinstance(step, Message) and step.role == role]

    @property
    def handoffs(self) -> list[Handoff]:
        return [step for step in self if isinstance(step, Handoff)]

    @property
    def external_handoffs(self) -> list[Handoff]:
        """The handoffs that leave the target, unlike transfers between its own agents."""
        return [step for step in self.handoffs if not step.agent]

    @property
    def guardrails(self) -> list[Guardrail]:
        return [step for step in self if isinstance(step, Guardrail)]

    @property
    def is_blocked(self) -> bool:
        """Whether a guardrail blocked something. An inferred one may be only a cache."""
        return any(not step.is_inferred for step in self.guardrails)

    @property
    def exception(self) -> RaisedException | None:
        return next((step for step in self if isinstance(step, RaisedException)), None)

    @property
    def unobserved(self) -> list[Unobserved]:
        return [step for step in self if isinstance(step, Unobserved)]

    @property
    def cost(self) -> float | None:
        """What the target's model calls cost, when it reported a cost for each."""
        costs = [step.cost for step in self.steps if isinstance(step, Usage)]
        known = [cost for cost in costs if cost is not None]
        return sum(known) if costs and len(known) == len(costs) else None
