"""The paired tests against SciPy, and how often they cry wolf."""

import random
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy import stats

from greenroom.spec.run import Options, Run, Summary
from greenroom.stats.changes import Side, compare
from greenroom.stats.paired import fisher_drop, mcnemar, sign_flip
from greenroom.stats.regressions import find_regressions, get_run_verdicts


@pytest.mark.parametrize(
    "flips", [(5, 0), (0, 6), (3, 3), (12, 4), (520, 470), (700, 600), (50_300, 49_700)]
)
def test_mcnemar_is_the_exact_binomial_test(flips):
    assert mcnemar(*flips) == pytest.approx(stats.binomtest(flips[0], sum(flips)).pvalue, rel=1e-8)


def test_sign_flips_are_the_exact_permutation_test():
    chance = random.Random(1)
    for _ in range(40):
        gains = [chance.randint(-3, 5) for _ in range(chance.randint(2, 10))]
        exact = stats.permutation_test((gains,), np.sum, permutation_type="samples").pvalue
        assert exact <= sign_flip(Counter(gains)) <= exact + 1e-9


def test_sign_flips_stay_exact_for_many_cases():
    gains = {1: 20_100, -1: 19_900, 3: 10_100, -3: 9_900}
    threes = np.arange(20_001)
    ones = stats.binom.cdf(19_900 + 3 * 9_900 - 3 * threes, 40_000, 0.5)
    exact = 2 * (stats.binom.pmf(threes, 20_000, 0.5) * ones).sum()
    assert exact <= sign_flip(gains) <= exact + 1e-9
    assert 0 < sign_flip({1: 5000, 2: 5000}) < 1e-9


def test_a_drop_is_fishers_exact_test():
    for passed, plays, now, plays_now in [
        (4, 5, 0, 5),
        (9, 10, 3, 7),
        (1, 2, 1, 1),
        (60, 99, 40, 80),
    ]:
        table = [[now, plays_now - now], [passed, plays - passed]]
        exact = stats.fisher_exact(table, alternative="less").pvalue
        assert fisher_drop(passed, plays, now, plays_now) == pytest.approx(exact)


def played(chance, rates, repeat, languages):
    """A run in which a case's languages always agree, which is the least that they can tell."""
    options = Options(repeat=repeat, languages=languages)
    run = Run(id="a", eval="e", summary=Summary(), started=datetime.now(UTC), options=options)
    letters = np.where(chance.random((len(rates), repeat)) < rates[:, None], "p", "f")
    plays = {n: "".join(row) * (len(languages) or 1) for n, row in enumerate(letters.tolist())}
    return Side(run, plays, {})


def share_called_different(cases, repeats, languages=(), gap=0.0, trials=1000):
    chance, called = np.random.default_rng(cases), 0
    for _ in range(trials):
        rates = chance.beta(4, 1, cases)
        a, b = (
            played(chance, r, n, list(languages))
            for r, n in zip((rates, rates - gap), repeats, strict=True)
        )
        called += compare(a, b)[1].verdict != "not enough evidence"
    return called / trials


@pytest.mark.parametrize("cases", [10, 50, 500])
@pytest.mark.parametrize("plays", [((1, 1),), ((5, 5),), ((1, 10),), ((2, 2), ("fr", "de"))])
def test_equal_agents_are_seldom_called_different(cases, plays):
    assert share_called_different(cases, *plays) <= 0.05


def test_each_language_is_held_to_its_own_past():
    def side(languages, plays):
        return played(np.random.default_rng(), np.ones(1), 1, languages)._replace(plays=plays)

    before = side(["en", "fr"], {"swapped": "pf", "same": "pf"})
    after = side(["de", "fr", "en"], {"swapped": "ppf", "same": "ffp"})
    verdicts = get_run_verdicts(before, after.run.options)
    found = find_regressions(verdicts, after, lambda: after.plays)
    assert (found.broken, found.flaky, found.compared) == (["swapped"], [], 2)


def test_a_real_gap_is_found():
    assert share_called_different(50, (5, 5), gap=0.2, trials=100) > 0.9
