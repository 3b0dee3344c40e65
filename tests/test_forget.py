"""`forget` matches only users' content, leaves none of it behind, and never weakens a gate."""

import json
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import HOSTED
from test_import_merging import AT_MOST_ONE_REFUND, ROOT, get_verdicts, send_spans
from test_import_traces import span, tool

from greenroom.services.admin import retention
from greenroom.spec.errors import HistoryError
from greenroom.store.outbox import Bulletin, Outbox
from greenroom.workspace.base import Workspace
from greenroom.workspace.progress import release_status

ADDRESS = "zelda@example.com"


def assert_not_stored(project, text=b"zelda"):
    for path in (project.root / ".greenroom").glob("history*"):
        assert text not in path.read_bytes().lower(), path.name


def write_table_eval(project, *inputs, reply="Your result is ready", **fields):
    project.code(f"def main(text): return {reply!r}")
    project.write("evals/cases.csv", "\n".join(["text", *inputs]))
    fields = {"checks": [{"contains": "ready"}], **fields}
    project.eval(target="flow:main", cases=[{"file": "cases.csv"}], **fields)


def list_statuses(project):
    return [result["status"] for result in project.report("show", "last")["results"]]


@pytest.mark.parametrize(
    "text", ["Case", "Price", "Main", "passed", "expected", "exact_match", "flow", "120", "tool"]
)
def test_keys_counts_and_greenrooms_own_values_do_not_match(project, text):
    project.code("def main(item): return {'price': 'low', 'raw': '{\"price\": 1}'}")
    cases = [{"id": f"case-{n}", "inputs": "a", "expected": "b"} for n in range(1, 120)]
    project.eval(
        target="flow:main", checks=["exact_match"], cases=[*cases, {**cases[0], "id": "x"}]
    )
    project.run()
    send_spans(project, ROOT, span(2, tool("lookup") | {"openinference.span.kind": "TOOL"}, 1))
    assert project.json("forget", text)["matches"] == []


def test_numbers_and_identifier_keys_in_users_data_match(project):
    outputs = [{"customer": 90210}, {ADDRESS: {"plan": "gold"}}, "nobody"]
    cases = [{"id": f"case-{n}", "output": output} for n, output in enumerate(outputs)]
    project.write("evals/cases.json", cases)
    project.eval(checks=[{"contains": "o"}], cases=[{"file": "cases.json"}])
    project.run()
    assert [match["id"] for match in project.json("forget", "90210")["matches"]] == ["case-0"]
    assert [match["id"] for match in project.json("forget", ADDRESS)["matches"]] == ["case-1"]


def test_matches_are_shown_before_anything_is_deleted(project):
    write_table_eval(project, f"Write to {ADDRESS} today", "Hello")
    run = project.run()
    [match] = project.json("forget", ADDRESS)["matches"]
    assert (match["kind"], match["run"]) == ("result", run.id)
    assert match["excerpt"] == f"Write to {ADDRESS} today"
    assert match["excerpt"] in project.cli("forget", ADDRESS).stdout
    assert list_statuses(project) == ["passed", "passed"]


@pytest.mark.parametrize("text", [ADDRESS, f"Hi I am {ADDRESS}", f"Dear support {ADDRESS}"])
def test_case_ids_are_erased_from_every_run(project, database, text):
    write_table_eval(project, text, "bob@example.com")
    project.run()
    write_table_eval(project, "bob@example.com")
    assert project.report("run", "--baseline", "last")["baseline"]["removed"]
    assert project.json("forget", ADDRESS, "--yes")["results"] == 1
    runs = project.json("runs")["runs"]
    exports = [project.json("export", run["id"]) for run in runs]
    assert "zelda" not in json.dumps([runs, exports])
    assert [run["summary"]["passed"] for run in runs] == [1, 1]
    assert_not_stored(project)


def test_a_similar_address_with_a_similar_slug_stays(project):
    write_table_eval(project, ADDRESS, f"jo.{ADDRESS}")
    project.run()
    project.cli("forget", ADDRESS, "--yes")
    assert list_statuses(project) == ["skipped", "passed"]
    assert project.report("show", "last")["results"][1]["case"].startswith("jo-zelda")


