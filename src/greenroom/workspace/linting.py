"""Finding weak evals. Targets are imported, but nothing is played and no model is opened."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from greenroom.lint import RULES, Sample, Weakness, weaknesses
from greenroom.lint.freshness import last_whole_run, not_run
from greenroom.lint.reach import (
    Part,
    kinds_unsaid,
    parts_called,
    parts_expected,
    parts_of,
    unreached,
)
from greenroom.project.code import importing_from
from greenroom.project.evals import EvalFile
from greenroom.project.folder import CONFIG
from greenroom.project.sources import Place
from greenroom.runner.plan import vet_case, vet_subject
from greenroom.runner.standard import Standard
from greenroom.spec.config import target_config
from greenroom.spec.errors import Invalid, Trail, UsageError, suggest
from greenroom.spec.run import Run
from greenroom.spec.trace import Sight
from greenroom.store.database import has_history
from greenroom.targets.subject import Subject
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation
from greenroom.workspace.runs import results
from greenroom.workspace.staleness import Present

# How code fails to load where no provider's key is set, which is no fault of the eval.
_WANTS_KEY = re.compile(
    r"the variable \w+ is not set|needs a key"
    r"|cannot import .*: .*(KeyError: '[A-Z\d_]+'|(?i:api.?key|credential))"
)


class Finding(Struct):
    rule: str
    eval: str
    file: str
    line: int | None
    cause: str
    fix: str
    cases: list[str]  # the ids of those at fault, unless it is the eval as a whole


class Report(Struct):
    evals: list[str] = []  # those that could be examined
    findings: list[Finding] = []
    errors: list[str] = []  # what is wrong with each of the others
    notes: list[str] = []  # what was left out, and why
    silenced: int = 0


class _Examined(Struct):
    """What one eval tells about the reach of all that share its target."""

    file: EvalFile
    parts: set[Part]
    expected: set[Part]
    run: Run | None
    unknown: set[str]  # the kinds of part that neither its cases nor a current run account for


@operation("view", runs_code=True)
def lint(workspace: Workspace, evals: Sequence[str] = ()) -> Report:
    """Examine the named evals, or all. A file that cannot be loaded does not hide the others."""
    with importing_from(workspace.project.root):
        return _Linter(workspace).lint(evals)


class _Linter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._project = workspace, workspace.project
        self._changed_files = Present(workspace).changes
        self._report = Report()

    def lint(self, names: Sequence[str]) -> Report:
        report = self._report
        chosen = self._project.evals(names, report.errors)
        examined: dict[str, _Examined] = {}
        for file in chosen:
            try:
                examined[file.id] = self._examine(file, is_chosen=True)
                report.evals.append(file.id)
            except UsageError as error:
                report.errors.append(str(error))
        sharing: dict[str, list[EvalFile]] = defaultdict(list)
        for file in [*chosen, *(self._others(chosen) if names else ())]:
            sharing[self._home(file)].append(file)
        for files in sharing.values():
            if files[0].id in examined:
                # What a broken eval reaches is not known, so nothing can be called unreached.
                with suppress(UsageError):
                    group = [examined[file.id] for file in files if file.id in examined]
                    for file in files:
                        if file.id not in examined and _unexpected(group):
                            group.append(self._examine(file))
                    self._find_unreached(group)
        report.findings.sort(key=lambda finding: finding.eval)
        report.errors = list(dict.fromkeys(report.errors))
        return report

    def _others(self, chosen: list[EvalFile]) -> list[EvalFile]:
        ids = {file.id for file in chosen}
        with suppress(UsageError):  # a file named by its path may be the only one
            return [file for file in self._project.evals(faults=[]) if file.id not in ids]
        return []

    def _home(self, file: EvalFile) -> str:
        """Return the target's module. Entry points in one module seem to have the same parts."""
        target = str(file.eval.target)
        python = target_config(self._project.config.targets.get(target, target)).python
        return str(python).partition(":")[0] if python else target

    def _examine(self, file: EvalFile, is_chosen: bool = False) -> _Examined:
        eval, ignored = file.eval, _ignored(file)
        target = self._project.shown(eval.target)
        try:
            with file.document.blamed():
                subject = Subject(eval.target, eval, self._project)
            samples, places = self._read(file, subject, is_chosen)
        except UsageError as error:
            if not _WANTS_KEY.search(str(error)):
                raise
            subject = None
            samples, places = self._read(file, None, is_chosen)
            if is_chosen:
                self._report.notes.append(f"{file.id} was examined without its target: {error}")
        workspace, runs = self._workspace, []
        if has_history(workspace.home.root):
            runs = workspace.history.runs(file.id, release=workspace.release_name)
        run = last_whole_run(runs, target, len(samples))
        if is_chosen:
            changes = self._changes(run, file, subject) if run and eval.target else []
            for weakness in [*weaknesses(eval, samples), *not_run(file.id, run, changes)]:
                self._add(weakness, file, ignored, _locate(weakness, file, samples, places))
        is_current = run and not run.summary.errored and not self._changed_files(run)
        unknown = set() if is_current else kinds_unsaid(samples, eval)
        parts = parts_of(subject.sight) if subject else set()
        return _Examined(file, parts, parts_expected(samples, eval), run, unknown)

    def _read(
        self, file: EvalFile, subject: Subject | None, is_chosen: bool
    ) -> tuple[list[Sample], dict[str, tuple[int, Place]]]:
        """Vet the cases as a run would, and return them with the position and place of each."""
        samples: list[Sample] = []
        places = {}
        with file.document.blamed():
            vet_subject(file.eval, file.eval.target)
            standard = Standard(file, self._project.root, subject.sight if subject else Sight())
            for case, place in file.cases():
                try:
                    vet_case(case, file.eval.target, subject, standard)
                except Invalid as error:
                    if not _WANTS_KEY.search(str(error)):  # as a `python` check's module may
                        where = f"{place(error.trail)}: case '{case.id}'"
                        raise UsageError(f"{where}: {error}") from None
                if not case.todo:  # it is never played, so it shows nothing
                    places[case.id] = len(samples), place
                    samples.append(Sample(case, [check for check, _ in standard.checks_for(case)]))
            notes = standard.expectations.finish_validation()
            self._report.notes += [f"{file.id}: {note}" for note in notes if is_chosen]
            if subject:
                subject.vet_mocks(file.eval.mocks)
        return samples, places

    def _changes(self, run: Run, file: EvalFile, subject: Subject | None) -> list[str]:
        """Return what is different about the target since `run`. The eval's own edits are not."""
        eval = file.eval
        target = self._project.shown(eval.target)
        own = {*run.basis.meanings} | (
            set() if str(eval.target) in self._project.config.targets else {CONFIG}
        )
        changes = [name for name in self._changed_files(run) if name not in own]
        now = {"target": target, "node": eval.node, "procedure": eval.procedure}
        changes += [f"{key}: {now[key]}" for key in now if now[key] != getattr(run, key)]
        if subject and subject.version != run.target_version:
            changes.append(f"version: {subject.version}")
        return changes

    def _find_unreached(self, group: list[_Examined]) -> None:
        missed = _unexpected(group)
        for run in (one.run for one in group if one.run):
            for result in results(self._workspace, run):
                if not missed:
                    return
                missed -= parts_called(result.trace)
        file = group[0].file
        ignored = {rule for one in group for rule in _ignored(one.file)}
        for weakness in unreached(missed):
            self._add(weakness, file, ignored, file.document.place(("target",)))

    def _add(self, weakness: Weakness, file: EvalFile, ignored: set[str], place: str) -> None:
        if weakness.rule in ignored:
            self._report.silenced += 1
            return
        found = re.fullmatch(r"(.*):(\d+)", place)
        name, line = (found[1], int(found[2])) if found else (place, None)
        rule, cause, fix, cases, _ = weakness
        self._report.findings.append(Finding(rule, file.id, name, line, cause, fix, list(cases)))


