"""Secrets that are encoded, stored in clear or written in an eval reach no report or page."""

import json
import sqlite3
from contextlib import closing

import pytest
import yaml
from serving import serving
from test_page_edits import expect_error, save_and_wait
from test_pages import browser, press, visit  # noqa: F401
from test_secrets import ECHO_CHECKS, OPENAI_KEY, run_and_collect_output

from greenroom.spec.errors import Forbidden
from greenroom.spec.people import Caller
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import vet_arguments

ENV_SECRET = "FAKE0dotenv0123"
FORMATS = ("json", "csv", "junit", "markdown", "html")
TARGET_URL = "http://ann:FAKE0login@127.0.0.1:1/agent?api_key=FAKE0query123&plan=gold"


@pytest.mark.parametrize(
    "expression",
    [
        "json.dumps(secret)",
        "json.dumps(json.dumps(secret))",
        "repr(json.dumps(secret))",
        "urllib.parse.urlencode({'key': secret})",
        "urllib.parse.quote(secret)",
        "html.escape(secret)",
    ],
)
def test_an_encoded_secret_is_redacted(project, expression):
    project.code(f"""
        import html, json, urllib.parse
        def main(text):
            secret = os.environ["DB_PASSWORD"]
            return {expression}
    """)
    project.eval(target="flow:main", checks=ECHO_CHECKS, cases=[{"inputs": "a"}])
    assert "fake0" not in run_and_collect_output(project, {"DB_PASSWORD": 'FAKE0"é/ \\&123'})


def test_a_secret_that_is_an_integer_is_redacted_and_restored(project):
    project.write(".env", "DOOR_PASSWORD=98765432")
    project.code("def main(text): return {'code': 98765432, 'count': 12345678}")
    checks = [{"match": {"field": "code", "schema": {"type": "integer"}}}]
    project.eval(target="flow:main", checks=checks, cases=[{"inputs": "a"}])
    output = run_and_collect_output(project, None, status=0)
    assert "98765432" not in output and "12345678" in output
    assert project.report("rescore", "last")["results"][0]["status"] == "passed"


def test_rescore_does_not_fail_on_a_secret_that_it_cannot_restore(project):
    project.write(".env", "DB_PASSWORD=postgres")
    project.code("def main(text): return 'Use postgres'")
    project.eval(target="flow:main", checks=[{"contains": "postgres"}], cases=[{"inputs": "a"}])
    project.cli("run")
    project.write(".env", "")
    [result] = project.report("rescore", "last", status=3)["results"]
    assert "[secret DB_PASSWORD]" in result["scores"][0]["reason"]


def replace_in_history(project, old_text, new_text):
    columns = [("results", "body"), ("runs", "definition"), ("traces", "body")]
    with closing(sqlite3.connect(project.root / ".greenroom/history.db")) as connection, connection:
        for table, column in columns:
            value = f"CAST(replace(CAST({column} AS TEXT), ?, ?) AS BLOB)"
            connection.execute(f"UPDATE {table} SET {column} = {value}", (old_text, new_text))


@pytest.fixture
def unredacted_run(project):
    """Return a failed run. It and a trace hold secrets in clear, as version 0.1.0 stored them."""
    project.code("def main(text): return text")
    cases = [{"id": "leak", "inputs": "PLACEHOLDER"}, {"inputs": f"{ENV_SECRET} is wrong"}]
    project.eval(target="flow:main", checks=ECHO_CHECKS, cases=cases)
    run = project.report("run", status=1)
    project.cli("try", "main", "--inputs", '"PLACEHOLDER"')
    replace_in_history(project, "PLACEHOLDER", f"{OPENAI_KEY} {ENV_SECRET}")
    project.write(".env", f"SERVICE_TOKEN={ENV_SECRET}")
    return run


def test_commands_redact_secrets_that_were_stored_in_clear(project, unredacted_run):
    commands = [("export", "last", "--format", name) for name in FORMATS]
    explain_command = ("explain", "last", "--no-model")
    for command in (("show", "last"), ("traces",), ("traces", "last"), explain_command):
        commands += [command, (*command, "--json")]
    for command in commands:
        assert "fake0" not in project.cli(*command).stdout.lower(), command
    result = project.report("show", "last")["results"][0]
    assert result["output"].endswith(" [secret SERVICE_TOKEN]")


