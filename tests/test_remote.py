"""Agents outside the process: HTTP, OpenAI-compatible endpoints, commands and prompts."""

import base64
import json
import shutil
import socket
import subprocess
import sys
import threading

import psutil
import pytest
from support import REPOSITORY, FakeModel, Project, completion, wait_for

import greenroom

HOSTILE = 'He said "hi"\n{{inputs}} {{7*7}} {# {x} ${HOME} $(id) file://a.txt \u2028 é'
SAYS_OK = [{"contains": "ok"}]
TALK = {"customer": {"script": ["one", "two"]}}
NO_CALLS = {"tool_order": {"expected": []}}
SSE, NDJSON = "text/event-stream", "application/x-ndjson"


def sent(body, kind="application/json", status=200):
    return status, body.encode() if isinstance(body, str) else body, {"Content-Type": kind}


def ok(**fields):
    return sent({"output": "ok", **fields})


def events(*items):
    return sent(
        "".join(f"data: {json.dumps(item)}\n\n" for item in items) + "data: [DONE]\n\n", SSE
    )


def tool(name="refund", **fields):
    return {"kind": "tool", "name": name, "args": {"id": 1}, **fields}


def calling(*calls):
    listed = [
        {"id": f"c{i}", "type": "function", "function": {"name": name, "arguments": args}}
        for i, (name, args) in enumerate(calls)
    ]
    return completion(None, "tool_calls", tool_calls=listed)


@pytest.fixture
def agent():
    with FakeModel() as server:
        server.answer = ok(steps=[])
        yield server


@pytest.fixture
def play(project):
    """Run cases on a target with these settings, and return the first result."""

    def play(target, *cases, checks=SAYS_OK, **eval):
        project.write("greenroom.yaml", {"targets": {"it": target}})
        cases = list(cases) or [{"inputs": {"q": "hi"}}]
        return project.results(target="it", checks=checks, cases=cases, **eval)[0]

    return play


def refusal(play, *arguments, **eval):
    with pytest.raises(greenroom.UsageError) as caught:
        play(*arguments, **eval)
    return str(caught.value)


def fault(result, source="target"):
    assert (result.status, result.error.source) == ("errored", source)
    return result.error.message


# The protocol


def test_a_simulation_sends_its_surroundings_and_gets_every_kind_of_step(agent, play):
    first = [
        {"kind": "procedure", "name": "returns"},
        {"kind": "node", "name": "act", "within": ["returns"]},
        tool(output=5, within=["returns", "act"], error=None),
        {"kind": "attribute", "name": "mood", "value": "calm"},
        {"kind": "model", "model": "m", "input_tokens": 3, "cost": 0.5},
    ]
    agent.script = [ok(steps=first), ok(steps=[{"kind": "handoff", "team": "billing"}])]
    checks = [
        {"procedure": "returns"},
        {"attribute": {"name": "mood", "expected": "calm"}},
        {"tool_output": {"node": "act", "expected": [{"name": "refund", "output": 5}]}},
        {"match": {"from": "cost", "max": 0.5}},
        {"handoff": {"team": "billing"}},
    ]
    case = TALK | {"data": {"plan": "pro"}, "now": "2027-03-01T09:00:00Z", "inputs": {"a": 1}}
    assert play(agent.url, case, checks=checks).status == "passed"
    one, two = agent.requests
    assert two["conversation_id"] == one["conversation_id"]
    assert (one["data"], two["data"]) == ({"plan": "pro"}, {"plan": "pro", "mood": "calm"})
    assert (two["message"], two["inputs"], two["now"]) == (
        "two",
        {"a": 1},
        "2027-03-01T09:00:00+00:00",
    )
    assert [m["content"] for m in two["messages"]] == ["one", "ok", "two"]


