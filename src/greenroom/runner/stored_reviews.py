"""Apply stored reviews to the results that are identical to the reviewed ones."""

from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.spec.fingerprints import ReviewKeys, compute_review_keys, compute_trace_digest
from greenroom.spec.result import Result, ResultDigests, Review
from greenroom.spec.run import Run
from greenroom.spec.scorecard import Card
from greenroom.stats.quality import quality
from greenroom.store.history import History, decode_result
from greenroom.store.reviews import ReviewRecord, list_reviews

# A review after its position in the store, so that the greatest is the latest.
_OrderedReview = tuple[int, Review]


class ReviewIndex:
    """Finds the latest review of each score and scorecard rating in the results of `run`."""

    def __init__(
        self, history: History, run: Run, records: Iterable[ReviewRecord] | None = None
    ) -> None:
        """`records` are oldest first, and default to all that `history` holds."""
        self._secrets, self._run = history.secrets, run
        self._input_digests: set[str] = set()
        self._by_exact_key: dict[str, _OrderedReview] = {}
        self._by_fallback_key: dict[str, _OrderedReview] = {}
        self._without_exact_key: dict[str, _OrderedReview] = {}  # by fallback key
        for index, record in enumerate(list_reviews(history) if records is None else records):
            keys, ordered_review = record.digests, (index, record.review)
            self._input_digests.add(keys.played)
            by_fallback_key = dict.fromkeys(keys.fallback, ordered_review)
            self._by_fallback_key |= by_fallback_key
            if keys.exact:
                self._by_exact_key[keys.exact] = ordered_review
            else:
                self._without_exact_key |= by_fallback_key

    def has_input(self, input_digest: str) -> bool:
        """Return whether any review is of a case with this `input_digest`."""
        return input_digest in self._input_digests

    def apply(self, result: Result, input_digest: str, expectation_digest: str) -> bool:
        """Set the reviews of `result` and its status. Return whether that changed it.

        `input_digest` and `expectation_digest` are those of its case, as in its row.
        """
        if not self.has_input(input_digest) or result.unscored:
            return False
        entries = result.list_reviewable()
        is_changed = False
        for entry, keys in zip(
            entries, self.compute_keys(result, input_digest, expectation_digest), strict=False
        ):
            review = self.find_review(keys)
            if review and entry.review != review:
                entry.review, is_changed = review, True
        if is_changed:
            # The result will be written again, perhaps with more of it redacted.
            result.digests = result.digests or ResultDigests(compute_trace_digest(result))
            _update_status(result, self._run.scorecard)
        return is_changed

    def compute_keys(
        self, result: Result, input_digest: str, expectation_digest: str
    ) -> list[ReviewKeys]:
        """Return the keys of each of `result.list_reviewable()`."""
        redacted = decode_result(self._secrets.dump(result))
        return compute_review_keys(self._run, redacted, input_digest, expectation_digest)

    def find_review(self, keys: ReviewKeys) -> Review | None:
        """Return the latest match. Fallback keys count only where one side has no exact key."""
        by_fallback_key = self._without_exact_key if keys.exact else self._by_fallback_key
        matches = [by_fallback_key[key] for key in keys.fallback if key in by_fallback_key]
        if keys.exact in self._by_exact_key:
            matches.append(self._by_exact_key[keys.exact])
        return max(matches, key=lambda match: match[0])[1] if matches else None


def remove_reviews(result: Result, card: Card | None) -> Result:
    """Return a copy of `result` as the checks alone left it."""
    unreviewed = replace(result, scores=[replace(score, review=UNSET) for score in result.scores])
    if result.scorecard and result.scorecard.marks:
        marks = [replace(mark, review=UNSET) for mark in result.scorecard.marks]
        unreviewed.scorecard = replace(result.scorecard, marks=marks)
    if not unreviewed.unscored:
        _update_status(unreviewed, card)
    return unreviewed


def _update_status(result: Result, card: Card | None) -> None:
    if card and result.scorecard and result.scorecard.marks:
        rated = quality(card, result.scorecard.marks)
        result.scorecard = scorecard = replace(
            result.scorecard, value=rated.value, passed=rated.passed, reason=rated.reason
        )
        result.scores = [scorecard if s.check == "scorecard" else s for s in result.scores]
    result.conclude()
