"""What one evaluator expects of one data point, by UiPath's order of precedence."""

from typing import Any, NamedTuple

from greenroom.importers.uipath.evaluators import Evaluator
from greenroom.importers.uipath.notes import Notes
from greenroom.importers.uipath.records import Record


class Unscorable(Exception):
    """No check can be written. `fails` is false only if UiPath would pass every output."""

    def __init__(self, reason: str, fails: bool = True) -> None:
        super().__init__(reason)
        self.fails = fails


class Converted(NamedTuple):
    """A check, complete with what it expects."""

    kind: str
    options: dict[str, Any]


class Criteria(NamedTuple):
    evaluator: Evaluator
    point: Record
    own: Record  # the point's entry for this evaluator
    notes: Notes

    def holder(self, name: str, *, inherited: bool = False) -> Record:
        """Return the record that gives `name`. An `inherited` one may be the data point itself."""
        if self.own.get(name) is not None:
            return self.own
        if inherited and self.point.get(name) is not None:
            return self.point
        if (default := self.evaluator.defaults).get(name) is not None:
            return default
        if self.point.get(name):
            self.notes.differ(f"with no criteria UiPath scores 0. The data point's {name} is used.")
            return self.point
        raise Unscorable(f"it has no {name} and no default")

    def get(self, name: str, *kinds: type, inherited: bool = False) -> Any:
        return self.holder(name, inherited=inherited).get(name, *kinds)
