import json

import pytest
from support import shared


def imported(project, *files):
    return project.json("import", "conversations", *files)["traces"]


def said(trace):
    return [(step["role"], step["content"]) for step in trace["trace"] if step["kind"] == "message"]


def done(trace):
    return [step for step in trace["trace"] if step["kind"] != "message"]


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_support_conversations_come_in_whole_and_once(project):
    path = shared("support/conversations.jsonl")
    traces = imported(project, path)
    assert [said(trace) for trace in traces] == [
        [(m["role"], m["content"]) for m in record["messages"]] for record in records(path)
    ]
    assert imported(project, path) == traces
    assert len(project.json("traces")["traces"]) == 30


def test_tau_bench_comes_in_with_every_call_and_result(project):
    path = shared("tau/trajectories.jsonl")
    traces = imported(project, path)
    assert (len(traces), sum(len(done(trace)) for trace in traces)) == (40, 224)
    for trace, record in zip(traces, records(path), strict=True):
        messages = record["traj"]
        asked = [call["function"] for m in messages for call in m.get("tool_calls") or ()]
        texts = [m["content"] for m in messages if m["role"] == "tool"]
        results = [json.loads(text) if text.startswith(("{", "[")) else text for text in texts]
        assert [(call["name"], call["args"], call["output"]) for call in done(trace)] == [
            (call["name"], json.loads(call["arguments"]), result)
            for call, result in zip(asked, results, strict=True)
        ]
        spoken = [m for m in messages if m["role"] != "tool" and m["content"]]
        assert said(trace) == [(m["role"], m["content"]) for m in spoken]


def test_intercoms_examples_come_in(project):
    old, note, listed, fetched, reply = imported(project, *sorted(shared("intercom").iterdir()))
    opening = ("assistant", "this is the message body")
    assert [role for role, _ in said(old)] == ["user", "user", "assistant"]
    assert old["tags"] == ["Tag 1", "Tag 2"]
    assert said(note) == said(listed) == [opening]
    assert said(reply) == [opening, ("user", "Thanks again :)")]
    assert said(fetched) == [opening, ("assistant", "Okay!")]
    assert done(fetched) == [
        {"kind": "tool", "name": "Jira Create Issue"},
        {"kind": "attribute", "name": "jira_issue_key", "value": "PROJ-007"},
    ]


def test_intercom_handoffs_are_judged_only_where_the_export_shows_them(project):
    def conversation(id, *parts, **more):
        body = "<p>1 &lt; 2<br>See <a href='https://example.com/a'>this</a></p>"
        source = {"body": body, "author": {"type": "lead"}}
        listed = {"conversation_parts": {"conversation_parts": parts}} if parts else {}
        return {"id": id, "source": source} | listed | more

    fin = {"body": "Use <name> & go", "author": {"type": "bot", "id": "7"}}
    conversations = [
        conversation(1, fin | {"assigned_to": {"type": "admin", "id": "7"}}),
        conversation(2, fin | {"assigned_to": {"type": "team", "id": "55"}}),
        conversation(3, fin, ai_agent={"resolution_state": "escalated"}),
        conversation(1),
    ]
    traces = imported(project, project.write("a.json", {"conversations": conversations[:3]}))
    traces += imported(project, project.write("b.json", conversations[3]))
    assert said(traces[0]) == [
        ("user", "1 < 2\nSee this (https://example.com/a)"),
        ("assistant", "Use <name> & go"),
    ]
    assert done(traces[1]) == [{"kind": "handoff", "team": "55"}]
    project.eval(checks=[{"handoff": "none"}], cases=[{"output": ""}])
    results = project.report("score", "main", *(t["id"] for t in traces), status=1)["results"]
    assert [result["status"] for result in results] == ["passed", "failed", "failed", "errored"]


