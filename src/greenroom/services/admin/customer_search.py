"""Find the traces, results and case ids in the history that are about one customer."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct

from greenroom.importers.otel.semantic_conventions import list_content_values
from greenroom.importers.otel.span_sets import decode_span_set
from greenroom.project.document import Document
from greenroom.spec.errors import UsageError
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.stats.case_matching import is_generated_id
from greenroom.store import tables
from greenroom.store.archive import decode_recording, iter_pages
from greenroom.store.deletion import iter_rows
from greenroom.store.history import decode_result
from greenroom.utils.text_search import TextSearch, split_words
from greenroom.utils.user_content import iter_user_values
from greenroom.workspace.base import Workspace

MatchKind = Literal["trace", "result", "run", "case id", "review", "notification", "verdict", "job"]

_MIN_WORD_LENGTH = 3
_MAX_SLUG_WORDS = 4
# Fields that name a team member or a model, and ids, which have rules of their own.
_UNSEARCHED_FIELDS = frozenset(
    {"author", "model", "models", "Result.case", "ReviewRecord.case", "Recording.id"}
)
# Greenroom's messages and the names of the user's code, where a single word proves nothing.
_MESSAGE_FIELDS = frozenset({
    "Score.reason", "Fault.message", "Result.note", "Run.note", "retries", "warnings", "unknown",
    "label", "check", "unscored", "target", "target_version", "node", "procedure", "within",
    "ToolCall.name", "NodeCall.name", "ProcedureCall.name", "Attribute.name", "Recording.name",
    "Guardrail.name", "Approval.name", "type_names", "Unobserved.reason", "observed_names", "kinds",
    "Fault.traceback",
})  # fmt: skip
# Keys of an eval, or of an entry in its `cases`, whose values name code, files or columns.
_CONFIGURATION_KEYS = (
    "target",
    "node",
    "procedure",
    "fixture",
    "scorecard",
    "file",
    "columns",
    "id",
)


class Match(Struct):
    kind: MatchKind
    id: str  # of the trace, case or run
    excerpt: str
    run: str | None = None  # that a result or review belongs to


class CustomerSearch:
    """Searches the history when it is created. `runs` is every run in it."""

    def __init__(self, workspace: Workspace, text: TextSearch, runs: list[Run]) -> None:
        self.text, self.runs = text, {run.id: run for run in runs}
        self.excluded_fields = _UNSEARCHED_FIELDS
        if not text.is_distinctive:
            self.excluded_fields |= _MESSAGE_FIELDS
        self.matches: list[Match] = []
        self.trace_ids: set[str] = set()
        self.results: dict[str, dict[int, tuple[str, str]]] = defaultdict(dict)  # id and status
        self.replacement_ids: dict[str, str] = {}  # for each case id that identifies the customer
        self.mentioning_run_ids: set[str] = set()  # whose eval mentions the customer
        self._workspace, self._database = workspace, workspace.history.database
        self._unrelated_ids: set[str] = set()  # that only resemble the text
        self._search_traces()
        self._search_results()
        for run in runs:
            self._search_run(run)
        self._add_results_of_cases(list(self.replacement_ids))

    def add_match(self, kind: MatchKind, id: str, excerpt: str, run_id: str | None = None) -> None:
        self.matches.append(Match(kind, id, excerpt, run_id))

    def identifies_customer(self, case_id: str) -> bool:
        """Return whether `case_id` holds the text, as it is or as a slug. If so, it is replaced."""
        is_new = case_id not in self.replacement_ids and case_id not in self._unrelated_ids
        if is_new and (self._is_in_id(case_id) or self._is_truncated_in_id(case_id)):
            self._replace_id(case_id)
            self.add_match("case id", case_id, case_id)
        return case_id in self.replacement_ids

    def is_in_message(self, message: str) -> bool:
        """Return whether free-form `message` has the text, or a case id that is replaced."""
        generated_ids = re.findall(r"[\w-]+-[0-9a-f]{8}(?:-\d+)?\b", message)
        return (
            bool(self.text.find_excerpt(message))
            or any(map(self.identifies_customer, generated_ids))
            or self.replace_case_ids(message) != message
        )

    def replace_case_ids(self, text: str) -> str:
        """Return `text`, which is a case id or a message, with the replacement of each id."""
        if " " not in text:
            return self.replacement_ids.get(text, text)
        for case_id, replacement_id in self.replacement_ids.items():
            if case_id in text:
                text = re.sub(rf"(?<![\w-]){re.escape(case_id)}(?![\w-])", replacement_id, text)
        return text

    def find_in_definition(self, entry: Any) -> str | None:
        """Return an excerpt of the first match in `entry`, which is an eval or one of its cases."""
        return self.text.find_excerpt(entry if self.text.is_distinctive else _select_content(entry))

    def _search_traces(self) -> None:
        for row in iter_rows(self._database, sa.select(*tables.traces.c["id", "body"])):
            if not self.text.may_match(row.body):
                continue
            recording = decode_recording(row.body)
            title = recording.name if recording.source == "conversation" else ""
            excerpt = self.text.find_excerpt([recording, title], self.excluded_fields)
            id_parts = row.id.partition("-")[2], row.id.rpartition("-")[0]  # without an affix
            is_in_id = self._is_in_id(row.id) or self.text.find_excerpt(id_parts)
            if not excerpt and is_in_id and not self._explains_id(recording):
                excerpt = row.id
            if excerpt:
                self._add_trace(row.id, excerpt)
        for row in iter_rows(self._database, sa.select(*tables.spans.c["id", "body"])):
            if row.id not in self.trace_ids and self.text.may_match(row.body):
                spans = decode_span_set(row.body).spans
                content = spans if self.text.is_distinctive else [*map(list_content_values, spans)]
                if excerpt := self.text.find_excerpt(content):
                    self._add_trace(row.id, excerpt)

    def _add_trace(self, trace_id: str, excerpt: str) -> None:
        self.trace_ids.add(trace_id)
        self.add_match("trace", trace_id, excerpt)

    def _search_results(self) -> None:
        for row in iter_rows(self._database, _select_results(tables.results.c.body)):
            # A stored trace that was scored is a case with the trace's id.
            excerpt = row.case_id if row.case_id in self.trace_ids else None
            if self.text.may_match(row.body):
                result = decode_result(row.body)
                content = [result, *_list_user_messages(result)]
                excerpt = self.text.find_excerpt(content, self.excluded_fields) or excerpt
                if not excerpt and self._is_in_id(row.case_id) and not self._explains_id(result):
                    excerpt = row.case_id
            if excerpt:
                self._add_result(row, excerpt)
            elif self._is_in_id(row.case_id) or self._is_truncated_in_id(row.case_id):
                self._unrelated_ids.add(row.case_id)

    def _search_run(self, run: Run) -> None:
        history = self._workspace.history
        case_ids, definition = history.case_ids(run.id), history.definition(run.id)
        if excerpt := self.find_in_definition(definition):
            self.mentioning_run_ids.add(run.id)
            self.add_match("run", run.id, excerpt)
            matching_ids = self._find_inline_case_ids(run, definition, case_ids)
            self._add_results_of_cases(matching_ids, run.id, excerpt)
            for case_id in filter(self._shares_word, matching_ids):
                self._replace_id(case_id)
        elif excerpt := self.text.find_excerpt(run, self.excluded_fields | {"summary", "baseline"}):
            self.add_match("run", run.id, excerpt)
        listed_ids = [item for _, item in iter_user_values([run.baseline, run.summary.flaky])]
        for case_id in {*case_ids, *listed_ids, *run.options.cases}:
            if " " not in case_id or case_id in case_ids:
                self.identifies_customer(case_id)

    def _find_inline_case_ids(self, run: Run, definition: Any, case_ids: list[str]) -> list[str]:
        """Return the ids of the cases that `definition` writes with the text, or all if unsure."""
        if self.find_in_definition(definition.get("defaults")):
            return case_ids
        selected_ids: list[str] = []
        for entry in definition.get("cases") or ():
            if self.find_in_definition(entry):
                own_ids = list(self._iter_ids_of_entry(definition, entry, case_ids))
                if not own_ids and run.is_usual:
                    return case_ids
                selected_ids += own_ids
        return selected_ids

    def _iter_ids_of_entry(self, definition: Any, entry: Any, case_ids: list[str]) -> Iterator[str]:
        project = self._workspace.project
        document = Document("the stored eval", definition | {"cases": [entry]})
        with suppress(UsageError):
            for case, _ in project.load(project.root / "evals" / "stored.yaml", document).cases():
                numbered_pattern = rf"{re.escape(case.id)}(-\d+)?"
                pattern = numbered_pattern if is_generated_id(case.id) else re.escape(case.id)
                yield from (case_id for case_id in case_ids if re.fullmatch(pattern, case_id))

    def _add_results_of_cases(
        self, case_ids: list[str], run_id: str | None = None, excerpt: str | None = None
    ) -> None:
        query = _select_results().where(tables.runs.c.id == run_id) if run_id else _select_results()
        for page in iter_pages(case_ids):
            for row in iter_rows(self._database, query.where(tables.results.c.case_id.in_(page))):
                if row.position not in self.results.get(row.id, ()):
                    self._add_result(row, excerpt or row.case_id)

    def _add_result(self, row: Any, excerpt: str) -> None:
        self.results[row.id][row.position] = row.case_id, row.status
        self.add_match("result", row.case_id, excerpt, row.id)
        if self._shares_word(row.case_id):
            self._replace_id(row.case_id)

    def _replace_id(self, case_id: str) -> None:
        self.replacement_ids.setdefault(case_id, f"forgotten-{os.urandom(4).hex()}")

    def _is_in_id(self, id: str) -> bool:
        """A single word counts only in a slug of the content: `case` is not in the id `case-1`."""
        if not self.text.has_first_word_in(id):
            return False
        is_slug = len(self.text.words) > 1 or is_generated_id(id) or self.text.is_identifier
        return (
            self.text.has_words_in(split_words(id)) if is_slug else bool(self.text.find_excerpt(id))
        )

    def _is_truncated_in_id(self, id: str) -> bool:
        """Return whether the words of a generated `id` end with the start of the text."""
        if not self.text.has_first_word_in(id) or not is_generated_id(id):
            return False
        words, text = _split_slug(id), " ".join(self.text.words)
        # One word is enough only as the last that a slug has room for.
        start_count = len(words) if len(words) == _MAX_SLUG_WORDS else len(words) - 1
        return any(text.startswith(" ".join(words[start:])) for start in range(start_count))

    def _shares_word(self, id: str) -> bool:
        """Return whether the `id` of a matching case has any part of the customer's name."""
        words = _split_slug(id) if is_generated_id(id) else split_words(id)
        name_words = [word for word in self.text.name_words if len(word) >= _MIN_WORD_LENGTH]
        if is_generated_id(id):  # whose last word may be cut
            cut_words = [word for word in words[-1:] if len(word) >= _MIN_WORD_LENGTH]
            has_word = any(name.startswith(tuple(cut_words)) for name in name_words)
            shared_words = self.text.slug_words.intersection(words)
            has_word = has_word or any(len(word) >= _MIN_WORD_LENGTH for word in shared_words)
        else:  # `cust-7` is not about cust_12
            has_word = bool(name_words) and set(self.text.name_words) <= set(words)
        return has_word or self._is_in_id(id) or self._is_truncated_in_id(id)

    def _explains_id(self, value: Any) -> bool:
        """Return whether other content has the text's words, as jo.ann@x.org has ann@x.org's."""
        items = iter_user_values(value, _UNSEARCHED_FIELDS | {"Recording.name"})
        return any(self.text.has_words_in(split_words(str(item))) for _, item in items)


def _select_results(*columns: sa.Column[Any]) -> sa.Select[Any]:
    own_columns = tables.results.c["position", "case_id", "status"]
    return sa.select(tables.runs.c.id, *own_columns, *columns).join(tables.results)


def _split_slug(generated_id: str) -> list[str]:
    return split_words(re.sub(r"[0-9a-f]{8}(-\d+)?$", "", generated_id))


def _list_user_messages(result: Result) -> list[str]:
    """Return the reasons and errors in `result` that a judge or the user's code wrote."""
    messages = [s.reason for s in result.scores if s.question or s.check == "python"]
    if result.error and result.error.source == "target":
        messages.append(result.error.message)
    return messages


def _select_content(entry: Any) -> Any:
    """Return an eval or a case without the names of code, files and kinds of check."""
    if not isinstance(entry, dict):
        return entry
    content = {key: value for key, value in entry.items() if key not in _CONFIGURATION_KEYS}
    if isinstance(checks := content.get("checks"), list):
        content["checks"] = [c for c in checks if isinstance(c, dict) and "python" not in c]
    if isinstance(cases := content.get("cases"), list):
        content["cases"] = [_select_content(case) for case in cases]
    return content
