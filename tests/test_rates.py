"""Intervals, held against SciPy, published figures and seeded simulations."""

import random
import re
from collections import Counter

import pytest
from scipy.stats import binomtest
from support import shared

from greenroom.stats.agreement import VerdictPair, compute_agreement
from greenroom.stats.rates import cases_needed, clustered, corrected, wilson

TRIALS = 1500


@pytest.mark.parametrize(("passed", "total"), [(0, 1), (8, 10), (10, 10), (45, 50), (3, 500)])
def test_wilson_is_scipys(passed, total):
    theirs = binomtest(passed, total).proportion_ci(method="wilson")
    assert wilson(passed / total, total) == pytest.approx(tuple(theirs))


def test_the_cases_needed_for_a_claim_are_just_enough():
    assert wilson(1, cases_needed(0.9) - 1)[0] < 0.9 <= wilson(1, cases_needed(0.9))[0]


def test_tau_benchs_rewards_give_its_published_pass_k(project):
    project.code(f"""
        import csv
        left = {{}}
        for row in csv.DictReader(open({str(shared("tau/rewards.csv"))!r})):
            left.setdefault(int(row["task_id"]), []).append(float(row["reward"]))
        def main(task): return left[task].pop()
    """)
    cases = [{"id": f"t{n}", "inputs": n, "expected": 1} for n in range(50)]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    summary = project.run(repeat=4).summary
    assert [round(value, 3) for value in summary.pass_k.values()] == [0.42, 0.273, 0.22, 0.2]
    assert len(summary.flaky) == 26
    width = lambda interval: interval[1] - interval[0]  # noqa: E731
    assert width(wilson(0.42, 200)) < width(summary.interval) < width(wilson(0.42, 50))


def coverage(trial):
    dice = random.Random(1)
    outcomes = (trial(dice, dice.uniform(0.02, 0.98)) for _ in range(TRIALS))
    return sum(low <= truth <= high for truth, (low, high) in outcomes) / TRIALS


@pytest.mark.parametrize("cases", [10, 50, 500])
@pytest.mark.parametrize(("plays", "likeness"), [(1, 1), (4, 0.2), (4, 2), (8, 50)])
def test_intervals_cover_the_truth(cases, plays, likeness):
    def trial(dice, truth):
        chances = (dice.betavariate(truth * likeness, (1 - truth) * likeness) for _ in range(cases))
        passes = Counter(sum(dice.random() < chance for _ in range(plays)) for chance in chances)
        return truth, clustered(passes, plays)

    assert coverage(trial) >= 0.93


@pytest.mark.parametrize("cases", [10, 50, 500])
@pytest.mark.parametrize("share", [0.2, 1])
def test_the_corrected_interval_covers_the_truth(cases, share):
    def trial(dice, truth):
        people = [dice.random() < truth for _ in range(cases)]
        pairs = [(dice.random() < (0.9 if person else 0.25), person) for person in people]
        rate = sum(judge for judge, _ in pairs) / cases
        return truth, corrected(rate, wilson(rate, cases), pairs[: int(cases * share)])[1]

    assert coverage(trial) >= 0.93


def test_kappa_has_its_textbook_value():
    pairs = {(True, True): 20, (True, False): 5, (False, True): 10, (False, False): 15}
    counts = Counter(pairs | {(None, False): 5})
    found = compute_agreement("m", None, [VerdictPair(*pair) for pair in counts.elements()])
    assert (found.agreement, found.kappa, found.false_pass_rate) == (0.7, 0.4, 0.2)


def test_a_small_all_green_eval_says_what_it_cannot_show(project):
    project.eval(checks=[{"contains": "a"}], cases=[{"output": "a"}] * 10)
    assert re.search("as low as 72%.* 35 for 90%", project.cli("run").stdout)
