"""Debug runs, real runs, and turning them into cases."""

import json
import subprocess
import sys

import pytest
import yaml
from support import HOSTED, verdicts

from greenroom.importers.masking import Masker

FLOW = """
    import re
    @greenroom.tool
    def log(text): return len(text)
    @greenroom.tool
    def get_order(order_id: str):
        log(order_id)
        if os.environ.get("GONE"): raise AssertionError("the real tool ran")
        if order_id == "X0": raise KeyError("no such order")
        return {"status": f"{order_id} shipped"}
    @greenroom.node
    def classify(email: str): return "order" if "order" in email else "other"
    @greenroom.node
    def resolve(email: str):
        found = []
        for order_id in re.findall(r"[A-Z]\\d", email):
            try: found.append(get_order(order_id)["status"])
            except KeyError: found.append("unknown")
        return found
    @greenroom.record
    def main(email: str):
        return {"kind": classify(email), "orders": resolve(email), "to": email.split()[0]}
"""
EVAL = "# mine\ntarget: flow:main\ncases:\n  - {inputs: hi, checks: [contains: other]} # kept\n"
EMAIL = json.dumps({"email": "jo@shop.org wants order A1, B2 and X0"})


@pytest.fixture
def flow(project):
    project.code(FLOW)
    project.eval(EVAL)
    return project


def program(project, code):
    command = [sys.executable, "-c", f"import flow, greenroom, asyncio\n{code}"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("source", ["try", "record"])
@pytest.mark.parametrize("node", [[], ["--node", "resolve"]])
def test_a_captured_case_passes_until_the_flow_changes(flow, monkeypatch, source, node):
    if source == "try":
        flow.cli("try", "main", "--inputs", EMAIL)
    else:
        program(flow, f"flow.main(**{EMAIL})")
    into = "part" if node else "main"
    [id] = flow.json("capture", "last", "--into", into, *node)["added"]
    text = (flow.root / f"evals/{into}.yaml").read_text()
    assert "jo@shop.org" not in text and (node or text.startswith(EVAL))
    assert flow.json("capture", "last", "--into", into, *node)["present"] == [id]

    monkeypatch.setenv("GONE", "1")
    assert flow.report("run", into, "--case", id)["summary"]["passed"] == 1
    flow.code(FLOW.replace("get_order(order_id)[", "get_order(order_id.lower())["))
    assert flow.report("run", into, "--case", id, status=1)["summary"]["failed"] == 1
    assert len(flow.json("traces")["traces"]) == 1  # a run under test is not a real run


def test_try_uses_the_evals_mocks_and_keeps_a_failure(flow, database):
    flow.eval(target="flow:main", mocks={"classify": {"raises": "ValueError: no"}}, cases=[{}])
    [trace] = flow.json("try", "main", "--inputs", EMAIL, status=1)["traces"]
    assert trace["error"].startswith("ValueError: no") and trace["trace"][0]["mocked"]
    assert flow.json("traces", trace["id"][:6])["traces"] == [trace]
    assert "not JSON" in flow.cli("try", "main", "--inputs", "{x", status=2).stderr
    assert "takes no 'a'" in flow.cli("try", "main", "--inputs", '{"a": 1}', status=2).stderr
    assert "no trace" in flow.cli("capture", "zz", "--into", "main", status=2).stderr


def test_levels_never_mix(flow):
    flow.cli("try", "main", "--inputs", EMAIL)
    refusal = flow.cli("capture", "last", "--into", "main", "--node", "resolve", status=2)
    assert "does not test the node" in refusal.stderr
    refusal = flow.cli("capture", "last", "--into", "new", "--node", "resolv", status=2)
    assert "Did you mean 'resolve'" in refusal.stderr
    assert [path.read_text() for path in flow.root.glob("evals/*")] == [EVAL]


def test_recording_changes_nothing_for_the_program(flow):
    code = """
@greenroom.record("async")
async def one(n):
    await asyncio.sleep(0)
    return flow.classify(f"order {n}")
async def many(): return await asyncio.gather(*map(one, range(50)))
assert asyncio.run(many()) == ["order"] * 50
try:
    with greenroom.record(inputs={"a": object()}): flow.get_order("X0")
except KeyError: print("raised")
"""
    assert program(flow, code).stdout == "raised\n"
    failed, *traces = flow.json("traces")["traces"]
    assert "no such order" in failed["error"]
    assert sorted((t["inputs"]["n"], t["trace"][0]["args"]["email"]) for t in traces) == [
        (n, f"order {n}") for n in range(50)
    ]

    (flow.root / ".greenroom/history.db").write_text("broken")
    done = program(flow, code)
    assert done.stdout == "raised\n" and done.stderr.count("could not record") == 1


def test_a_conversation_becomes_a_simulation_that_runs(project, model):
    project.code("""
        @greenroom.tool
        def find(text): return "found"
        def reply(message):
            if "@" not in message: return "Sorry. What is your address?"
            greenroom.handoff(team="billing")
            return find(message)
    """)
    project.eval(target="flow:reply", cases=[])
    project.cli("try", "main", "--says", "I was charged twice this month", "--says", "jo@shop.org")
    project.cli("capture", "last", "--into", "main")
    [case] = yaml.safe_load((project.root / "evals/main.yaml").read_text())["cases"]
    assert case["customer"]["says"] in case["customer"]["goal"]
    assert case["customer"]["knows"] == {"Asked: What is your address?": "person1@example.com"}
    assert case["checks"][0] == {"handoff": {"team": "billing"}}
    model.answer = lambda request: verdicts(request, message="person1@example.com")
    assert project.run(model=HOSTED).ok


def test_traces_are_scored_by_an_evals_checks(flow):
    program(flow, "flow.main('order A1')\nwith greenroom.record(): flow.resolve('B2 C3')")
    checks = [{"tool_count": {"expected": {"get_order": 1}}}, {"contains": "shipped"}]
    flow.eval(target="gone:main", checks=checks)
    unknown, whole = flow.report("score", "main", status=1)["results"]
    assert [score["passed"] for score in whole["scores"]] == [True, True]
    assert [score["passed"] for score in unknown["scores"]] == [False, None]


@pytest.mark.parametrize(
    "value",
    [
        "Jo.O'Neil+x@mail.shop.co.uk",
        "(977) 625-2661",
        "977-625-2661",
        "+44 20 7946 0958",
        "+4915112345678",
        "06 12 34 56 78",
        "07911123456",
        "4111 1111 1111 1111",
        "4242-4242-4242-4242",
        "378282246310005",
        "sk-proj-abcDEF1234567890abcdef",
        "AKIAIOSFODNN7EXAMPLE",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc123",
    ],
)
def test_masking_is_consistent_within_a_case(value):
    masked = Masker().mask({"a": f"It is {value}.", "b": [{value: value}]})
    [[(key, stand_in)]] = [entry.items() for entry in masked["b"]]
    assert key == stand_in != value and masked["a"] == f"It is {stand_in}."


def test_masking_goes_by_context_and_leaves_other_numbers():
    case = {"text": "9776252661, hunter22x", "phone": 9776252661, "user": {"password": "hunter22x"}}
    masked = Masker().mask(case)
    assert masked["text"] == f"{masked['phone']}, {masked['user']['password']}"
    assert not {"9776252661", "hunter22x"} & set(masked["text"].split(", "))
    kept = "Order 3348917502 of 2027-01-05 at 09:30, 01.02.2027, $1,234.50, v1.2.3, 1735689600000"
    assert Masker().mask(kept) == kept
    assert len(set(Masker().mask(["a@b.org", "A@b.org", "c@b.org"]))) == 2
