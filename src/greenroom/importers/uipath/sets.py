"""One eval set as an eval."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from greenroom.importers.uipath.evaluators import Evaluator, read_evaluators
from greenroom.importers.uipath.notes import Notes
from greenroom.importers.uipath.points import read_point
from greenroom.importers.uipath.records import Record, is_current
from greenroom.importers.uipath.wording import shared_checks


class EvalSet(NamedTuple):
    id: str
    name: str
    cases: list[dict[str, Any]]  # each with all of its checks
    shared: list[Any]  # the checks that they all have
    evaluators: dict[str, str]  # the check that each became
    left_out: list[str]
    differences: list[str]


def read_set(path: Path) -> EvalSet:
    record, notes = Record.read(path), Notes()
    if not record.has("evaluations"):
        raise record.fault("this has no 'evaluations'. Name an eval set: a file in eval-sets/.")
    is_legacy = not is_current(record)
    if not (points := record.children("evaluations")):
        raise record.fault("the set has no data points.", "evaluations")
    notes.differ(
        "UiPath has no pass mark. Here a case passes when all of its checks do, most of them at a "
        "score of 1: set `threshold` or `min_pass_rate` to allow less. A crash is an error, not 0."
    )
    evaluators = read_evaluators(record, path, notes)
    kinds = Counter(_family(evaluator) for evaluator in evaluators)
    for evaluator in evaluators:
        evaluator.scores_all = is_legacy
        evaluator.label = {"name": evaluator.title} if kinds[_family(evaluator)] > 1 else {}
    if entry := record.text("selectedEntrypoint"):
        notes.leave_out(
            f"the selectedEntrypoint {entry}. The target must start there. If it is an agent's "
            "node, add `node:` with its name."
        )
    # Nothing marks a set as Flow's, but the Python package would refuse or ignore each of these.
    is_flow = (
        record.has("selectedEntrypoint")
        or any(evaluator.is_named_by_file for evaluator in evaluators)
        or any(p.has("simulations") or not p.has("evaluationCriterias") for p in points)
    )
    cases: dict[str, dict[str, Any]] = {}
    for point in points:
        if (id := str(point.need("id", str, int))) in cases:
            raise point.fault(f"the id '{id}' is used twice. Change one.", "id")
        cases[id] = {"id": id} | read_point(point, evaluators, is_flow, notes.on(case=id))
        point.account_for()
    names = [name for point in points if (name := point.text("name"))]
    if len(set(names)) < len(names):
        notes.differ("UiPath averages data points of one name into one. Here each counts.")
    for evaluator in evaluators:
        if evaluator.checks:
            notes.leave_keys_out(evaluator.unread(), "evaluators")
        elif evaluator.kind:
            notes.on(evaluator.title).leave_out("no data point is scored by it.")
    id, name = record.text("id") or path.stem, record.text("name")
    notes.leave_keys_out(record.unread(), "the set")
    became = {evaluator.title: ", ".join(sorted(evaluator.checks)) for evaluator in evaluators}
    listed = list(cases.values())
    return EvalSet(id, name, listed, shared_checks(listed), became, *notes.lines())


def _family(evaluator: Evaluator) -> str | None:
    """Checks of one kind carry their evaluators' names, so that reports tell them apart."""
    return "exact_match" if evaluator.kind == "classification" else evaluator.kind
