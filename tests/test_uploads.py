"""Files that are uploaded through REST."""

import base64
import io

import openpyxl
import pytest
import yaml
from serving import serving
from support import Project

QUESTIONS = ["Where is my order?", "é 猫 🙂"]


def build_workbook(sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(stream := io.BytesIO())
    return stream.getvalue()


def encode_upload(name, content):
    return {"name": name, "content": base64.b64encode(content).decode()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("uploads") / "project")
    project.write("greenroom.yaml", {"targets": {"bot": "agent:reply"}})
    with serving(project, "--no-worker") as server:
        yield project, server


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("book.xlsx", build_workbook({"One": [[text] for text in ["Question", *QUESTIONS]]})),
        ("utf16.csv", "\r\n".join(["Question", *QUESTIONS]).encode("utf-16")),
    ],
    ids=["xlsx", "utf16"],
)
def test_a_file_with_nul_bytes_is_imported(site, name, content):
    project, server = site
    eval_id = name.partition(".")[0]
    server.ok("import_cases", {"file": encode_upload(name, content), "into": eval_id})
    cases = yaml.safe_load((project.root / f"evals/{eval_id}.yaml").read_text())["cases"]
    assert [case["customer"]["says"] for case in cases] == QUESTIONS


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("import_cases", {"file": encode_upload("a\0.csv", b"Hi"), "into": "nul"}),
        ("add_cases", {"eval": "nul", "cases": [{"inputs": {"a\0": 1}}]}),
    ],
)
def test_a_nul_in_a_string_or_key_is_rejected(site, operation, arguments):
    reply = site[1].call(operation, arguments)
    assert (reply.status, "NUL" in reply.json()["error"]) == (400, True)


def import_table(server, eval_id, content, name="in.csv", **arguments):
    upload = encode_upload(name, content)
    return server.call("import_cases", {"file": upload, "into": eval_id} | arguments)


@pytest.mark.parametrize("preview", [False, True])
def test_an_id_that_names_a_different_case_is_rejected(site, preview):
    project, server = site
    import_table(server, "ids", b"Id,Question\na,First\n")
    original_text = (project.root / "evals/ids.yaml").read_text()
    reply = import_table(server, "ids", b"Id,Question\nb,New\na,Second\n", preview=preview)
    assert (reply.status, "'a' (in.csv:3)" in reply.json()["error"]) == (400, True)
    assert (project.root / "evals/ids.yaml").read_text() == original_text


def test_add_cases_rejects_an_id_that_names_a_different_case(site):
    server = site[1]
    server.ok("add_cases", {"eval": "added", "cases": [{"id": "a", "customer": "First"}]})
    reply = server.call("add_cases", {"eval": "added", "cases": [{"id": "a", "customer": "Other"}]})
    assert (reply.status, "different case" in reply.json()["error"]) == (400, True)


def test_one_question_with_another_expected_answer_is_another_case(site):
    import_table(site[1], "answers", b"Question,Expected\nWhen?,Monday\n")
    addition = import_table(site[1], "answers", b"Question,Expected\nWhen?,Monday\nWhen?,Friday\n")
    assert [len(addition.json()[key]) for key in ("added", "present")] == [1, 1]


def test_an_existing_eval_of_another_target_is_rejected(site):
    import_table(site[1], "targeted", b"Question\nHi\n", target="bot")
    reply = import_table(site[1], "targeted", b"Question\nHo\n", target="agent:other")
    assert (reply.status, "another target" in reply.json()["error"]) == (400, True)


def test_several_sheets_without_a_header_need_a_sheet_name(site):
    workbook = build_workbook({"One": [["Hi"]], "Two": [["Ho"]]})
    reply = import_table(site[1], "sheets", workbook, "in.xlsx")
    assert (reply.status, "One, Two" in reply.json()["error"]) == (400, True)
    reply = import_table(site[1], "sheets", workbook, "in.xlsx", sheet="Two")
    assert [case_id[:2] for case_id in reply.json()["added"]] == ["ho"]


def test_attributes_in_a_table_with_decimal_commas(site):
    import_table(site[1], "commas", b"Question;data.balance\nA;1234,5\nB;20\nC;1.234\n")
    cases = site[1].ok("get_eval", {"eval": "commas"})["data"]["cases"]
    assert [case["data"]["balance"] for case in cases] == [1234.5, 20, "1.234"]


def test_a_markdown_fence_is_not_a_question(site):
    addition = import_table(site[1], "fenced", b"```csv\nQuestion\nHi\n```\n").json()
    assert len(addition["added"]) == 1


def test_a_cell_with_a_nul_is_rejected(site):
    reply = import_table(site[1], "nul", b"Question,Goal\nHello there,A refund\nHi again\0,Help\n")
    assert (reply.status, "in.csv:3: a cell holds a NUL" in reply.json()["error"]) == (400, True)


def test_two_different_uploads_with_one_name_are_rejected(site):
    evaluators = [encode_upload("a.json", b"{}"), encode_upload("a.json", b"[]")]
    arguments = {"file": encode_upload("set.json", b"{}"), "evaluators": evaluators}
    reply = site[1].call("import_uipath", arguments | {"target": "bot"})
    assert (reply.status, "Rename one" in reply.json()["error"]) == (400, True)
