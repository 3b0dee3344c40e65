"""What became of each case between two runs.

The plays of a case are a text with a letter for each status. Few such texts differ, so each pair
is worked out once however many cases there are.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from greenroom.spec.comparison import Changes, Verdict
from greenroom.spec.run import Options, Run
from greenroom.stats.paired import LEVEL, sign_flip

_LETTERS = {"passed": "p", "failed": "f", "errored": "e", "pending": "w", "skipped": "s"}
_WANTING = {"e": "errored", "w": "pending", "s": "skipped"}


class Side(NamedTuple):
    """A run, as far as a comparison reads it."""

    run: Run
    plays: dict[str, str]  # by case, in the file's order
    digests: dict[str, str]  # of each case as written, where that is known
    # For a baseline that is `last` or a release: that name. `run` is then its newest run, and the
    # verdicts are read from the history once the gated run's cases are known.
    history_name: str | None = None

    @classmethod
    def of(cls, run: Run, case_ids: list[str], rows: Iterable[tuple[Any, ...]]) -> "Side":
        """Each row is a result's position, status, and digests `played` and `judged`."""
        takes = len(run.options.takes)
        letters, digests = ["s"] * (len(case_ids) * takes), {}
        for position, status, played, judged in rows:
            letters[position] = _LETTERS[status]
            if played:
                # A recorded answer is what is being tested, so a new one is no edit.
                digests[case_ids[position // takes]] = played.partition("/")[0] + judged
        text = "".join(letters)
        plays = {case: text[n * takes : (n + 1) * takes] for n, case in enumerate(case_ids)}
        return cls(run, plays, digests)


class Evidence(NamedTuple):
    paired: int
    difference: float | None
    p_value: float
    verdict: Verdict


def compare(a: Side, b: Side) -> tuple[Changes, Evidence]:
    """Sort the cases by what became of them, and test whether `b` is better or worse."""
    changes, spans = Changes(), pair_language_slices(a.run.options, b.run.options)
    # The test is exact only on equally many plays.
    repeat = min(a.run.options.repeat, b.run.options.repeat)

    @cache
    def change(before: str, after: str) -> tuple[str | None, int | None]:
        olds, news = zip(*((before[old], after[new]) for old, new in spans), strict=True)
        was, now = "".join(olds), "".join(news)
        for letter, name in _WANTING.items():
            if letter in was or letter in now:
                return name, None
        gain = sum(n[:repeat].count("p") for n in news) - sum(o[:repeat].count("p") for o in olds)
        if ("f" in was) != ("f" in now):
            return "fixed" if "f" in was else "broken", gain
        rise = now.count("p") * len(was) - was.count("p") * len(now)
        return "improved" if rise > 0 else "worsened" if rise < 0 else None, gain

    gains: Counter[int] = Counter()
    for case, before, after in _pairs(a, b, changes):
        name, gain = change(before, after)
        if name:
            getattr(changes, name).append(case)
        if gain is not None:
            gains[gain] += 1
    paired, total = gains.total(), sum(gain * cases for gain, cases in gains.items())
    p_value = sign_flip(gains)
    verdict: Verdict = "better" if total > 0 else "worse"
    difference = total / (paired * repeat * len(spans)) if paired else None
    return changes, Evidence(
        paired, difference, p_value, verdict if p_value <= LEVEL else "not enough evidence"
    )


def _pairs(a: Side, b: Side, others: Changes) -> Iterator[tuple[str, str, str]]:
    """Yield each case that is the same in both runs with its plays, and list the others."""
    others.removed = [case for case in a.plays if case not in b.plays]
    for case, after in b.plays.items():
        if (before := a.plays.get(case)) is None:
            others.added.append(case)
        elif (digest := a.digests.get(case)) and digest != b.digests.get(case, digest):
            others.edited.append(case)
        else:
            yield case, before, after


def get_language_slices(options: Options) -> dict[str, slice]:
    """Return the slice of a case's status letters for each language. "" is the eval's own."""
    return {
        language: slice(index * options.repeat, (index + 1) * options.repeat)
        for index, language in enumerate(options.languages or [""])
    }


def pair_language_slices(a: Options, b: Options) -> list[tuple[slice, slice]]:
    """Pair the slices of two runs by language, or in order if no language is shared."""
    olds, news = get_language_slices(a), get_language_slices(b)
    shared = [(span, news[language]) for language, span in olds.items() if language in news]
    return shared or list(zip(olds.values(), news.values(), strict=False))
