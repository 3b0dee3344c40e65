"""Whether a target that says and does nothing would pass."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET

from greenroom.checks.base import Check, Lacking
from greenroom.checks.reading import ValueCheck
from greenroom.checks.scorecard import Scorecard
from greenroom.lint.base import Sample, Weakness, some
from greenroom.spec.errors import GreenroomError
from greenroom.spec.eval import Case
from greenroom.spec.paths import parse_path
from greenroom.spec.result import Score
from greenroom.spec.trace import Sight, Trace, Usage
from greenroom.spec.values import is_blank

_ALL = Sight(frozenset({"tool", "node", "procedure", "handoff", "attribute", "guardrail"}))
_FREE = Usage("none", cost=0)


def empty_passes(samples: Sequence[Sample]) -> Iterator[Weakness]:
    if weak := [sample for sample in samples if passes_on_nothing(sample)]:
        ids = [sample.case.id for sample in weak]
        kinds = sorted({check.kind for sample in weak for check in _deciding(sample)})
        yield Weakness(
            "empty-passes",
            f"An empty answer with no calls passes the checks ({', '.join(kinds)}) of {some(ids)}.",
            "Add a check on what the answer must hold, such as `contains` or a `criterion`.",
            ids,
        )


def passes_on_nothing(sample: Sample) -> bool:
    """Score an empty trace. One check that forbids is sound, if another beside it demands."""
    case, checks = sample.case, _deciding(sample)
    # A judge is never asked about an empty answer, and a user's function might call a model.
    if not checks or any(check.uses_judge or check.kind == "python" for check in checks):
        return False
    if case.expected is not UNSET and is_blank(case.expected):
        return False  # nothing is the right answer
    traces = (Trace(output, [_FREE], latency=0, sight=_ALL) for output in _empties(case, checks))
    return any(all(_passes(check, case, trace) for check in checks) for trace in traces)


def _deciding(sample: Sample) -> list[Check]:
    return [check for check in sample.checks if not isinstance(check, Scorecard) or check.gate]


def _passes(check: Check, case: Case, trace: Trace) -> bool:
    try:
        score = check.score(case, trace)
    except (Lacking, GreenroomError):
        return False
    return isinstance(score, Score) and score.passed is True


def _empties(case: Case, checks: list[Check]) -> Iterator[Any]:
    """Yield an empty output of each shape that the checks look for."""
    yield ""
    if case.customer:
        return
    reading = [check for check in checks if isinstance(check, ValueCheck) and check.reads_output]
    if any(getattr(check, "schema", None) for check in reading):
        yield from ({}, [])
    # Where a check's field is missing it fails, so leave the field there but empty.
    if paths := [parse_path(path) for check in reading for path in check.paths()]:
        hollow: dict[Any, Any] = {}
        for *outer, last in sorted(filter(None, paths), key=len, reverse=True):
            inner = hollow
            for step in outer:
                inner = inner.setdefault(step, {})
            inner.setdefault(last, "")
        yield hollow
