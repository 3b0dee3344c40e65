"""Getting an eval ready, so that whatever is wrong with it shows before anything runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from greenroom.models import open_model
from greenroom.models.metered import Metered
from greenroom.models.prices import Prices
from greenroom.project.evals import EvalFile
from greenroom.project.folder import Project
from greenroom.runner.customer import improvises
from greenroom.runner.spool import Spool
from greenroom.runner.standard import Standard
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import Invalid, UsageError
from greenroom.spec.eval import Case, Eval
from greenroom.spec.fingerprints import (
    compute_case_digests,
    compute_setup_digest,
    compute_target_digest,
)
from greenroom.spec.run import Digests, Options
from greenroom.spec.trace import Sight
from greenroom.targets.frameworks import title_of
from greenroom.targets.mocks import MockTable
from greenroom.targets.remote.capabilities import get_target_config, is_remote_agent
from greenroom.targets.subject import Subject

TIMEOUT = 120
CONCURRENCY = 10
_MOST_PLAYS = 10_000_000


class Planned(NamedTuple):
    case: Case
    played: str  # a digest of what shapes the trace, then after a slash of any recorded answer
    judged: str  # and of what it is held against


class Job(NamedTuple):
    """One play of one case."""

    position: int
    language: str | None
    repeat: int
    planned: Planned


class Plan:
    """The chosen cases of one eval, vetted.

    To score stored traces, pass what was `seen` of their target, which is then not imported.
    """

    def __init__(
        self, project: Project, file: EvalFile, options: Options, seen: Sight | None = None
    ) -> None:
        eval = file.eval
        self.file, self.options = file, options
        self.timeout = options.timeout or eval.timeout or TIMEOUT
        self.concurrency = options.concurrency or eval.concurrency or CONCURRENCY
        self.reference = options.target or eval.target
        self.title = title_of(self.reference)
        project.shown(title_of(eval.target))  # it is stored even when another is played
        self._shown = project.shown(self.title)
        self.case_ids: list[str] = []
        self.tags_seen = set(eval.tags)
        self.notes: list[str] = []
        self.prices = Prices(project.config.prices)
        self._project = project
        self._takes = options.takes
        self.cases = Spool[Planned]()
        self._roles = {"simulator"} if _simulates(eval.mocks) else set()
        with file.document.blamed():
            vet_subject(eval, self.reference)
            is_played = seen is None or not self.reference
            self.subject = Subject(self.reference, eval, project) if is_played else None
            sight = self.subject.sight if self.subject else seen or Sight()
            self.standard = Standard(file, project.root, sight, self._hides_tool_calls(sight))
            self._read_cases()
            self.notes += self.standard.expectations.finish_validation()
            if self.subject:
                self.subject.vet_mocks(eval.mocks)
        self.sight = self.subject.sight if self.subject else sight
        roles = self._roles if self.subject else self._roles & {"judge"}
        # The simulator is the judge's model on a second connection: mocks wait on another loop.
        self.models = {role: self._open_model(role) for role in sorted(roles) if self.case_ids}

    def jobs(self) -> Iterator[Job]:
        takes = self.options.takes
        for index, planned in enumerate(self.cases):
            for position, (language, repeat) in enumerate(takes, index * len(takes)):
                yield Job(position, language, repeat, planned)

    def get_job(self, position: int) -> Job:
        case_index, take_index = divmod(position, len(self._takes))
        return Job(position, *self._takes[take_index], self.cases[case_index])

    def files(self) -> list[Path]:
        data = [source.path for source in self.file.sources.values()]
        return [*data, *self.standard.files, *(self.subject.target.files if self.subject else ())]

    def close(self) -> None:
        self.cases.close()

    def _hides_tool_calls(self, sight: Sight) -> bool:
        """Return whether the target hides tool calls, or hid them in the run that has `sight`."""
        if self.subject:
            return self.subject.target.hides_tool_calls
        config = get_target_config(self.reference, self._project)
        return is_remote_agent(config) and "tool" not in sight.kinds

    def _open_model(self, role: str) -> Metered:
        models = self._project.config.models
        choice = self.options.model or (models.customer if role == "customer" else models.judge)
        config = ModelConfig(model=choice) if isinstance(choice, str) else choice
        config = self._project.expand(config)
        model = open_model(config, self.timeout, working_directory=self._project.root)
        return Metered(model, config.price, self.prices)

    def _read_cases(self) -> None:
        eval, options = self.file.eval, self.options
        if not eval.cases:
            raise Invalid("this eval has no cases. List some under `cases:`.", "cases")
        target, setup = compute_target_digest(self._shown), compute_setup_digest(eval)
        self.digests = Digests(target, setup, self.standard.digest)
        wanted_ids, wanted_tags = set(options.cases), set(options.tags)
        every_tag_fits = not wanted_tags or not wanted_tags.isdisjoint(eval.tags)
        most = _MOST_PLAYS // len(options.takes)
        for case, place in self.file.cases():
            self.tags_seen.update(case.tags)
            try:
                self._vet(case)
            except Invalid as error:
                raise UsageError(f"{place(error.trail)}: case '{case.id}': {error}") from None
            if (wanted_ids and case.id not in wanted_ids) or (
                options.languages and not case.customer
            ):
                continue
            if not every_tag_fits and wanted_tags.isdisjoint(case.tags):
                continue
            played, judged, payload_bytes = compute_case_digests(
                case, has_target=bool(self.reference)
            )
            # What was built in code is in memory already, and may not be picklable.
            size = payload_bytes if self.file.document.is_file else 0
            self.cases.append(Planned(case, played, judged), size)
            self.case_ids.append(case.id)
            self._note_needs(case)
            if len(self.case_ids) > most:
                limit = f"a run may have {_MOST_PLAYS:,} plays"
                raise UsageError(f"{self.file.id}: {limit}. Choose fewer cases or repeats.")

    def _vet(self, case: Case) -> None:
        if self.reference and not case.customer and self.file.eval.target is None:
            raise Invalid("it is scored on what it recorded, so --target does not apply.")
        vet_case(case, self.reference, self.subject, self.standard)

    def _add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _note_needs(self, case: Case) -> None:
        if case.todo:
            return
        if "judge" not in self._roles and self.standard.uses_judge(case):
            self._roles.add("judge")
        if case.mocks and _simulates(case.mocks):
            self._roles.add("simulator")
        if case.customer:
            if self.options.languages or improvises(case):
                self._roles.add("customer")
            if self.standard.lacks_default(case):
                self._add_note(
                    "The target does not report handoffs, so the No handoff check was left out."
                )


def vet_subject(eval: Eval, target: object) -> None:
    for key in ("node", "procedure", "fixture", "mocks", "approvals"):
        if not target and getattr(eval, key):
            raise Invalid(f"'{key}' needs a `target:` to run.", key)
    if not target and eval.allowed_tools is not None:
        raise Invalid("'allowed_tools' needs a `target:` to run.", "allowed_tools")


def vet_case(case: Case, target: object, subject: Subject | None, standard: Standard) -> None:
    """Raise Invalid if `case` cannot be played or scored."""
    if not target and case.customer:
        raise Invalid("a simulation needs an agent. Give the eval a `target:`.", "customer")
    if subject and not case.todo:
        subject.vet(case)
    standard.vet(case)


def _simulates(mocks: MockTable) -> bool:
    entries = (entry if isinstance(entry, list) else [entry] for entry in mocks.values())
    return any(mock.simulate for entry in entries for mock in entry)
