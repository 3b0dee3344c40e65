"""Persisted digests keep the values that they were first stored with.

contracts/digests.json holds those values. A change to one detaches stored data, and so needs a
migration.
"""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import pytest
from support import HOSTED

from greenroom.checks.base import Question
from greenroom.models.base import Request
from greenroom.runner.weighing import METHOD_VERSION
from greenroom.spec import fingerprints
from greenroom.spec.config import Config
from greenroom.spec.eval import Spec
from greenroom.spec.result import Result
from greenroom.spec.run import Run
from greenroom.spec.trace import Attribute, Handoff, Message, ToolCall, Usage

GOLDEN = json.loads((Path(__file__).with_name("contracts") / "digests.json").read_bytes())

FLOW = """
    import greenroom


    @greenroom.tool
    def find(id):
        return "live"


    def answer(id):
        return {"status": find(id), "count": 2}


    def reply(message, messages, data):
        greenroom.set_attribute("topic", "orders")
        return f"Déjà {find(message)}."


    def is_valid(output):
        return True
"""
SCORECARD = """
    name: Care
    description: How the agent treats people.
    pass_mark: 0.5
    criteria:
      - {name: polite, question: Is it polite?, weight: 1, critical: true}
      - name: depth
        question: How deep is it?
        ratings: {deep: {value: 1, means: Complete}, shallow: 0}
        not_applicable: Small talk
        scored_by: person
"""
EVALS = {
    "points": """
        target: agent
        tags: [smoke]
        mocks: {find: [{returns: sent, when: {id: A1}}, {always: true, returns: [1.10]}]}
        checks:
          - python: {function: "flow:is_valid", name: valid, threshold: 0.5}
          - contains: {negate: true, case_sensitive: true, text: lost, field: status}
          - exact_match: {case_sensitive: false, field: status}
          - match: {field: count, max: 3, min: 1}
          - tool_count: {expected: {find: 1}, ignore: other}
        cases:
          - inputs: {id: A1}
            expected: {status: sent}
            now: 2027-03-01T09:00:00Z
            mocks: {find: {raises: "ValueError: no", when: {id: B2}}}
            tools: [{output: sent, args: {id: A1}, name: find}]
            checks: [tool_args: {subset: true, exact: true}, tool_output, tool_order]
          - inputs: {id: A2}
            expected: {status: 0}
            todo: Check the status.
            checks: [tool_args: {expected: [{args: {id: A2}, name: find}], only: find}]
          - file: points.csv
    """,
    "conversations": """
        target: flow:reply
        scorecard: {name: care, gate: true}
        checks: [criterion: {negate: true, text: The agent is rude.}, language: French]
        cases:
          - customer: {script: [Where is A1?], knows: {order: A1}, persona: Brief}
            data: {plan: pro}
            max_turns: 3
            history: [{role: user, content: Hi}, {role: assistant, content: Hello}]
            behavior: Looks the order up.
            checks:
              - rating
              - handoff: none
              - attribute: {expected: orders, name: topic}
              - trajectory_similarity
    """,
    "recorded": """
        cases:
          - inputs: Capital of France?
            output: It is Paris.
            expected: Paris
            checks: [semantic_similarity, grounded: {context: inputs}]
          - {output: {total: 1}, expected: {total: 1}, checks: [json_similarity]}
          - transcript: [{role: user, content: Hi}, {role: assistant, content: Hello}]
            checks: [criterion: The agent greets.]
    """,
}
MODEL = {
    "requests_per_minute": 60,
    "max_concurrency": 2,
    "price": {"output": 2, "input": 1},
    "params": {"temperature": 0},
    "api_key_env": "KEY",
    "base_url": "http://127.0.0.1/v1",
    "model": "openai:fake",
}
TARGETS = {
    "http": {
        "max_bytes": 5,
        "timeout": 1,
        "reports": ["tool"],
        "version": "2",
        "with": {"tone": "dry"},
        "http": {"cumulative": True, "reply": "text", "body": {}, "method": "PUT", "url": "u"},
    },
    "openai": {"openai": {"tool_rounds": 1, "system": "s", "model": "m", "base_url": "u"}},
    "command": {"command": {"env": {"A": "1"}, "cwd": "agent", "run": "node agent.js"}},
    "prompt": {"prompt": {"schema": {"type": "object"}, "model": MODEL, "text": "t"}},
    "python": "flow:answer",
}
STEPS = [
    Message("user", "Où?"),
    ToolCall("find", {"id": 1}, None, "failed", ("outer",), True, "invented"),
    Attribute("topic", None),
    Handoff(team="support"),
    Usage("fake", 1, 2, 0.5),
]