def _unexpected(group: list[_Examined]) -> set[Part]:
    unknown = {kind for one in group for kind in one.unknown}
    parts = {part for one in group for part in one.parts if part.kind not in unknown}
    return parts.difference(*(one.expected for one in group))


def _ignored(file: EvalFile) -> set[str]:
    written = file.eval.lint_ignore
    names = written.replace(",", " ").split() if isinstance(written, str) else written
    for index, name in enumerate(names):
        if name not in RULES:
            place = file.document.place(("lint_ignore", index))
            raise UsageError(f"{place}: lint has no rule '{name}'. {suggest(name, RULES)}")
    return set(names)


def _locate(
    weakness: Weakness, file: EvalFile, samples: list[Sample], places: dict[str, tuple[int, Place]]
) -> str:
    """Return the line of the check at fault, else of the first such case, else of a key."""

    def among(checks: list[object]) -> Trail:
        return next((("checks", i) for i, c in enumerate(checks) if c is weakness.check), ())

    if weakness.check and weakness.check.kind == "scorecard":
        return file.document.place(("scorecard",))
    if trail := among(file.checks):
        return file.document.place(trail)
    if weakness.cases:
        position, place = places[weakness.cases[0]]
        return place(among(samples[position].case.checks))
    return file.document.place(("target" if weakness.rule.endswith("-run") else "cases",))