CALL = {"id": "1", "function": {"name": "get_order", "arguments": '{"id": "A1"}'}}
USE = {"type": "tool_use", "id": "1", "name": "get_order", "input": {"id": "A1"}}
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "sent"}]}
ASK, ANSWER = {"role": "user", "content": "007?"}, {"role": "assistant", "content": "Sent."}
OPENAI = [
    ASK,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "sent"},
    ANSWER,
]
ANTHROPIC = [
    ASK,
    {"role": "assistant", "content": [USE]},
    {"role": "user", "content": [RESULT]},
    ANSWER,
]
TABLE = """
    Exported on Monday
    Thread ID;Speaker;Text;Sent at;Tool;Arguments
    t1;Agent;Sent.;2027-03-01 09:02;;
    t1;Customer;007?;2027-03-01 09:00;;
    ;Note;Looks fishy.;2027-03-01 09:00;;
    t1;Tool;sent;2027-03-01 09:01;get_order;"{""id"": ""A1""}"
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", {"messages": OPENAI}),
        ("a.json", OPENAI),
        ("a.json", {"conversations": [{"id": 1, "messages": ANTHROPIC}]}),
        ("a.jsonl", "\n".join(json.dumps(m | {"session_id": "s"}) for m in OPENAI)),
        ("a.csv", TABLE),
    ],
    ids=["object", "list", "anthropic", "lines", "table"],
)
def test_every_form_gives_the_same_steps(project, name, content):
    [trace] = imported(project, project.write(name, content))
    assert trace["trace"] == [
        {"kind": "message"} | ASK,
        {"kind": "tool", "name": "get_order", "args": {"id": "A1"}, "output": "sent"},
        {"kind": "message"} | ANSWER,
    ]


def test_two_files_that_use_one_id_lose_nothing(project):
    imported(project, project.write("a.json", {"id": 1, "messages": [ASK]}))
    imported(project, project.write("b.json", {"id": 1, "messages": [ASK | {"content": "Hi"}]}))
    imported(project, project.write("a.json", {"id": 1, "messages": [ASK, ANSWER]}))
    assert sorted(len(trace["trace"]) for trace in project.json("traces")["traces"]) == [1, 2]


def test_a_log_with_no_calls_does_not_show_that_none_were_made(project):
    project.eval(checks=[{"tool_order": []}], cases=[{"output": ""}])
    imported(project, project.write("a.json", {"messages": [ASK, ANSWER]}))
    assert project.report("score", "main", status=3)["summary"]["errored"] == 1


GOOD = json.dumps({"messages": [ASK]})


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.jsonl", f"{GOOD}\n\n{GOOD[:-3]}\n", "a.jsonl:3: not valid JSON"),
        ("a.jsonl", f'{GOOD}\n{{"text": 1}}', "a.jsonl:2: this is neither"),
        ("a.json", {"messages": [ASK, {"content": "x"}]}, "message 2: this is not a chat message"),
        ("a.json", {"messages": [ASK, OPENAI[2]]}, "message 2: a tool result answers no"),
        ("a.json", {"id": 1, "conversation_parts": 4}, "$.conversation_parts"),
        ("a.csv", "chat,role,text\n1,user,Hi\n1,Sam,Hello\n", "a.csv:3: 'Sam' does not say"),
        ("a.csv", "ref,role,text\n1,user,Hi\n2,user,Hello\n", "Call that one conversation_id"),
    ],
    ids=range(7),
)
def test_bad_input_is_placed_and_stores_nothing(project, name, content, fault):
    project.write(name, content)
    project.write("good.json", GOOD)
    assert fault in project.cli("import", "conversations", "good.json", name, status=2).stderr
    assert project.json("traces")["traces"] == []


def test_an_excel_serial_date_is_a_start_time(project):
    rows = ["conversation_id,role,content,timestamp", "1,user,Hi,46392.5", "1,agent,Hello,46392.6"]
    project.write("chats.csv", "\n".join(rows))
    assert "2027-01-05 12:00" in project.cli("import", "conversations", "chats.csv").stdout