def test_what_an_agent_does_not_report_is_never_a_pass(agent, play, project):
    assert "reports: [tool]" in fault(play({"http": agent.url}, checks=[NO_CALLS]), "check")
    result = play({"http": agent.url, "reports": ["tool"]}, TALK, checks=[NO_CALLS])
    assert [(score.check, score.passed) for score in result.scores] == [("tool_order", True)]
    assert "No handoff check was left out" in project.run().note
    misspelt = [{"tool_count": {"expected": {"refnd": 0}}}]
    named = {"http": agent.url, "reports": {"tool": ["refund"]}}
    assert "Did you mean 'refund'" in fault(play(named, checks=misspelt), "check")


def test_a_workflow_does_not_lend_its_sight_to_the_agent(agent, project):
    project.code("@greenroom.tool\ndef refund(): ...\ndef go(message): return refund()")
    target = {"http": agent.url, "reports": {"node": ["act"]}}
    project.write("greenroom.yaml", {"targets": {"it": target}, "workflows": {"w": "flow:go"}})
    assert project.statuses(target="it", checks=[NO_CALLS], cases=[TALK]) == ["errored"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (ok(), "sent no 'steps'"),
        (ok(steps=None), "sent no 'steps'"),
        (ok(steps={"a": 1}), "not a list"),
        (ok(steps=[{"kind": "tools"}]), "'kind' is none of"),
        (ok(steps=[{"kind": "tool"}]), "`name`"),
        (ok(steps=[{"kind": "node", "name": "n"}, tool()]), "needs 'within'"),
        (sent({"steps": []}), "no 'output'"),
        (sent({"error": "out of stock"}), "reported an error: out of stock"),
        (ok(steps=[], error="late"), "reported an error: late"),
        (sent(b""), "empty reply"),
        (sent('{"output": "o'), "not JSON"),
        (sent(b"\xff\xfe"), "not UTF-8"),
        (sent("<!DOCTYPE html><p>ok", "text/html"), "web page"),
        (sent("busy", status=429), "HTTP 429: busy"),
        (sent("oops", status=503), "HTTP 503: oops"),
        ((307, b"", {"Location": "/elsewhere"}), "never followed"),
        (sent('data: {"output": "ok"}\n\nevent: error\ndata: broke\n\n', SSE), "error: broke"),
        (sent('data: {"output": "ok", "steps": []}\n\ndata: {"outp', SSE), "not whole JSON"),
        (sent('{"output": "ok", "steps": []}\n{"outp', NDJSON), "not JSON"),
    ],
)
def test_a_bad_reply_is_an_error_and_is_not_asked_for_again(agent, play, answer, words):
    agent.answer = answer
    assert words in fault(play(agent.url))
    assert len(agent.requests) == 1


def test_mocks_are_used_up_across_turns(agent, play):
    def answer(request):
        output = request["mocks"]["refund"][0]["returns"]
        return ok(steps=[tool(output=output, mocked=True)], mocks=list(request["mocks"]))

    agent.answer = answer
    mocks = {"refund": [{"returns": 1}, {"returns": 2}], "mail": {"raises": "down"}}
    assert play(agent.url, TALK, mocks=mocks).status == "passed"
    lone = [{"raises": "down", "always": True}]
    assert agent.requests[1]["mocks"] == {"refund": [{"returns": 2}], "mail": lone}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (ok(steps=[]), "did not take the mock of refund"),
        (ok(steps=[tool(output=1)], mocks=["refund"]), "ignored the mock of refund"),
        (ok(steps=[tool(output=2, mocked=True)], mocks=["refund"]), "expected 1, got 2"),
        (ok(steps=[tool(args={"id": 2}, mocked=True, error="x")], error="x"), "no mock matches"),
    ],
)
def test_a_mock_that_did_not_answer_is_an_error(agent, play, answer, words):
    agent.answer = answer
    assert words in fault(play(agent.url, mocks={"refund": {"when": {"id": 1}, "returns": 1}}))


