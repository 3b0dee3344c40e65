"""Turn the matches of a search for a customer into changes to the history.

No change may weaken a gate. A run that loses results stays, as an incomplete run that still
protects the cases that had passed, and a review that failed a result keeps its answer.
"""

from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import UNSET
from msgspec.structs import replace

from greenroom.importers.otel.span_sets import SpanSet, decode_span_set
from greenroom.services.admin.customer_search import CustomerSearch
from greenroom.spec.errors import UsageError
from greenroom.spec.run import Run, Summary
from greenroom.spec.values import dump, map_text
from greenroom.stats.tally import Tally
from greenroom.store import tables
from greenroom.store.archive import iter_pages
from greenroom.store.deletion import DeletionPlan, iter_rows
from greenroom.store.history import decode_result
from greenroom.store.outbox import Bulletin
from greenroom.store.reviews import ReviewRecord
from greenroom.store.spans import get_expiry_time
from greenroom.utils.text_search import FORGOTTEN_TEXT
from greenroom.utils.user_content import iter_user_values, map_user_text
from greenroom.workspace.base import Workspace

_RUN_NOTE = "Results were erased on request, and count as skipped."
_NOTIFICATION_TEXT = "Its details were erased on request."
# Columns that hold an error message, which may quote a case.
_MESSAGE_COLUMNS = (
    tables.firings.c.fault,
    tables.outbox.c.fault,
    tables.orders.c.note,
    tables.shifts.c.refusal,
)


def plan_erasure(workspace: Workspace, search: CustomerSearch) -> DeletionPlan:
    """Raises UsageError if a run in progress could store the customer's data again."""
    return _ErasurePlanner(workspace, search).build_plan()


