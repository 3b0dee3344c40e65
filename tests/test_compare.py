"""Comparing runs, and gating on a baseline."""

from xml.etree import ElementTree

import pytest
from support import HOSTED

import greenroom
from greenroom.services.reviews.queue import review_item
from greenroom.workspace import runs
from greenroom.workspace.base import Workspace

# plays.json gives each case a letter for each play: p passes, f fails, e raises.
FLOW = """
    import collections, json, pathlib
    async def main(name):
        book = pathlib.Path(__file__).with_name("plays.json")
        plays = json.loads(book.read_text())
        letter, plays[name] = plays[name][0], plays[name][1:]
        book.write_text(json.dumps(plays))
        if letter == "e":
            raise ValueError("down")
        return letter
    async def other(name):
        greenroom.record_usage("m", 10, 2, None if name == "c0" else 0.5)
        return "p"
    async def priced(name):
        greenroom.record_usage("m", 7, 1, 0.25)
        return "f"
"""


def stage(project, plays, changes=None, name="main", **fields):
    """Write an eval whose cases will go as `plays` says, and return how often to play each."""
    if not isinstance(plays, dict):
        plays = {f"c{n}": letters for n, letters in enumerate(plays.split())}
    if not (project.root / "flow.py").exists():
        project.code(FLOW)
    project.write("plays.json", plays)
    cases = [
        {"id": id, "inputs": {"name": id}, "expected": "p", **(changes or {}).get(id, {})}
        for id in plays
    ]
    eval = {"target": "flow:main", "checks": ["exact_match"], "min_pass_rate": 0, "cases": cases}
    project.write(f"evals/{name}.yaml", eval | fields)
    return len(next(iter(plays.values())))


def play(project, plays, changes=None, fields=None, **options):
    return project.run(repeat=stage(project, plays, changes, **fields or {}), **options)


def compare(project, a, b):
    return project.json("compare", a.id, b.id)


@pytest.mark.parametrize(
    ("before", "after", "p_value", "verdict"),
    [
        ("f f f f f p", "p p p p p p", 0.0625, "not enough evidence"),
        ("f f f f f f", "p p p p p p", 0.03125, "better"),
        ("ppp ppp ppp ppp ppp", "fff fff fff fff fff", 0.0625, "not enough evidence"),
        ("ppp ppp ppp ppp ppp ppf", "fff fff fff ffp fpp fff", 0.03125, "worse"),
    ],
)
def test_five_cases_are_not_enough_and_six_are(project, before, after, p_value, verdict):
    found = compare(project, play(project, before), play(project, after))
    assert (found["p_value"], found["verdict"]) == (pytest.approx(p_value), verdict)
    assert found["warnings"] == []


def test_every_case_that_cannot_be_paired_is_listed_and_not_counted(project):
    kept = ["up", "down", "same", "asked", "wants", "err", "was", "wait"]
    before = dict(zip([*kept, "gone"], "fpppfpepp", strict=True))
    after = dict(zip([*kept, "new"], "pfpffeppf", strict=True))
    waits = {"wait": {"checks": ["rating"]}}
    edits = {"asked": {"now": "2027-01-01"}, "wants": {"expected": "f"}, "same": {"tags": ["x"]}}
    a, b = play(project, before, waits), play(project, after, waits | edits)
    found = compare(project, a, b)
    lists = ("fixed", "broken", "added", "removed", "edited", "errored", "pending")
    assert [" ".join(found[name]) for name in lists] == [
        *("up", "down", "new", "gone", "asked wants", "err was", "wait")
    ]
    assert (found["paired"], found["p_value"], found["difference"]) == (3, 1, 0)
    text = project.cli("compare", a.id, "last").stdout
    for words in (
        "Broken (1): down",
        "Errored (2): err, was",
        "leaves out 3",
        "Not enough evidence",
    ):
        assert words in text


def test_two_targets_with_their_checks_tokens_and_cost(project):
    a, b = (play(project, "p p", target=f"flow:{name}") for name in ("priced", "other"))
    found = compare(project, a, b)
    assert (found["fixed"], found["edited"], found["warnings"]) == (["c0", "c1"], [], [])
    assert found["checks"][0]["pass_rate"] == {"a": 0, "b": 1, "change": 1}
    assert found["usage"]["target"]["input_tokens"] == {"a": 14, "b": 20, "change": 6}
    assert found["usage"]["target"]["cost"] == {"a": 0.5, "b": None, "change": None}
    assert found["latency"]["mean"]["b"] == pytest.approx(sum(r.latency for r in b.results) / 2)


def test_a_new_recorded_answer_is_no_edit_and_another_judge_or_check_is_a_warning(project, model):
    def scored(output, judge, *checks):
        case = {"id": "a", "output": output, "expected": "yes"}
        project.eval(checks=["exact_match", {"criterion": "It is polite."}, *checks], cases=[case])
        return project.run(model=judge)

    found = compare(project, scored("no", HOSTED), scored("yes", "openai:other", "contains"))
    assert found["fixed"] == ["a"]
    assert [w.split(" differ")[0] for w in found["warnings"]] == ["The checks", "The judge"]
    assert "judge" in found["usage"]


def test_a_side_may_be_a_file_or_a_release(project, database):
    a = play(project, "p f")
    project.cli("export", "last", "-o", "a.json")
    play(project, "f f", cases=["c0"])
    play(project, "f f", target="flow:other")
    b = play(project, "f p")
    by_id = compare(project, a, b)
    assert (by_id["fixed"], by_id["broken"]) == (["c1"], ["c0"])
    assert project.json("compare", "a.json", "last") == by_id
    assert project.json("compare", "main", "last") == by_id
    assert project.json("compare", "main", "a.json")["fixed"] == ["c0"]
    assert "no run, release or file" in project.json("compare", "x.json", "last", status=2)["error"]


