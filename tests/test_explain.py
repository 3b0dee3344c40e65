"""`explain`: causes come from code, and only the advice from a model."""

from support import HOSTED

FLOW = """
    BROKEN = {}
    @greenroom.tool
    def look_up(n):
        if BROKEN and n % 6 == 0: raise TimeoutError(f"order {{n}} took 30 s")
        return "ab"[n % 2]
    def main(n):
        kind = look_up(n)
        if BROKEN and n % 6 == 1: return {{"team": "other", "total": n}}
        return {{"team": kind}} | ({{}} if BROKEN and n % 12 == 2 else {{"total": n}})
"""


def explain(project, *more):
    return project.json("explain", "last", *(more or ["--no-model"]))


def blames(told):
    return [(cause["blame"], cause["count"]) for cause in told["causes"]]


def test_three_planted_causes_in_sixty_cases_are_told_apart(project, model):
    cases = [
        {"id": f"c{n}", "inputs": {"n": n}, "expected": {"team": "ab"[n % 2], "total": n}}
        for n in range(60)
    ]
    checks = [{"exact_match": {"field": name}} for name in ("team", "total")]
    project.eval(target="flow:main", checks=checks, cases=cases)
    project.code(FLOW.format(False))
    good = project.report("run")["id"]
    project.code(FLOW.format(True) + "\n")
    project.cli("run", status=1)
    model.answer = {"fix": "There are 99 failures, such as c999."}
    told = explain(project, "--model", HOSTED)
    found = {tuple(cause["cases"]): (cause["count"], cause["summary"]) for cause in told["causes"]}
    assert list(found) == [("c0", "c6", "c12"), ("c1", "c7", "c13"), ("c2", "c14", "c26")]
    assert [count for count, _ in found.values()] == [10, 10, 5]
    for word, (_, summary) in zip(
        ["TimeoutError", '"other"', "total"], found.values(), strict=True
    ):
        assert word in summary
    assert (told["last_good"], told["changes"][1]) == (good, "Changed files: flow.py.")
    assert told["causes"][0]["advice"].startswith("There are 99")
    assert "10, the agent's fault" in project.cli("explain", "last", "--no-model").stdout


def test_ten_thousand_failures_take_five_short_calls(project, model):
    rows = "".join(
        f"text {n} {'long ' * 20},label-{n % 77},label-{n % 13 + 100}\n" for n in range(10_000)
    )
    project.write("evals/rows.csv", f"text,expected,given\n{rows}")
    project.code("def main(text, given): return given")
    project.eval(target="flow:main", checks=["exact_match"], cases=[{"file": "rows.csv"}])
    project.cli("run", status=1)
    model.answer = {"fix": "Mend it."}
    told = explain(project, "--model", HOSTED)
    assert sum(cause["count"] for cause in told["causes"]) + told["others"] == 10_000
    assert len(model.requests) == told["model_calls"] == 5
    assert max(len(request["messages"][1]["content"]) for request in model.requests) < 1500


def test_the_test_the_judge_and_the_customer_are_blamed_for_their_own_faults(project, model):
    project.code("""
        @greenroom.tool
        def find(text): ...
        def main(message):
            if message == "mock": find("other")
            return "Yes"
    """)

    def case(text, *checks, **more):
        return {"id": text, "customer": {"script": [text]}, "checks": list(checks)} | more

    cases = [
        case("mock", {"contains": "Yes"}, mocks={"find": {"when": {"text": "x"}, "returns": 1}}),
        case("judged", {"criterion": "The agent agrees."}),
        {"id": "mute", "customer": {"goal": "Talk"}, "checks": [{"contains": "Yes"}]},
        case("wrong", {"contains": "No"}),
        case("rated", "rating"),
    ]
    model.answer = "babble"
    project.results(target="flow:main", cases=cases, model=HOSTED)
    told = explain(project, "--model", HOSTED)
    whose = {cause["cases"][0]: cause["blame"] for cause in told["causes"]}
    assert whose == {
        "mock": "test",
        "judged": "judge",
        "mute": "customer",
        "wrong": "agent",
        "rated": "nobody",
    }
    assert "advice is missing" in told["notes"][0]


def test_the_same_behaviour_that_now_fails_is_not_the_agents_fault(project, model):
    def run(expected):
        cases = [
            {"id": "edited", "output": "a", "checks": [{"exact_match": expected}]},
            {"id": "judged", "output": "a b", "checks": [{"criterion": "It is short."}]},
        ]
        project.eval(cases=cases)
        project.run(model=HOSTED, cache=False)

    run("a")
    model.says(answer=False)
    run("b")
    assert blames(explain(project)) == [("test", 1), ("judge", 1)]
