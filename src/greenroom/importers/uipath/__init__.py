"""UiPath's eval sets, current and legacy, as Greenroom's evals. They are only ever read as data."""

from greenroom.importers.uipath.sets import EvalSet, read_set

__all__ = ["EvalSet", "read_set"]
