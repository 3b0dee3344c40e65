"""Measuring the judge against people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from greenroom.importers.labels import labelled_case
from greenroom.project.document import Document
from greenroom.project.sources import Source
from greenroom.runner.executor import Observer
from greenroom.runner.stored_reviews import remove_reviews
from greenroom.services.reviews.queue import iter_sample, needs_sampling
from greenroom.services.runs.execution import execute_unsaved_eval
from greenroom.spec.errors import Invalid, UsageError
from greenroom.spec.run import Options, Run
from greenroom.stats.agreement import Agreement, VerdictPair, compute_agreement
from greenroom.stats.rates import Interval, corrected
from greenroom.stats.tally import Tally
from greenroom.store.history import decode_result
from greenroom.store.reviews import ReviewRecord, list_reviews
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import get_run, results


class Correction(Struct):
    run: str
    eval: str
    sample: int  # the results drawn at random and wholly reviewed
    judged_rate: float
    pass_rate: float
    interval: Interval


class Calibration(Struct):
    judges: list[Agreement]
    corrected: list[Correction] = []
    errors: int = 0  # rows of a file on which the judge failed; they count as undecided


@operation("view")
def calibration(workspace: Workspace, name: str | None = None) -> Calibration:
    """Compare the judges with all reviews, or with those made in one run."""
    runs = [get_run(workspace, name)] if name else workspace.history.runs()
    records = [r for r in list_reviews(workspace.history) if not name or r.run == runs[0].id]
    verdicts = [
        (r.model, r.question, VerdictPair(r.judged, r.passed, r.judge_level, r.person_level))
        for r in _iter_latest(records)
        if r.model and r.passed is not None
    ]
    corrections = (_compute_correction(workspace, run) for run in runs if run.sample)
    return Calibration(_compute_agreements(verdicts), list(filter(None, corrections)))


async def calibrate_from_file(
    workspace: Workspace, path: Path, options: Options, observer: Observer | None = None
) -> Calibration:
    """Have the judge decide each row of a file that people have labelled. That is kept as a run."""
    project, labels = workspace.project, []
    cases: list[dict[str, Any]] = []
    for record, place in Source({"file": path.name}, path.parent, project.root, recorded=False):
        try:
            case, passed = labelled_case(record)
        except Invalid as error:
            raise UsageError(f"{place(())}: {error}") from None
        cases.append({"id": f"row-{len(cases) + 1}"} | case)
        labels.append(passed)
    file = project.load(path, Document(path.name, {"cases": cases, "min_pass_rate": 0}))
    file.id = f"{path.name} (calibration)"
    run = await execute_unsaved_eval(workspace, file, options, observer)
    verdicts = []
    for result, case, label in zip(results(workspace, run), cases, labels, strict=True):
        [check] = case["checks"]
        question = check if isinstance(check, str) else check["criterion"]
        judged = result.scores[0].passed if result.scores else None
        verdicts.append((run.models["judge"], question, VerdictPair(judged, label)))
    return Calibration(
        _compute_agreements(verdicts), errors=run.summary.errored + run.summary.skipped
    )


def _iter_latest(records: list[ReviewRecord]) -> Iterator[ReviewRecord]:
    """Yield the latest of `records` for each question and judge model."""
    seen: set[tuple[str, str | None]] = set()
    for record in reversed(records):
        digests = record.digests
        keys = {(key, record.model) for key in (digests.exact, *digests.fallback) if key}
        if seen.isdisjoint(keys):
            yield record
        seen |= keys


def _compute_agreements(verdicts: Iterable[tuple[str, str, VerdictPair]]) -> list[Agreement]:
    groups: dict[tuple[str, str | None], list[VerdictPair]] = defaultdict(list)
    for model, question, pair in verdicts:
        groups[model, None].append(pair)
        groups[model, question].append(pair)
    ordered = sorted(groups, key=lambda key: (key[0], key[1] or ""))
    return [compute_agreement(*key, groups[key]) for key in ordered]


def _compute_correction(workspace: Workspace, run: Run) -> Correction | None:
    sample = []
    for row in iter_sample(workspace, run):
        if row is None:
            sample.append((False, False))
            continue
        result = decode_result(row.body)
        if any(needs_sampling(entry) and not entry.review for entry in result.list_reviewable()):
            break  # what people skip may be the hard ones, so nothing after it is random
        unreviewed = remove_reviews(result, run.scorecard)
        sample.append((unreviewed.status == "passed", result.status == "passed"))
    if not sample:
        return None
    options = run.options
    tally = Tally(run.summary.total // len(options.takes), options.repeat, options.languages)
    for result in results(workspace, run):
        tally.add(remove_reviews(result, run.scorecard) if result.scores else result)
    judged = tally.summary()
    estimate = corrected(judged.pass_rate, judged.interval, sample)
    return Correction(run.id, run.eval, len(sample), judged.pass_rate, *estimate)
