"""Fin as a target, on a stand-in for its Agent API."""

import socket

import pytest
from fin_stand_in import TOKEN, WEBHOOK_SECRET, FinStandIn, build_reply, build_status

AWAITING, COMPLETE = build_status("awaiting_user_reply"), build_status("complete")
SCRIPT = {
    "Hi": [
        build_status("thinking"),
        {"event_name": "fin_reply_chunk", "stream_id": "1", "chunk_text": "Hel"},
        build_reply("<p>Hello &amp; welcome.</p>"),
        build_reply("<p>How can I help?</p>"),
        AWAITING,
    ],
    "Thanks": [build_reply("<p>Goodbye.</p>"), build_status("resolved"), COMPLETE],
    "Human": [
        build_reply("<p>One moment.</p>"),
        build_status("escalated", reason="Escalation rule: VIP"),
        build_status("escalated", reason="Escalation requested by user"),
        COMPLETE,
    ],
    "Never mind": [
        build_reply("<p>Sorry.</p>"),
        build_status("escalated", reason="Conversation finished without resolution"),
        COMPLETE,
    ],
    "Cut off": [build_reply("<p>Your refund is</p>")],
    "Novel": [build_reply("<p>Done.</p>"), {"event_name": "fin_transferred"}, AWAITING],
    "<p>Is 1 &lt; 2?</p>": [build_reply("<p>Yes.</p>"), AWAITING],
}


@pytest.fixture
def fin(project, monkeypatch):
    monkeypatch.setenv("INTERCOM_ACCESS_TOKEN", TOKEN)
    monkeypatch.setenv("INTERCOM_WEBHOOK_SECRET", WEBHOOK_SECRET)
    with FinStandIn(SCRIPT) as server:
        project.write("greenroom.yaml", {"targets": {"fin": {"fin": server.url}}})
        yield server
        server.shutdown()


def enable_webhook(project, fin):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    fin.webhook_url = f"http://{address}/fin"
    settings = {"base_url": fin.url, "webhook": address}
    project.write("greenroom.yaml", {"targets": {"fin": {"fin": settings}}})


def build_case(*script, check=None, **fields):
    return {"customer": {"script": list(script)}, "checks": [check or {"contains": "e"}], **fields}


@pytest.mark.parametrize("delivery", ["sse", "webhook"])
def test_replies_and_escalations_get_their_verdicts(project, fin, delivery):
    if delivery == "webhook":
        enable_webhook(project, fin)
    rule_check = {"attribute": {"name": "escalation_reason", "expected": "Escalation rule: VIP"}}
    cases = [
        build_case("Hi", "Thanks"),
        build_case("Hi", "Human"),
        build_case("Human", "Hi", check={"handoff": "any"}),
        build_case("Never mind", check={"handoff": "any"}),
        {"inputs": "Human", "checks": [rule_check]},
    ]
    results = project.results(target="fin", cases=cases)
    assert [r.status for r in results] == ["passed", "failed", "passed", "failed", "passed"]
    assert results[0].output == "Hello & welcome.\n\nHow can I help?\n\nGoodbye."
    assert (results[2].conversation.turns, len(results[2].trace)) == (1, 4)


def test_requests_carry_the_data_and_restart_a_completed_conversation(project, fin):
    data = {"email": "ann@example.com", "plan": "pro", "conversation": {"order": "A1"}}
    history = [{"role": "assistant", "content": "Welcome"}]
    case = build_case("Hi", "Thanks", "Is 1 < 2?", data=data, history=history)
    assert project.statuses(target="fin", cases=[case]) == ["passed"]
    assert [path for path, _ in fin.requests] == ["/fin/start", "/fin/reply", "/fin/start"]
    first = fin.requests[0][1]
    assert first["user"] | {"id": ""} == {
        "id": "",
        "email": data["email"],
        "attributes": {"plan": "pro"},
    }
    assert first["conversation_metadata"]["attributes"] == {"order": "A1"}
    assert [m["author"] for m in first["conversation_metadata"]["history"]] == ["agent"]
    assert not any("Authorization" in headers for headers in fin.stream_headers)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (build_case("Cut off"), "before the turn had ended"),
        (build_case("Novel"), "fin_transferred"),
        (build_case("Hi", data={"undefined": 1}), "does not exist"),
        (build_case("Hi", check={"tool_count": {"expected": {"refund": 0}}}), "no known tools"),
    ],
)
def test_what_was_not_observed_is_an_error(project, fin, case, message):
    [result] = project.results(target="fin", cases=[case])
    assert result.status == "errored"
    assert message in result.error.message


def test_missing_webhook_is_named(project, fin):
    fin.offers_sse = False
    [result] = project.results(target="fin", cases=[build_case("Hi")])
    assert "`webhook: HOST:PORT`" in result.error.message


def test_wrongly_signed_event_is_not_scored(project, fin, monkeypatch):
    enable_webhook(project, fin)
    monkeypatch.setenv("INTERCOM_WEBHOOK_SECRET", "another-secret-0000")
    [result] = project.results(target="fin", cases=[build_case("Hi")])
    assert "signature does not match" in result.error.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mocks": {"refund": {"returns": 1}}}, "connectors"),
        ({"now": "2027-01-01T00:00:00Z"}, "cannot simulate the time"),
        ({"data": dict.fromkeys("abcdefghijk", 1)}, "10 attributes"),
    ],
)
def test_what_the_api_cannot_do_is_refused(project, fin, fields, message):
    assert message in project.refusal(target="fin", cases=[build_case("Hi", **fields)])


def test_missing_token_is_refused(project, fin, monkeypatch):
    monkeypatch.delenv("INTERCOM_ACCESS_TOKEN")
    assert "INTERCOM_ACCESS_TOKEN" in project.refusal(target="fin", cases=[build_case("Hi")])
