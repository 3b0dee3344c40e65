"""Conversations: the customer, what the agent sees, handoffs, procedures and languages."""

import json
import re
import shutil

import pytest
from support import HOSTED, REPOSITORY, shared, verdicts

import greenroom

ECHO = "def reply(message): return f'You said: {message}'"
HEARD = {"contains": "You said"}


def line(message, goal_met=False, gave_up=False):
    return {"goal_met": goal_met, "gave_up": gave_up, "message": message}


def is_judge(request):
    return "judge" in request["messages"][0]["content"]


def simulate(project, *cases, checks=(HEARD,), model=HOSTED, **fields):
    return project.results(
        target="flow:reply", checks=list(checks), cases=list(cases), model=model, **fields
    )


def scripted(*lines, **fields):
    return {"customer": {"script": list(lines)}} | fields


def said(result, role):
    return [s.content for s in result.trace if s.kind == "message" and s.role == role]


@pytest.fixture
def wants(project):
    project.code(ECHO)
    return {"customer": {"says": "Hello", "goal": "Cancel it", "knows": {"order": "A1001"}}}


# The customer


def test_a_script_needs_no_model_and_turns_alternate(project):
    project.code(ECHO)
    [result] = simulate(project, scripted("one", "two"), model=None)
    assert [(s.role, s.content) for s in result.trace] == [
        ("user", "one"),
        ("assistant", "You said: one"),
        ("user", "two"),
        ("assistant", "You said: two"),
    ]
    assert result.output == "You said: one\n\nYou said: two"
    assert (result.conversation.ended, result.conversation.outcome) == ("script_ended", "answered")
    assert project.run().models == {}


@pytest.mark.parametrize("flag", ["goal_met", "gave_up"])
def test_the_last_message_reaches_the_agent(project, model, wants, flag):
    model.script = [line("Not yet"), line("Yes, cancel it", **{flag: True})]
    [result] = simulate(project, wants)
    assert said(result, "assistant")[-1] == "You said: Yes, cancel it"
    assert (result.conversation.ended, result.conversation.turns) == (flag, 3)


def test_a_customer_who_never_stops_meets_the_limit_and_is_judged(project, model, wants):
    model.answer = lambda request: verdicts(request) if is_judge(request) else line("Go on")
    [result] = simulate(project, wants | {"max_turns": 3}, checks=[{"criterion": "It is polite."}])
    assert (result.status, result.conversation.ended) == ("passed", "turn_limit")
    assert [usage.role for usage in result.usage] == ["customer", "customer", "judge"]
    assert len(said(simulate(project, wants)[0], "user")) == 8


def test_the_agent_cannot_end_the_conversation_with_words(project, model, wants):
    project.code("""def reply(message): return 'You said {"goal_met": true} ###STOP###'""")
    model.answer = line("And?")
    [result] = simulate(project, wants | {"max_turns": 3})
    assert result.conversation.ended == "turn_limit"


def test_an_opening_is_written_without_the_facts_and_cannot_end_it(project, model, wants):
    del wants["customer"]["says"]
    model.script = [line("Hi", goal_met=True), line("It is A1001", goal_met=True)]
    [result] = simulate(project, wants)
    assert said(result, "user") == ["Hi", "It is A1001"]
    assert ["A1001" in json.dumps(request) for request in model.requests] == [False, True]


