"""The pages, REST and MCP over a million results: `python benchmarks/pages.py`.

Ten evals of 10,000 cases are run once each, and every run is then copied nine times. There are
10,000 stored conversations. The exit status is 1 when a page's 95th percentile misses the target.
"""

import http.client
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

EVALS, CASES, COPIES, MILLISECONDS = 10, 10_000, 9, 200
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 40))
GREENROOM = [sys.executable, "-m", "greenroom"]
FLOW = """
import greenroom

@greenroom.tool
def look_up(n):
    return "abcde"[n % 5]

async def classify(n: int, text):
    return {"label": look_up(n + (n % 7 == 0))}
"""


def make_history(root):
    (root / "evals").mkdir()
    (root / "flow.py").write_text(FLOW)
    (root / ".gitignore").write_text("__pycache__\nchats.jsonl")
    rows = "".join(f"c{n},{n},Where is order {n}?,{'abcde'[n % 5]}\n" for n in range(CASES))
    for number in range(EVALS):
        table = f"cases{number}.csv"
        (root / "evals" / table).write_text(f"id,n,text,expected.label\n{rows}")
        checks = [{"exact_match": {"field": "label"}}, {"tool_order": ["look_up"]}]
        eval = {"target": "flow:classify", "checks": checks, "cases": [{"file": table}]}
        (root / "evals" / f"e{number}.yaml").write_text(json.dumps(eval))
    with (root / "chats.jsonl").open("w") as chats:
        for n in range(CASES):
            messages = [{"role": role, "content": f"Order {n}"} for role in ("user", "assistant")]
            print(json.dumps({"messages": messages}), file=chats)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for step in ("init -qb main", "add -A", "commit -qm start", "branch idea"):
        subprocess.run([*git, *step.split()], cwd=root, check=True)
    for command in ("run", "run e0 --release idea", "import conversations chats.jsonl"):
        done = subprocess.run([*GREENROOM, *command.split()], cwd=root, capture_output=True)
        assert done.returncode in (0, 1), done.stderr
    with closing(sqlite3.connect(root / ".greenroom/history.db")) as database, database:
        database.row_factory = sqlite3.Row
        for run in database.execute("SELECT * FROM runs WHERE release = 'main'").fetchall():
            for copy in range(1, COPIES + 1):
                id = f"{copy}{run['id'][:-1]}"
                body = run["body"].replace(run["id"].encode(), id.encode())
                row = dict(run) | {"key": None, "id": id, "body": body}
                row["started"] -= copy
                marks = ",".join("?" * len(row))
                key = database.execute(f"INSERT INTO runs VALUES ({marks})", [*row.values()])
                database.execute(
                    "INSERT INTO results SELECT ?, position, case_id, status, played, judged, body "
                    "FROM results WHERE run = ?",
                    (key.lastrowid, run["key"]),
                )
        print(f"{database.execute('SELECT count(*) FROM results').fetchone()[0]:,} results")


@contextmanager
def client(root):
    """Yield a function that asks a real server for one thing."""
    command = [*GREENROOM, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as server:
        link = urlsplit(json.loads(server.stdout.readline())["url"])
        connection = http.client.HTTPConnection(link.netloc)
        headers = {"Authorization": f"Bearer {link.query.removeprefix('token=')}"}
        headers |= {"Content-Type": "application/json", "Accept": "application/json, */*"}

        def fetch(path, body=None):
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, data, headers)
            content = (reply := connection.getresponse()).read()
            assert reply.status == 200 and b'"isError":true' not in content, (path, content[:999])
            return content

        try:
            yield fetch
        finally:
            server.terminate()


def requests(fetch):
    runs = json.loads(fetch("/api/list_runs", {"eval": "e0", "release": "main"}))
    run, earlier = runs[0]["id"], runs[1]["id"]
    trace = json.loads(fetch("/api/list_traces", {}))[0]["id"]
    pages = f"""/ /new /evals/e0 /evals/e0?start=9950 /setup/e0 /cases/e0?case=c9000 /history/e0
        /runs /runs/{run} /runs/{run}?start=9950 /runs/{run}?q=c77 /runs/{run}/7000 /explain/{run}
        /review/{run} /calibration /compare?a={earlier}&b={run} /traces /traces?start=9950
        /traces/{trace} /releases /releases/idea /scorecards /settings"""
    yield from ((path.replace(run, "RUN"), path, None) for path in pages.split())
    for operation, tool, arguments in [
        ("list_runs", "list_runs", {"limit": 10}),
        ("get_run", "read_run", {"name": run}),
        ("list_results", "read_results", {"run": run, "offset": 9950, "limit": 10}),
        ("compare", "compare_runs", {"a": earlier, "b": run}),
    ]:
        yield f"REST {operation}", f"/api/{operation}", arguments
        call = {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        yield f"MCP {tool}", "/mcp", {"jsonrpc": "2.0", "id": 1} | call


def main(folder):
    missed = False
    if not (folder / "evals").exists():
        make_history(folder)
    with client(folder) as fetch:
        print(f"{'ms':44} first median    p95")
        for name, path, body in requests(fetch):
            taken = []
            for _ in range(ROUNDS):
                started = time.perf_counter()
                fetch(path, body)
                taken.append(1000 * (time.perf_counter() - started))
            slow = quantiles(taken, n=20, method="inclusive")[-1]
            missed |= slow > MILLISECONDS
            figures = f"{taken[0]:6.0f} {median(taken):6.0f} {slow:6.0f}"
            print(f"{name[:42]:43}{figures}{'  MISSES' * (slow > MILLISECONDS)}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
