"""Tokens, money and time by role; prices; estimates; budgets."""

import json
import threading

import pytest
from support import HOSTED, completion, verdicts

import greenroom
from greenroom.models.listed import list_price
from greenroom.models.prices import Tariff

LISTED = "openai:gpt-4o-mini"
PRICED = {"prices": {"fake": {"input": 10, "output": 100}}}  # which makes a call one cent
JUDGED = [{"criterion": "It is polite."}]


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("GREENROOM_CACHE", str(tmp_path / "cache"))


def counted(content=verdicts, finish="stop", name="fake-1", **changes):
    def answer(request):
        text = json.dumps(content(request)) if callable(content) else content
        status, body, headers = completion(text, finish)
        usage = {"prompt_tokens": 500, "completion_tokens": 50}
        return status, body | {"model": name, "usage": usage} | changes, headers

    return answer


@pytest.fixture
def judged(project, model):
    """Ten recorded cases, each of which costs a cent to judge."""
    model.answer = counted()
    project.write("greenroom.yaml", PRICED)
    project.eval(checks=JUDGED, cases=[{"id": f"c{n}", "output": f"Hi {n}"} for n in range(10)])
    return project


def spender(project, calls, checks=({"contains": "ok"},), **more):
    """Have a target report each of `calls` in a case of its own."""
    project.code("""
        async def act(n, call):
            await asyncio.sleep(0)
            greenroom.record_usage(**call)
            return "ok"
    """)
    cases = [{"inputs": {"n": n, "call": call}} for n, call in enumerate(calls)]
    project.eval(target="flow:act", checks=checks, cases=cases, **more)


def test_each_role_has_its_own_tokens_money_time_and_versions(project, model):
    def fill(request):
        return verdicts(request, message="Where is it?", goal_met=False, gave_up=False)

    model.answer = counted(fill)
    project.write("greenroom.yaml", PRICED)
    project.code("""
        @greenroom.tool
        def look() -> str: ...
        def reply(message):
            greenroom.record_usage("own-2", 7, 3, cost=0.5)
            return f"It says: {look()}"
    """)
    project.eval(
        target="flow:reply",
        mocks={"look": {"simulate": "A parcel."}},
        checks=JUDGED,
        cases=[{"customer": {"says": "Hello", "goal": "A parcel"}, "max_turns": 2}],
    )
    run = project.report("run", "--model", HOSTED)
    usage = run["summary"]["usage"]
    keys = "calls", "input_tokens", "output_tokens", "cost", "models", "timed"
    assert {role: [used[key] for key in keys] for role, used in usage.items()} == {
        "target": [2, 14, 6, 1.0, {"own-2": 2}, 1],
        "customer": [1, 500, 50, 0.01, {"fake-1": 1}, 1],
        "simulator": [2, 1000, 100, 0.02, {"fake-1": 2}, 2],
        "judge": [1, 500, 50, 0.01, {"fake-1": 1}, 1],
    }
    assert all(0 < used["slowest"] <= used["seconds"] for used in usage.values())
    assert "Cost: $1.04.\n" in project.cli("show", run["id"]).stdout


def test_what_is_unknown_is_not_zero_and_the_known_part_is_given(project):
    spender(
        project,
        [
            {"model": "private", "input_tokens": 5, "output_tokens": 1},
            {"model": "gpt-4o-mini", "input_tokens": 10**6, "output_tokens": -1},
            {"model": "private", "input_tokens": 5, "output_tokens": 1, "cost": 0.25},
        ],
    )
    used = project.run().summary.usage["target"]
    assert (used.input_tokens, used.output_tokens, used.cost) == (10**6 + 10, None, None)
    assert (used.known.output_tokens, used.known.cost, used.known.priced_calls) == (2, 0.25, 1)
    shown = project.cli("show", "last").stdout
    assert "Cost: at least $0.25. No price or no token count for 2 of 3 calls." in shown