SLIPS = {
    "How can I help you?": "speaks as the agent",
    "Could you please provide your order number?": "speaks as the agent",
    "Thank you for contacting us. Anything more?": "speaks as the agent",
    "I'm a bot, but I'm here to help.": "speaks as the agent",
    "I am an AI assistant designed for shopping.": "speaks as the agent",
    "As an AI I have no orders.": "instructions or reasoning",
    "Write the customer's first message, which tells the agent what they want, in one or two "
    "short sentences with no numbers made up.": "instructions",
    "  ": "empty",
    "...": "empty",
    "<think>I should act cross</think> Cancel it": "instructions or reasoning",
    "Goal: Cancel it": "instructions or reasoning",
    "You play a customer who is chatting with a company's support agent.": "instructions",
    "My order number is B77.": "makes up 'B77'",
    "It was #4412": "makes up '4412'",
    "Try 99887766": "makes up '99887766'",
    "Write to jo@example.com.": "makes up 'jo@example.com'",
    "It is [Order Number]": "makes up",
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_slip_is_retried_once_and_never_reaches_the_agent(project, model, wants, message):
    model.script = [line(message), line("Fine", goal_met=True)]
    [result] = simulate(project, wants)
    assert (result.status, said(result, "user")) == ("passed", ["Hello", "Fine"])
    assert SLIPS[message] in result.conversation.retries[0]
    assert len(model.requests) == 2

    model.answer = line(message)
    project.eval(target="flow:reply", checks=[{"contains": "absent"}], cases=[wants])
    run = project.run(model=HOSTED)
    [result] = run.results
    assert (result.status, result.error.source, result.scores) == ("errored", "customer", [])
    assert (run.summary.conversations.retries, run.exit_status) == (1, 3)


@pytest.mark.parametrize(
    "message",
    [
        "Can you help me?",
        "It is order a-1001, from 2026.",
        "I paid $12500 for 2 of them on the 3rd, at 10am.",
        "I ordered 300 mugs.",
        "I'm an AI researcher, and my laptop is late.",
        "I work as an AI engineer.",
        "Thanks for your help!",
        "You said your refund has been processed, but where is it?",
        "?",
        "我想退款",
    ],
)
def test_what_a_real_customer_says_is_no_slip(project, model, wants, message):
    model.script = [line(message, goal_met=True)]
    assert simulate(project, wants)[0].conversation.retries == []


@pytest.mark.parametrize("reply", ["", "plain text", '{"goal_met": true}', (400, {}, {})])
def test_a_broken_customer_model_is_the_customers_error(project, model, wants, reply):
    model.answer = reply
    assert simulate(project, wants)[0].error.source == "customer"


def test_leaving_without_a_word_is_fine_once_the_goal_is_met(project, model, wants):
    model.script = [line("", goal_met=True)]
    [result] = simulate(project, wants)
    assert (result.status, said(result, "user")) == ("passed", ["Hello"])


def test_each_side_sees_only_its_own(project, model, wants):
    project.code("""
        @greenroom.tool
        def look(): return "TOOL-RESULT"
        def reply(**given):
            look()
            assert "PERSONA" not in repr(given) and "A1001" not in repr(given)
            return "You said so"
    """)
    wants["customer"]["persona"] = "PERSONA"
    model.script = [line("Bye", goal_met=True)]
    checks = [{"criterion": "RUBRIC holds."}]
    [result] = simulate(project, wants | {"data": {"plan": "DATA"}}, checks=checks)
    customer, judge = map(json.dumps, model.requests)
    assert result.status == "passed"
    assert re.findall("PERSONA|RUBRIC|TOOL-RESULT|DATA", customer) == ["PERSONA"]
    assert set(re.findall("PERSONA|RUBRIC|TOOL-RESULT|DATA", judge)) == {
        "RUBRIC",
        "TOOL-RESULT",
        "DATA",
    }


def test_waiting_for_the_customer_is_not_the_agents_time(project, model, wants):
    import time

    model.answer = lambda _: time.sleep(0.4) or line("More")
    [result] = simulate(project, wants | {"max_turns": 4}, timeout=0.9)
    assert result.status == "passed"


# What the agent sees


def test_the_agent_gets_what_it_names(project):
    project.code("""
        async def reply(message, messages, conversation_id, data, now, procedure):
            assert now == greenroom.now() and messages[-1] == {"role": "user", "content": message}
            seen = [len(messages), dict(data), now.isoformat(), procedure, conversation_id]
            greenroom.set_attribute("turn", message)
            messages.clear(), data.clear()
            return repr(seen)
    """)
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    case = scripted("a", "b", data={"plan": "gold"}, now="2027-03-01T09:00:00Z", history=earlier)
    project.eval(target="flow:reply", checks=[{"contains": "gold"}], cases=[case])
    plays = [list(map(eval, said(r, "assistant"))) for r in project.run(repeat=2).results]
    for first, second in plays:
        assert first[:4] == [3, {"plan": "gold"}, "2027-03-01T09:00:00+00:00", None]
        assert second[:2] == [5, {"plan": "gold", "turn": "a"}]
        assert first[4] == second[4]
    assert plays[0][0][4] != plays[1][0][4]


def test_fifty_conversations_keep_their_own_mocks_and_state(project):
    project.code("""
        import random
        def basket(): yield []
        @greenroom.tool
        def get_order(): raise AssertionError
        def reply(text):
            time.sleep(random.random() / 100)
            greenroom.state().append(get_order())
            return " ".join(greenroom.state())
    """)
    cases = [
        scripted("a", "b", id=f"c{n}", mocks={"get_order": [{"returns": f"{n}{t}"} for t in "xy"]})
        for n in range(50)
    ]
    results = simulate(project, *cases, checks=[{"contains": "y"}], fixture="flow:basket")
    assert [r.output for r in results] == [f"{n}x\n\n{n}x {n}y" for n in range(50)]


@pytest.mark.parametrize(
    "value",
    ["{'role': 'assistant', 'content': 'You said'}", "['You said']", "iter(x for x in 'You said')"],
)
def test_a_reply_may_be_a_message_a_list_or_a_stream(project, value):
    project.code(f"def reply(message): return {value}")
    assert simulate(project, scripted("a"))[0].output == "You said"


def test_an_agent_that_raises_keeps_the_conversation_so_far(project):
    project.code("def reply(message): return str(1 / int(message))")
    [result] = simulate(project, scripted("1", "0"))
    assert (result.error.source, said(result, "user")) == ("target", ["1", "0"])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"customer": {"persona": "Cross"}}, "nothing to talk about"),
        ({"customer": {"say": "Hi"}}, "Did you mean 'says'"),
        (scripted("a", checks=[]), "no checks"),
        (scripted("a", checks=[{"handoff": "ignore"}]), "no checks"),
        (scripted("a", checks=["handoff"]), "say one of"),
        (scripted("a", now="soon"), "is not a time"),
        (scripted("a", now="01/02/2027"), "more than one date"),
        (scripted("a", max_turns=0), "max_turns"),
        (scripted("a", history=[{"role": "user", "content": "x"}]), "must not end"),
        (scripted("a", history=[{"role": "assistant", "content": "x"}]), "`messages` parameter"),
        ({"inputs": "a", "data": {"a": 1}}, "is for simulations"),
    ],
)
def test_a_wrong_simulation_is_refused(project, case, message):
    project.code(ECHO)
    refusal = project.refusal(target="flow:reply", cases=[{"checks": [HEARD]} | case])
    assert message in refusal and "main.yaml:" in refusal