def test_files_of_several_evals(project):
    for name in ("main", "next"):
        project.write(
            f"evals/{name}.yaml",
            {"checks": ["contains"], "cases": [{"output": "a", "expected": "a"}]},
        )
    file = project.write("all.json", project.json("run"))
    assert "--eval" in project.json("compare", file, "main", status=2)["error"]
    main, next = greenroom.run(project=project.root)
    assert project.json("compare", file, "main", "--eval", "next")["a"]["eval"] == "next"
    assert project.json("compare", file, main.id)["a"]["eval"] == "main"
    assert "The evals differ" in project.json("compare", main.id, next.id)["warnings"][0]


@pytest.mark.parametrize(
    ("before", "after", "status", "listed"),
    [
        ("p", "f", 1, "broken"),
        ("p", "e", 3, "unsettled"),
        ("f", "p", 0, "fixed"),
        ("e", "f", 0, "unguarded"),
        ("ppp", "ppf", 1, "broken"),
        ("ppp", "fee", 1, "broken"),
        ("ppp", "ppe", 3, "unsettled"),
        ("ppfpf", "f", 0, "flaky"),
        ("ppfpf", "e", 3, "unsettled"),
        ("ppfpf", "fpffp", 0, "flaky"),
        ("ppfpf", "fffff", 1, "broken"),
        ("ppfpf", "ffffe", 3, "unsettled"),
        ("pppppppppf", "ffffpfffpf", 1, "broken"),
    ],
)
def test_what_a_baseline_lets_through(project, before, after, status, listed):
    baseline = play(project, {"it": before, "sound": "p" * len(before)})
    run = play(project, {"it": after, "sound": "p" * len(after)}, baseline=baseline)
    assert (run.exit_status, getattr(run.baseline, listed)) == (status, ["it"])


def test_a_regression_is_named_everywhere_and_running_again_does_not_hide_it(project):
    baseline = play(project, "f " * 12 + "p")
    stage(project, "f " * 13)
    reports = "--junit", "out.xml", "--markdown", "out.md"
    text = project.cli("run", "--baseline", "main", *reports, status=1).stdout
    assert "Broken (1): c12" in text and "FAILED c12" in text and "gate of 0% is met" in text
    assert "Broken (1): `c12`" in (project.root / "out.md").read_text()
    failures = ElementTree.parse(project.root / "out.xml").findall(".//failure")
    assert [f.get("message").startswith("regression") for f in failures] == [False] * 12 + [True]
    assert project.report("show", "last")["baseline"]["broken"] == ["c12"]
    again = play(project, "f " * 13, baseline="main")
    assert (again.baseline.run, again.ok) == (baseline.id, False)


def test_each_eval_has_its_own_baseline(project):
    def write(name, output):
        cases = [{"id": "a", "output": output, "expected": "yes"}]
        project.write(
            f"evals/{name}.yaml", {"checks": ["contains"], "min_pass_rate": 0, "cases": cases}
        )

    write("one", "yes"), write("two", "no")
    file = project.write("base.json", project.json("run"))
    write("one", "no"), write("zero", "no")
    one, two, new = greenroom.run(project=project.root, baseline=file)
    assert (one.baseline.broken, two.baseline.broken, new.baseline) == (["a"], [], None)
    assert "no run of this eval" in new.note
    assert (
        "has no run of zero" in project.json("run", "zero", "--baseline", file, status=2)["error"]
    )


def test_an_incomplete_run_cannot_be_named_as_a_baseline(project):
    play(project, "p p")
    [run] = project.json("export", "last")["runs"]
    skipped = [run["results"][0], {"case": "c1", "status": "skipped"}]
    for number, changes in enumerate([{"state": "stopped"}, {"results": skipped}]):
        later = {"id": f"part{number}", "started": "2099-01-01T00:00:00Z"}
        file = project.write("part.json", {"runs": [run | later | changes]})
        project.cli("import", "runs", file)
        for name in (file, later["id"]):
            with pytest.raises(greenroom.UsageError, match="incomplete"):
                play(project, "p p", baseline=name)
    with pytest.raises(greenroom.UsageError, match="none of its results has a verdict"):
        play(project, "p p", baseline=play(project, "e e"))
    assert project.lines("plays.json")[1].strip() == '"c0": "p",'  # nothing was played
    assert play(project, "p f", baseline="main").baseline.broken == ["c1"]


def test_resume_keeps_the_baseline(project):
    baseline = play(project, "p p")
    run = play(project, "p e", baseline="last")
    play(project, "f f")
    stage(project, "p f")
    gate = project.report("resume", run.id, status=1)["baseline"]
    assert (gate["run"], gate["broken"], gate["unsettled"]) == (baseline.id, ["c1"], [])
    assert project.report("rescore", run.id)["baseline"] is None
    project.cli("rescore", run.id, "--baseline", baseline.id, status=1)


def test_a_review_moves_the_gate(project):
    baseline = play(project, "p")
    run = play(project, "p", fields={"checks": ["rating"]}, baseline=baseline)
    assert (run.baseline.unsettled, run.exit_status) == (["c0"], 3)
    with Workspace(project.root) as workspace:
        review_item(workspace, run.id, "1.1", "Poor", "Curt.")
        reviewed = runs.get_run(workspace, run.id)
    assert (reviewed.baseline.broken, reviewed.exit_status) == (["c0"], 1)
