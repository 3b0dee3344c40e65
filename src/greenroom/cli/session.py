"""What every command shares: its workspace, its two ways to answer, and its exit status."""

from collections.abc import Callable, Coroutine, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from greenroom.cli.console import Console
from greenroom.spec.errors import UsageError

if TYPE_CHECKING:
    from greenroom.cli.watcher import Watcher
    from greenroom.spec.gate import Gate
    from greenroom.spec.run import Run
    from greenroom.workspace.base import Workspace

_SHOWN_AFTER_A_RUN = 10


class Session:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.folder = Path()
        self.release: str | None = None
        self.has_run = False

    @cached_property
    def console(self) -> Console:
        return Console()

    @cached_property
    def workspace(self) -> "Workspace":
        from greenroom.workspace.base import Workspace

        workspace = click.get_current_context().with_resource(Workspace(self.folder, self.release))
        self.console.mask = workspace.project.secrets.mask_report
        return workspace

    def answer(self, document: object, lines: Iterable[str]) -> None:
        from greenroom.spec.values import dump

        if self.as_json:
            encode = self.workspace.project.secrets.dump if "workspace" in vars(self) else dump
            self.console.write([encode(document), b"\n"])
        else:
            self.console.print(lines)

    def watch(
        self, operation: Callable[["Watcher"], Coroutine[Any, Any, Any]], **reports: Path | None
    ) -> int:
        """Carry out an operation that makes runs, report them, and return the exit status.

        `reports` gives the file for each format that is wanted.
        """
        from greenroom.cli.watcher import Watcher
        from greenroom.isolation.loops import run_sync
        from greenroom.spec.gate import GateReason, decide_gate
        from greenroom.workspace import export

        # In full, since a target may change the working directory.
        files = {form: path.absolute() for form, path in reports.items() if path}
        export.vet_files(list(files.values()))
        watcher = Watcher(None if self.as_json else self._report, self.console.mask)
        command_reasons: list[GateReason] = []
        try:
            run_sync(operation(watcher))
        except KeyboardInterrupt:
            command_reasons.append(GateReason.INTERRUPTED)
        gate = decide_gate(watcher.runs, command_reasons)
        for form, path in files.items():
            try:
                export.write_file(path, export.render(self.workspace, watcher.runs, form, gate))
            except UsageError as error:
                self.console.complain(str(error))
                command_reasons.append(GateReason.REPORT_NOT_WRITTEN)
            except KeyboardInterrupt:
                command_reasons.append(GateReason.INTERRUPTED)
            gate = decide_gate(watcher.runs, command_reasons)
        self._report_gate(gate)
        return gate.exit_status

    def _report_gate(self, gate: "Gate") -> None:
        from greenroom.reports.gate import format_gate_line
        from greenroom.workspace import export
        from greenroom.workspace.wording import line_of

        if self.as_json:
            self.console.write(export.as_json(self.workspace, gate.runs, gate=gate))
            return
        color = {0: "green", 1: "red"}.get(gate.exit_status, "yellow")
        line = click.style(format_gate_line(gate, line_of), fg=color, bold=True)
        self.console.print(["", line] if self.has_run else [line])

    def report_started(self, runs: "list[Run]") -> None:
        from greenroom.workspace import export

        if self.as_json:
            self.console.write(export.as_json(self.workspace, runs))
        else:
            line = "Started {0.eval} as run {0.id}. Follow it with: greenroom watch {0.id}"
            self.console.print(map(line.format, runs))

    def _report(self, run: "Run") -> None:
        from greenroom.cli.report import run_report
        from greenroom.workspace.runs import faults

        summary = run.summary
        shown = faults(self.workspace, run, _SHOWN_AFTER_A_RUN)
        hidden = summary.failed + summary.errored + summary.pending - _SHOWN_AFTER_A_RUN
        self.console.print([""] * self.has_run)
        self.console.print(run_report(run, shown, detailed=False, hidden=hidden))
        self.has_run = True