def test_an_agent_that_ignored_a_mock_is_sent_no_more_cases_that_need_it(agent, play):
    cases = [{"inputs": n} for n in range(1, 6)]
    play(agent.url, *cases, mocks={"refund": {"returns": 1}}, concurrency=1)
    assert len(agent.requests) == 1


def test_a_pinned_node_must_be_confirmed(agent, play):
    assert "did not confirm" in fault(play(agent.url, node="act"))
    agent.answer = lambda request: ok(steps=[tool()], node=request["node"])
    checks = [{"tool_count": {"node": "act", "expected": {"refund": 1}}}]
    assert play(agent.url, node="act", checks=checks).status == "passed"


URL = "http://127.0.0.1:9"  # never called: each of these is refused first
MOCK = {"mocks": {"refund": {"returns": 1}}}


@pytest.mark.parametrize(
    ("target", "eval", "words"),
    [
        ({"http": URL}, MOCK, "reports: [tool]"),
        ({"http": URL, "reports": {"tool": ["refunds"]}}, MOCK, "Did you mean 'refunds'"),
        ({"http": {"url": URL, "body": "{{inputs}}"}, "reports": ["tool"]}, MOCK, "no {{mocks}}"),
        (URL, {"mocks": {"refund": {"simulate": "x"}}}, "cannot be simulated"),
        ({"openai": URL}, MOCK, "List the endpoint's `tools`"),
        ({"prompt": "Hi"}, MOCK, "A prompt has none"),
        ({"prompt": "Hi"}, {"node": "n"}, "cannot run one node alone"),
        ({"prompt": "{{q}} {{qq}}"}, {}, "no value for {{qq}}"),
        ({"http": {"url": URL, "body": "{{inputs}}"}}, {"node": "n"}, "no {{node}}"),
        ({"http": {"url": URL, "body": {"a": "{{question}}"}}}, {}, "no value for {{question}}"),
        ({"http": {"url": URL, "body": {"a": 1}}}, {}, "never get the inputs"),
        ({"http": {"url": URL, "body": '{"a": {{q}}}'}}, {}, "must be JSON"),
        ({"http": {"url": URL, "reply": "a[["}}, {}, "not a path"),
        ({"http": {"url": URL, "headers": {"A": "1\n2"}}}, {}, "line break"),
        (
            {"http": {"url": URL, "headers": {"A": "${NOT_SET_HERE}"}}},
            {},
            "NOT_SET_HERE is not set",
        ),
        ({"http": {"url": URL, "header": {}}}, {}, "Did you mean 'headers'"),
        ({"http": "http://{{q}}/"}, {}, "host"),
        ({"http": "localhost:9"}, {}, "must start with http"),
        ({"http": ""}, {}, "must start with http"),
        ({"http": URL, "command": "x"}, {}, "exactly one of"),
        ({"http": URL, "reports": ["tools"]}, {}, "reports"),
        ({"command": "no-such-program x"}, {}, "cannot find the program"),
        ({"command": "a 'b"}, {}, "quotation"),
        ({"command": []}, {}, "empty"),
        ({"openai": {"base_url": URL, "tools": [{}]}}, {}, "needs a `name`"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(play, target, eval, words):
    assert words in refusal(play, target, **eval)


# Any HTTP API


def test_template_values_stay_data(agent, play, monkeypatch):
    monkeypatch.setenv("TENANT", "acme")
    body = {"whole": "{{ q }}", "in": ["<{{q}}>"], "n": "{{n}}", "t": "${TENANT}", "x": "{{x?}}"}
    http = {"url": agent.url + "/{{id}}?q={{id}}", "body": body, "headers": {"X-T": "${TENANT}"}}
    inputs = {"q": HOSTILE, "n": [1, True], "id": "a/b&c=#?"}
    assert play({"http": http}, {"inputs": inputs}).status == "passed"
    filled = {"whole": HOSTILE, "in": [f"<{HOSTILE}>"], "n": [1, True], "t": "acme", "x": None}
    assert (agent.requests, agent.headers[0]["X-T"]) == ([filled], "acme")
    assert agent.paths == ["/a%2Fb&c=%23%3F?q=a/b%26c%3D%23?"]
    assert "another address" in refusal(play, {"http": http}, {"inputs": inputs | {"id": ".."}})


def test_paths_find_the_reply_calls_and_handoff(agent, play):
    body = {"text": "{{message}}", "session": "{{previous.session}}"}
    http = {
        "url": agent.url,
        "body": body,
        "reply": "a.text",
        "tool_calls": "calls",
        "handoff": "to",
    }
    call = {"function": {"name": "refund", "arguments": '{"id": 1}'}, "result": 5}
    agent.script = [
        sent({"a": {"text": "ok"}, "calls": [call], "to": False, "session": "s1"}),
        sent({"a": {"text": "bye"}, "calls": None, "to": "billing"}),
    ]
    case = TALK | {"tools": [{"name": "refund", "args": {"id": 1}, "output": 5}]}
    checks = ["tool_args", "tool_output", {"handoff": {"team": "billing"}}]
    result = play({"http": http}, case, checks=checks)
    assert (result.error, result.status, result.output) == (None, "passed", "ok\n\nbye")
    assert agent.requests == [{"text": "one", "session": None}, {"text": "two", "session": "s1"}]

    agent.answer = sent({"a": {"text": "ok"}, "to": None})
    assert "nothing at 'calls'" in fault(play({"http": http}, checks=[NO_CALLS]))
    assert play({"http": http | {"tool_calls": "calls?"}}, checks=[NO_CALLS]).status == "passed"
    assert "never hear" in refusal(play, {"http": http | {"body": {"a": "{{now}}"}}}, TALK)


@pytest.mark.parametrize(
    ("settings", "answer", "output"),
    [
        ({}, sent({"label": "ok", "steps": ["boil"]}), {"label": "ok", "steps": ["boil"]}),
        ({}, sent(b"\xef\xbb\xbf" + b'{"output": "ok"}'), "ok"),
        ({}, sent("ok é".encode("latin-1"), "text/plain; charset=latin-1"), "ok é"),
        ({}, events({"output": "o"}, {"steps": []}, {"output": "k"}), "ok"),
        ({}, events("o", "k"), "ok"),
        ({}, sent(": hi\r\n\r\ndata: ok\r\n\r\ndata:  42\r\ndata: {\r\n\r\n", SSE), "ok 42\n{"),
        ({}, sent('{"output": "ok\u2028"}\r\n\n{"output": "!"}', NDJSON), "ok\u2028!"),
        ({"reply": "d.t"}, events({"d": {"t": "o"}}, {"ping": 1}, {"d": {"t": "k"}}), "ok"),
        ({"reply": "t", "cumulative": True}, events({"t": "o"}, {"t": "ok"}), "ok"),
    ],
)
def test_plain_and_streamed_replies(agent, play, settings, answer, output):
    agent.answer = answer
    assert play({"http": {"url": agent.url, **settings}}).output == output


@pytest.mark.parametrize("method", ["POST", "PUT", "GET"])
@pytest.mark.parametrize("last", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nok"])
def test_a_dropped_connection_is_not_tried_again(play, method, last):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(last)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/?q={{{{q}}}}"
        assert "not asked again" in fault(
            play({"http": {"url": url, "method": method}, "timeout": 20})
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("kind", ["http", "openai", "prompt"])
def test_time_and_size_are_capped(agent, play, kind):
    prompt = {"text": "Hi", "model": {"model": "openai:m", "base_url": agent.url}}
    target = {kind: prompt if kind == "prompt" else agent.url}
    agent.answer = "ok" * 500
    assert "more than 900 bytes" in fault(play(target | {"max_bytes": 900}))
    assert len(agent.requests) == 1
    with socket.create_server(("127.0.0.1", 0)) as silent:
        prompt["model"]["base_url"] = url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        target = {kind: prompt if kind == "prompt" else url, "timeout": 0.1}
        assert "within 0.1 s" in fault(play(target))


def test_credentials_are_nowhere_to_be_found(agent, project):
    def echo(request):
        heard = f"{agent.paths[-1]} {agent.headers[-1]}"
        return ok(steps=[], output=heard) if request["inputs"] == 1 else sent(heard, status=500)

    agent.answer = echo
    host = agent.url.removeprefix("http://")
    headers = {"Authorization": "Bearer MARKER-header", "X-Who": "${WHO}"}
    targets = {
        "headed": {"http": {"url": f"{agent.url}/?key=MARKER%2Bquery", "headers": headers}},
        "login": f"http://me:MARKER-login@{host}",
    }
    project.write("greenroom.yaml", {"targets": targets})
    cases = [{"inputs": 1}, {"inputs": 2}]
    project.eval(
        target=f"http://me:MARK@{host}/?key=MARK",
        checks=["exact_match"],
        defaults={"expected": "x"},
        cases=cases,
    )
    env, shown = {"WHO": "MARKER-variable"}, []
    for target in ("headed", "login", f"{agent.url}/?code=MARKER-direct"):
        shown.append(project.cli("run", "--target", target, status=1, env=env))
    assert "not stored" in project.cli("resume", "last", status=2, env=env).stderr
    shown += [
        project.cli(*words, status=1, env=env) for words in (["run", "--json"], ["rescore", "last"])
    ]
    shown += [project.cli(*words, env=env) for words in (["list", "--json"], ["runs", "--json"])]
    assert agent.headers[0]["X-Who"] == "MARKER-variable"
    assert "[secret headed Authorization]" in shown[0].stdout
    stored = b"".join(path.read_bytes() for path in (project.root / ".greenroom").iterdir())
    everything = stored + "".join(done.stdout + done.stderr for done in shown).encode()
    for secret in (b"MARK", base64.b64encode(b"me:MARKER-login"), base64.b64encode(b"me:MARK")):
        assert secret not in everything


# OpenAI-compatible endpoints and prompts


def endpoint(agent, **settings):
    tools = [{"name": "refund"}, {"type": "function", "function": {"name": "escalate"}}]
    return {"openai": {"base_url": agent.url, "model": "m", "tools": tools, **settings}}


def test_an_endpoints_calls_are_answered_from_mocks_and_shown_again(agent, play, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    agent.script = [
        calling(("refund", '{"id": 1}'), ("refund", '{"id": 2}'), ("refund", "{id"), ("no", "")),
        "ok",
        calling(("escalate", '{"team": "billing"}')),
    ]
    mocks = {"refund": [{"returns": {"paid": 5}}, {"raises": "TimeoutError: slow"}]}
    checks = [{"tool_count": {"expected": {"refund": 3}}}, {"handoff": {"team": "billing"}}]
    target = endpoint(agent, handoff="escalate", system="Plan: {{data.plan}}")
    result = play(target, TALK | {"data": {"plan": "pro"}}, mocks=mocks, checks=checks)
    assert result.status == "passed"
    assert [m["content"] for m in agent.requests[-1]["messages"]] == [
        *("Plan: pro", "one", None, '{"paid": 5}', "Error: slow"),
        *(
            "Error: its arguments are not a JSON object.",
            "Error: there is no such tool.",
            "ok",
            "two",
        ),
    ]
    assert agent.requests[0]["tools"][0] == {"type": "function", "function": {"name": "refund"}}
    assert (agent.paths[0], agent.headers[0]["Authorization"]) == ("/chat/completions", None)


def test_an_endpoints_loop_is_bounded_and_needs_mocks(agent, play):
    agent.answer = calling(("refund", "{}"))
    assert "after 2 rounds" in fault(play(endpoint(agent, tool_rounds=2), **MOCK))
    assert len(agent.requests) == 3
    assert "no mock to answer refund" in fault(play(endpoint(agent)))
    assert "no mock is left" in fault(play(endpoint(agent), mocks={"refund": [{"returns": 1}]}))
    first = play(endpoint(agent, tool_rounds=0), checks=[{"tool_order": ["refund"]}])
    assert first.status == "passed"
    agent.answer = "ok"
    fault(play({"openai": agent.url}, checks=[NO_CALLS]), "check")
    agent.script = [sent("oops", status=500), completion("ok", "length")]
    assert "HTTP 500" in fault(play(endpoint(agent)))
    assert "cut off" in fault(play(endpoint(agent)))


def test_an_endpoint_may_stream_and_have_a_tool_simulated(agent, play, model, project):
    def chunk(stop=None, **delta):
        return {"choices": [{"delta": delta, "finish_reason": stop}]}

    pieces = [{"name": "refund", "arguments": '{"id'}, {"arguments": '": 1}'}]
    calls = [chunk(tool_calls=[{"index": 0, "function": piece}]) for piece in pieces]
    usage = {"choices": [], "usage": {"prompt_tokens": 7}}
    agent.script = [
        events(*calls, chunk("tool_calls")),
        events(chunk(content="o"), chunk("stop", content="k"), usage),
        events(chunk(content="ok")),
    ]
    model.answer = {"result": '{"paid": 9}'}
    case = {"inputs": "hi", "tools": [{"name": "refund", "args": {"id": 1}, "output": {"paid": 9}}]}
    simulated = {"mocks": {"refund": {"simulate": "Pays."}}, "model": "openai:fake"}
    result = play(endpoint(agent), case, checks=["tool_args", "tool_output"], **simulated)
    assert (result.status, result.output, result.trace[-1].input_tokens) == ("passed", "ok", 7)
    assert "cut short" in fault(play(endpoint(agent)))


def test_a_prompt_quotes_the_case_or_is_the_system_message(play, model):
    def asked(text, case, **settings):
        result = play({"prompt": {"text": text, "model": "openai:m", **settings}}, case)
        return result, [(m["role"], m["content"]) for m in model.requests[-1]["messages"]]

    model.answer = "ok"
    point = {"inputs": {"q": HOSTILE}}
    assert asked('{{"a": 1}} {{q}}', point)[1] == [("user", '{{"a": 1}} ' + HOSTILE)]
    assert asked("Sort.", point)[1] == [("system", "Sort."), ("user", HOSTILE)]
    assert (
        asked("Sort.", {"inputs": {"message": "a", "b": 2}})[1][1][1] == '{"message": "a", "b": 2}'
    )
    talk = [("system", "Help Al."), ("user", "one"), ("assistant", "ok"), ("user", "two")]
    assert asked("Help {{data.name}}.", TALK | {"data": {"name": "Al"}})[1] == talk
    assert "not valid JSON" in fault(asked("Sort.", point, schema={"type": "object"})[0])
    model.answer = {"label": "ok"}
    assert asked("Sort.", point, schema={"type": "object"})[0].output == {"label": "ok"}


# Commands


def program(project, code, **settings):
    project.write("agent.py", f"import json, os, subprocess, sys, time\n{code}")
    return {"command": [sys.executable, "agent.py"], **settings}


def test_a_command_gets_json_and_no_shell(play, project, monkeypatch):
    monkeypatch.setenv("WORDS", "a b")
    code = """
import greenroom
request = json.load(sys.stdin)
print("a log", file=sys.stderr)
own = greenroom.tool(lambda: "ok")()
output = [request["inputs"], request["options"], *sys.argv[1:], os.environ["E"], own]
print(json.dumps({"output": output}))
"""
    program(project, code)
    command = {"run": f"'{sys.executable}' agent.py $(id) ; ${{WORDS}}", "env": {"E": "e"}}
    big = HOSTILE * 5000
    result = play({"command": command, "with": {"a": 1}}, {"inputs": big})
    assert result.output == [big, {"a": 1}, "$(id)", ";", "a b", "e", "ok"]
    project.write("agent.py", "changed")
    assert project.report("show", "last")["stale"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print('{\"output\": \"ok\"}'); sys.exit('x' * 10**6 + 'broke')", "xbroke"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("print('starting'); print('{\"output\": \"ok\"}')", "not JSON: starting"),
        ("", "empty reply"),
        ("while True: print('ok' * 1000)", "more than 10,000,000 bytes"),
    ],
)
def test_a_command_that_fails_is_an_error(play, project, code, words):
    assert words in fault(play(program(project, code), {"inputs": "unread" * 50_000}))


@pytest.mark.parametrize("ending", ["call", "case", "exit"])
def test_a_command_leaves_no_process_behind(play, project, ending):
    child = "setsid sleep 600" if ending == "case" and shutil.which("setsid") else "sleep 600"
    last = "echo '[\"ok\"]'" if ending == "exit" else "wait"
    target = {"command": ["sh", "-c", f"{child} & printf '%s\\n' $$ $! > pids; {last}"]}
    target["timeout"] = 1 if ending == "call" else None
    result = play(target, timeout=1 if ending == "case" else None)
    assert result.status == ("passed" if ending == "exit" else "errored")

    def is_gone(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    pids = project.lines("pids")
    assert len(pids) == 2
    wait_for(lambda: all(map(is_gone, pids)))


# --target


def test_one_eval_runs_on_every_kind_of_target(agent, model, project):
    model.answer = "ok"
    project.code("def reply(message): return 'ok'")
    targets = {
        "http": {"http": {"url": agent.url, "body": {"q": "{{message}}"}}, "version": "2"},
        "openai": {"openai": "m"},
        "command": program(project, 'print(\'{"output": "ok"}\')'),
        "prompt": {"prompt": {"text": "Help.", "model": "openai:m"}},
    }
    project.write("greenroom.yaml", {"targets": targets})
    point = {"inputs": {"message": "hi"}}
    for eval in ({"target": "gone:away", "cases": [point, TALK]}, {"cases": [TALK]}):
        project.eval(checks=SAYS_OK, **eval)
        for target in (*targets, agent.url, "flow:reply"):
            run = project.run(target=target)
            assert (run.target, run.summary.passed) == (target, len(eval["cases"]))
    agent.answer = ok(steps=[], mocks=["refund"])
    assert "needs a `target:`" in project.refusal(checks=SAYS_OK, cases=[TALK], **MOCK)
    assert project.run(target=agent.url).ok


@pytest.fixture(scope="module")
def node():
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    command = ["node", REPOSITORY / "examples/frameworks/server.js", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@pytest.fixture
def example(node, tmp_path):
    source, project = REPOSITORY / "examples/frameworks", Project(tmp_path / "example")
    shutil.copytree(source / "evals", project.root / "evals", dirs_exist_ok=True)
    settings = (source / "greenroom.yaml").read_text()
    project.write("greenroom.yaml", settings.replace("http://127.0.0.1:8787", node))
    return project


def test_the_node_agent_passes_the_shared_evals(example, node):
    for target in ("node", node):
        runs = example.json("run", "--target", target)["runs"]
        assert [result["status"] for run in runs for result in run["results"]] == ["passed"] * 8


def test_a_hundred_cases_in_flight_keep_their_own_mocks(example):
    cases = [
        {
            "customer": {"script": [f"Where is A{n}?", "Refund it."]},
            "mocks": {
                "get_order": [{"returns": {"status": s}} for s in (f"at {n}", "delivered")],
                "issue_refund": {"when": {"order_id": f"A{n}"}, "returns": {"amount": n}},
            },
            "expected": f"Order A{n} is at {n}.\n\nI have refunded ${n} for order A{n}.",
        }
        for n in range(100)
    ]
    statuses = example.statuses(target="node", concurrency=100, checks=["exact_match"], cases=cases)
    assert statuses == ["passed"] * 100
