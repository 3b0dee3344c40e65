import json

import openpyxl
import pytest
import yaml

from greenroom.workspace.authoring import import_cases
from greenroom.workspace.base import Workspace

QUESTIONS = ["Where is my order?", "Hi, can I pay later; or not?", "007", "NO", "1e3", "é 猫 🙂"]


def bring(project, content, name="in.csv"):
    path = content if not isinstance(content, str | bytes) else project.write(name, content)
    with Workspace(project.root) as workspace:
        done = import_cases(workspace, path, "main", "flow:reply")
        return done, [case for case, _ in workspace.project.evals(["main"])[0].cases()]


def quoted(rows):
    return "".join(f'"{row}"\r\n' for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(QUESTIONS),
        quoted(QUESTIONS).encode("utf-16"),
        quoted(["Opening message", *QUESTIONS]).encode("utf-8-sig"),
        "Batch of March\n\nQUESTION\n" + "\n".join(QUESTIONS),
        "sep=;\nQuestion;Owner;\n" + "".join(f'"{q}";me;\n;;\n' for q in QUESTIONS),
    ],
)
def test_questions_become_one_turn_simulations_to_rate(project, content):
    _, cases = bring(project, content)
    assert [case.customer.says for case in cases] == QUESTIONS
    assert {(case.max_turns, *(c.kind for c in case.checks)) for case in cases} == {(1, "rating")}


def test_the_usual_columns_are_read_and_reported(project):
    book = openpyxl.Workbook()
    book.active.append(
        ["Message", "Goal", "Success criteria", "Tags", "Handoff", "data.plan", "Who"]
    )
    book.active.append(
        ["Hi", "A refund", "- It is polite.\n- It asks.", "a, b", "Billing", "x", "me"]
    )
    book.save(project.root / "in.xlsx")
    done, [case] = bring(project, project.root / "in.xlsx")
    assert list(done.columns.values())[-3:] == ["handoff", "data.plan", "ignored"]
    assert [c.text for c in case.checks[:2]] == ["It is polite.", "It asks."]
    assert (case.checks[2].team, case.tags, case.data) == ("Billing", ["a", "b"], {"plan": "x"})
    assert (case.customer.goal, case.max_turns) == ("A refund", None)


@pytest.mark.parametrize(
    "before",
    [
        "# top\ncases:\n  - customer: old  # why\n\n# next\nchecks: [rating]\n",
        "checks: [rating]\r\ncases:\r\n- customer: |\r\n    old\r\n# end\r\n",
        "cases:\n    -   customer: é🙂\n        tags: [a]\nchecks: [rating]",
        "checks: [rating]\ncases:\n  - {customer: old}",
        "cases: []  # none yet\nchecks: [rating]\n",
        "cases:\nchecks: [rating]\n",
        "checks: [rating] # only\n",
        "checks: [rating]\ncases: [{customer: old}] # flow\n",
        '{\n  "checks": ["rating"],\n  "cases": [\n    {"customer": "old"}\n  ]\n}\n',
        '{"checks": ["rating"], "cases": []}',
        '{"checks": ["rating"]}',
    ],
)
def test_the_file_keeps_every_character_and_a_second_import_adds_nothing(project, before):
    path = project.write("evals/main.yaml", before.encode())
    _, cases = bring(project, 'Question\n"two\nlines"\nnew\n')
    after = path.read_bytes().decode()
    characters = iter(after)
    assert all(c in characters for c in before.replace(" []", ""))
    assert [case.customer.says for case in cases[-2:]] == ["two\nlines", "new"]
    assert cases[-1].checks == []
    assert (json.loads if before[0] == "{" else yaml.safe_load)(after)["checks"] == ["rating"]
    assert ("\r" in before) == (after.count("\r\n") == after.count("\n") > 0)
    done, _ = bring(project, "Question\nnew\n")
    assert (done.added, len(done.present), path.read_bytes().decode()) == ([], 1, after)