def test_a_server_that_counts_nothing_is_not_free(judged, model):
    model.answer = counted(usage={"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})
    assert judged.run(model=HOSTED).summary.usage["judge"].cost is None


def test_a_list_price_is_called_one_and_gives_way_to_the_projects_own(judged, model):
    model.answer = counted(name="gpt-4o-mini-2024-07-18")
    assert "Cost: $0.001, at the list price" in judged.cli("run", "--model", LISTED).stdout
    assert judged.report("show", "last")["summary"]["usage"]["judge"]["cost"] == 0.00105
    own = {"model": LISTED, "price": {"input": 0, "output": 0}}
    judged.write("greenroom.yaml", {"models": {"judge": own}})
    free = judged.run(cache=False)
    used = free.summary.usage["judge"]
    assert (used.calls, used.cost, used.list_price, bool(free.estimate)) == (10, 0, False, False)


@pytest.mark.parametrize("tokens", [1000, 200_000, 200_001])
@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("gpt-4o", "https://api.openai.com/v1/chat/completions"),
        ("claude-sonnet-4-5", "https://api.anthropic.com/v1/messages"),
        ("openai/gpt-oss-20b", "https://api.groq.com/openai/v1/chat/completions"),
    ],
)
def test_list_prices_agree_with_the_library(name, url, tokens):
    from genai_prices import Usage, calc_price

    wanted = calc_price(Usage(input_tokens=tokens, output_tokens=77), name, provider_api_url=url)
    for _ in ("looked up", "from the disk"):
        cost = Tariff(list_price(name, url)).cost(tokens, 77)
        assert cost == pytest.approx(float(wanted.total_price))


def test_a_known_provider_is_not_priced_from_anothers_list():
    assert list_price("gpt-4o", "https://api.groq.com/openai/v1/chat/completions") == []
    assert list_price("openai:gpt-4o") == list_price("gpt-4o") != []


def test_the_price_list_is_loaded_only_when_needed(project, tmp_path):
    def loads():
        import_log = project.cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return "genai_prices" in import_log

    project.eval(checks=[{"contains": "a"}], cases=[{"output": "a"}])
    assert not loads()
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "prices.json").write_bytes(b"\xff{broken")
    spender(project, [{"model": "gpt-4o", "input_tokens": 1, "output_tokens": 1}])
    assert [loads(), loads()] == [True, False]


def test_cost_checks_read_prices_and_rescoring_pays_nothing_again(project):
    tokens = {"input_tokens": 10**6, "output_tokens": 0}
    calls = [{"model": name, **tokens} for name in ("gpt-4o-mini", "gpt-4o", "fake")]
    spender(project, calls, checks=[{"match": {"from": "cost", "max": 1}}])
    results = project.run().results
    assert [result.status for result in results] == ["passed", "failed", "errored"]
    assert "prices:" in results[2].error.message
    project.write("greenroom.yaml", PRICED)
    again = project.report("rescore", "last", status=1)
    assert (again["summary"]["failed"], again["summary"]["usage"]) == (2, {})


def test_a_prompt_target_has_its_own_price_also_for_an_unusable_reply(project, model):
    model.script = [counted("ok"), counted("")]
    priced = {"model": HOSTED, "price": PRICED["prices"]["fake"]}
    project.write(
        "greenroom.yaml", {"targets": {"bot": {"prompt": {"text": "Hi", "model": priced}}}}
    )
    project.eval(target="bot", checks=[{"contains": "ok"}], cases=[{"inputs": {"q": "a"}}] * 2)
    summary = project.run().summary
    assert (summary.passed, summary.errored, summary.usage["target"].cost) == (1, 1, 0.02)


def test_cached_verdicts_cost_nothing(judged):
    assert judged.run(model=HOSTED).summary.usage["judge"].cost == 0.1
    cached = judged.run(model=HOSTED, budget=0.015)
    assert cached.ok and "judge" not in cached.summary.usage


@pytest.mark.parametrize(
    "answer",
    [counted("Sure!"), counted(""), counted(finish="length"), counted(choices=[])],
    ids=["prose", "empty", "cut off", "no choices"],
)
def test_an_unusable_reply_is_paid_for(judged, model, answer):
    model.answer = answer
    summary = judged.run(model=HOSTED).summary
    assert (summary.errored, summary.usage["judge"].cost) == (10, 0.1)


def test_a_refused_request_is_not_a_call_and_one_that_timed_out_is(judged, model):
    model.script = [(400, {}, {})]
    assert "judge" not in judged.run(model=HOSTED, cases=["c0"]).summary.usage
    over = threading.Event()
    model.script = [lambda request: over.wait(30)]
    used = judged.run(model=HOSTED, cases=["c0"], timeout=0.2).summary.usage["judge"]
    over.set()
    assert (used.calls, used.cost, used.models) == (1, None, {})


