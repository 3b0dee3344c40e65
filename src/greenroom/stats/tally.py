"""Adding results up as they come, without keeping them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import UNSET

from greenroom.spec.result import RATINGS, Result, Score
from greenroom.spec.run import CheckSummary, Conversations, Summary
from greenroom.spec.trace import Conversation
from greenroom.stats.labels import Pairs, class_summaries, commonest_confusions
from greenroom.stats.rates import Interval, clustered, pass_k
from greenroom.stats.spending import Spending

# With more distinct pairs than this, the values are answers, not labels.
_MOST_PAIRS = 5000
_LARGEST_K = 20


class _CheckTally:
    def __init__(self) -> None:
        self.total = self.scored = self.passed = 0
        self.sum = 0.0
        self.pairs: Pairs = Counter()

    def add(self, score: Score) -> None:
        self.total += 1
        passed, value = score.settled, score.value
        self.passed += passed is True
        if score.review and passed != score.passed:
            value = RATINGS.get(score.review.answer, bool(passed))
        if value is not None:
            self.scored += 1
            self.sum += value
        if score.classes and len(self.pairs) < _MOST_PAIRS:
            self.pairs[score.classes] += 1

    def summary(self, label: str) -> CheckSummary:
        mean = self.sum / self.scored if self.scored else None
        classes = class_summaries(self.pairs) if len(self.pairs) < _MOST_PAIRS else []
        confusions = commonest_confusions(self.pairs) if classes else []
        return CheckSummary(label, self.total, self.scored, self.passed, mean, classes, confusions)


class Tally:
    def __init__(self, cases: int, repeat: int, languages: Sequence[str] = ()) -> None:
        self._cases, self._repeat = cases, repeat
        self._languages = {language: Tally(cases, repeat) for language in languages}
        self._failed: set[tuple[str, object]] = set()
        self._reviewed = 0
        self._card: dict[str, _CheckTally] = defaultdict(_CheckTally)
        self._talks: Conversations | None = None
        self.spending = Spending()
        self._statuses: Counter[str] = Counter()
        self._passes: Counter[tuple[str, object]] = Counter()
        self._checks: dict[str, _CheckTally] = defaultdict(_CheckTally)

    def add(self, result: Result) -> None:
        self._statuses[result.status] += 1
        self.spending.add(result)
        if result.status == "passed":
            self._passes[result.case, result.language] += 1
        elif result.status == "failed" and self._repeat > 1:
            self._failed.add((result.case, result.language))
        for label in result.unscored or ():
            self._checks[label].total += 1
        for score in result.scores:
            self._checks[score.label].add(score)
            self._reviewed += score.review is not UNSET
        if result.scorecard:
            self._card[result.scorecard.label].add(result.scorecard)
        if result.conversation:
            self._add_conversation(result.conversation)
        if self._languages and result.language:
            self._languages[result.language].add(result)

    def _add_conversation(self, talk: Conversation) -> None:
        talks = self._talks = self._talks or Conversations()
        talks.turns += talk.turns
        talks.retries += len(talk.retries)
        for counts, key in ((talks.outcomes, talk.outcome), (talks.endings, talk.ended)):
            if key:
                counts[key] = counts.get(key, 0) + 1

    def _interval(self) -> Interval:
        """A case in another language is no more a new case than a repeat is."""
        passes: Counter[str] = Counter()
        for (case, _), count in self._passes.items():
            passes[case] += count
        by_passes = Counter(passes.values())
        by_passes[0] = self._cases - len(passes)
        return clustered(by_passes, self._repeat * len(self._languages))

    def summary(self) -> Summary:
        """Sum up. Whatever has no result yet counts as skipped: nothing leaves the total."""
        units = self._cases * (len(self._languages) or 1)
        total, counts = units * self._repeat, self._statuses
        rate = counts["passed"] / total
        by_passes = Counter(self._passes.values())
        by_passes[0] = units - len(self._passes)
        ks = sorted({*range(1, min(self._repeat, _LARGEST_K) + 1), self._repeat})
        return Summary(
            total=total,
            passed=counts["passed"],
            failed=counts["failed"],
            errored=counts["errored"],
            pending=counts["pending"],
            skipped=total - counts.total() + counts["skipped"],
            pass_rate=rate,
            interval=self._interval() if self._languages else clustered(by_passes, self._repeat),
            flaky=sorted({case for case, _ in self._failed & self._passes.keys()}),
            reviewed=self._reviewed,
            pass_k={str(k): pass_k(by_passes, self._repeat, k) for k in ks},
            checks=[check.summary(label) for label, check in self._checks.items()],
            latency=self.spending.latency(),
            usage=self.spending.usage(),
            scorecard=next((card.summary(label) for label, card in self._card.items()), UNSET),
            conversations=self._talks or UNSET,
            languages={name: tally.summary() for name, tally in self._languages.items()} or UNSET,
        )