class _ErasurePlanner:
    def __init__(self, workspace: Workspace, search: CustomerSearch) -> None:
        self._history, self._search = workspace.history, search
        self._plan = DeletionPlan(trace_ids=search.trace_ids, overwrites_content=True)
        self._changed_runs: list[Run] = []

    def build_plan(self) -> DeletionPlan:
        self._plan_reviews()
        self._plan_runs()
        self._plan_jobs()
        self._plan_spans()
        self._plan_notifications()
        self._plan_messages()
        self._plan_verdicts()
        return self._plan

    def _plan_runs(self) -> None:
        runs = self._search.runs.values()
        # An eval's runs go entirely only if none holds anything else, a failure included.
        remaining_evals = {run.eval for run in runs if not self._is_deletable(run)}
        for run in runs:
            if run.eval in remaining_evals:
                self._plan_run_update(run)
            else:
                self._plan.run_ids.add(run.id)
                self._changed_runs.append(run)
        changed_evals = {run.eval for run in self._changed_runs}
        for run in runs:
            if run.eval in changed_evals and self._history.is_running(run.id):
                raise _create_running_error(run.id)

    def _is_deletable(self, run: Run) -> bool:
        results = self._search.results.get(run.id, {})
        is_passed = all(status == "passed" for _, status in results.values())
        is_all_erased = len(results) == run.summary.total
        return run.id in self._search.mentioning_run_ids and is_all_erased and is_passed

    def _plan_run_update(self, listed_run: Run) -> None:
        search, history = self._search, self._history
        [run] = history.runs(prefix=listed_run.id, limit=1)  # as stored, with no staleness marked
        stored_ids, stored_definition = history.case_ids(run.id), history.definition(run.id)
        stored_data = dump([run, stored_ids, stored_definition])
        if results := search.results.get(run.id):
            self._plan.result_positions[run.id] = set(results)
            passed_ids = [case_id for case_id, status in results.values() if status == "passed"]
            protected_ids = list(dict.fromkeys([*(run.passed_before_resume or ()), *passed_ids]))
            run = replace(
                run,
                summary=self._summarize_without(run, set(results)),
                state="stopped",
                note=_RUN_NOTE,
                passed_before_resume=protected_ids or UNSET,
            )
        run = map_user_text(self._remove_customer, run, search.excluded_fields)
        case_ids = [search.replacement_ids.get(case_id, case_id) for case_id in stored_ids]
        definition = self._remove_from_definition(stored_definition)
        if dump([run, case_ids, definition]) == stored_data:
            return
        run.erasures = (run.erasures or 0) + 1
        row = {"body": dump(run), "case_ids": dump(case_ids), "definition": dump(definition)}
        update = tables.runs.update().where(tables.runs.c.id == run.id)
        self._plan.statements.append(update.values(state=run.state, **row))
        self._changed_runs.append(run)

    def _summarize_without(self, run: Run, positions: set[int]) -> Summary:
        options = run.options
        tally = Tally(run.summary.total // len(options.takes), options.repeat, options.languages)
        for row in self._history.results(run.id):
            if row.position not in positions:
                tally.add(decode_result(row.body))
        tally.spending.go_on_from(run.summary.usage)
        return tally.summary()

    def _remove_customer(self, text: str) -> str:
        return self._search.text.remove_matches(self._search.replace_case_ids(text))

    def _remove_from_definition(self, definition: Any) -> Any:
        search = self._search
        if not isinstance(definition, dict):
            return definition
        cleaned = dict(definition)
        if isinstance(cases := definition.get("cases"), list):
            cleaned["cases"] = [
                case
                for case in cases
                if not search.find_in_definition(case)
                and not (isinstance(case, dict) and str(case.get("id")) in search.replacement_ids)
            ]
        for key, value in cleaned.items():
            if search.find_in_definition({key: value}):
                value = map_text(search.text.remove_matches, value, keys=search.text.is_identifier)
                is_clean = key != "defaults" and not search.find_in_definition({key: value})
                cleaned[key] = value if is_clean else {}
        return cleaned

    def _plan_reviews(self) -> None:
        search, reviews = self._search, tables.reviews
        erased_cases = {
            (run_id, case_id)
            for run_id, results in search.results.items()
            for case_id, _ in results.values()
        }
        for row in self._iter_rows(reviews.c.key, reviews.c.body):
            record = msgspec.json.decode(row.body, type=ReviewRecord)
            excerpt = search.text.find_excerpt(record, search.excluded_fields)
            is_of_customer = (record.run, record.case) in erased_cases
            if not (search.identifies_customer(record.case) or is_of_customer or excerpt):
                continue
            search.add_match("review", record.case, excerpt or record.review.note, record.run)
            statement: sa.Executable = reviews.delete().where(reviews.c.key == row.key)
            if record.passed is False:
                record.case = search.replacement_ids.get(record.case, record.case)
                record.question, record.review.note = (
                    search.text.remove_matches(record.question),
                    "",
                )
                body = dump(record)
                statement = reviews.update().where(reviews.c.key == row.key).values(body=body)
            self._plan.statements.append(statement)

    def _plan_jobs(self) -> None:
        orders = tables.orders
        for row in self._iter_rows(*orders.c["id", "run", "body", "outset"]):
            options = msgspec.json.decode(row.body).get("options", {})
            texts = [*options.get("cases", ()), *options.get("tags", ())]
            if self._search.text.is_distinctive:
                texts += [body.decode() for body in (row.body, row.outset) if body]
            if not any(map(self._search.is_in_message, texts)):
                continue
            if row.run and self._history.is_running(row.run):
                raise _create_running_error(row.run)
            self._plan.statements.append(orders.delete().where(orders.c.id == row.id))

    def _plan_spans(self) -> None:
        """Keep the ids of deleted spans, so that the rest of their trace counts as incomplete."""
        spans = tables.spans
        for page in iter_pages(list(self._search.trace_ids)):
            for row in iter_rows(
                self._history.database, spans.select().where(spans.c.id.in_(page))
            ):
                if self._search.text.find_excerpt([row.id, row.trace_id]):
                    continue
                stored = decode_span_set(row.body)
                deleted_ids = [*stored.deleted_span_ids, *(span.id for span in stored.spans)]
                values = {"body": dump(SpanSet([], deleted_ids)), "expires": get_expiry_time()}
                insert = spans.insert().values(id=row.id, trace_id=row.trace_id, **values)
                self._plan.statements.append(insert)

    def _plan_notifications(self) -> None:
        search, outbox = self._search, tables.outbox
        changed_pages = {f"/runs/{run.id}" for run in self._changed_runs}
        run_pages = {f"/runs/{run_id}" for run_id in search.runs}
        for row in self._iter_rows(*outbox.c["subject", "channel", "body"]):
            bulletin = msgspec.json.decode(row.body, type=Bulletin)
            if bulletin.page not in changed_pages:
                # While its run exists and does not match, a single word here is Greenroom's own.
                is_searched = search.text.is_distinctive or bulletin.page not in run_pages
                if not (is_searched and search.is_in_message(bulletin.text)):
                    continue
            search.add_match("notification", row.subject, bulletin.title)
            bulletin.text = _NOTIFICATION_TEXT
            update = outbox.update().filter_by(subject=row.subject, channel=row.channel)
            self._plan.statements.append(update.values(body=dump(bulletin)))

    def _plan_messages(self) -> None:
        for column in _MESSAGE_COLUMNS:
            for message in {row[0] for row in self._iter_rows(column)} - {None}:
                if self._search.is_in_message(message):
                    self._search.add_match("job", column.table.name, message[:100])
                    update = sa.update(column.table).where(column == message)
                    self._plan.statements.append(update.values({column.name: FORGOTTEN_TEXT}))

    def _plan_verdicts(self) -> None:
        """Keep only the cached verdicts that are known to be about a result that remains.

        A judge's reason can retell a conversation without naming the customer.
        """
        verdicts, remaining_reasons = tables.verdicts, self._list_remaining_reasons()
        keys = []
        for row in self._iter_rows(verdicts.c.key, verdicts.c.body):
            entries = msgspec.json.decode(row.body)
            reasons = [entry["reason"] for entry in entries]
            excerpt = self._search.text.find_excerpt(
                [*reasons, *(e.get("evidence") for e in entries)]
            )
            if excerpt:
                self._search.add_match("verdict", row.key, excerpt)
            if excerpt or not remaining_reasons.issuperset(filter(None, reasons)):
                keys.append(row.key)
        for page in iter_pages(keys):
            self._plan.statements.append(verdicts.delete().where(verdicts.c.key.in_(page)))

    def _list_remaining_reasons(self) -> set[str]:
        """Return the judged results' reasons and evidence, or none if any result is erased."""
        reasons: set[str] = set()
        if self._search.results:
            return reasons
        for row in self._iter_rows(tables.results.c.body):
            if b'"question"' in row.body:
                result = decode_result(row.body)
                items = iter_user_values([result.scores, result.scorecard])
                reasons.update(item for _, item in items)
        return reasons

    def _iter_rows(self, *columns: sa.Column[Any]) -> Any:
        return iter_rows(self._history.database, sa.select(*columns))


def _create_running_error(run_id: str) -> UsageError:
    return UsageError(f"run {run_id} may mention that and has not ended. Wait, or stop it.")
