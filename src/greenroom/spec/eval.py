"""What an eval file says. The descriptions here are the editor's help and the manual's."""

from typing import Annotated, Any, Literal, Self

from msgspec import UNSET, Meta, Struct, UnsetType

FORMAT_VERSION = 1

Share = Annotated[float, Meta(ge=0, le=1)]


def doc(text: str) -> Meta:
    return Meta(description=text)


class Spec(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Something that users write, so a misspelt key is refused."""


class Mock(Spec, kw_only=True):
    """One answer given in place of a tool or node."""

    returns: Annotated[Any, doc("The value to return.")] = UNSET
    raises: Annotated[str | None, doc("The error to raise: `TimeoutError: too slow`.")] = None
    simulate: Annotated[str | None, doc("Tells a model what result to invent.")] = None
    when: Annotated[dict[str, Any], doc("Answer only calls with these arguments.")] = {}
    always: Annotated[bool, doc("In a list, answer any number of calls, not just one.")] = False
    types: Annotated[
        dict[str, list[str]] | UnsetType,
        doc("Python types for paths in `returns`: `{date: [placed], decimal(2): [total]}`."),
    ] = UNSET

    def __post_init__(self: Self) -> None:
        if (self.returns is not UNSET) + (self.raises is not None) + bool(self.simulate) != 1:
            raise ValueError("a mock needs exactly one of 'returns', 'raises' and 'simulate'")


Mocks = Annotated[dict[str, Mock | list[Mock]], doc("Stand-ins for tools and nodes, by name.")]
AllowedTools = Annotated[
    list[str] | None,
    doc("The only tools that may be called. A call to any other is refused, and is an error."),
]


class Resume(Spec, kw_only=True):
    """An answer to an approval that is neither yes nor no."""

    resume: Annotated[Any, doc("The value of an `interrupt()`, or a deferred call's result.")]


Decision = Literal["approve", "reject"] | Resume
Approvals = Annotated[
    Literal["approve", "reject"] | dict[str, Decision] | None,
    doc("Answers when the agent pauses for approval: one for all, or by tool or node name."),
]


class ExpectedCall(Spec, kw_only=True):
    """A tool call that the target should make."""

    name: Annotated[str, doc("The tool's name.")]
    args: Annotated[dict[str, Any] | None, doc("Its arguments. Unchecked when left out.")] = None
    output: Annotated[Any, doc("Its result. Unchecked when left out.")] = UNSET


class Customer(Spec, kw_only=True):
    """Who talks to the agent in a simulation. The agent sees only what they say."""

    says: Annotated[str, doc("The opening message. A model writes it if absent.")] = ""
    persona: Annotated[str, doc("How they behave.")] = ""
    goal: Annotated[str, doc("What they want.")] = ""
    knows: Annotated[Any, doc("Facts that they tell only when asked.")] = {}
    script: Annotated[list[str], doc("Fixed messages, played with no model.")] = []

    def __post_init__(self: Self) -> None:
        if not all(line.strip() for line in self.script):
            raise ValueError("a message of the script is empty. Fill it in")


class Case(Spec, kw_only=True):
    """One test: a data point, with `inputs`, or a simulation, with a `customer`."""

    id: Annotated[str, doc("Names the case in the history. Made from its inputs if absent.")] = ""
    description: Annotated[str, doc("A note for people.")] = ""
    tags: Annotated[list[str], doc("Labels that `--tag` selects.")] = []
    todo: Annotated[str, doc("What the case still lacks. It is not played, and errors.")] = ""
    inputs: Annotated[Any, doc("The target's keyword arguments, or its only argument.")] = {}
    customer: Annotated[Customer | None, doc("Makes the case a simulation.")] = None
    history: Annotated[
        list[dict[str, Any]], doc("Earlier chat messages, from which a simulation goes on.")
    ] = []
    data: Annotated[dict[str, Any], doc("What the agent knows of the customer.")] = {}
    now: Annotated[Any, doc("The simulated time. UTC unless it says otherwise.")] = None
    max_turns: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None, doc("Messages from the customer, 8 unless set.")
    ] = None
    expected: Annotated[Any, doc("The right output.")] = UNSET
    tools: Annotated[list[ExpectedCall] | None, doc("The expected tool calls, in order.")] = None
    behavior: Annotated[str, doc("What the target should do, for the trajectory checks.")] = ""
    output: Annotated[Any, doc("A recorded output, in an eval with no target.")] = UNSET
    transcript: Annotated[list[dict[str, Any]] | None, doc("Recorded chat messages, likewise.")] = (
        None
    )
    mocks: Mocks = {}
    allowed_tools: AllowedTools = None
    approvals: Approvals = None
    checks: Annotated[list[Any], doc("Checks added to the eval's.")] = []


class CardUse(Spec, kw_only=True):
    """An eval's scorecard."""

    name: Annotated[str, doc("A file in `scorecards/`, without its suffix, or `quality`.")]
    gate: Annotated[bool, doc("Fail a result that misses the card's pass mark.")] = False


class Eval(Spec, kw_only=True):
    """Cases with one subject."""

    version: Annotated[int, doc("The file format's version.")] = FORMAT_VERSION
    name: Annotated[str, doc("A title for reports.")] = ""
    description: Annotated[str, doc("A note for people.")] = ""
    tags: Annotated[list[str], doc("Labels that `--tag` selects.")] = []
    target: Annotated[Any, doc("`module:attribute`, a URL, or a name from greenroom.yaml.")] = None
    node: Annotated[str | None, doc("Run this node alone.")] = None
    procedure: Annotated[str | None, doc("Test this procedure alone, as if triggered.")] = None
    scorecard: Annotated[str | CardUse | None, doc("Rates the quality of every result.")] = None
    fixture: Annotated[Any, doc("`module:function` that sets up state for every play.")] = None
    min_pass_rate: Annotated[Share, doc("The gate: the share of results that must pass.")] = 1
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None, doc("Seconds for each case, 120 unless set.")
    ] = None
    concurrency: Annotated[
        Annotated[int, Meta(ge=1)] | None, doc("Cases in flight, 10 unless set.")
    ] = None
    mocks: Mocks = {}
    allowed_tools: AllowedTools = None
    approvals: Approvals = None
    checks: Annotated[list[Any], doc("Checks for every case.")] = []
    lint_ignore: Annotated[list[str] | str, doc("Rules that `greenroom lint` leaves out.")] = []
    defaults: Annotated[dict[str, Any], doc("Fields for every case.")] = {}
    cases: Annotated[list[Any], doc("Cases, and `file:` entries that bring in more.")] = []
