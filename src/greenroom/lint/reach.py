"""Which of a target's nodes, tools and procedures the cases get to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from greenroom.checks.base import Check
from greenroom.checks.events import Procedure
from greenroom.checks.judged import Grounded
from greenroom.checks.reading import ValueCheck
from greenroom.checks.tools import CallsCheck, ToolCheck, ToolCount, allows
from greenroom.lint.base import Rule, Sample, Weakness, some
from greenroom.spec.eval import Eval
from greenroom.spec.paths import parse_path
from greenroom.spec.trace import Call, Sight, Step

_RULES: dict[str, Rule] = {
    "node": "unreached-node",
    "tool": "unreached-tool",
    "procedure": "unreached-procedure",
}


class Part(NamedTuple):
    kind: str
    name: str


def parts_of(sight: Sight) -> set[Part]:
    return {Part(kind, name) for kind in _RULES for name in (sight.names or {}).get(kind, ())}


def parts_called(steps: Iterable[Step]) -> set[Part]:
    return {Part(step.kind, step.name) for step in steps if isinstance(step, Call)}


def parts_expected(samples: Iterable[Sample], eval: Eval) -> set[Part]:
    """Return the parts that some case means to reach. To forbid a call is not to reach it."""
    pinned = {Part("node", eval.node or ""), Part("procedure", eval.procedure or "")}
    return {part for part in pinned.union(*map(_expected, samples)) if part.name}


def kinds_unsaid(samples: Sequence[Sample], eval: Eval) -> set[str]:
    """Return the kinds of part that these cases may reach without saying so. Only a run shows."""

    def all_have(kind: type[Check]) -> bool:
        return all(any(isinstance(check, kind) for check in checks) for _, checks in samples)

    said = {
        "node": eval.node or eval.procedure,
        "tool": all_have(ToolCheck),
        "procedure": eval.procedure or all_have(Procedure),
    }
    return {kind for kind in said if not said[kind]}


def unreached(missed: set[Part]) -> Iterator[Weakness]:
    for kind, rule in _RULES.items():
        if names := sorted(part.name for part in missed if part.kind == kind):
            yield Weakness(
                rule,
                f"No case on this target expects the {kind}{'s' * (len(names) > 1)} "
                f"{some(names, 20)}, and the latest runs show no such call.",
                f"Add a case that needs {'each' if names[1:] else 'it'}, and run it.",
            )


def _expected(sample: Sample) -> Iterator[Part]:
    case = sample.case
    yield from (Part("tool", call.name) for call in case.tools or ())
    for check in sample.checks:
        if isinstance(check, ToolCheck):
            yield Part("node", check.node or "")
        if isinstance(check, CallsCheck):
            yield from (Part("tool", call.name) for call in check.wanted(case))
        elif isinstance(check, ToolCount):
            rules = (check.expected or {}).items()
            yield from (Part("tool", tool) for tool, rule in rules if not allows(rule, 0))
        elif isinstance(check, Procedure) and not check.negate and check.expected != "none":
            yield Part("procedure", check.expected or "")
        elif isinstance(check, ValueCheck):
            sources = check.sources() if isinstance(check, Grounded) else []
            for root, *rest in map(parse_path, filter(None, [check.source, *sources])):
                if root in ("nodes", "tools"):
                    yield Part(str(root)[:-1], str(rest[0]))
