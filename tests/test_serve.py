"""The server: who gets in, what each role may do, and the receiver of traces."""

import json
import subprocess
import sys

import pytest
from serving import serving, upload
from support import HOSTED, Project, wait_for

from greenroom.workspace import team
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operations

FLOW = """
    open(os.path.join(os.environ["PIDS"], str(os.getpid())), "w").close()
    def main(text, endpoint=""): return text
    def other(text): return text
    def check(output): return True
"""
CASE = {"id": "a", "inputs": {"text": "a"}, "expected": "a"}
EVAL = {"target": "bot", "checks": ["exact_match"], "cases": [CASE]}
PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site") / "project")
    project.code(FLOW)
    targets = {"bot": {"python": "flow:main", "with": {"endpoint": "ours"}}}
    project.write("greenroom.yaml", {"targets": targets})
    project.write("secret.json", [{"inputs": "s", "expected": "s"}])
    project.write(
        "evals/main.yaml",
        "# mine\ntarget: bot\nchecks: [exact_match]\ncases:\n  - " + json.dumps(CASE) + "\n",
    )
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in ("init -qb main", "add -A", "commit -qm start", "branch draft"):
        subprocess.run([*git, *step.split()], cwd=project.root, check=True)
    with Workspace(project.root) as workspace, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIDS", str(pids := tmp_path_factory.mktemp("pids")))
        tokens = {}
        for role in ("view", "propose", "publish"):
            team.add_user(workspace, role, role, PASSWORD)
            tokens[role] = team.create_token(workspace, role).secret
        with serving(project) as server:
            yield project, server, tokens, pids


# The least role for each operation. One that is missing here fails the test below.
NEEDS = {
    "view": """calibration compare export_run get_eval get_run get_trace lint list_evals
        list_results list_runs list_scorecards list_templates list_tokens list_traces list_users
        list_workers review_queue trends who_am_i case_history eval_overview get_result
        list_cases list_connections list_releases release_status result_grid get_quota
        list_notifications list_routines explain_run""",
    "propose": """add_template calibrate_on_file capture delete_case delete_eval draw_sample
        duplicate_eval import_cases import_conversations import_traces rename_eval rescore_run
        resume_run review_item save_case save_eval score_traces start_run stop_run tag_eval
        try_case change_eval create_release describe_target run_routine add_cases
        draft_cases estimate_run""",
    "publish": """add_user change_user create_token import_runs import_uipath remove_user
        revoke_token save_scorecard connect_agent connect_model drop_release merge_release
        probe_agent probe_model remove_routine retry_notifications save_routine
        send_test_notification add_channel remove_channel prune forget""",
}


def test_every_operation_as_each_role_and_as_nobody(site):
    _, server, tokens, _ = site
    least = {name: role for role, names in NEEDS.items() for name in names.split()}
    assert sorted(least) == list(operations())
    for name, role in least.items():
        assert server.send(f"/api/{name}", {}).status == 401
        assert server.call(name, token="gr_wrong").status == 401
        for rank, token in enumerate(tokens.values()):
            # An unknown argument is refused after the role is checked, and before anything is done.
            status = server.call(name, {"unknown": 1}, token).status
            assert status == (400 if rank >= list(NEEDS).index(role) else 403), (name, rank)


def test_the_link_is_the_way_in_and_other_sites_are_kept_out(site):
    _, server, _, _ = site
    assert server.send("/?token=wrong").status == server.send("/openapi.json").status == 401
    entered = server.send(f"/?token={server.token}")
    cookie = entered.headers["set-cookie"]
    assert (entered.status, "HttpOnly" in cookie) == (303, True)
    cookie = cookie.partition(";")[0]
    assert server.send("/openapi.json", Cookie=cookie).json()["openapi"]
    assert server.send("/api/list_runs", {}, Cookie=cookie).status == 403
    bearer = {"Authorization": f"Bearer {server.token}"}
    assert server.send("/api/list_runs", {}, Origin="http://evil.example", **bearer).status == 403
    assert server.send("/api/list_runs", {}, Host="evil.example", **bearer).status == 400
    assert server.send("/api/list_runs", b"{}", Content_Length=str(2**30), **bearer).status == 413


def test_it_listens_elsewhere_only_with_accounts(project):
    assert "no accounts" in project.cli("serve", "--host", "0.0.0.0", status=2).stderr


def test_log_ins_are_limited_and_nothing_secret_is_stored(site):
    project, server, tokens, _ = site
    cookie = server.send("/login", {"name": "view", "password": PASSWORD}).headers["set-cookie"]
    assert server.send("/openapi.json", Cookie=cookie.partition(";")[0]).status == 200
    tries = ["wrong"] * 5 + [PASSWORD]
    statuses = [server.send("/login", {"name": "propose", "password": p}).status for p in tries]
    assert statuses == [401] * 5 + [429]
    stored = b"".join(path.read_bytes() for path in project.root.glob(".greenroom/history.db*"))
    assert b"$argon2id$" in stored
    assert not [text for text in (PASSWORD, *tokens.values()) if text.encode() in stored]


def test_accounts_and_tokens_from_the_command_line(project, database):
    project.cli("user", "add", "ann", "--role", "propose")
    token = project.json("user", "token", "ann")
    with Workspace(project.root) as workspace:
        assert team.accounts(workspace).holder(token["token"]).role == "propose"
        project.cli("user", "revoke", token["id"])
        assert team.accounts(workspace).holder(token["token"]) is None
    assert "already" in project.cli("user", "add", "ann", status=2).stderr
    project.cli("user", "remove", "ann")
    assert project.json("user", "list")["users"] == []


