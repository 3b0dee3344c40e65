"""Checks on handoffs, procedures and attributes. They read events, never what the agent claims."""

from itertools import takewhile
from typing import Annotated, Any, Literal

from msgspec import UNSET

from greenroom.checks.base import StepCheck
from greenroom.checks.output import Negate
from greenroom.checks.reading import require_sight
from greenroom.spec import trace as steps
from greenroom.spec.eval import Case, doc
from greenroom.spec.result import Score
from greenroom.spec.trace import Message, ProcedureCall, Trace
from greenroom.spec.values import align, brief, difference, is_blank


class Handoff(StepCheck, kw_only=True):
    """Whether the conversation was handed over, and to whom.

    A case's own replaces the eval's. A simulation with no handoff check gets No handoff, which
    allows only transfers between the target's own agents. `none` forbids those too.
    """

    kind = "handoff"
    shorthand = "to"

    to: Annotated[Literal["none", "any", "ignore"] | None, doc("`none`, `any` or `ignore`.")] = None
    team: Annotated[str | None, doc("It must go to this team.")] = None
    workflow: Annotated[str | None, doc("It must go to this workflow.")] = None
    agent: Annotated[str | None, doc("It must go to this agent inside the target.")] = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.to, self.team, self.workflow, self.agent))) != 1:
            raise ValueError(
                "say one of none, any, ignore, {team: NAME}, {workflow: NAME} and {agent: NAME}"
            )

    def get_handoffs(self, trace: Trace) -> list[steps.Handoff]:
        return trace.handoffs

    def score(self, case: Case, trace: Trace) -> Score:
        require_sight(trace, "handoff")
        made = self.get_handoffs(trace)
        happened = f"handed off to {', then '.join(map(str, made))}" if made else "no handoff"
        if self.to:
            holds = bool(made) == (self.to == "any")
            wanted = "a handoff" if self.to == "any" else "none"
        else:
            kind = "team" if self.team else "workflow" if self.workflow else "agent"
            name = getattr(self, kind)
            names = ((getattr(step, kind) or step.agent or "").casefold() for step in made)
            holds, wanted = name.casefold() in names, f"the {kind} {name}"
        return self.scored(holds, happened if holds else f"{happened}; expected {wanted}")


class NoHandoff(Handoff, kw_only=True):
    def get_handoffs(self, trace: Trace) -> list[steps.Handoff]:
        return trace.external_handoffs

    def score(self, case: Case, trace: Trace) -> Score:
        score = super().score(case, trace)
        if not score.passed:
            score.reason += (
                ". No handoff is the default check. To change it, add `handoff: any`, "
                "`handoff: {team: NAME}`, `handoff: {workflow: NAME}` or `handoff: ignore`."
            )
        return score


NO_HANDOFF = NoHandoff(to="none", name="No handoff")


class Procedure(StepCheck, kw_only=True):
    """Whether a procedure ran, and how it ended.

    The last turn in which it ran decides: it `handed_off`, it `switched` to another procedure, or
    it `finished`. It has not finished if it raised, or if it was still running when the customer
    gave up or ran out of turns.
    """

    kind = "procedure"
    shorthand = "expected"

    expected: Annotated[str | None, doc("Its name, or `none`. Without it, any procedure.")] = None
    ends: Annotated[
        Literal["finished", "handed_off", "switched"] | None, doc("How it must end.")
    ] = None
    negate: Negate = False

    def score(self, case: Case, trace: Trace) -> Score:
        name = None if self.expected == "none" else self.expected
        require_sight(trace, "procedure", name)
        ran = list(dict.fromkeys(call.name for call in trace.calls("procedure")))
        name = name or next(iter(ran), None)
        reason = f"ran {', '.join(ran)}" if ran else "no procedure ran"
        if self.expected == "none":
            holds = not ran
        elif name not in ran:
            holds, reason = False, f"{name} did not run; {reason}" if ran else reason
        elif self.ends:
            ending = _ending(trace, str(name))
            holds, reason = ending.startswith(self.ends), f"{name} ended so: {ending}"
            reason += "" if holds else f"; expected {self.ends}"
        else:
            holds = True
        return self.scored(holds != self.negate, reason)


def _ending(trace: Trace, name: str) -> str:
    call = trace.calls("procedure", name)[-1]
    start = next(index for index, step in enumerate(trace.steps) if step is call)
    later = trace.steps[start + 1 :]
    turn = list(takewhile(lambda s: not (isinstance(s, Message) and s.role == "user"), later))
    for step in turn:
        if isinstance(step, steps.Handoff):
            return f"handed_off to {step}"
        if isinstance(step, ProcedureCall):
            return f"switched to {step.name}"
    if call.error:
        return f"it raised {call.error}"
    talk = trace.conversation
    is_cut = talk and (talk.ended == "gave_up" or (talk.ended == "turn_limit" and talk.turns > 1))
    return "still running at the end" if is_cut and len(turn) == len(later) else "finished"


class Attribute(StepCheck, kw_only=True):
    """Whether the agent set an attribute, and to what. Its last value counts."""

    kind = "attribute"
    shorthand = "name"

    name: Annotated[str, doc("The attribute, which also names the check.")]
    expected: Annotated[Any, doc("Its value. Without this, any that is not empty.")] = UNSET
    negate: Negate = False

    def score(self, case: Case, trace: Trace) -> Score:
        require_sight(trace, "attribute")
        values = {s.name: s.value for s in trace if isinstance(s, steps.Attribute)}
        if self.name not in values:
            others = f"; these were: {', '.join(values)}" if values else ""
            return self.scored(self.negate, f"{self.name} was not set{others}")
        value = values[self.name]
        if self.expected is UNSET:
            fault = f"{self.name} is empty" if is_blank(value) else None
        else:
            fault = difference(*align(self.expected, value), self.name)
        return self.scored(bool(fault) == self.negate, fault or f"{self.name} is {brief(value)}")