def test_a_redacted_case_id_selects_its_result(project, unredacted_run):
    case_id = project.report("show", "last")["results"][1]["case"]
    assert "[secret " in case_id
    assert len(project.report("show", "last", "--case", case_id)["results"]) == 1


def test_pages_redact_secrets_that_were_stored_in_clear(project, unredacted_run, browser):  # noqa: F811
    run_id, trace_id = unredacted_run["id"], project.json("traces")["traces"][0]["id"]
    paths = [f"/runs/{run_id}", f"/runs/{run_id}/0", f"/runs/{run_id}/1", f"/explain/{run_id}"]
    paths += [f"/review/{run_id}?case=leak", "/traces", f"/traces/{trace_id}"]
    paths += [f"/exports/{run_id}/{name}" for name in FORMATS]
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        for path in paths:
            response = page.request.get(path)
            assert response.ok and "fake0" not in response.text().lower(), path


def test_a_result_that_was_stored_in_clear_can_be_reviewed(project, unredacted_run):
    project.cli("review", "--item", "1.1", "--answer", "pass")
    assert project.report("show", "last")["results"][0]["status"] == "passed"


def test_score_finds_a_leak_that_was_stored_in_clear(project, unredacted_run):
    project.eval(checks=[{"contains": {"text": "FAKE0dotenv", "negate": True}}])
    assert project.report("score", "main", status=1)["results"][0]["status"] == "failed"


def test_a_marker_without_a_fingerprint_still_withholds_a_pass(project, unredacted_run):
    replace_in_history(project, ENV_SECRET, "[secret UNSET_TOKEN]")
    project.eval(checks=[{"contains": {"text": "hunter", "negate": True}}])
    assert project.report("score", "main", status=3)["results"][0]["status"] == "errored"


@pytest.fixture
def eval_path(project):
    """Return one of two evals that have different keys in their target's URL."""
    cases = [{"id": "hi", "customer": {"script": ["Hi"]}}]
    definition = {"target": TARGET_URL, "checks": ECHO_CHECKS, "cases": cases}
    project.write("evals/first.yaml", definition | {"target": TARGET_URL.replace("123", "456")})
    return project.write("evals/main.yaml", yaml.safe_dump(definition))


def test_no_page_or_operation_shows_a_key_in_a_targets_url(project, eval_path, browser):  # noqa: F811
    paths = ["/", "/new", "/settings", "/traces", "/evals/main", "/setup/main", "/history/main"]
    paths += ["/cases/main", "/cases/main?case=hi"]
    calls = [(name, {}) for name in ("eval_overview", "list_evals", "list_connections", "lint")]
    calls += [(name, {"eval": "main"}) for name in ("get_eval", "list_cases")]
    calls += [("tag_eval", {"eval": "main", "tags": ["a"]})]
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        for path in paths:
            response = page.request.get(path)
            assert response.ok and "FAKE0" not in response.text(), path
        for name, arguments in calls:
            assert "FAKE0" not in json.dumps(server.ok(name, arguments)), name


def test_the_list_of_allowed_targets_shows_no_key(project, eval_path):
    workspace = Workspace(project.root, caller=Caller("ann", "propose"))
    with pytest.raises(Forbidden, match="plan=gold") as caught:
        vet_arguments(workspace, {"target": "other:main"})
    assert "FAKE0" not in str(caught.value)


def test_saving_the_setup_keeps_the_key_in_a_targets_url(project, eval_path, browser):  # noqa: F811
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        page.goto("/setup/main")
        page.get_by_label("Title").fill("Retitled")
        save_and_wait(page)
    definition = yaml.safe_load(eval_path.read_text())
    assert (definition["name"], definition["target"]) == ("Retitled", TARGET_URL)


def test_an_edited_url_with_a_marker_is_rejected(project, eval_path, browser):  # noqa: F811
    with serving(project, "--no-worker") as server, visit(browser, server) as page:
        page.goto("/setup/main")
        field = page.get_by_label("Agent or flow")
        field.fill(field.input_value().replace("gold", "silver"))
        press(page, "Save")
        expect_error(page, "in place of a secret")
    assert yaml.safe_load(eval_path.read_text())["target"] == TARGET_URL
