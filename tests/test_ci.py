"""Report files, and runs that move from one history to another."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import Project

FLOW = """
    def main(text):
        if text == "boom":
            raise ValueError("it \\x1b[31mbroke\\x00")
        return text
"""
ODD = "<script>x</script> ![i](http://x.invalid) @all ``` | ]]> \x00\x1b[1m\uffff\n# é"


def case(id, text=None, expected=None, **more):
    return {"id": id, "inputs": {"text": text or id}, "expected": expected or id, **more}


@pytest.fixture
def mixed(project):
    project.code(FLOW)
    cases = [case("good"), case('<b>`|&"', ODD), case("boom"), case("wait", checks=["rating"])]
    project.eval(name="*A* <i>", target="flow:main", checks=["exact_match"], cases=cases)
    return project


@pytest.fixture
def elsewhere(mixed, tmp_path):
    other = Project(tmp_path / "elsewhere")
    shutil.copytree(mixed.root, other.root, dirs_exist_ok=True)
    return other


def test_junit_has_the_counts_of_the_json_whatever_the_text(mixed):
    run = mixed.report("run", "--repeat", 2, "--junit", "out.xml", status=1)
    root = ElementTree.parse(mixed.root / "out.xml").getroot()
    assert [run["summary"][s] for s in ("total", "failed", "errored", "pending")] == [8, 2, 2, 2]
    counted = [len(root.findall(f".//{t}")) for t in ("testcase", "failure", "error", "skipped")]
    assert counted == [8, 2, 2, 2]
    for element in (root, root.find("testsuite")):
        assert [int(element.get(k)) for k in ("tests", "failures", "errors", "skipped")] == counted
    assert root.findall(".//testcase")[3].get("name") == '<b>`|&" (repeat 2)'
    assert "<script>x</script>" in root.find(".//failure").text
    assert "broke\\x00" in root.find(".//error").get("message")
    assert root.find(".//skipped").get("message").startswith("pending")
    assert mixed.cli("export", "last", "--format", "junit").stdout == (
        (mixed.root / "out.xml").read_text()
    )


@pytest.mark.parametrize("command", ["resume", "rescore"])
def test_other_commands_write_reports(mixed, command):
    mixed.run()
    mixed.cli(command, "last", "--junit", "a.xml", "--markdown", "a.md", status=1)
    assert ElementTree.parse(mixed.root / "a.xml").getroot().get("tests") == "4"
    assert "1/4 passed, 1 failed, 1 errored, 1 pending" in (mixed.root / "a.md").read_text()


def test_markdown_keeps_text_as_text(mixed):
    (mixed.root / "evals/main.yaml").rename(mixed.root / "evals/a|b`.yaml")
    mixed.cli("run", status=1)
    mixed.cli("export", "last", "-o", "out.md")
    html = MarkdownIt().enable("table").render((mixed.root / "out.md").read_text())
    page = ElementTree.fromstring(f"<body>{html}</body>")
    assert not {element.tag for element in page.iter()} & {
        "script",
        "img",
        "a",
        "b",
        "i",
        "h1",
        "em",
    }
    cells = ["".join(cell.itertext()) for cell in page.iter("td")]
    assert cells == ["a|b`", "missed", "4", "1", "1", "1", "1", "0", "25%"]
    code = "".join(element.text for element in page.iter("code"))
    assert "<script>x</script> ![i](http://x.invalid) @all ```" in code
    assert code.count("@all") == html.count("@all")


def test_markdown_fits_a_comment(project):
    cases = [{"id": f"c{n}", "output": "字" * 2000, "expected": "語" * 2000} for n in range(30)]
    for number in range(5):
        project.write(f"evals/e{number}.yaml", {"checks": ["exact_match"], "cases": cases})
    project.cli("run", "--markdown", "out.md", status=1)
    text = (project.root / "out.md").read_text()
    assert 50_000 < len(text.encode()) < 65_536
    assert "| `e4` | **missed** | 30 | 0 | 30 |" in text
    assert "and 10 more" in text and "does not fit" in text and text.count("```") % 2 == 0


def test_reports_hold_no_secrets(project):
    secret = "MARKER<&>value"
    project.eval(name=secret, checks=["exact_match"], cases=[{"output": secret, "expected": "x"}])
    project.cli("run", "--junit", "a.xml", "--markdown", "a.md", status=1, env={"A_KEY": secret})
    for name in ("a.xml", "a.md"):
        text = (project.root / name).read_text()
        assert "[secret A_KEY]" in text and "MARKER" not in text


@pytest.mark.parametrize(
    "files", ["--junit no/a.xml", "--markdown evals", "--junit a --markdown a"]
)
def test_a_report_that_cannot_be_written_is_found_before_the_run(mixed, files):
    assert "Error:" in mixed.cli("run", *files.split(), status=2).stderr
    assert mixed.json("runs") == {"runs": []}
    assert not (mixed.root / "a").exists()


def test_a_report_that_fails_after_the_run_is_no_success(project):
    (project.root / "out").mkdir()
    project.code("def main(text): os.rmdir('out'); return text")
    project.eval(target="flow:main", checks=["exact_match"], cases=[case("a")])
    done = project.cli("run", "--junit", "out/a.xml", "--json", status=3)
    assert json.loads(done.stdout)["runs"][0]["summary"]["passed"] == 1
    assert "cannot write" in done.stderr


@pytest.mark.parametrize("writer", ["export", "run"])
def test_a_run_moves_whole_and_only_once(mixed, elsewhere, writer, database):
    home = {"GREENROOM_DATABASE_URL": ""}
    text = mixed.cli("run", "--repeat", 2, "--json", status=1, env=home).stdout
    if writer == "export":
        text = mixed.cli("export", "last", env=home).stdout
    [original] = json.loads(text)["runs"]
    elsewhere.write("run.json", text.encode("utf-16" if writer == "run" else "utf-8"))
    assert elsewhere.json("import", "runs", "run.json")["added"] == [original["id"]]
    again = elsewhere.json("import", "runs", "run.json")
    assert (again["added"], again["present"], again["notes"]) == ([], [original["id"]], [])
    assert elsewhere.report("export", "last") == {"definition": None} | original
    (elsewhere.root / "flow.py").unlink()
    rescored = elsewhere.report("rescore", "last", status=1)
    assert [r["status"] for r in rescored["results"]] == [r["status"] for r in original["results"]]


def test_an_unfinished_run_is_imported_by_its_age_and_resumed(mixed, elsewhere):
    [run] = mixed.json("run", status=1)["runs"]
    run["state"], run["results"][0] = "stopped", {"case": "good", "status": "skipped"}
    newer = elsewhere.run()
    elsewhere.write("run.json", {"runs": [run]})
    assert elsewhere.report("import", "runs", "run.json")["summary"]["skipped"] == 1
    assert [r["id"] for r in elsewhere.json("runs")["runs"]] == [newer.id, run["id"]]
    assert elsewhere.report("resume", run["id"], status=1)["summary"]["passed"] == 1
    assert "were kept" in elsewhere.cli("import", "runs", "run.json").stdout


def test_a_bad_file_adds_nothing(mixed, elsewhere):
    [good] = mixed.json("run", status=1)["runs"]
    first, *rest = good["results"]

    def beside(**changes):
        return {"runs": [good, good | {"id": "other"} | changes]}

    for content, fault in [
        (json.dumps({"runs": [good]})[:-40], "truncated"),
        (b'{"runs": [{"id": "\xff"}]}', "not a whole exported run"),
        ({"error": "no eval"}, "missing required field `runs`"),
        ({"runs": []}, "no runs"),
        (beside(results=rest), "runs[1]: it holds 3 of 4 results"),
        (beside(results=[first] * 4), "runs[1].results[1]: case 'good' is there twice"),
        (beside(results=[first | {"status": "ok"}, *rest]), "$.runs[1].results[0].status"),
        (beside(results=[first | {"trace": 7}, *rest]), "runs[1].results[0]"),
        (beside(results=[first | {"played": '"'}, *rest]), "digests are damaged"),
        (beside(state="running"), "still running"),
        (beside(id=good["id"], author="x"), "another run in the file"),
    ]:
        elsewhere.write("bad.json", content)
        error = elsewhere.json("import", "runs", "bad.json", status=2)["error"]
        assert error.startswith("bad.json") and fault in error
    assert elsewhere.json("runs") == {"runs": []}
