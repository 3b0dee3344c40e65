"""The review queue: what awaits a person, random samples, and recording answers."""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Annotated

from msgspec import UNSET, Meta, Struct
from msgspec.structs import replace as replace_fields

from greenroom.runner.stored_reviews import ReviewIndex
from greenroom.services.reviews.synchronization import (
    synchronize_identical_results,
    synchronize_run,
)
from greenroom.spec.errors import UsageError
from greenroom.spec.fingerprints import ReviewKeys
from greenroom.spec.result import Mark, Result, Review, Score
from greenroom.spec.run import Run
from greenroom.spec.scorecard import Aspect
from greenroom.store.history import Stored, decode_result
from greenroom.store.reviews import ReviewRecord, edit_reviews, get_result_rows
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import get_run

_PAGE_SIZE = 200


class ReviewConflictError(UsageError):
    """An answer contradicts that of another person, whom it does not name."""


class Item(Struct, kw_only=True):
    """One question for a person."""

    id: str  # the result's position in its run, and the question's in the result, from 1
    case: str
    check: str
    question: str
    verdict: str | None  # the check's own answer
    reason: str
    answers: list[str]
    review: Review | None = None  # the answer that stands, if there is one
    result: Result


@operation("view")
def review_queue(
    workspace: Workspace,
    run: str,
    cases: tuple[str, ...] = (),
    everything: bool = False,
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50,
) -> list[Item]:
    """List what waits for a person in a run: its random sample first, then the undecided."""
    stored_run = get_run(workspace, run)
    # It may have been running when a review was made, or have been imported since.
    if not workspace.history.is_running(stored_run.id):
        synchronize_run(workspace, stored_run)
    return list(islice(iter_items(workspace, stored_run, cases, everything), limit))


@operation("propose")
def draw_sample(workspace: Workspace, run: str, size: Annotated[int, Meta(ge=1)]) -> Run:
    """Put some of a run's results, drawn at random, in the review queue."""
    stored_run = get_run(workspace, run)
    extend_sample(workspace, stored_run, size)
    return stored_run


@operation("propose")
def review_item(
    workspace: Workspace, run: str, item: str, answer: str, note: str = "", replace: str = ""
) -> Run:
    """Answer one item of the queue: pass, fail, agree, disagree or a rating.

    To overrule another person's answer, give that person's name as `replace`.
    """
    stored_run = get_run(workspace, run)
    record_answer(workspace, stored_run, item, answer, note, replace)
    return stored_run


def iter_items(
    workspace: Workspace, run: Run, cases: Sequence[str] = (), everything: bool = False
) -> Iterator[Item]:
    """Yield the unreviewed questions: the random sample's, then the undecided or `everything`.

    With `cases`, yield every question of those cases, so that an answer can be changed.
    """
    history = workspace.history
    index = ReviewIndex(history, run)
    if cases or everything:
        rows = history.results(run.id, cases=cases)
    else:
        # Those that decide a status come first. The rest count towards a check's or card's mean.
        decided_statuses = ("failed", "passed") if run.scorecard else ("failed",)
        rows = chain(
            history.results(run.id, ("pending", "errored")),
            history.results(run.id, decided_statuses),
        )
    sample = () if cases else filter(None, iter_sample(workspace, run))
    listed_keys = set()
    for row, is_sampled in chain(((r, True) for r in sample), ((r, False) for r in rows)):
        result = decode_result(row.body)
        index.apply(result, row.played, row.judged)
        all_keys = None
        for entry_index, entry in enumerate(result.list_reviewable()):
            is_due = needs_sampling(entry) if is_sampled else everything or entry.settled is None
            if not cases:
                if entry.review or not is_due:
                    continue
                all_keys = all_keys or index.compute_keys(result, row.played, row.judged)
                key = all_keys[entry_index].exact or all_keys[entry_index].fallback[0]
                if key in listed_keys:
                    continue
                listed_keys.add(key)
            yield _build_item(f"{row.position + 1}.{entry_index + 1}", run, result, entry)


def extend_sample(workspace: Workspace, run: Run, size: int) -> None:
    """Make the random sample of `run` hold at least `size` results."""
    _require_ended(run)
    synchronize_run(workspace, run)
    sample_size = min(size, run.summary.total)
    if sample_size > run.sample:
        run.sample = sample_size
        workspace.history.save(run)


def needs_sampling(entry: Score | Mark) -> bool:
    """Return whether a model decided `entry`, or nobody has. Code needs no second opinion."""
    return isinstance(entry, Mark) or bool(entry.basis) or entry.passed is None


def iter_sample(workspace: Workspace, run: Run) -> Iterator[Stored | None]:
    """Yield the rows of the random sample of `run`, and None for a result that was skipped.

    The order depends on the run's id alone, so nobody can choose it.
    """
    order = list(range(run.summary.total if run.sample else 0))
    random.Random(run.id).shuffle(order)
    positions = iter(order[: run.sample])
    while page := list(islice(positions, _PAGE_SIZE)):
        rows = get_result_rows(workspace.history, run.id, page)
        yield from map(rows.get, page)


