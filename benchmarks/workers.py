"""What workers gain and cost: `python benchmarks/workers.py [scaling] [overhead]`.

A run is timed from the start of its command to the moment when the history has it as ended.
Scaling uses PostgreSQL, which must be installed. The exit status is 1 when a target is missed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
import sqlalchemy as sa
from measure import HERE, standin
from run import DEEPEVAL_REPLY, FROM_FILE, HOSTED, RUBRIC, write_cases

sys.path.append(str(HERE.parent / "tests"))
from support import start_postgres

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
GREENROOM = [sys.executable, "-m", "greenroom"]


@contextmanager
def project(target, count, workload, env):
    """Yield a function that starts a command in a new, committed project."""
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        (folder / "evals").mkdir()
        eval = {"target": f"subjects:{target}", "checks": [{"criterion": RUBRIC}]}
        (folder / "evals" / "bench.json").write_text(json.dumps(eval | {"cases": FROM_FILE}))
        write_cases(folder / "cases.jsonl", count)
        for name in ("subjects.py", "common.py"):
            shutil.copy(HERE / "peers" / name, folder)
        who = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Bench"]):
            subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)
        settings = {"BENCH_N": str(count), "BENCH_OUT": place, "BENCH_WORKLOAD": workload}
        settings |= {"GREENROOM_DATABASE_URL": f"sqlite:///{folder}/.git/history.db"}
        env = os.environ | settings | {"BENCH_VARIANT": "tuned"} | env

        def start(*arguments):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            return subprocess.Popen([*GREENROOM, *arguments], cwd=folder, env=env, **streams)

        start.url = env["GREENROOM_DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:")
        yield start


@contextmanager
def workers(start, count, *arguments):
    """Hold workers that have started and settled."""
    with ExitStack() as stack:
        processes = [stack.enter_context(start("worker", *arguments)) for _ in range(count)]
        for process in processes:
            stack.callback(process.terminate)
        for process in processes:
            assert b"is ready" in process.stdout.readline()
        for child in (c for p in processes for c in psutil.Process(p.pid).children()):
            with suppress(psutil.NoSuchProcess):  # such as git
                while child.cpu_percent(0.1) > 5:
                    pass
        yield


def timed(start, count, *arguments):
    """Return the seconds that a run takes, having checked that every case passed."""
    history = sa.create_engine(start.url)
    latest = sa.text("SELECT state, body FROM runs ORDER BY key DESC LIMIT 1")
    began = time.perf_counter()
    with start("run", "--no-cache", *arguments) as command:
        printed = command.stdout.read()
    assert command.returncode == 0, printed
    while True:
        with history.connect() as connection:
            state, body = connection.execute(latest).one()
        if state != "running":
            break
        time.sleep(0.02)
    took = time.perf_counter() - began
    history.dispose()
    assert json.loads(body)["summary"]["passed"] == count, body
    return took


def scaling():
    count, latency, concurrency = 400, int(os.environ.get("BENCH_LATENCY_MS", 1000)), 10
    print(f"\n{count} cases, a judge that takes {latency} ms, {concurrency} in flight a worker")
    took = {}
    with start_postgres() as new_database, standin(f"--latency-ms={latency}") as (env, stats):
        for number in (1, 4):
            env |= {"GREENROOM_DATABASE_URL": new_database()}
            with (
                project("task", count, "W1", env) as start,
                workers(start, number, f"--concurrency={concurrency}"),
            ):
                took[number] = timed(start, count, "--background", *HOSTED[:2])
            print(f"  {number} worker{'s' * (number > 1):22} {took[number]:6.2f} s")
        assert stats()["requests"] == 2 * count, stats()
    ratio = took[1] / took[4]
    print(f"  four workers over one: {ratio:.2f} ({'meets' if ratio >= 3.5 else 'MISSES'} 3.5)")
    return ratio >= 3.5


def overhead():
    count = 1_000
    print(f"\nW2, {count:,} cases, on SQLite")
    front, warm, cold = "foreground", "background, a worker is up", "background, none is up"
    took = {front: [], warm: [], cold: []}
    with (
        standin("--latency-ms=200", *DEEPEVAL_REPLY) as (env, stats),
        project("answer", count, "W2", env) as start,
    ):
        for _ in range(ROUNDS):
            with workers(start, 1):
                took[warm].append(timed(start, count, "--background", *HOSTED))
            took[cold].append(timed(start, count, "--background", *HOSTED))
            while json.loads(start("workers", "--json").communicate()[0])["workers"]:
                pass  # until the temporary one has gone
            took[front].append(timed(start, count, *HOSTED))
        assert stats()["requests"] == ROUNDS * len(took) * 2 * count, stats()
    seconds = {name: median(times) for name, times in took.items()}
    print(f"  {front:30} {seconds[front]:6.2f} s")
    extras = {name: seconds[name] / seconds[front] - 1 for name in (warm, cold)}
    for name, extra in extras.items():
        verdict = "meets" if extra < 0.1 else "MISSES"
        print(f"  {name:30} {seconds[name]:6.2f} s, {extra:+.1%} ({verdict} 10%)")
    return max(extras.values()) < 0.1


def main():
    parts = {"scaling": scaling, "overhead": overhead}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
