"""What the supervisor knows about an eval that an executor has loaded."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from greenroom.project.evals import EvalFile
from greenroom.runner.plan import Plan
from greenroom.spec.fingerprints import compute_scorecard_digest
from greenroom.spec.run import Digests, Options
from greenroom.spec.scorecard import Card
from greenroom.spec.trace import Sight


class PlanRequest(NamedTuple):
    """The arguments of `Plan`. With `recorded_sight`, the target is not imported."""

    file: EvalFile
    options: Options
    recorded_sight: Sight | None = None


class PlanSummary(Struct, kw_only=True):
    """The parts of a `Plan` that hold no user objects. The first four lists are by case."""

    case_ids: list[str]
    input_digests: list[str]
    expectation_digests: list[str]
    is_simulation: list[bool]  # whether the case counts against the quota
    tags: set[str]
    notes: list[str]
    digests: Digests
    sight: Sight
    scorecard: Card | None
    timeout_seconds: float
    concurrency: int
    calls_target: bool
    loads_target: bool  # a recorded eval has a target that returns what its cases hold
    target_title: str | None
    target_version: str | None
    model_names: dict[str, str]  # by role
    source_meanings: dict[int, str]
    scorecard_digest: str  # of the card as loaded, which serialization does not preserve exactly
    scorecard_paths: list[Path]
    paths: list[Path]

    def has_same_trials(self, other: "PlanSummary") -> bool:
        """Return whether results of both plans can belong to one run."""
        return (
            self.case_ids == other.case_ids
            and self.input_digests == other.input_digests
            and self.expectation_digests == other.expectation_digests
            and self.digests == other.digests
            and self.model_names == other.model_names
            and self.target_version == other.target_version
        )


def summarize_plan(plan: Plan) -> PlanSummary:
    input_digests, expectation_digests, is_simulation = [], [], []
    for case, input_digest, expectation_digest in plan.cases:
        input_digests.append(input_digest)
        expectation_digests.append(expectation_digest)
        is_simulation.append(case.customer is not None and not case.todo)
    scorecard = plan.standard.scorecard
    return PlanSummary(
        case_ids=plan.case_ids,
        input_digests=input_digests,
        expectation_digests=expectation_digests,
        is_simulation=is_simulation,
        tags=plan.tags_seen,
        notes=plan.notes,
        digests=plan.digests,
        sight=plan.sight,
        scorecard=scorecard.card if scorecard else None,
        timeout_seconds=plan.timeout,
        concurrency=plan.concurrency,
        calls_target=bool(plan.subject and plan.reference),
        loads_target=plan.subject is not None,
        target_title=plan.title,
        target_version=plan.subject.version if plan.subject else None,
        model_names={role: model.name for role, model in plan.models.items()},
        source_meanings=plan.file.source_meanings,
        scorecard_digest=compute_scorecard_digest(scorecard.card) if scorecard else "",
        scorecard_paths=plan.standard.files,
        paths=plan.files(),
    )
