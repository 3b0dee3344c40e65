"""`prune` and `forget`."""

import json
import subprocess
import sys

from support import HOSTED

ANN, OTHERS = "Zoë.Ann@shop.org", ["jo.zoë.ann@shop.org", "zoë.ann@shop.org.uk"]


def import_chats(project, *texts):
    lines = (
        {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Hi"}]}
        for text in texts
    )
    project.write("../chats.jsonl", "\n".join(map(json.dumps, lines)))
    project.cli("import", "conversations", "../chats.jsonl")


def test_one_customer_is_forgotten_and_the_others_stay(project, database, model):
    model.says(reason="She told of her rare parrot.")
    import_chats(project, f"I am\n{ANN}. My parrot is ill.", *OTHERS)
    project.eval(checks=[{"criterion": "It greets."}], cases=[{"output": f"Dear {ANN}"}])
    project.cli("run", "--model", HOSTED)
    model.says(reason="Fine.")
    scored = project.report("score", "main", "--model", HOSTED)
    project.cli("review", "--item", "3.1", "--answer", "fail", "--note", "About the parrot")
    counts = {"runs": 1, "results": 1, "traces": 1}
    assert project.json("forget", ANN.upper()).items() > (counts | {"done": False}).items()
    assert len(project.json("traces")["traces"]) == 3
    assert project.json("forget", ANN.upper(), "--yes").items() > (counts | {"done": True}).items()

    assert [t["trace"][0]["content"] for t in project.json("traces")["traces"]] == OTHERS[::-1]
    [run] = project.json("runs")["runs"]
    assert (run["id"], run["state"], run["summary"]["skipped"]) == (scored["id"], "stopped", 1)
    shown = project.report("show", "last")["results"]
    assert [result["status"] for result in shown] == ["passed", "passed", "skipped"]
    for file in (project.root / ".greenroom").glob("history.db*"):
        assert b"parrot" not in file.read_bytes()
    assert "three characters" in project.cli("forget", " a", status=2).stderr


def test_pruning_keeps_what_is_recent_and_each_last_whole_run(project, database):
    project.eval(checks=[{"contains": "x"}], cases=[{"id": i, "output": "x"} for i in "ab"])
    _, whole, _ = project.run(), project.run(), project.run(cases=["a"])
    project.code("def shout(text): return text")
    project.write("evals/other.yaml", {"target": "flow:shout", "cases": []})
    project.cli("try", "other", "--inputs", '{"text": "hi"}')
    import_chats(project, "With no date, its age is unknown.")
    assert project.json("prune", "--days", 1, "--yes")["runs"] == 0
    done = project.json("prune", "--days", 0, "--yes")
    assert done == {"runs": 2, "results": 0, "traces": 1, "done": True}
    assert [run["id"] for run in project.json("runs")["runs"]] == [whole.id]
    assert len(project.report("show", "last")["results"]) == 2
    assert [trace["source"] for trace in project.json("traces")["traces"]] == ["conversation"]


def test_a_name_is_found_inside_json_and_urls(project):
    hidden = [json.dumps("Regards,\nSeán Munro"), "/find?q=Se%C3%A1n+Munro&x=1", "Seán Munroe"]
    import_chats(project, *hidden)
    assert project.json("forget", "Seán Munro", "--yes")["traces"] == 2
    assert "No trace or run matches" in project.cli("forget", "Seán Munro", "--yes").stdout


def test_only_a_deliberate_run_of_the_evals_own_target_replaces_the_baseline(project):
    project.code("def main(text): return text\ndef other(text): return 'no'")
    case = {"inputs": {"text": "a"}, "expected": "a"}
    project.eval(target="flow:main", min_pass_rate=0, checks=["exact_match"], cases=[case])
    project.cli("run")
    project.cli("run", "--target", "flow:other")
    [trend] = project.json("trend")["trends"]
    assert [point["pass_rate"] for point in trend["runs"]] == [1]
    project.code("def main(text): return 'broken'")
    tests = subprocess.run([sys.executable, "-m", "pytest", "evals"], cwd=project.root)
    assert tests.returncode == 1
    assert project.json("prune", "--days", 0, "--yes")["runs"] == 2
    assert project.report("run", "--baseline", "main", status=1)["baseline"]["broken"]
