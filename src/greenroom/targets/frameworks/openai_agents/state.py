"""What the hooks share: the state of a trial, and of the `Runner` call in progress."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from greenroom.spec.trace import Call
from greenroom.targets.play import Play


@dataclass
class TrialState:
    """Lasts through a trial's turns, since a run may resume in a later one."""

    declared_agents: dict[int, Any] = field(default_factory=dict)  # by id()
    undeclared_mcp_agents: list[Any] = field(default_factory=list)
    local_names: set[str] = field(default_factory=set)  # of the parts that a mock can replace
    suspended_calls: dict[tuple[str, str], Call] = field(default_factory=dict)  # by name, call id
    blocking_outputs: list[Any] = field(default_factory=list)  # of the recorded guardrails


@dataclass
class RunRecord:
    node: Call | None = None  # the step of the current agent
    model_name: str | None = None  # of the current agent


class HandoffReached(Exception):
    """Ends a node-level run before the next agent starts."""

    def __init__(self, reply: str) -> None:
        self.reply = reply


current_run: ContextVar[RunRecord | None] = ContextVar("current_run", default=None)
is_in_guardrail: ContextVar[bool] = ContextVar("is_in_guardrail", default=False)
_trial_states: WeakKeyDictionary[Play, TrialState] = WeakKeyDictionary()


def get_trial_state(play: Play) -> TrialState:
    return _trial_states.get(play) or _trial_states.setdefault(play, TrialState())
