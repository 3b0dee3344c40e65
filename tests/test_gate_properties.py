"""Seeded sequences of real commands, checked against a reference model of the gate.

The model tracks what the agent does for each case, and which cases are guarded. A case is guarded
from its latest pass until a complete run without a baseline accepts its failure. A reviewer's
answer replaces a verdict. Each command has its own outputs, so that a review applies to one run.
"""

import json
import random
from collections import Counter

import forking
import pytest
from repository import Repository

CASE_IDS = "abc"
AGENT_TEMPLATE = """
import os

def main(text):
    if text[0] in os.environ.get("UNAVAILABLE", ""):
        raise TimeoutError
    return ("no" if text[0] in {failing!r} else "ok") + os.environ["COMMAND_INDEX"]
"""


class GateScenario:
    def __init__(self, repo, seed, monkeypatch):
        self.repo, self.random, self.monkeypatch = repo, random.Random(seed), monkeypatch
        self.failing, self.guarded = set(), set()
        self.revisions = dict.fromkeys(CASE_IDS, 0)
        self.last_run = None
        self.last_run_accepts_failures = False
        self.guarded_before_last_run = set()
        self.log = []
        self.outcomes = Counter()
        repo.write("greenroom.yaml", "releases: {gate: [unrun, stale, worse, uncompared]}")
        self.write_files(self.failing)
        repo.commit()
        self.run_plain()

    def write_files(self, failing):
        self.repo.write("flow.py", AGENT_TEMPLATE.format(failing=sorted(failing)))
        cases = [{"id": id, "inputs": f"{id}{revision}"} for id, revision in self.revisions.items()]
        self.repo.eval(
            target="flow:main", min_pass_rate=0, checks=[{"contains": "ok"}], cases=cases
        )

    def commit_files(self):
        self.write_files(self.failing)
        self.repo.git("commit", "-qam", "Edit", "--allow-empty")

    def run_command(self, *arguments, unavailable=""):
        self.monkeypatch.setenv("UNAVAILABLE", unavailable)
        self.monkeypatch.setenv("COMMAND_INDEX", str(len(self.log)))
        exit_status, output, errors = forking.run([*arguments, "--json"], self.repo.root)
        self.log.append((*arguments, sorted(self.failing), unavailable, exit_status))
        assert exit_status in (0, 1, 3), (output, errors, self.log)
        return exit_status, json.loads(output)

    def execute_run(self, *arguments, unavailable="", accepts_failures=False):
        exit_status, report = self.run_command(*arguments, unavailable=unavailable)
        previous_results = self.last_run["results"] if self.last_run else []
        previous_outputs = {(result["case"], result.get("output")) for result in previous_results}
        [self.last_run] = report["runs"]
        self.last_run_accepts_failures = accepts_failures
        for result in self.last_run["results"]:
            case, output = result["case"], result.get("output")
            if not output or (case, output) not in previous_outputs:  # not kept by a resume
                self.guarded_before_last_run -= {case}
                self.guarded_before_last_run |= self.guarded & {case}
                if output:
                    assert (result["status"] == "failed") == (case in self.failing), self.log
        if self.last_run["baseline"]:
            is_healthy = not unavailable and not self.list_cases("failed")
            self.check_exit_status(exit_status, self.list_regressions(), is_healthy)
        self.update_guarded_cases()
        return exit_status

    def list_cases(self, status):
        return {result["case"] for result in self.last_run["results"] if result["status"] == status}

    def list_regressions(self):
        not_passed = self.list_cases("failed") | self.list_cases("errored")
        return self.guarded_before_last_run & not_passed

    def update_guarded_cases(self):
        self.guarded -= self.list_cases("failed")
        self.guarded |= self.list_cases("passed")
        if not self.last_run_accepts_failures:
            self.guarded |= self.guarded_before_last_run & self.list_cases("failed")

    def check_exit_status(self, exit_status, regressions, is_healthy):
        if regressions:
            assert exit_status != 0, (regressions, self.log)
            self.outcomes["red"] += 1
        elif is_healthy:
            assert exit_status == 0, self.log
            self.outcomes["green"] += 1

    def choose_case(self):
        return self.random.choice(CASE_IDS)

    def choose_baseline(self):
        return "--baseline", self.random.choice(["last", "main"])

    def edit_case(self):
        self.revisions[self.choose_case()] += 1
        self.commit_files()

    def break_case(self):
        self.failing.add(self.choose_case())
        self.commit_files()

    def repair_agent(self):
        self.failing.clear()
        self.commit_files()

    def run_plain(self):
        self.execute_run("run", accepts_failures=True)

    def run_gated(self):
        regressions = self.guarded & self.failing
        exit_status = self.execute_run("run", *self.choose_baseline())
        assert exit_status == (1 if regressions else 0), self.log

    def run_partial(self):
        baseline = self.random.choice([(), self.choose_baseline()])
        self.execute_run("run", "--case", self.choose_case(), *baseline)

    def run_during_outage(self):
        baseline = self.random.choice([(), self.choose_baseline()])
        unavailable = "".join(self.random.sample(CASE_IDS, 2))
        self.execute_run("run", *baseline, unavailable=unavailable, accepts_failures=not baseline)

    def resume_last_run(self):
        is_plain = not self.last_run["baseline"] and not self.last_run["options"].get("cases")
        self.execute_run("resume", self.last_run["id"], accepts_failures=is_plain)

    def watch_last_run(self):
        if self.last_run["baseline"]:
            exit_status, _ = self.run_command("watch", self.last_run["id"])
            self.check_exit_status(exit_status, self.list_regressions(), is_healthy=False)

    def review_last_run(self):
        """Confirm or overrule a verdict, which makes Greenroom compute the run's gate again."""
        results = enumerate(self.last_run["results"], 1)
        decided = [(number, r) for number, r in results if r["status"] in ("passed", "failed")]
        if decided:
            number, result = self.random.choice(decided)
            answer = self.random.choice(["pass", "fail"])
            self.run_command(
                "review", self.last_run["id"], "--item", f"{number}.1", "--answer", answer
            )
            result["status"] = f"{answer}ed"
            self.update_guarded_cases()
            self.watch_last_run()

    def merge_release(self):
        name = f"release-{len(self.log)}"
        failing = set(self.random.sample(CASE_IDS, self.random.randint(0, 1)))
        if not failing:
            self.run_plain()  # without a current run of main, a release is `uncompared`
        revisions = dict(self.revisions)
        with self.repo.on(name):
            self.revisions = {case: revision + 1 for case, revision in revisions.items()}
            self.write_files(failing)
        self.run_command("run", "--release", name)
        exit_status, _ = self.run_command("release", "merge", name)
        self.check_exit_status(exit_status, self.guarded & failing, is_healthy=not failing)
        if exit_status == 0:
            self.failing = failing
            self.run_plain()
        else:
            self.revisions = revisions
        self.run_command("release", "drop", name, "--force")


@pytest.mark.parametrize("seed", range(1, 6))
def test_exit_status_0_is_never_given_while_a_guarded_case_fails(tmp_path, monkeypatch, seed):
    scenario = GateScenario(Repository(tmp_path), seed, monkeypatch)
    weights = {
        scenario.edit_case: 2,
        scenario.break_case: 4,
        scenario.repair_agent: 2,
        scenario.run_plain: 1,
        scenario.run_gated: 5,
        scenario.run_partial: 2,
        scenario.run_during_outage: 3,
        scenario.resume_last_run: 3,
        scenario.review_last_run: 4,
        scenario.watch_last_run: 1,
        scenario.merge_release: 2,
    }
    steps = [step for step, weight in weights.items() for _ in range(weight)]
    scenario.random.shuffle(steps)
    # Whatever came before, the gate must recover, and must then protect again.
    steps += [scenario.repair_agent, scenario.run_gated, scenario.break_case, scenario.run_gated]
    for step in steps:
        step()
    assert scenario.outcomes["red"] and scenario.outcomes["green"], scenario.log