def record_answer(
    workspace: Workspace,
    run: Run,
    item_id: str,
    answer: str,
    note: str = "",
    replaced_author: str = "",
) -> Review:
    """Store `answer`, and apply it to every identical result.

    `answer` is one of the item's `answers`, `agree` or `disagree`. Raises ReviewConflictError if
    it contradicts another person's, unless `replaced_author` is that person.
    """
    history = workspace.history
    row, result, entry_index = _find_entry(workspace, run, item_id)
    _require_ended(run)
    entry = result.list_reviewable()[entry_index]
    item = _build_item(item_id, run, result, entry)
    answer = _resolve_answer(item, answer)
    if answer == "Poor" and not note.strip():
        raise UsageError("a Poor rating needs its reason. Give a note.")
    author = workspace.author
    with edit_reviews(history) as records:
        index = ReviewIndex(history, run, records)
        keys = index.compute_keys(result, row.played, row.judged)[entry_index]
        entry.review = review = Review(answer, author, datetime.now(UTC), note)
        if current := index.find_review(keys) or item.review:
            review.earlier = _list_other_reviews(current, review, replaced_author) or UNSET
        records.append(_build_record(run, item, entry, review, keys))
    synchronize_identical_results(workspace, row.played, except_run_id=run.id)
    synchronize_run(workspace, run, is_outdated=True)
    return review


def _find_entry(workspace: Workspace, run: Run, item_id: str) -> tuple[Stored, Result, int]:
    """Return the row and result that `item_id` names, and the index of its question."""
    numbers = item_id.split(".")
    if len(numbers) == 2 and all(n.isdecimal() and len(n) < 10 for n in numbers):
        position, entry_index = (int(number) - 1 for number in numbers)
        if row := get_result_rows(workspace.history, run.id, [position]).get(position):
            result = decode_result(row.body)
            if 0 <= entry_index < len(result.list_reviewable()):
                return row, result, entry_index
    raise UsageError(f"run {run.id} has no item '{item_id}'. See `greenroom review --json`.")


def _list_other_reviews(current: Review, new: Review, replaced_author: str) -> list[Review]:
    """Return the latest answer of each person but the author of `new`, oldest first."""
    reviews = [*(current.earlier or ()), replace_fields(current, earlier=UNSET)]
    others = [review for review in reviews if review.author != new.author]
    overruled = [review.author for review in others if review.answer == current.answer]
    if (
        overruled
        and new.answer != current.answer
        and replaced_author not in (*overruled, current.author)
    ):
        name = overruled[-1]
        raise ReviewConflictError(
            f"{name} has already answered {current.answer}, so {new.answer} was not recorded. "
            f"To overrule that, use Review on the result's page, or pass --replace {name!r} "
            "(`replace` in the API)."
        )
    return others


def _build_record(
    run: Run, item: Item, entry: Score | Mark, review: Review, keys: ReviewKeys
) -> ReviewRecord:
    judge_level = person_level = None
    if isinstance(entry, Mark):
        criterion = _get_criterion(run, entry)
        is_by_model = entry.by == "model"
        judged, judge_level = criterion.classify_rating(entry.rating)
        passed, person_level = criterion.classify_rating(review.answer)
    else:
        is_by_model, judged, passed = bool(entry.basis), entry.passed, entry.settled
    return ReviewRecord(
        digests=keys,
        review=review,
        run=run.id,
        case=item.case,
        question=item.question,
        model=run.models.get("judge") if is_by_model else None,
        judged=judged,
        passed=passed,
        judge_level=judge_level,
        person_level=person_level,
    )


def _require_ended(run: Run) -> None:
    if run.state == "running":
        raise UsageError(f"run {run.id} is still running. Review it when it has ended.")


def _build_item(item_id: str, run: Run, result: Result, entry: Score | Mark) -> Item:
    if isinstance(entry, Mark):
        criterion = _get_criterion(run, entry)
        check, question = entry.name, criterion.question
        verdict, answers = entry.rating, criterion.answers
    else:
        check = entry.label
        question = "How good is the answer?" if entry.choices else f"Should {entry.label} pass?"
        if entry.question is not UNSET:
            question = entry.question
        verdict = {True: "pass", False: "fail", None: None}[entry.passed]
        answers = list(entry.choices or ("pass", "fail"))
    return Item(
        id=item_id,
        case=result.case,
        check=check,
        question=question,
        verdict=verdict,
        reason=entry.reason,
        answers=answers,
        review=entry.review or None,
        result=result,
    )


def _resolve_answer(item: Item, answer: str) -> str:
    """Return the one of `item.answers` that `answer` means."""
    meanings = {option.casefold(): option for option in item.answers}
    alternatives = [option for option in item.answers if option != item.verdict]
    if item.verdict:
        meanings.setdefault("agree", item.verdict)
    if item.verdict and len(alternatives) == 1:
        meanings.setdefault("disagree", alternatives[0])
    if answer.casefold() not in meanings:
        raise UsageError(f"'{answer}' does not answer this. Choose from: {', '.join(meanings)}.")
    return meanings[answer.casefold()]


def _get_criterion(run: Run, mark: Mark) -> Aspect:
    assert run.scorecard
    return next(criterion for criterion in run.scorecard.criteria if criterion.name == mark.name)