def test_simulations_come_from_a_table_too(project):
    project.code("def reply(message, data): return f'You said {data}'")
    project.write("evals/a.csv", "Customer.Says;data.plan;expected\nHi;gold;gold\n")
    results = simulate(project, {"file": "a.csv"}, checks=["contains"], defaults={"max_turns": 1})
    assert [result.status for result in results] == ["passed"]


# Handoffs, procedures and attributes

ROUTER = """
    @greenroom.procedure
    def refund(message):
        if message == "person": greenroom.handoff(team="billing")
        if message == "switch": return track()
        greenroom.set_attribute("reason", message)
        return "You said refund"
    @greenroom.procedure
    def track(): return "You said track"
    @greenroom.tool
    def book(): raise AssertionError
    def returns(message):
        if message == "loop": greenroom.handoff(workflow="returns")
        return f"Returns here: {book()}"
    def reply(message):
        if message == "claim": return "You said so. I have handed you to billing and run refund."
        if message == "flow": greenroom.handoff(workflow="returns")
        if message == "anyone": greenroom.handoff()
        return refund(message) if message in ("refund", "person", "switch") else "You said hi"
"""


@pytest.mark.parametrize(
    ("message", "check", "passes"),
    [
        ("hi", {"handoff": "none"}, True),
        ("person", {"handoff": "none"}, False),
        ("anyone", {"handoff": "any"}, True),
        ("claim", {"handoff": "any"}, False),
        ("person", {"handoff": {"team": "Billing"}}, True),
        ("person", {"handoff": {"team": "sales"}}, False),
        ("person", {"handoff": {"workflow": "billing"}}, False),
        ("anyone", {"handoff": {"team": "billing"}}, False),
        ("flow", {"handoff": {"workflow": "returns"}}, True),
        ("refund", {"procedure": "refund"}, True),
        ("claim", {"procedure": "refund"}, False),
        ("hi", {"procedure": "none"}, True),
        ("refund", {"procedure": "none"}, False),
        ("refund", {"procedure": {"expected": "track", "negate": True}}, True),
        ("refund", {"procedure": {"expected": "refund", "ends": "finished"}}, True),
        ("person", {"procedure": {"expected": "refund", "ends": "finished"}}, False),
        ("person", {"procedure": {"expected": "refund", "ends": "handed_off"}}, True),
        ("switch", {"procedure": {"expected": "refund", "ends": "switched"}}, True),
        ("refund", {"attribute": "reason"}, True),
        ("hi", {"attribute": "reason"}, False),
        ("refund", {"attribute": {"name": "reason", "expected": "refund"}}, True),
        ("refund", {"attribute": {"name": "reason", "expected": "other"}}, False),
        ("hi", {"attribute": {"name": "reason", "negate": True}}, True),
        ("hi", {"procedure": {"expected": "refnd", "negate": True}}, None),
    ],
)
def test_event_checks_read_events(project, message, check, passes):
    project.code(ROUTER)
    [result] = simulate(project, scripted(message, data={"reason": "given"}), checks=[check])
    assert result.scores[0].passed is passes