def test_one_question_with_other_criteria_is_another_case(project):
    table = "Question,Criteria\nHi,It greets.\nHi,It is short.\nHi,It greets.\n"
    assert len(bring(project, table)[1]) == len(bring(project, table)[1]) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Question,Criteria\nHi,Fine\n,It is polite.\n", "in.csv:3: this row has no question"),
        ("Question,Turns\nHi,2\nHo,many\n", "in.csv:3: the number of turns"),
        ("Question,Now\nHi,whenever\n", "in.csv:2:"),
        ("id,Question\na,Hi\na,Ho\n", "in.csv:3: the id 'a' is used twice"),
        ("Question,Message\na,b\n", "both give"),
        ("colour,size\nred,4\n", "Call that one Question"),
        ("Question\n", "holds no questions"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(project, content, message):
    path = project.write("evals/main.yaml", "target: flow:reply\n")
    project.write("in.csv", content)
    assert message in project.cli("import", "cases", "in.csv", "--into", "main", status=2).stderr
    assert path.read_text() == "target: flow:reply\n"


def test_what_is_imported_runs_on_the_projects_agent(project):
    project.code("def reply(message): return message")
    project.write("greenroom.yaml", {"targets": {"bot": "flow:reply"}})
    project.write("in.csv", "Question,Tags\n" + "".join(f"Q{n},t{n % 2}\n" for n in range(120)))
    assert "Added 120 cases" in project.cli("import", "cases", "in.csv", "--into", "batch").stdout
    assert project.report("run", "--tag", "t1", status=3)["summary"]["pending"] == 60
    assert project.json("list", "q119")["evals"][0]["cases"] == 1


def test_placeholders_totals_and_attributes_are_read_as_meant(project):
    table = "Test questions,Should escalate?,Expected,data.vip,data.zip\n"
    table += "Hi,Y,N/A,FALSE,007\nHo,-,-,1,1.10\nTotal,2,,,\n"
    _, cases = bring(project, table)
    assert [[check.kind for check in case.checks] for case in cases] == [["handoff"], ["rating"]]
    assert [case.data for case in cases] == [
        {"vip": False, "zip": "007"},
        {"vip": 1, "zip": "1.10"},
    ]


def test_no_cell_of_a_workbook_vanishes(project):
    book = openpyxl.Workbook()
    for row in (["Question", "Tags"], ["Hi", "both"], ["#REF!", None]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.create_sheet("More").append(["Ho"])
    book.save(path := project.root / "in.xlsx")
    done, cases = bring(project, path)
    assert [(c.customer.says, c.tags) for c in cases] == [("Hi", ["both"]), ("#REF!", ["both"])]
    assert "More" in done.notes[0]
    book.active.append(["=1+1"])
    book.save(path)
    assert (
        "A4 has no value" in project.cli("import", "cases", path, "--into", "main", status=2).stderr
    )


@pytest.mark.parametrize("separator", ",;")
def test_unknown_columns_under_a_title_are_not_taken_for_one_column(project, separator):
    rows = "Ferry tests,,\nWhat they want,Best line,Tier\nBoat to Mull?,09:00,gold\n"
    project.write("in.csv", rows.replace(",", separator))
    said = project.cli("import", "cases", "in.csv", "--into", "x", "--target", "a:b", status=2)
    assert "What they want" in said.stderr


@pytest.mark.parametrize(
    "table",
    [
        "user_input,reference\nHow long?,30 days",
        "user_input,retrieved_contexts,response,reference\nHow long?,['30 days'],A year,30 days",
        "question,ground_truth\nHow long?,30 days",
        ",question,contexts,answer,ground_truths\n0,How long?,['a' 'b'],A year,['30 days']",
        "question,ground_truths,ground_truth\nHow long?,['a month'],30 days",
        "input,expected_output,context\nHow long?,30 days,Returns take 30 days.",
        "input,actual_output,expected_output,retrieval_context,context\nHow long?,No,30 days,a|b,c",
    ],
)
def test_ragas_and_deepeval_rows_are_one_turn_cases(project, table):
    _, [case] = bring(project, table)
    assert (case.customer.says, case.customer.knows, case.max_turns) == ("How long?", {}, 1)
    assert case.expected == "30 days"
    assert [check.kind for check in case.checks] == ["semantic_similarity"]


def test_a_ragas_conversation_is_a_script(project):
    roles = {"Hi": "human", "Hello": "ai", "Refund it": "human"}
    messages = [{"content": text, "metadata": None, "type": role} for text, role in roles.items()]
    _, [case] = bring(project, f'user_input,reference\n"{messages}",Refunded\n')
    assert (case.customer.script, case.max_turns) == (["Hi", "Refund it"], None)


def test_a_deepeval_scenario_is_a_goal(project):
    header = "scenario,turns,expected_outcome,user_description,context"
    _, [case] = bring(project, f"{header}\nGet a refund,[],It is refunded,Curt,Policy\n")
    customer = case.customer
    assert (customer.goal, customer.persona, customer.knows) == ("Get a refund", "Curt", {})
    assert case.checks[0].text == "It is refunded"


def test_a_support_sheet_keeps_its_own_context_and_reference(project):
    addition, [case] = bring(project, "Question,Context,Reference\nWhere is it?,Order A1,T-17\n")
    assert (case.customer.knows, addition.columns["Reference"]) == ("Order A1", "ignored")