def collect_stored_digests(project, eval_id):
    """Run one of EVALS, and return the digests that the history holds for it."""
    project.write("flow.py", FLOW)
    project.write("greenroom.yaml", "targets: {agent: {version: '1', python: 'flow:answer'}}")
    project.write("scorecards/care.yaml", SCORECARD)
    project.write("evals/points.csv", "inputs.id;expected.status;tags\n1,50;sent;slow\n")
    project.write(f"evals/{eval_id}.yaml", EVALS[eval_id])
    project.start("run", "--model", HOSTED).communicate()
    with closing(sqlite3.connect(project.root / ".greenroom/history.db")) as database:
        run = json.loads(database.execute("SELECT body FROM runs").fetchone()[0])
        query = "SELECT case_id, played, judged, body FROM results ORDER BY position"
        rows = database.execute(query).fetchall()
    digests = {key: run["basis"][key] for key in ("meanings", "agent", "models")}
    digests |= {key: run["digests"][key] for key in ("target", "setup", "checks")}
    digests["file"] = run["files"][f"evals/{eval_id}.yaml"]
    for case_id, played, judged, body in rows:
        scores = json.loads(body)["scores"]
        judge_digests = [s[key] for s in scores for key in ("basis", "version") if key in s]
        digests[case_id] = " ".join([played, judged, *judge_digests])
    return digests


def collect_review_keys(project, eval_id):
    """Return the exact and fallback key of each question about the last result of an eval."""
    collect_stored_digests(project, eval_id)
    [document] = project.json("show", "last")["runs"]
    row = document["results"][-1]
    run, result = msgspec.convert(document, Run), msgspec.convert(row, Result)
    keys = fingerprints.compute_review_keys(run, result, row["played"], row["judged"])
    return [" ".join([key.exact, *key.fallback]) for key in keys]


@pytest.mark.parametrize("eval_id", EVALS)
def test_run_stores_released_digests(project, model, eval_id):
    assert collect_stored_digests(project, eval_id) == GOLDEN[eval_id]


@pytest.mark.parametrize("eval_id", EVALS)
def test_review_keys_are_stable(project, model, eval_id):
    assert collect_review_keys(project, eval_id) == GOLDEN["review_keys"][eval_id]


def test_target_settings_digest_is_stable():
    targets = msgspec.convert({"targets": TARGETS}, Config).targets
    actual = fingerprints.compute_target_settings_digest(targets["http"], targets)
    assert actual == GOLDEN["target_settings"]


def test_model_settings_digest_is_stable():
    judge = msgspec.convert({"models": {"judge": MODEL}}, Config).models.judge
    assert fingerprints.compute_model_settings_digest(["local", judge]) == GOLDEN["model_settings"]


def test_hosted_verdict_key_is_stable():
    identity = fingerprints.compute_hosted_model_identity("http://127.0.0.1/v1", {"model": "fake"})
    request = Request([{"role": "user", "content": "Q"}], {"type": "object"})
    assert fingerprints.compute_hosted_verdict_key(identity, request, 2) == GOLDEN["hosted_verdict"]


def test_local_verdict_key_is_stable():
    identity = fingerprints.compute_local_model_identity("owner/name", [1, 2], {})
    question = Question("Q", {"Output": "A"}, {"x": "y"}, True, "A", ["B"], "S")
    actual = fingerprints.compute_local_verdict_key(identity, METHOD_VERSION, question)
    assert actual == GOLDEN["local_verdict"]


def test_conversation_id_is_stable():
    assert fingerprints.compute_conversation_id(["task 1"], STEPS) == GOLDEN["conversation_id"]


def test_conversation_id_suffix_is_stable():
    assert fingerprints.compute_conversation_id_suffix(STEPS[:1]) == GOLDEN["conversation_suffix"]


def test_digests_of_bytes_and_names_are_stable():
    actual = {
        "file": fingerprints.compute_file_digest(io.BytesIO(b"text")),
        "content": fingerprints.compute_content_digest(b"text"),
        "token": fingerprints.compute_token_digest("text"),
        "channel": fingerprints.compute_channel_name_suffix("text"),
        "rate_limit": fingerprints.compute_rate_limit_key("text", "fake"),
        "routine_error": fingerprints.compute_routine_error_key("text"),
        "secret": fingerprints.compute_secret_fingerprint("text", 1),
    }
    assert actual == GOLDEN["bytes_and_names"]


class RefactoredContains(Spec, kw_only=True):
    """`contains` with another class name, renamed and reordered fields, and a new option."""

    kind: ClassVar[str] = "contains"

    is_negated: bool = msgspec.field(name="negate", default=False)
    new_options: list[str] = []
    substring: Any = msgspec.field(name="text", default=None)


def test_refactoring_a_struct_keeps_its_digest():
    check = RefactoredContains(is_negated=True, substring="lost")
    assert fingerprints.compute_checks_digest([check], None) == GOLDEN["contains"]


def test_new_option_changes_the_digest_when_set():
    check = RefactoredContains(is_negated=True, substring="lost", new_options=["x"])
    assert fingerprints.compute_checks_digest([check], None) != GOLDEN["contains"]