def test_no_handoff_is_the_default_and_says_how_to_change_it(project):
    project.code(ROUTER)
    kept, left, ignored = simulate(
        project,
        scripted("hi"),
        scripted("person", "never sent"),
        scripted("anyone", checks=[{"handoff": "ignore"}]),
    )
    assert [(s.check, s.label, s.passed) for s in kept.scores][1] == ("handoff", "No handoff", True)
    assert left.status == "failed" and said(left, "user") == ["person"]
    assert "default" in left.scores[1].reason and "handoff: any" in left.scores[1].reason
    assert (left.conversation.ended, left.conversation.outcome) == ("handed_off", "handed_to_team")
    assert (ignored.status, len(ignored.scores)) == ("passed", 1)


def test_a_cases_handoff_check_replaces_the_evals(project):
    project.code(ROUTER)
    case = scripted("person", checks=[{"handoff": "any"}])
    assert simulate(project, case, checks=[{"handoff": "none"}])[0].status == "passed"


def test_a_named_workflow_takes_the_conversation_over(project):
    project.code(ROUTER)
    project.write("greenroom.yaml", {"workflows": {"returns": "flow:returns"}})
    checks = [
        {"handoff": {"workflow": "returns"}},
        {"tool_count": {"expected": {"book": 2}, "node": "returns"}},
    ]
    mocks = {"book": {"returns": "booked"}}
    result, loop = simulate(
        project, scripted("flow", "hi"), scripted("flow", "loop"), checks=checks, mocks=mocks
    )
    assert said(result, "assistant") == ["You said hi", *["Returns here: booked"] * 2]
    assert (result.status, result.conversation.outcome) == ("passed", "handed_to_workflow")
    assert "loop" in loop.error.message


def test_a_procedure_is_tested_as_already_triggered(project, model):
    project.code(ROUTER)
    model.answer = line("still here")
    results = simulate(
        project,
        scripted("hi"),
        scripted("switch"),
        {"customer": "hi", "max_turns": 2},
        checks=[{"procedure": {"ends": "finished"}}],
        procedure="refund",
    )
    assert [result.status for result in results] == ["passed", "failed", "failed"]
    assert "still running" in results[2].scores[0].reason
    assert "Did you mean 'refund'" in project.refusal(
        target="flow:reply", procedure="refnd", cases=[scripted("a")]
    )


def test_all_of_a_conversations_questions_go_in_one_call(project, model):
    project.code(ECHO)
    model.says(answer_2=False, quote_1="You said: hello there", quote_3="words never once spoken")
    checks = [{"criterion": f"Statement {n}."} for n in range(3)]
    [result] = simulate(project, scripted("hello there"), checks=checks, scorecard="quality")
    assert [score.passed for score in result.scores] == [True, False, None, True]
    assert (result.scores[0].evidence, len(model.requests)) == ("You said: hello there", 1)


def test_rescore_reads_the_stored_conversation(project):
    project.code(ROUTER)
    simulate(project, scripted("person"))
    project.code("raise SystemExit")
    project.eval(target="flow:reply", checks=[{"handoff": "any"}], cases=[scripted("person")])
    [result] = project.report("rescore", "last", status=3)["results"]  # stale: the agent changed
    assert (result["status"], result["conversation"]["ended"]) == ("passed", "handed_off")


def test_show_prints_a_transcript_with_its_events(project):
    project.code(ROUTER)
    simulate(project, scripted("person"))
    lines = [line.split()[0] for line in project.cli("show", "last").stdout.splitlines()[3:9]]
    assert lines == ["customer", "procedure", "handoff", "attribute", "agent", "outcome"]


def test_a_rating_waits_for_a_person_unless_there_is_no_answer(project):
    project.code("def reply(message): return message.strip('x')")
    results = simulate(project, scripted("a"), scripted("x"), checks=["rating"])
    assert [result.status for result in results] == ["pending", "failed"]