def test_a_proposer_edits_and_runs_in_a_release_and_the_server_imports_nothing(site):
    project, server, tokens, pids = site
    how = {"token": tokens["propose"], "release": "draft"}
    new = {"eval": "main", "case": {"id": "b", "inputs": {"text": "b"}, "expected": "c"}}
    assert server.call("save_case", new, tokens["propose"]).status == 403
    server.ok("save_case", new, **how)
    [run] = server.ok("start_run", {"evals": ["main"]}, **how)
    wait_for(lambda: server.ok("get_run", {"name": run["id"]})["state"] == "complete", 120)
    results = server.ok("list_results", {"run": run["id"]})
    assert [result["status"] for result in results] == ["passed", "failed"]
    assert (run["release"], run["author"]) == ("draft", "propose")
    assert len(server.ok("get_eval", {"eval": "main"})["data"]["cases"]) == 1
    author = subprocess.check_output(
        ["git", "log", "-1", "--format=%an", "draft"], cwd=project.root
    )
    assert author.strip() == b"propose"

    server.ok("tag_eval", {"eval": "main", "tags": ["now"]}, **how)
    assert server.ok("list_evals")[0]["tags"] == ["now"]
    servers = {str(worker["pid"]) for worker in server.ok("list_workers")}
    assert servers and not servers & {path.name for path in pids.iterdir()}


@pytest.mark.parametrize(
    "change",
    [
        {"target": "flow:other"},
        {"target": "http://127.0.0.1:1/"},
        {"fixture": "flow:other"},
        {"checks": [{"python": "flow:check"}]},
        {"defaults": {"checks": [{"python": "flow:check"}]}},
        {"cases": [CASE | {"checks": [{"python": "flow:check"}]}]},
        {"cases": [{"file": "../secret.json"}]},
        {"cases": [{"file": "../../outside.csv"}]},
    ],
)
def test_a_proposer_names_only_what_main_declares(site, change):
    _, server, tokens, _ = site
    arguments = {"eval": "mine", "data": EVAL | change}
    reply = server.call("save_eval", arguments, tokens["propose"], "draft")
    assert (reply.status, b"main does not declare" in reply.body) == (403, True)


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("start_run", {"options": {"target": "flow:other"}}),
        ("start_run", {"options": {"model": "openai:x"}}),
        ("start_run", {"evals": ["../secret.json"]}),
        ("try_case", {"eval": "main", "case": {"checks": [{"python": "flow:check"}]}}),
        ("try_case", {"eval": "main", "case": {"file": "../secret.json"}}),
        ("try_case", {"eval": "main", "case": {"inputs": {"text": "a", "endpoint": "mine"}}}),
        ("add_template", {"name": "tone", "target": "flow:other"}),
        ("import_cases", {"file": upload("a.csv", "Hi"), "into": "../x"}),
        ("delete_eval", {"eval": "main"}),
        ("rename_eval", {"eval": "main", "to": "other"}),
    ],
)
def test_a_proposer_has_no_way_round(site, operation, arguments):
    _, server, tokens, _ = site
    assert server.call(operation, arguments, tokens["propose"], "draft").status in (400, 403)


def test_an_edit_made_meanwhile_is_not_overwritten(site):
    project, server, _, _ = site
    first = server.ok("duplicate_eval", {"eval": "main", "to": "copy"})
    edit = {"eval": "copy", "version": first["version"], "replaces": "a"}
    server.ok("save_case", edit | {"case": CASE | {"expected": "one"}})
    assert b"has changed" in server.call("save_case", edit | {"case": CASE}).body
    text = (project.root / "evals/copy.yaml").read_text()
    assert text.startswith("# mine") and '"expected": one' in text
    server.ok("delete_eval", {"eval": "copy"})


def test_a_real_exporter_sends_one_trace_in_pieces(site):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    _, server, tokens, _ = site
    assert server.send("/v1/traces", {}).status == 401
    assert server.send("/v1/traces", {}, Authorization=f"Bearer {tokens['view']}").status == 403
    headers = {"Authorization": f"Bearer {tokens['propose']}"}
    assert server.send("/v1/traces", b"{broken", **headers).status == 400
    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces", headers=headers, compression=Compression.Gzip
    )
    (provider := TracerProvider()).add_span_processor(SimpleSpanProcessor(exporter))
    span = provider.get_tracer("test").start_as_current_span
    with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for name in ("find", "book"):
            with span(
                name, attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
            ):
                pass
    provider.shutdown()
    [trace] = server.ok("list_traces", {"source": "otlp"})
    assert [step["name"] for step in trace["trace"] if step["kind"] == "tool"] == ["find", "book"]


def test_schemathesis_finds_no_server_error(project, model):
    project.write(
        "greenroom.yaml", {"models": dict.fromkeys(["judge", "customer", "assistant"], HOSTED)}
    )
    model.answer = "OK"
    project.eval(checks=[{"contains": "a"}], cases=[{"output": "a"}])
    project.run()
    with serving(project, "--no-worker") as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["-H", f"Authorization: Bearer {server.token}", "--seed", "1", "-n", "8"]
        command += ["--checks", "not_a_server_error,response_schema_conformance"]
        command += ["--phases", "fuzzing", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=project.root.parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:]
