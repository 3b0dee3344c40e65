"""Greenroom tests AI agents and workflows before customers meet them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from greenroom.recording import (
    handoff,
    node,
    now,
    procedure,
    record_guardrail,
    record_usage,
    set_attribute,
    state,
    tool,
)
from greenroom.spec.errors import GreenroomError, UsageError

if TYPE_CHECKING:
    from greenroom.api import Report, arun, complete, run
    from greenroom.live import record
    from greenroom.spec.eval import Case, Customer, Eval
    from greenroom.spec.result import Result, Score
    from greenroom.spec.trace import Trace

__all__ = [
    "Case",
    "Customer",
    "Eval",
    "GreenroomError",
    "Report",
    "Result",
    "Score",
    "Trace",
    "UsageError",
    "arun",
    "complete",
    "handoff",
    "node",
    "now",
    "procedure",
    "record",
    "record_guardrail",
    "record_usage",
    "run",
    "set_attribute",
    "state",
    "tool",
]

# Production code wants only the decorators, so the rest is imported on first use.
_HOMES = {
    "api": ("Report", "arun", "complete", "run"),
    "live": ("record",),
    "spec.eval": ("Case", "Customer", "Eval"),
    "spec.result": ("Result", "Score"),
    "spec.trace": ("Trace",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"greenroom.{module}"), name)
    raise AttributeError(f"module 'greenroom' has no attribute '{name}'")
