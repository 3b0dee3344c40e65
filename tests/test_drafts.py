"""`draft`, on a scripted model."""

import itertools
import json
import re

import pytest
import yaml
from support import HOSTED, shared

AGENT = """
    @greenroom.tool
    def get_order(id): return {}
    @greenroom.procedure
    def refund(message): return "Refunded."
    def reply(message): return "Hello."
    def classify(email): return {"kind": "billing"}
"""
WORDS = itertools.cycle(
    [
        "parcel",
        "invoice",
        "kettle",
        "voucher",
        "warranty",
        "password",
        "delivery",
        "address",
        "receipt",
        "upgrade",
        "luggage",
        "seating",
        "insurance",
    ]
)


def filled(shape, name=""):
    if shape["type"] == "object":
        return {key: filled(inner, key) for key, inner in shape["properties"].items()}
    if shape["type"] == "array":
        return [filled(shape["items"])]
    word = next(WORDS)
    return f"The agent mentions the {word}." if name == "criterion" else f"{word} {word} {word}"


@pytest.fixture
def writer(project, model):
    project.code(AGENT)
    project.write(
        "greenroom.yaml", {"targets": {"bot": "flow:reply"}, "models": {"assistant": HOSTED}}
    )
    model.answer = lambda request: filled(request["response_format"]["json_schema"]["schema"])
    return model


def reply(says, criterion="The agent offers a refund."):
    return {"says": says, "goal": "Help", "criterion": criterion, "facts": "Order A1"}


def test_drafts_from_a_policy_cover_it_are_marked_and_pass_lint(project, writer):
    done = project.json("draft", "--from", shared("tau/policy.md"), "--into", "air")
    assert len(done["added"]) == 10
    cases = yaml.safe_load((project.root / "evals/air.yaml").read_text())["cases"]
    assert all("Drafted by a model (openai:fake)" in case["description"] for case in cases)
    tags = {tag for case in cases for tag in case["tags"]}
    assert tags == {"drafted", "borderline", "difficult", "malformed", "ambiguous", "adversarial"}
    prompts = [request["messages"][1]["content"] for request in writer.requests]
    assert len({re.match(r"Rule \((.*?)\)", prompt)[1] for prompt in prompts}) == 6
    assert max(map(len, prompts)) < 1000
    rules = {finding["rule"] for finding in project.json("lint")["findings"]}
    assert rules <= {"never-run"}


def test_a_copy_or_a_vague_criterion_is_asked_for_again(project, writer):
    project.eval(
        target="bot", checks=["rating"], cases=[{"customer": {"says": "Where is my mug?"}}]
    )
    vague = reply("I want my money", "The agent responds appropriately.")
    both = reply("Refund me", "The agent apologises and offers a refund.")
    writer.script = [reply("where is my mug"), reply("It broke"), vague, both]
    first, second = project.json("draft", "refunds", "--into", "main", "--count", 2)["cases"]
    assert [case["customer"]["says"] for case in (first, second)] == ["It broke", "Refund me"]
    assert second["checks"][:2] == [
        {"criterion": "The agent apologises."},
        {"criterion": "The agent offers a refund."},
    ]


@pytest.mark.parametrize(
    "says",
    [
        "I can only offer you a voucher.",
        "Customer asks for a refund",
        "How can I help you?",
        "Refunds are paid within five days of the return reaching our warehouse.",
    ],
)
def test_a_customer_who_speaks_for_the_company_is_asked_for_again(project, writer, says):
    rule = "Refunds are paid within five days of the return reaching our warehouse."
    writer.script = [reply(says), reply("Where is my money?")]
    policy = project.write("policy.md", rule)
    [case] = project.json("draft", "--from", policy, "--into", "new", "--count", 1)["cases"]
    assert case["customer"]["says"] == "Where is my money?"


def test_a_model_that_babbles_changes_nothing(project, writer):
    writer.answer = "Sure! Here you go."
    done = project.cli("draft", "refunds", "--into", "new", status=3)
    assert "two tries" in done.stderr
    assert (len(writer.requests), list((project.root / "evals").iterdir())) == (6, [])


def test_data_points_get_each_label_in_turn(project, writer):
    cases = [
        {"inputs": {"email": f"mail {n}"}, "expected": {"kind": "ab"[n % 2]}} for n in range(4)
    ]
    project.eval(target="flow:classify", checks=["exact_match"], cases=cases)
    before = project.lines("evals/main.yaml")
    done = project.json("draft", "emails", "--into", "main", "--count", 4, "--preview")
    assert [case["expected"]["kind"] for case in done["cases"]] == list("abab")
    assert project.lines("evals/main.yaml") == before


def test_a_case_for_a_tool_or_a_procedure_checks_that_it_is_used(project, writer):
    done = project.json("draft", "--part", "all", "--count", 4)
    checks = [check for case in done["cases"] for check in case["checks"]]
    assert {"procedure": "refund"} in checks
    assert {"tool_count": {"expected": {"get_order": ">= 1"}}} in checks
    assert "Did you mean 'refund'" in project.cli("draft", "--part", "refnd", status=2).stderr


def test_a_real_conversation_is_masked_before_the_model_sees_it(project, writer):
    said = [{"role": "user", "content": "Mail jo@shop.org"}, {"role": "assistant", "content": "OK"}]
    project.cli(
        "import", "conversations", project.write("log.jsonl", json.dumps({"messages": said}))
    )
    done = project.cli("draft", "--conversations", "--count", 1)
    assert "Mail person1@example.com" in writer.prompt
    assert "jo@shop.org" not in writer.prompt + done.stdout
    assert len(yaml.safe_load(done.stdout)["cases"]) == 1


def test_a_failure_comes_back_in_other_words_with_its_checks(project, writer):
    case = {
        "id": "x",
        "customer": {"script": ["Refund order A1"]},
        "checks": [{"contains": "done"}],
    }
    project.eval(target="bot", cases=[case])
    project.run()
    writer.script = [
        {"rewritten": {"script": [text]}} for text in ("Pay up", "I want A1 paid back")
    ]
    project.cli("draft", "--run", "last", "--into", "main", "--count", 1)
    assert "leaves out A1" in writer.prompt
    assert [(r.status, r.trace[0].content) for r in project.run().results] == [
        ("failed", "Refund order A1"),
        ("failed", "I want A1 paid back"),
    ]


def test_unclear_and_conflicting_criteria_are_pointed_out(project, writer):
    criteria = {
        "sound": ["The agent apologises.", "The agent does not offer a voucher."],
        "vague": ["The agent handles it properly."],
        "denied": ["The agent does not offer a refund."],
        "numbers": ["The agent says it takes 5 days.", "The agent says it takes 9 days."],
        "handoff": ["The agent hands the customer over to billing."],
    }
    cases = [
        {"id": id, "customer": {"says": id}, "checks": [{"criterion": text} for text in texts]}
        for id, texts in criteria.items()
    ]
    project.eval(target="bot", checks=[{"criterion": "The agent offers a refund."}], cases=cases)
    concerns = project.json("draft", "more", "--into", "main", "--count", 1)["concerns"]
    assert [concern.partition(":")[0] for concern in concerns] == list(criteria)[1:]
