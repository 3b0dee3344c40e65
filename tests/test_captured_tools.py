"""A captured case runs no tool for real, and accepts no call that its trace did not make."""

import json

import pytest
import yaml
from support import HOSTED, FakeModel, verdicts

AGENT = """
    @greenroom.tool
    def refund(order):
        open(os.path.join(os.path.dirname(__file__), "real.log"), "a").write(order)
        return "refunded"
    def reply(message):
        if "refund" in message:
            for order in os.environ.get("ORDERS", "A1").split():
                refund(order)
        return "Done."
"""
REQUEST = "Please refund my order A1"


@pytest.fixture(autouse=True)
def _agent(project, model):
    project.code(AGENT)
    project.eval(target="flow:reply", cases=[])
    model.answer = lambda request: verdicts(request, message="Thanks")


def import_log(project, has_call=True, has_result=True):
    messages = [{"role": "user", "content": REQUEST}]
    if has_call:
        call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": "A1"}'}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        if has_result:
            messages.append({"role": "tool", "tool_call_id": "1", "content": "refunded"})
    messages.append({"role": "assistant", "content": "Done."})
    project.write("chat.jsonl", json.dumps({"messages": messages}))
    project.cli("import", "conversations", "chat.jsonl")


def import_intercom_export(project):
    action = {"action": {"name": "refund", "result": "success"}}
    parts = [
        {"id": 1, "part_type": "custom_action_finished", "event_details": action},
        {"id": 2, "part_type": "comment", "body": "Done.", "author": {"type": "bot"}},
    ]
    source = {"body": REQUEST, "author": {"type": "user"}}
    project.write("export.json", {"id": 7, "source": source, "conversation_parts": parts})
    project.cli("import", "conversations", "export.json")


def capture_case(project):
    project.cli("capture", "last", "--into", "main")
    [case] = yaml.safe_load((project.root / "evals/main.yaml").read_text())["cases"]
    return case


def run_case(project):
    [result] = project.run(model=HOSTED).results
    return result


@pytest.fixture
def remote_agent(project):
    with FakeModel() as agent:
        agent.answer = 200, {"output": "Done."}, {}
        project.write("greenroom.yaml", {"targets": {"agent": {"http": agent.url}}})
        project.eval(target="agent", cases=[])
        yield agent


@pytest.mark.parametrize("source", ["intercom", "log"])
def test_a_call_with_no_recorded_result_is_refused(project, source):
    if source == "intercom":
        import_intercom_export(project)
    else:
        import_log(project, has_result=False)
    capture_case(project)
    result = run_case(project)
    assert result.status == "errored" and "not in `allowed_tools`" in result.error.message
    assert project.lines("real.log") == []


@pytest.mark.parametrize("in_defaults", [False, True])
def test_the_evals_mock_answers_a_call_with_no_recorded_result(project, in_defaults):
    fields = {"mocks": {"refund": {"returns": "ok"}}}
    project.eval(target="flow:reply", cases=[], **({"defaults": fields} if in_defaults else fields))
    import_intercom_export(project)
    capture_case(project)
    assert run_case(project).status == "passed"
    assert project.lines("real.log") == []


def test_a_remote_agent_gets_a_raising_mock_for_a_call_with_no_result(project, remote_agent):
    project.eval(target=remote_agent.url, cases=[])
    import_intercom_export(project)
    capture_case(project)
    run_case(project)
    assert "raises" in remote_agent.requests[0]["mocks"]["refund"][0]


@pytest.mark.parametrize(
    ("orders", "status"),
    [("A1", "passed"), ("A1 A1", "failed"), ("B2", "failed"), ("A1 B2", "failed"), ("", "failed")],
)
def test_a_captured_conversation_expects_exactly_its_calls(project, monkeypatch, orders, status):
    import_log(project)
    capture_case(project)
    monkeypatch.setenv("ORDERS", orders)
    assert run_case(project).status == status
    assert project.lines("real.log") == []


def test_a_captured_run_that_raised_forbids_extra_calls(project, monkeypatch):
    project.code(AGENT.replace('return "Done."', "raise ValueError"))
    project.cli("try", "main", "--inputs", '"refund"', status=1)
    capture_case(project)
    project.code(AGENT)
    monkeypatch.setenv("ORDERS", "A1 A1")
    assert project.report("run", status=1)["summary"]["failed"] == 1


def test_a_log_that_omits_tool_calls_gives_no_verdict_on_a_call(project):
    import_log(project, has_call=False)
    case = capture_case(project)
    assert "tools" not in case and "may omit tool calls" in case["description"]
    assert run_case(project).status == "errored"
    assert project.lines("real.log") == []


@pytest.mark.parametrize("arguments", [("--says", REQUEST), ("--inputs", '"hi"')])
def test_a_case_for_a_target_that_hides_tool_calls_passes(project, remote_agent, arguments):
    project.cli("try", "main", *arguments)
    assert "allowed_tools" not in capture_case(project)
    assert run_case(project).status == "passed"


@pytest.mark.parametrize("options", [{}, {"body": {"text": "{{message}}"}, "tool_calls": "calls"}])
def test_a_call_that_the_target_cannot_mock_is_not_sent(project, remote_agent, options):
    target = {"http": {"url": remote_agent.url, **options}}
    project.write("greenroom.yaml", {"targets": {"agent": target}})
    import_log(project)
    assert "refund" in capture_case(project)["todo"]
    assert run_case(project).status == "errored"
    assert remote_agent.requests == []


def test_a_debug_conversation_and_its_captured_case_see_the_same_time(project):
    project.code("def reply(message, now): return now.isoformat()")
    now = "2031-03-01T09:00:00+02:00"
    project.eval(target="flow:reply", defaults={"now": now}, cases=[])
    [trace] = project.json("try", "main", "--says", REQUEST)["traces"]
    project.eval(target="flow:reply", cases=[])
    capture_case(project)
    assert trace["output"] == now and run_case(project).output.startswith(now)
