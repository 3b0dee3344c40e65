"""A drafted case calls no tool that its eval neither mocks nor already runs."""

import pytest
from support import HOSTED

AGENT = """
    @greenroom.tool
    def get_order(): return "sent"
    @greenroom.tool
    def refund():
        with open("refunds", "a") as log: print("refunded", file=log)
    def reply(message):
        get_order()
        if "refund" in message.lower():
            refund()
        return "Done."
"""
CASE = {"id": "own", "customer": {"script": ["Where is my mug?"]}}
DRAFT = {
    "says": "Refund me",
    "goal": "Help",
    "criterion": "The agent offers a refund.",
    "facts": "A1",
}


@pytest.fixture(autouse=True)
def _agent(project, model):
    project.code(AGENT)
    models = dict.fromkeys(["assistant", "judge", "customer"], HOSTED)
    project.write("greenroom.yaml", {"targets": {"bot": "flow:reply"}, "models": models})


def draft_case(project, model):
    model.script = [DRAFT]
    [case] = project.json("draft", "refunds", "--into", "main", "--count", 1)["cases"]
    return case


def test_draft_does_not_run_a_tool_that_the_eval_never_ran(project, model):
    project.results(target="bot", checks=[{"contains": "Done"}], cases=[CASE])
    assert draft_case(project, model)["allowed_tools"] == ["get_order"]
    assert [result.status for result in project.run().results] == ["passed", "errored"]
    assert project.lines("refunds") == []


def test_refused_call_does_not_allow_the_tool_to_later_drafts(project, model):
    project.results(target="bot", checks=["rating"], cases=[CASE | {"allowed_tools": []}])
    assert draft_case(project, model)["allowed_tools"] == []


def test_draft_may_call_the_tools_that_the_eval_mocks(project, model):
    project.eval(target="bot", checks=["rating"], mocks={"refund": {"returns": 1}}, cases=[CASE])
    assert draft_case(project, model)["allowed_tools"] == ["refund"]


def test_mock_of_one_case_does_not_allow_the_real_tool(project, model):
    case = CASE | {"mocks": {"get_order": {"returns": "lost"}}}
    project.results(target="bot", checks=[{"contains": "Done"}], cases=[case])
    assert draft_case(project, model)["allowed_tools"] == []


def test_draft_keeps_to_the_evals_own_list(project, model):
    project.eval(target="bot", checks=["rating"], allowed_tools=["get_order"], cases=[CASE])
    assert "allowed_tools" not in draft_case(project, model)


def test_draft_for_a_target_that_hides_tool_calls_has_no_list(project, model):
    config = {"targets": {"bot": {"command": "agent"}}, "models": {"assistant": HOSTED}}
    project.write("greenroom.yaml", config)
    project.eval(target="bot", checks=["rating"], cases=[CASE])
    assert "allowed_tools" not in draft_case(project, model)
