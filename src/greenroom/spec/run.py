"""A run: what was asked for, and how it came out."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from greenroom.spec.eval import Spec
from greenroom.spec.gate import decide_gate
from greenroom.spec.scorecard import Card
from greenroom.spec.spending import Estimate, Spend
from greenroom.spec.trace import Sight

State = Literal["running", "complete", "stopped", "interrupted"]


class Options(Spec, kw_only=True):
    """How to run. What is None comes from the eval or the project."""

    tags: list[str] = []
    cases: list[str] = []
    repeat: Annotated[int, Meta(ge=1, le=10_000)] = 1
    languages: list[str] = []
    target: str | None = None
    model: str | None = None
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    cache: bool = True
    baseline: str | None = None  # a run, `last`, a release or an exported file
    budget: Annotated[float, Meta(ge=0)] | None = None  # dollars, for the whole command
    strict: bool = False  # a test runner's: unless all passes, the run is no release's baseline

    @property
    def takes(self) -> list[tuple[str | None, int]]:
        """The language and the repeat's number of each play of one case, in order."""
        numbers = range(1, self.repeat + 1)
        languages: list[str | None] = [*self.languages] or [None]
        return [(language, number) for language in languages for number in numbers]


class ClassSummary(Struct):
    name: str
    support: int
    precision: float | None  # None when the class was never given
    recall: float | None  # None when it was never expected


class Confusion(Struct):
    expected: str
    actual: str
    count: int


class CheckSummary(Struct):
    check: str
    total: int = 0
    scored: int = 0
    passed: int = 0
    mean: float | None = None  # of those scored
    classes: list[ClassSummary] = []
    confusions: list[Confusion] = []


class Conversations(Struct):
    outcomes: dict[str, int] = {}
    endings: dict[str, int] = {}
    turns: int = 0
    retries: int = 0  # the customer's turns that were redone


class Latency(Struct):
    """The target's seconds for a result."""

    mean: float
    median: float
    p95: float


class Summary(Struct):
    total: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    pending: int = 0
    skipped: int = 0
    pass_rate: float = 0.0
    interval: tuple[float, float] = (0.0, 1.0)
    pass_k: dict[str, float] = {}
    flaky: list[str] = []  # cases that both passed and failed among their repeats
    reviewed: int = 0  # scores that a person has decided
    checks: list[CheckSummary] = []
    latency: Latency | None = None
    usage: dict[str, Spend] = {}  # by role
    scorecard: CheckSummary | UnsetType = UNSET
    conversations: Conversations | UnsetType = UNSET
    languages: "dict[str, Summary] | UnsetType" = UNSET


class Digests(Struct):
    """Of what all of a run's cases share. Each result has two more, of its own case."""

    target: str = ""
    setup: str = ""  # the node or procedure, the fixture and the mocks
    checks: str = ""


class Baseline(Struct, kw_only=True):
    """How a run's cases stand against their earlier verdicts."""

    run: str  # the newest run that supplied a verdict
    runs: list[str] = []  # every run that supplied one, newest first
    compared: int = 0  # cases that both the run and the baseline have
    broken: list[str] = []
    unsettled: list[str] = []  # passed then, and might be broken for all that is known now
    flaky: list[str] = []  # flaky then, and not clearly worse now
    unguarded: list[str] = []  # had no verdict then
    fixed: list[str] = []
    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
    warnings: list[str] = []
    outdated: bool = False  # a review changed the run, and the baseline could not be read again

    @property
    def is_conclusive(self) -> bool:
        """Whether the run's current results were compared with at least one earlier verdict."""
        return self.compared > len(self.unguarded) and not self.outdated


class Basis(Struct, kw_only=True, omit_defaults=True):
    """What tells, beside the digests of its files, whether a run is stale."""

    since: int = 0  # when the files were looked at, in nanoseconds
    commit: str | None = None  # and what was checked out then
    meanings: dict[str, str] = {}  # of its eval, data and scorecard, without tags or comments
    agent: str = ""  # of the target's settings
    models: str = ""
    nearby: dict[str, str] = {}  # of the project's files that it was not seen to use
    surveyed: Literal["", "some", "all"] = ""  # how many of those `nearby` holds
    opaque: bool = False  # the agent ran in another process, so any Python may be its own
    listings: dict[str, list[str]] = {}  # the entries of each directory that the agent listed
    origins: dict[str, str] = {}  # of committed files that it read and wrote; see `file_lineage`
    variables: dict[str, str] = {}  # keyed digests of the variables in its settings


class Run(Struct, kw_only=True):
    id: str
    eval: str
    name: str = ""
    file: str | None = None  # None for an eval built in code
    release: str = "main"
    state: State = "running"
    stale: bool = False
    changed: list[str] = []  # the files that make it stale
    summary: Summary
    min_pass_rate: float = 1
    baseline: Baseline | None = None
    note: str | None = None  # why it stopped, or what was left out
    started: datetime
    finished: datetime | None = None
    author: str = ""
    commit: str | None = None
    target: str | None = None
    target_version: str | None = None
    node: str | None = None
    procedure: str | None = None
    scorecard: Card | None = None
    models: dict[str, str] = {}
    options: Options
    sample: int = 0  # how many of its results have been drawn at random for review
    estimate: Estimate | UnsetType = UNSET  # made as a paid run started
    rescored_from: str | None = None
    group: str | None = None  # the id that all runs started by one command share
    # Cases whose passes a resume discarded, or `forget` erased. A baseline still counts them.
    passed_before_resume: list[str] | UnsetType = UNSET
    erasures: int | UnsetType = UNSET  # how many times `forget` has changed it
    archived: bool | UnsetType = UNSET  # its release's name or its eval's id is no longer its own
    sight: Sight = Sight()
    digests: Digests = field(default_factory=Digests)
    files: dict[str, str] = {}  # digests of the files that the verdicts rest on
    basis: Basis = field(default_factory=Basis)

    @property
    def is_usual(self) -> bool:
        """Whether it was of all the eval's cases, on the eval's own target."""
        return not (self.options.cases or self.options.tags or self.options.target)

    @property
    def exit_status(self) -> int:
        """0 the gates are met; 1 one is missed; 3 evidence is missing; 130 interrupted."""
        return decide_gate([self]).exit_status

    @property
    def rate_status(self) -> int:
        """The exit status by `min_pass_rate` alone."""
        summary = self.summary
        if (summary.total - summary.failed) / summary.total < self.min_pass_rate:
            return 1
        if summary.skipped or not (summary.passed or summary.failed):
            return 3
        return 3 if summary.pass_rate < self.min_pass_rate else 0

    @property
    def ok(self) -> bool:
        """Whether the run is complete, is not stale, and met its gates."""
        return self.exit_status == 0
