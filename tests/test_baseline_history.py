"""Under `--baseline last` or a release, each case is held to its latest verdict."""

import msgspec
import pytest
from gate_support import write_agent, write_eval

from greenroom.jobs.orders import Outset
from greenroom.services.reviews.queue import review_item
from greenroom.store import run_index
from greenroom.store.firings import Firings
from greenroom.store.history import History
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import get_run

BASELINES = pytest.mark.parametrize("baseline", ["last", "main"])


@pytest.fixture
def passing_run(project):
    write_eval(project)
    write_agent(project)
    return project.run()


def run_during_outage(project):
    write_agent(project, erroring="ab")
    project.run()


def run_other_case(project):
    project.run(cases=["c"])


def run_failing_case_alone(project):
    write_agent(project, failing="a")
    project.run(cases=["a"])


def run_as_pytest_does(project):
    write_agent(project, failing="a")
    project.run(strict=True)


def run_other_target(project):
    project.run(target="flow:other")


def miss_baseline_twice(project):
    write_agent(project, failing="a")
    assert [project.run(baseline="last").exit_status for _ in range(2)] == [1, 1]


def rescore_failing_traces(project):
    write_agent(project, failing="a")
    failing_run = project.run()
    write_agent(project)
    project.run()
    project.cli("rescore", failing_run.id, status=3)


def remove_and_restore_case(project):
    write_eval(project, "bc")
    assert project.run(baseline="last").ok
    write_eval(project)


@BASELINES
@pytest.mark.parametrize(
    "intervene",
    [
        run_during_outage,
        run_other_case,
        run_failing_case_alone,
        run_as_pytest_does,
        run_other_target,
        miss_baseline_twice,
        rescore_failing_traces,
        remove_and_restore_case,
    ],
)
def test_protection_outlasts(project, passing_run, intervene, baseline):
    intervene(project)
    write_agent(project, failing="a")
    run = project.run(baseline=baseline)
    assert (run.baseline.broken, run.exit_status) == (["a"], 1)


@BASELINES
def test_a_complete_run_without_a_baseline_accepts_a_failure(project, passing_run, baseline):
    write_agent(project, failing="a")
    accepting_run = project.run()
    run = project.run(baseline=baseline)
    assert (run.exit_status, run.baseline.runs) == (0, [accepting_run.id])


def test_a_pass_in_a_partial_run_adds_protection(project, database):
    write_eval(project)
    write_agent(project, failing="a")
    project.run()
    write_agent(project)
    project.run(cases=["a"])
    write_agent(project, failing="a")
    assert project.run(baseline="main").baseline.broken == ["a"]


def test_a_rescore_of_old_passes_does_not_undo_an_accepted_failure(project, passing_run):
    write_agent(project, failing="a")
    project.run()
    project.cli("rescore", passing_run.id, status=3)
    assert project.run(baseline="last").ok


def test_last_uses_another_target_if_no_closer_verdict_exists(project):
    write_eval(project, target="flow:other")
    write_agent(project)
    project.run(target="flow:main")
    for _ in range(2):
        assert project.run(baseline="last").baseline.broken == ["a", "b", "c"]


def test_a_run_in_another_language_removes_no_protection(project, model):
    write_eval(project, [{"id": "a", "customer": {"script": ["a"]}}])
    project.code("def main(message): return 'ok'")
    project.run()
    project.code("def main(message): return 'no'")
    model.says(message="Bonjour, je voudrais de l'aide.")
    assert project.run(languages=["fr"], model="openai:fake").summary.failed == 1
    assert project.run(baseline="last").baseline.broken == ["a"]


def test_a_tolerated_flaky_failure_keeps_the_statistics(project):
    write_eval(project, "a")
    project.code(
        "calls = []\ndef main(text):\n    calls.append(1)\n    return 'ok'[: len(calls) - 1]"
    )
    assert project.run(repeat=5).summary.passed == 3
    write_agent(project, failing="a")
    assert project.run(baseline="last").baseline.flaky == ["a"]
    assert project.run(baseline="last", repeat=5).baseline.broken == ["a"]


@pytest.mark.parametrize(("fault", "exit_status"), [("failing", 1), ("erroring", 3)])
def test_an_edited_case_stays_guarded(project, passing_run, fault, exit_status):
    write_eval(project, defaults={"checks": [{"contains": {"text": "sorry", "negate": True}}]})
    write_agent(project, **{fault: "a"})
    run = project.run(baseline=passing_run)
    assert (run.exit_status, run.baseline.edited) == (exit_status, ["a", "b", "c"])


def test_a_renamed_case_stays_guarded(project, passing_run):
    write_eval(project, [{"id": "renamed", "inputs": "a"}, "b", "c"])
    write_agent(project, failing="a")
    baseline = project.run(baseline="main").baseline
    assert (baseline.broken, baseline.added, baseline.removed) == (["renamed"], [], [])


def write_generated_ids(project, inputs):
    write_eval(project, [{"inputs": text, "tags": [text]} for text in inputs])


