"""Whether `ask` picks the right step: `python benchmarks/assistant.py [tuning|held-out] [MODEL]`.

A request is right when it gives one step, with the operation, release and arguments in its line
of requests/. The requests and their answers are model-written. Tune on the tuning file only.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from greenroom.assistant.understanding import understand
from greenroom.spec.errors import GreenroomError
from greenroom.workspace.base import Workspace

TAGS = {"refunds": "regression", "escalation": "regression", "tone": "smoke", "shipping": "smoke"}


def make_project(root):
    (root / "evals").mkdir()
    case = {"customer": "Hello", "checks": [{"criterion": "The agent greets the customer."}]}
    for name, tag in TAGS.items():
        eval = {"target": "agent:reply", "tags": [tag], "cases": [case]}
        (root / "evals" / f"{name}.yaml").write_text(json.dumps(eval))
    (root / "agent.py").write_text("def reply(message): return 'Hello'")
    (root / "greenroom.yaml").write_text("routines: {nightly: {cron: 0 2 * * *}}")
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    steps = "init -qb main", "add -A", "commit -qm a", "branch new-prompt", "branch holiday-policy"
    for step in steps:
        subprocess.run([*git, *step.split()], cwd=root, check=True)


def is_right(wanted, steps):
    if [step.operation for step in steps] != [wanted["operation"]]:
        return False
    given, acts_in_release = steps[0].arguments, wanted["operation"] in ("start_run", "draft_cases")
    if acts_in_release and steps[0].release != wanted.get("release"):
        return False
    return all(unordered(given.get(k)) == unordered(v) for k, v in wanted["arguments"].items())


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(item) for key, item in value.items() if item}
    return sorted(value) if isinstance(value, list) else value


def main(half="held-out", model="local"):
    lines = (Path(__file__).parent / "requests" / f"{half}.jsonl").read_text("utf-8").splitlines()
    right, started = 0, time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder))
        with Workspace(Path(folder)) as workspace:
            for wanted in map(json.loads, lines):
                try:
                    found = understand(workspace, wanted["request"], model)
                    if is_right(wanted, found):
                        right += 1
                        continue
                except GreenroomError as error:
                    found = error
                print(f"WRONG {wanted['request']}\n  {found}", flush=True)
    seconds = (time.perf_counter() - started) / len(lines)
    print(f"{half}: {right} of {len(lines)} right, {seconds:.1f} s a request")


if __name__ == "__main__":
    main(*sys.argv[1:])
