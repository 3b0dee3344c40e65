"""Proposing new cases for an eval, with a model."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count as counter
from itertools import cycle, islice
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct

from greenroom.checks.expectations import is_expectation_read
from greenroom.drafting import topics
from greenroom.drafting.adviser import Adviser
from greenroom.drafting.cases import ANGLES, Angle, Writer, text_of
from greenroom.drafting.criteria import concerns
from greenroom.drafting.topics import Topic
from greenroom.lint import Sample
from greenroom.models.base import Json
from greenroom.project.evals import EvalFile
from greenroom.runner.standard import Standard
from greenroom.services.evals.draft_tools import restrict_tools
from greenroom.spec.errors import Invalid, ModelError, Unusable, UsageError, suggest
from greenroom.spec.eval import Case, Spec, doc
from greenroom.spec.trace import Sight
from greenroom.spec.values import as_text, plain
from greenroom.workspace.base import Workspace
from greenroom.workspace.browsing import list_traces
from greenroom.workspace.connections import describe_target
from greenroom.workspace.limits import validate_assistant_model
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import get_run, results

_MOST_MISSES = 3  # in a row. After that the model has run dry, or cannot do this
_CHECK_BY_EXPECTATION = {"expected": "exact_match", "behavior": "trajectory_similarity"}


class Material(Spec, kw_only=True):
    """What cases are drafted from. Several kinds may be given."""

    about: Annotated[str, doc("A description of what to test.")] = ""
    documents: Annotated[list[str], doc("The texts of help articles or policies.")] = []
    parts: Annotated[list[str], doc("The target's procedures or tools, or `all`.")] = []
    conversations: Annotated[bool, doc("Use the newest stored conversations.")] = False
    run: Annotated[str | None, doc("Vary this run's failed cases, keeping their checks.")] = None
    cases: Annotated[list[str], doc("Only these cases of that run.")] = []


class Drafts(Struct):
    cases: list[dict[str, Any]]
    concerns: list[str]  # about the criteria that the eval has already
    notes: list[str]


@operation("propose", changes=False)
def draft_cases(
    workspace: Workspace,
    material: Material,
    eval: str | None = None,
    count: Annotated[int, Meta(ge=1, le=100)] = 10,
    target: str | None = None,
    model: str | None = None,
) -> Drafts:
    """Draft new cases with a model, to suit an eval. Nothing is saved: pass them to `add_cases`."""
    project = workspace.project
    file = project.load(path) if eval and (path := project.path_for(eval)).is_file() else None
    known = [case for case, _ in file.cases()] if file else []
    validate_assistant_model(workspace)
    # A small model may need a second try at each case, and some more cases after that.
    writer = Writer(Adviser(project, model, 4 * count + 4), list(map(_opening, known)))
    target = file.eval.target if file else target or project.usual_target()
    if material.run:
        tasks = _variations(workspace, writer, material)
    else:
        tasks = _fresh(writer, _topics(workspace, material, target, count), known)
    drafts = Drafts([], concerns(_samples(workspace, file, known)) if file else [], [])
    misses, fault = 0, ""
    while len(drafts.cases) < count and misses < _MOST_MISSES:
        try:
            drafts.cases.append(next(tasks)())
            misses = 0
        except ModelError as error:
            misses, fault = misses + 1 if isinstance(error, Unusable) else _MOST_MISSES, str(error)
    if not drafts.cases:
        raise ModelError(f"nothing was drafted: {fault}")
    if file:
        _add_missing_checks(workspace, file, drafts.cases)
    if target:
        restrict_tools(workspace, file, target, drafts.cases)
    if len(drafts.cases) < count:
        drafts.notes.append(f"Only {len(drafts.cases)} of {count} were drafted: {fault}")
    drafts.notes.append(
        "A model wrote these. Read each one. A tool outside its `allowed_tools` is refused."
    )
    return drafts


def _add_missing_checks(workspace: Workspace, file: EvalFile, drafted_cases: list[Json]) -> None:
    """Give each drafted case a check for any expectation that its checks do not read."""
    standard = Standard(file, workspace.project.root, Sight())
    for fields in drafted_cases:
        try:
            checks = [check for check, _ in standard.checks_for(file.read_case(fields))]
        except Invalid:
            continue  # `add_cases` reports it
        for key, kind in _CHECK_BY_EXPECTATION.items():
            if key in fields and not is_expectation_read(key, checks, with_code=False):
                is_prose = isinstance(fields[key], str) and " " in fields[key].strip()
                check_kind = "semantic_similarity" if key == "expected" and is_prose else kind
                fields["checks"] = [*fields.get("checks", []), check_kind]


def _opening(case: Case) -> str:
    customer = case.customer
    return customer.says or text_of(customer.script) if customer else text_of(plain(case.inputs))


def _samples(workspace: Workspace, file: EvalFile, cases: list[Case]) -> Iterator[Sample]:
    standard = Standard(file, workspace.project.root, Sight(frozenset({"handoff"})))
    return (Sample(case, [check for check, _ in standard.checks_for(case)]) for case in cases)


def _topics(workspace: Workspace, material: Material, target: Any, count: int) -> list[Topic]:
    found = topics.from_description(material.about) if material.about.strip() else []
    found += topics.from_document("\n\n# \n\n".join(material.documents))
    if material.parts:
        if not target:
            raise UsageError("name the target whose procedures or tools are meant.")
        names = describe_target(workspace, target)
        kinds = {name: kind for kind in ("procedure", "tool") for name in names.get(kind, ())}
        for name in kinds if "all" in material.parts else material.parts:
            if name not in kinds:
                raise UsageError(f"the target has no part '{name}'. {suggest(name, kinds)}")
            found.append(topics.from_part(kinds[name], name))
    if material.conversations:
        found += topics.from_conversations(list_traces(workspace, limit=count))
    if not found:
        raise UsageError(
            "there is nothing to draft from. Give a description, a document, parts of the target, "
            "stored conversations or a run."
        )
    return found


def _pairings(size: int, angles: list[Angle]) -> Iterator[tuple[int, Angle]]:
    """Go through the topics and the angles together, so that a topic comes back with a new one."""
    for lap in counter():
        for index in range(size):
            yield index, angles[(index + lap) % len(angles)]


def _fresh(writer: Writer, found: list[Topic], known: list[Case]) -> Iterator[Callable[[], Json]]:
    pairs = ((found[index], angle) for index, angle in _pairings(len(found), list(ANGLES)))
    if not known or any(case.customer for case in known):
        facts = next((c.customer.knows for c in known if c.customer and c.customer.knows), None)
        return (partial(writer.simulation, *pair, plain(facts)) for pair in pairs)
    tally = Counter(as_text(plain(case.expected)) for case in known if case.expected is not UNSET)
    is_label = 0 < 2 * len(tally) <= tally.total()
    by_answer = {as_text(_example(case).get("expected")): _example(case) for case in known}
    return (
        partial(writer.data_point, *pair, example, is_label and "expected" in example)
        for pair, example in zip(pairs, cycle(islice(by_answer.values(), 100)), strict=False)
    )


def _example(case: Case) -> Json:
    """Return the fields that an eval's checks may read, which a draft must fill in too."""
    given = {"inputs": case.inputs, "expected": case.expected, "behavior": case.behavior or UNSET}
    return {key: plain(value) for key, value in given.items() if value is not UNSET}


def _variations(
    workspace: Workspace, writer: Writer, material: Material
) -> Iterator[Callable[[], Json]]:
    run = get_run(workspace, material.run or "")
    failed = {result.case for result in results(workspace, run, ["failed"], material.cases)}
    file = workspace.project.load(workspace.project.path_for(run.eval))
    cases = [_written(file, case, index) for case, index in file.entries() if case.id in failed]
    if not cases:
        raise UsageError(f"run {run.id} has no failed case that {run.eval} still holds.")
    angles = [angle for angle in ANGLES if angle.keeps_meaning]
    return (
        partial(writer.variation, cases[i], angle) for i, angle in _pairings(len(cases), angles)
    )


def _written(file: EvalFile, case: Case, index: int) -> Json:
    fields = _example(case) if index in file.sources else plain(file.eval.cases[index])
    given = {"customer": plain(case.customer)} if case.customer else {"inputs": plain(case.inputs)}
    return fields | given | {"id": case.id}