@pytest.mark.parametrize(
    ("edited_inputs", "failing", "options", "exit_status"),
    [
        ("xbc", "xc", {}, 1),
        ("xbc", "x", {"tags": ["x"]}, 1),
        ("bcxy", "yc", {}, 1),  # either new case may be the edit of a
        ("xyz", "z", {}, 0),  # z is the edit of c, which failed
        ("abcx", "xc", {}, 0),
        ("abcx", "x", {"tags": ["b", "x"]}, 0),
    ],
)
def test_editing_the_inputs_of_a_case_without_an_id(
    project, edited_inputs, failing, options, exit_status
):
    write_generated_ids(project, "abc")
    write_agent(project, failing="c")
    project.run()
    write_generated_ids(project, edited_inputs)
    write_agent(project, failing=failing)
    statuses = [project.run(baseline="last", **options).exit_status for _ in range(2)]
    assert statuses == [exit_status] * 2


def test_an_outage_after_an_id_changed_removes_no_protection(project):
    write_generated_ids(project, "ab")
    write_agent(project)
    project.run()
    write_generated_ids(project, "xb")
    write_agent(project, erroring="x")
    project.run()
    write_agent(project, failing="x")
    assert project.run(baseline="main").exit_status == 1


def test_an_unrelated_new_case_is_not_held_to_a_removed_one(project, passing_run):
    write_eval(project, "bcx")
    write_agent(project, failing="x")
    run = project.run(baseline="main")
    assert (run.exit_status, run.baseline.added, run.baseline.removed) == (0, ["x"], ["a"])


def test_a_baseline_that_compares_nothing_is_not_met(project, passing_run):
    write_eval(project, "xy")
    report = project.json("run", "--baseline", "main", status=3)
    assert [violation["reason"] for violation in report["violations"]] == ["uncompared"]


def test_running_again_does_not_meet_a_baseline_that_compared_nothing(project, passing_run):
    write_eval(project, "xy")
    write_agent(project, failing="xy")
    assert [project.run(baseline="last").exit_status for _ in range(2)] == [3, 3]


def test_a_routine_reports_a_regression_after_an_outage_and_an_edit(project):
    project.write("greenroom.yaml", {"routines": {"nightly": {"cron": "@daily"}}})
    for day, faults in enumerate([{}, {"erroring": "a"}, {"failing": "a"}]):
        write_eval(project, defaults={"checks": [{"contains": "ok"[: day or 1]}]})
        write_agent(project, **faults)
        run = project.run()
        with Workspace(project.root) as workspace:
            firings = Firings(workspace.history)
            firing = firings.claim("nightly", str(day))
            firing.runs = [run.id]
            firings.settle(firing)
    [outcome] = project.json("routine")["routines"][0]["runs"]
    assert (outcome["broken"], outcome["regressed"]) == (1, True)


def test_resume_keeps_protection_from_several_runs_after_pruning(project, passing_run):
    run_during_outage(project)
    gated_run = project.run(baseline="last")
    write_agent(project, failing="ab")
    project.run()
    project.cli("prune", "--days", 1, "--yes")
    assert project.report("resume", gated_run.id, status=1)["baseline"]["broken"] == ["a", "b"]


def test_prune_keeps_the_runs_that_hold_latest_verdicts(project):
    write_eval(project)
    write_agent(project)
    project.run(), project.run()
    run_during_outage(project)
    assert project.json("prune", "--days", 0, "--yes")["runs"] == 1
    write_agent(project, failing="a")
    assert project.run(baseline="main").baseline.broken == ["a"]


def review_first_result(project, run, answer):
    with Workspace(project.root) as workspace:
        review_item(workspace, run.id, "1.1", answer, "Curt.")
        return get_run(workspace, run.id)


def test_a_review_is_held_to_the_baseline_of_its_run(project, passing_run):
    run_during_outage(project)
    write_eval(project, checks=["rating"])
    write_agent(project)
    gated_run = project.run(baseline="last")
    write_eval(project)
    write_agent(project, failing="a")
    project.run()
    assert review_first_result(project, gated_run, "Poor").baseline.broken == ["a"]


def test_a_review_without_its_baseline_file_leaves_the_gate_unmet(project, passing_run):
    project.cli("export", "last", "-o", project.root.parent / "base.json")
    (project.root / ".greenroom").rename(project.root.parent / "old-history")
    write_eval(project, "ax", checks=["rating"], min_pass_rate=0)
    gated_run = project.run(baseline=project.root.parent / "base.json")
    (project.root.parent / "base.json").unlink()
    reviewed_run = review_first_result(project, gated_run, "Good")
    assert (reviewed_run.baseline.outdated, reviewed_run.exit_status) == (True, 3)


def test_reading_a_baseline_does_not_grow_with_the_history(project, monkeypatch):
    write_eval(project)
    write_agent(project, failing="a")
    project.run()
    for _ in range(8):
        project.run(baseline="last")
    decoded, read_ids = [], set()
    decode_run, case_ids = run_index.decode_run, History.case_ids
    monkeypatch.setattr(run_index, "decode_run", lambda b: decoded.append(b) or decode_run(b))
    monkeypatch.setattr(History, "case_ids", lambda h, id: read_ids.add(id) or case_ids(h, id))
    run = project.run(baseline="last")
    assert read_ids == {run.id, run.baseline.run}
    assert len(set(decoded)) <= 3


def test_a_baseline_queued_by_an_earlier_version_still_decodes(project, passing_run):
    stored = msgspec.json.encode({"baseline": [project.report("runs"), {"a": "p"}, {}]})
    baseline = msgspec.json.decode(stored, type=Outset).baseline
    assert (baseline.plays, baseline.history_name) == ({"a": "p"}, None)
