"""Rules that find weak evals. Each is a pure function: no model, no file, and nothing is played."""

from collections.abc import Sequence

from greenroom.lint.base import RULES, Sample, Weakness
from greenroom.lint.criteria import compound_criteria
from greenroom.lint.edges import no_edge_cases
from greenroom.lint.emptiness import empty_passes
from greenroom.lint.variety import duplicates, few_cases, one_label
from greenroom.spec.eval import Eval

__all__ = ["RULES", "Sample", "Weakness", "weaknesses"]


def weaknesses(eval: Eval, samples: Sequence[Sample]) -> list[Weakness]:
    """Apply the rules that need only an eval's vetted cases, whether saved or just drafted."""
    return [
        *few_cases(samples),
        *duplicates(samples),
        *one_label(samples, eval.min_pass_rate),
        *no_edge_cases(samples, eval),
        *empty_passes(samples),
        *compound_criteria(samples),
    ]
