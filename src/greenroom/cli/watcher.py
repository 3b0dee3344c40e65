"""Following runs as they go: a progress bar, then each one's report."""

import sys
from collections.abc import Callable
from typing import Any

from greenroom.cli.report import line_of
from greenroom.cli.spending import estimate_line
from greenroom.spec.result import Result
from greenroom.spec.run import Run


class Watcher:
    def __init__(self, report: Callable[[Run], None] | None, mask: Callable[[str], str]) -> None:
        self.runs: list[Run] = []
        self._report = report
        self._mask = mask
        self._bar: Any = None
        self._not_passed = 0

    def started(self, run: Run) -> None:
        if run.estimate:
            print(self._mask(estimate_line(run.estimate)), file=sys.stderr, flush=True)
        if sys.stderr.isatty():
            from tqdm import tqdm

            total, done = run.summary.total, run.summary.total - run.summary.skipped
            self._bar = tqdm(
                desc=line_of(run.eval), total=total, initial=done, unit="case", leave=False
            )
            self._not_passed = done - run.summary.passed

    def progressed(self, result: Result) -> None:
        if self._bar is not None:
            if result.status != "passed":
                self._not_passed += 1
                self._bar.set_postfix_str(f"{self._not_passed} not passed", refresh=False)
            self._bar.update()

    def reached(self, done: int, passed: int) -> None:
        if self._bar is not None:
            if done > passed:
                self._bar.set_postfix_str(f"{done - passed} not passed", refresh=False)
            self._bar.update(done - self._bar.n)

    def finished(self, run: Run) -> None:
        if self._bar is not None:
            self._bar.close()
        self.runs.append(run)
        if self._report:
            self._report(run)