def test_only_the_customers_inline_case_is_erased(project):
    project.code("def main(text): return 'ready'")
    cases = [{"inputs": "a", "description": f"From {ADDRESS}"}, {"inputs": "b"}]
    project.eval(target="flow:main", checks=[{"contains": "ready"}], cases=cases)
    project.run()
    project.cli("forget", ADDRESS, "--yes")
    assert list_statuses(project) == ["skipped", "passed"]
    assert project.report("export", "last")["definition"]["cases"] == [{"inputs": "b"}]
    assert_not_stored(project)


def test_what_outlives_a_pruned_run_is_erased(project, model):
    model.says(reason="It reveals her diagnosis.")
    write_table_eval(project, ADDRESS, checks=[{"criterion": "It is polite."}])
    run = project.run(model=HOSTED)
    project.cli("review", "--item", "1.1", "--answer", "fail", "--note", "Her diagnosis")
    with Workspace(project.root) as workspace:
        bulletin = Bulletin("Failed", f"failed {run.results[0].case}: no", f"/runs/{run.id}")
        Outbox(workspace.history).add("subject", "team", bulletin)
    write_table_eval(project, "bob@example.com")
    project.run()
    assert project.json("prune", "--days", 0, "--yes")["runs"] == 1
    project.cli("forget", ADDRESS, "--yes")
    assert_not_stored(project)
    assert_not_stored(project, b"diagnosis")


def test_cached_verdicts_of_unrelated_results_stay(project, model):
    model.says(reason="It is kind.")
    write_table_eval(project, "bob@example.com", checks=[{"criterion": "It is polite."}])
    project.run(model=HOSTED)
    project.cli("forget", ADDRESS, "--yes")
    assert project.run(model=HOSTED).results[0].scores[0].cached


def test_the_workers_records_are_erased(project):
    write_table_eval(project, ADDRESS)
    project.cli("run", "--background")
    project.cli("watch", "last")
    with closing(sqlite3.connect(project.root / ".greenroom/history.jobs.db")) as jobs, jobs:
        assert jobs.execute("UPDATE workflow_status SET error = ?", [f"bad {ADDRESS}"]).rowcount
    project.cli("forget", ADDRESS, "--yes")
    assert_not_stored(project)


def test_later_spans_neither_restore_a_forgotten_trace_nor_pass_without_it(project):
    send_spans(project, span(2, tool("refund", {"to": ADDRESS}), parent=1))
    assert project.json("forget", ADDRESS, "--yes")["traces"] == 1
    send_spans(project, ROOT, span(3, tool("refund", {}), parent=1))
    assert_not_stored(project)
    assert get_verdicts(project, AT_MOST_ONE_REFUND, status=3) == [None]


def test_an_attribute_that_only_the_spans_hold_is_found(project):
    send_spans(project, span(1, tool("lookup") | {"user.id": ADDRESS}))
    assert project.json("forget", ADDRESS, "--yes")["traces"] == 1
    assert_not_stored(project)


def test_an_erased_failure_does_not_make_the_run_pass(project):
    project.eval(checks=[{"contains": "ready"}], cases=[{"output": "ready"}])
    project.run()
    project.eval(checks=[{"contains": "ready"}], cases=[{"output": ADDRESS}])
    project.run()
    project.cli("forget", ADDRESS, "--yes")
    project.cli("watch", "last", status=3)
    assert_not_stored(project)


@pytest.mark.parametrize("text", ["Hello", ADDRESS])
def test_an_erased_pass_still_protects_its_case(project, text):
    write_table_eval(project, text, "Bye", min_pass_rate=0)
    project.code(f"def main(text): return 'ready' if text == 'Bye' else 'ready for {ADDRESS}'")
    project.run()
    project.cli("forget", ADDRESS, "--yes")
    project.code("def main(text): return 'ready' if text == 'Bye' else 'no'")
    project.cli("run", "--baseline", "last", status=1)