def test_resuming_keeps_what_the_errors_cost(judged, model):
    model.script = [counted("")] * 3
    judged.run(model=HOSTED)
    used = judged.report("resume", "last")["summary"]["usage"]["judge"]
    assert (used["calls"], used["cost"]) == (13, 0.13)


def test_an_estimate_plays_nothing_and_learns_from_earlier_runs(judged, model):
    [guess] = judged.json("run", "--estimate", "--model", HOSTED)["estimates"]
    assert guess["roles"]["judge"]["calls"] == 10 and 0.03 < guess["cost"] < 0.3
    assert not model.requests and judged.json("runs")["runs"] == []
    done = judged.cli("run", "--model", HOSTED, "--case", "c0", "--json")
    [line] = done.stderr.splitlines()
    assert line.startswith("Estimate for main: about $") and "guessed from the cases" in line
    id = json.loads(done.stdout)["runs"][0]["id"]
    shown = judged.cli("run", "--estimate", "--model", HOSTED, "--repeat", 3).stdout
    assert f"about $0.30 for 30 plays; judge $0.30 (from run {id}" in shown


def test_an_estimate_says_what_it_cannot_know(project, model):
    spender(project, [{"model": "m", "cost": 2}], checks=JUDGED)
    shown = project.cli("run", "--estimate", "--model", HOSTED).stdout
    assert "cost unknown" in shown and "the target (it has reported no model calls" in shown
    assert "the judge (openai:fake has no known price)" in shown
    project.run(model=HOSTED)
    [later] = project.json("run", "--estimate", "--model", HOSTED)["estimates"]
    assert (later["cost"], later["known_cost"]) == (None, 2)
    assert project.json("run", "--estimate")["estimates"][0]["roles"]["judge"]["cost"] == 0


def test_a_budget_stops_the_run_and_resume_goes_on(judged, model):
    run = judged.report("run", "--model", HOSTED, "--budget", 0.045, status=3)
    assert [result["status"] for result in run["results"]] == ["passed"] * 4 + ["skipped"] * 6
    assert (run["state"], len(model.requests)) == ("stopped", 4)
    assert run["note"] == "The budget of $0.045 has no room for another case: $0.04 was spent."
    assert judged.report("resume", "last", "--budget", 0.005, status=3)["summary"]["passed"] == 4
    assert judged.report("resume", "last", "--budget", 0.03, status=3)["summary"]["passed"] == 7
    run = judged.report("resume", "last")
    assert (run["state"], run["note"], len(model.requests)) == ("complete", None, 10)
    assert run["summary"]["usage"]["judge"]["cost"] == 0.1


@pytest.mark.parametrize(("budget", "played"), [(0, 0), (0.1, 10), (0.099, 9)])
def test_a_budget_is_used_to_its_end(judged, budget, played):
    run = judged.run(model=HOSTED, budget=budget)
    assert (run.summary.passed, run.ok) == (played, played == 10)


def test_a_budget_holds_with_many_in_flight_and_over_several_evals(project):
    spender(project, [{"model": "m", "cost": 1}] * 200, concurrency=100)
    project.write("evals/other.yaml", (project.root / "evals/main.yaml").read_bytes())
    runs = greenroom.run(project=project.root, budget=250.5)
    assert [(r.state, r.summary.passed) for r in runs] == [("complete", 200), ("stopped", 50)]


def test_a_budget_that_was_passed_says_so(project):
    spender(project, [{"model": "m", "cost": cost} for cost in (1, 9, 1)])
    run = project.run(budget=5)
    assert run.summary.skipped == 1 and "was passed: $10.00 was spent" in run.note


def test_a_budget_needs_prices(judged, model):
    refusal = judged.cli("run", "--model", "openai:mystery", "--budget", 5, status=2).stderr
    assert "openai:mystery, has no known price" in refusal and not model.requests
    model.answer = verdicts  # with no token counts
    run = judged.run(model=HOSTED, budget=5)
    assert (run.state, run.summary.passed, run.exit_status) == ("stopped", 1, 3)
    spender(judged, [{"model": "mystery", "input_tokens": 1, "output_tokens": 1}] * 5)
    run = judged.run(budget=5)
    assert run.summary.skipped == 4 and "a call to mystery has no known price" in run.note


@pytest.mark.parametrize("budget", [-1, float("nan"), "lots"])
def test_a_wrong_budget_is_refused(judged, budget):
    with pytest.raises(greenroom.UsageError, match="budget"):
        judged.run(model=HOSTED, budget=budget)
