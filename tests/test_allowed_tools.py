"""`allowed_tools` refuses other tool calls, and a captured case sets it."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from serving import serving
from support import HOSTED, REPOSITORY, FakeModel, completion, verdicts

REFUND_TOOL = """
@greenroom.tool
def refund(): open("real.log", "a").write("refund\\n")
def try_refund():
    try: refund()
    except Exception: pass
"""
LOOKUP_TOOL = "@greenroom.tool\ndef look_up(): return 'found'\n"
REFUSAL = "the target called the tool refund, which is not in `allowed_tools`"


def write_agent(project, tools="", body="pass"):
    project.code(f"{tools}\n@greenroom.record\ndef main(message):\n    {body}\n    return 'No.'")


def store_trace(project, source, has_lookup):
    if source == "try":
        project.cli("try", "main", "--inputs", '"A1"')
    elif source == "says":
        project.cli("try", "main", "--says", "Please refund my order A1")
    elif source == "record":
        command = [sys.executable, "-c", "import flow; flow.main('A1')"]
        subprocess.run(command, cwd=project.root, check=True)
    else:
        call = {"id": "1", "function": {"name": "look_up", "arguments": "{}"}}
        messages = [{"role": "user", "content": "Please refund my order A1"}]
        if has_lookup:
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": "1", "content": "found"})
        messages.append({"role": "assistant", "content": "No."})
        project.write("chat.jsonl", json.dumps({"messages": messages}))
        project.cli("import", "conversations", "chat.jsonl")


def read_captured_case(project):
    [case] = yaml.safe_load((project.root / "evals/main.yaml").read_text())["cases"]
    return case


@pytest.mark.parametrize("source", ["try", "says", "record", "import"])
@pytest.mark.parametrize("has_lookup", [False, True])
def test_a_captured_case_refuses_a_tool_that_was_added_later(project, model, source, has_lookup):
    model.answer = lambda request: verdicts(request, message="Thanks")
    tools, body = (LOOKUP_TOOL, "look_up()") if has_lookup else ("", "pass")
    write_agent(project, tools, body)
    project.eval(target="flow:main", cases=[])
    store_trace(project, source, has_lookup)
    project.cli("capture", "last", "--into", "main")
    assert project.report("run", "--model", HOSTED)["summary"]["passed"] == 1

    write_agent(project, tools + REFUND_TOOL, f"{body}; try_refund()")
    [result] = project.report("run", "--model", HOSTED, status=3)["results"]
    assert result["status"] == "errored" and REFUSAL in result["error"]["message"]
    assert project.lines("real.log") == []


def test_a_mock_on_the_eval_does_not_allow_a_tool(project):
    write_agent(project, REFUND_TOOL, "try_refund()")
    fields = {"target": "flow:main", "checks": [{"contains": "No"}], "allowed_tools": []}
    cases = [{"inputs": "a"}, {"inputs": "b", "allowed_tools": ["refund"]}]
    statuses = project.statuses(**fields, mocks={"refund": {"returns": 1}}, cases=cases)
    assert statuses == ["errored", "passed"]


def test_a_tool_that_ran_only_inside_a_mocked_one_is_not_allowed(project):
    write_agent(project, LOOKUP_TOOL + "@greenroom.tool\ndef outer(): return look_up()", "outer()")
    project.eval(target="flow:main", cases=[])
    store_trace(project, "try", has_lookup=True)
    project.cli("capture", "last", "--into", "main")
    assert read_captured_case(project)["allowed_tools"] == ["outer"]


@pytest.mark.parametrize("target", ["langgraph", "openai-agents", "pydantic-ai"])
def test_a_framework_tool_is_refused_before_it_runs(project, target):
    for package in ("langgraph", "langchain", "agents", "pydantic_ai"):
        pytest.importorskip(package)
    ignored = shutil.ignore_patterns(".greenroom", "__pycache__", "evals")
    shutil.copytree(
        REPOSITORY / "examples/frameworks", project.root, dirs_exist_ok=True, ignore=ignored
    )
    shop_code = (project.root / "shop.py").read_text()
    log_call = f"open({str(project.root / 'real.log')!r}, 'a').write(order_id)"
    project.write("shop.py", shop_code.replace('in full."""', f'in full."""\n    {log_call}'))
    cases = [{"inputs": "Where is A1?"}, {"inputs": "Please refund A1."}]
    allowed, refused = project.results(
        target=target, allowed_tools=["get_order"], checks=[{"contains": "A1"}], cases=cases
    )
    assert (allowed.status, refused.status) == ("passed", "errored")
    assert "issue_refund, which is not in `allowed_tools`" in refused.error.message
    assert project.lines("real.log") == []


def run_remote_case(project, target):
    project.write("greenroom.yaml", {"targets": {"agent": target}})
    cases = [{"inputs": "hi", "allowed_tools": ["look_up"]}]
    project.eval(target="agent", checks=[{"contains": "ok"}], cases=cases)
    return project.run()


def test_a_remote_agent_is_sent_the_list_and_held_to_it(project):
    with FakeModel() as agent:
        agent.answer = 200, {"output": "ok", "steps": [{"kind": "tool", "name": "refund"}]}, {}
        target = {"http": agent.url, "reports": {"tool": ["look_up", "refund"]}}
        [result] = run_remote_case(project, target).results
    [request] = agent.requests
    assert request["allowed_tools"] == ["look_up"]
    assert list(request["mocks"]) == ["refund"] and "raises" in request["mocks"]["refund"][0]
    assert REFUSAL in result.error.message


@pytest.mark.parametrize(("output", "status"), [("ok", "errored"), ("no", "failed")])
def test_a_remote_agent_that_hides_tool_calls_cannot_pass(project, output, status):
    with FakeModel() as agent:
        agent.answer = 200, {"output": output}, {}
        [result] = run_remote_case(project, {"http": agent.url}).results
    assert result.status == status
    assert "`allowed_tools` cannot be checked" in result.scores[-1].reason


def test_a_rescore_does_not_pass_an_unchecked_list(project):
    with FakeModel() as agent:
        agent.answer = 200, {"output": "ok"}, {}
        run_remote_case(project, {"http": agent.url})
    project.write(
        "greenroom.yaml", {"targets": {"agent": {"http": agent.url, "reports": ["tool"]}}}
    )
    assert project.report("rescore", "last", status=3)["summary"]["errored"] == 1


def test_a_workflow_that_hides_tool_calls_is_not_called(project):
    project.code("def main(message): greenroom.handoff(workflow='billing')")
    cases = [{"customer": {"script": ["hi"]}, "checks": [{"handoff": "any"}]}]
    with FakeModel() as workflow:
        workflow.answer = 200, {"output": "ok"}, {}
        project.write("greenroom.yaml", {"workflows": {"billing": {"http": workflow.url}}})
        assert project.statuses(target="flow:main", allowed_tools=[], cases=cases) == ["errored"]
    assert workflow.requests == []


@pytest.mark.parametrize("tool_rounds", [0, 3])
def test_a_chat_endpoint_is_held_to_the_list(project, tool_rounds):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    with FakeModel() as agent:
        agent.answer = completion("ok", "tool_calls", tool_calls=[call])
        endpoint = {
            "base_url": agent.url,
            "tools": [{"name": "refund"}],
            "tool_rounds": tool_rounds,
        }
        [result] = run_remote_case(project, {"openai": endpoint}).results
    assert REFUSAL in result.error.message


def test_a_captured_id_holds_nothing_that_the_customer_said(project):
    write_agent(project)
    project.eval(target="flow:main", cases=[])
    project.cli("try", "main", "--inputs", '"Maria Lopez PIN 4821"')
    [case_id] = project.json("capture", "last", "--into", "main")["added"]
    prefix, trace_digest = case_id.split("-")
    assert prefix == "captured" and len(trace_digest) == 8


@pytest.mark.parametrize("arguments", [("--says", "Is it open?"), ("--inputs", '"Is it open?"')])
def test_a_captured_debug_run_keeps_its_simulated_time(project, arguments):
    write_agent(project)
    project.eval(target="flow:main", defaults={"now": "2031-03-01T09:00:00+02:00"}, cases=[])
    project.cli("try", "main", *arguments)
    project.cli("capture", "last", "--into", "main")
    assert read_captured_case(project)["now"] == "2031-03-01T09:00:00+02:00"


def test_the_warnings_of_a_capture_reach_the_page(project):
    write_agent(project)
    project.eval(target="flow:main", cases=[])
    [trace] = project.json("try", "main", "--inputs", '"jo@shop.org"')["traces"]
    with serving(project) as server:
        authorization = {"Authorization": f"Bearer {server.token}"}
        fields = [["name", trace["id"]], ["into", "main"]]
        answer = server.send("/forms/capture", fields, **authorization).json()
    assert "Masked 1 values" in answer["notice"]