@pytest.mark.parametrize("command", [["forget", ADDRESS], ["prune", "--days", 0]], ids=str)
def test_deletion_does_not_open_a_releases_gate(project, command):
    write_table_eval(project, "a", "b", min_pass_rate=0)
    project.code("def main(text): return text == 'a' and os.environ.get('REPLY') or 'ready'")
    project.write("greenroom.yaml", {"releases": {"gate": True}})
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in ("init -qb main", "add .", "commit -qm first"):
        subprocess.run(["git", *identity, *arguments.split()], cwd=project.root, check=True)
    project.cli("run")
    project.cli("release", "new", "next")
    project.cli("run", "--release", "next")
    assert project.json("release", "status", "next")["concerns"] == []
    project.cli("run", "--release", "next", "--baseline", "main", status=1, env={"REPLY": ADDRESS})
    project.cli(*command, "--yes")
    with Workspace(project.root) as workspace:
        assert release_status(workspace, "next").concerns


def test_a_full_disk_after_deletion_is_reported_as_what_it_is(project, monkeypatch):
    def fail_to_compact(_):
        raise sqlite3.OperationalError("database or disk is full")

    write_table_eval(project, ADDRESS, "Hello")
    project.run(), project.run()
    monkeypatch.setattr(retention, "compact_connection", fail_to_compact)
    with Workspace(project.root) as workspace:
        erased = retention.prune(workspace, 0, confirm=True)
        assert (erased.runs, erased.done) == (1, True) and "disk is full" in erased.warning
        with pytest.raises(HistoryError, match="the matches were deleted, but copies may remain"):
            retention.forget(workspace, ADDRESS, confirm=True)


def test_matches_are_printed_even_if_the_deletion_fails(project):
    write_table_eval(project, *(f"{ADDRESS} {index}" for index in range(60)))
    project.run()
    with closing(sqlite3.connect(project.root / ".greenroom/history.db")) as connection:
        action = "SELECT RAISE(ABORT, 'deletion is disabled')"
        connection.execute(f"CREATE TRIGGER keep BEFORE DELETE ON results BEGIN {action}; END")
    output = project.cli("forget", ADDRESS, "--yes", status=3).stdout
    assert output.count(ADDRESS) == 60 and "Deleted" not in output


@pytest.mark.parametrize(
    "text", ["Zoë\nMüller", "Zoë\u00a0 Müller", "Zoe\u0308 Mu\u0308ller", json.dumps("Zoë Müller")]
)
def test_a_name_in_another_spacing_or_encoding_is_erased(project, text):
    project.code("def main(text): return 'ready'")
    cases = [{"inputs": text}, {"inputs": "bob"}]
    project.eval(target="flow:main", checks=[{"contains": "ready"}], cases=cases)
    project.run()
    project.cli("forget", "Zoë Müller", "--yes")
    erased, kept = project.report("show", "last")["results"]
    assert erased["case"].startswith("forgotten-") and kept["status"] == "passed"
    assert_not_stored(project, b"00fcller")
    assert_not_stored(project, "üller".encode())


@pytest.mark.parametrize(
    ("max_file_bytes", "status", "run_count", "message"),
    [(2**15, 3, 2, "cannot be used"), (2**20, 0, 1, "The file was not made smaller")],
)
def test_prune_on_a_full_disk_reports_what_it_deleted(
    project, max_file_bytes, status, run_count, message
):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    write_table_eval(project, *map(str, range(20)))
    project.cli("run")
    write_table_eval(project, *map(str, range(20)), reply="ready " * 20_000)
    project.cli("run")
    with project.start("prune", "--days", "0", "--yes", preexec_fn=limit_file_size) as process:
        output = "".join(process.communicate(timeout=120))
    assert process.returncode == status and message in output, output
    assert ("Deleted." in output) == (run_count == 1)
    assert len(project.json("runs")["runs"]) == run_count
    assert list_statuses(project) == ["passed"] * 20