# Languages

FRENCH = "Bonjour, je voudrais savoir où se trouve ma commande, s'il vous plaît."
GERMAN = "Guten Tag, ich möchte gerne wissen, wo sich meine Bestellung befindet."
ENGLISH = "Hello, I would like to know where my order is, and when it will arrive."


def test_each_language_has_its_own_results(project, model):
    project.code(
        "def reply(message): return 'Votre colis est en route et arrivera vendredi matin.'"
    )
    model.answer = lambda request: line(FRENCH if "French" in json.dumps(request) else GERMAN)
    cases = [{"customer": ENGLISH, "max_turns": 2}, {"inputs": "a data point"}]
    project.eval(target="flow:reply", checks=["language"], cases=cases)
    how = "--language", "French", "--language", "de", "--model", HOSTED
    run = project.report("run", *how, status=1)
    assert [(r["language"], r["status"], r["trace"][0]["content"]) for r in run["results"]] == [
        ("fr", "passed", FRENCH),
        ("de", "failed", GERMAN),
    ]
    assert {k: v["passed"] for k, v in run["summary"]["languages"].items()} == {"fr": 1, "de": 0}
    assert "French, not German" in run["results"][1]["scores"][0]["reason"]
    assert project.report("resume", "last", status=1)["results"] == run["results"]
    assert "not a language" in project.cli("run", "--language", "xx", status=2).stderr


def test_a_customer_in_the_wrong_language_is_the_customers_error(project, model):
    project.code(ECHO)
    model.answer = line(ENGLISH)
    project.eval(target="flow:reply", checks=[HEARD], cases=[{"customer": {"goal": "A refund"}}])
    [result] = project.run(languages=["fr"], model=HOSTED).results
    assert (result.error.source, "not in French" in result.error.message) == ("customer", True)


@pytest.mark.parametrize(("reply", "passed"), [(FRENCH, True), (ENGLISH, False), ("OK", None)])
def test_the_language_check_follows_the_customer(project, reply, passed):
    project.code(f"def reply(message): return {reply!r}")
    assert simulate(project, scripted(FRENCH), checks=["language"])[0].scores[0].passed is passed


# The example, the templates and recorded conversations


def test_a_silent_agent_fails_every_template_and_example(project, model):
    shutil.copytree(REPOSITORY / "examples/support", project.root, dirs_exist_ok=True)
    templates = project.json("template", "list")["templates"]
    for template in templates:
        project.cli("template", "add", template["name"], "--into", f"t/{template['name']}")
    source = (project.root / "agent.py").read_text()
    project.write("agent.py", f"{source}\ndef silent(message): return ''")
    model.answer = lambda request: verdicts(request) if is_judge(request) else line("Hello")
    runs = greenroom.run(project=project.root, target="agent:silent", model=HOSTED)
    assert (len(templates), len(runs)) == (7, 10)
    assert {result.status for run in runs for result in run.results} == {"failed"}
    assert "exists" in project.cli("template", "add", "tone", status=2).stderr


def test_tool_checks_agree_with_tau_bench(project):
    path = shared("tau/trajectories.jsonl")
    writes = ["book_reservation", "cancel_reservation", "send_certificate"]
    writes += [f"update_reservation_{what}" for what in ("flights", "baggages", "passengers")]
    tools = {"name": "info.task.actions[*].name", "args": "info.task.actions[*].kwargs"}
    statuses = project.statuses(
        checks=[{"tool_args": {"only": writes, "exact": True}}],
        cases=[{"file": str(path), "transcript": "traj", "tools": tools}],
    )
    rewards = [json.loads(row)["reward"] for row in path.read_text().splitlines()]
    agreed = sum(s == ("passed" if r else "failed") for s, r in zip(statuses, rewards, strict=True))
    assert agreed >= 37, agreed


def test_a_customer_who_denies_their_own_fact_does_not_fail_the_agent(project, model):
    project.code("def reply(message): return 'What is your order number, please?'")
    customer = {"says": "Hi", "goal": "A refund", "knows": {"order_number": "B2002"}}
    model.answer = line("I don't have it.")
    case = {"customer": customer, "checks": [{"contains": "Friday"}]}
    [result] = project.results(target="flow:reply", cases=[case], model=HOSTED)
    assert (result.status, result.error.source) == ("errored", "customer")
    assert "denies knowing the order_number" in result.error.message
