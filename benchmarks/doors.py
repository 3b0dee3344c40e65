"""Each feature at two sizes, ten times apart: `python benchmarks/doors.py [WORD…]`.

A figure is for one whole process, or for a server's first answer to a request.
With words, only the rows that hold one are timed.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

from measure import measure, standin

SIZES = 2_000, 20_000
FLOW = """
import greenroom

@greenroom.tool
def get_order(id):
    return {"id": id, "status": "sent"}

async def answer(id, text):
    return {"order": get_order(id), "reply": text.upper()}

def blocking(id, text):
    return {"order": get_order(id), "reply": text.upper()}

async def reply(message):
    return message.upper()

def is_loud(output):
    return output["reply"].isupper()
"""
CHECKS = {
    "exact_match": {"field": "reply"},
    "contains": {"text": "order"},
    "json_similarity": {},
    "match": {"regex": r"ORDER \d+", "schema": {"type": "object", "required": ["reply"]}},
    "tool_args": {},
    "tool_order": {},
    "tool_count": {},
    "tool_output": {},
    "python": "flow:is_loud",
    "criterion": "The agent names the order.",
}
PYTEST = "-m pytest -q --disable-plugin-autoload -p greenroom"
HOSTED = "--model openai:gpt-4o-mini --concurrency 100"


def make_project(root, count, address):
    def write(name, lines):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("\n".join(lines))

    def eval(name, checks=({"contains": "order"},), target="flow:answer", file="cases.jsonl"):
        cases = [{"file": file}] if isinstance(file, str) else file
        fields = {"target": target, "checks": checks, "cases": cases}
        write(f"evals/{name}.json", [json.dumps(fields)])

    texts = [f"Where is order {n}? I paid {n % 97} for it." for n in range(count)]
    cases = [
        {
            "inputs": {"id": n, "text": text},
            "expected": {"reply": text.upper() if n % 10 else "no"},
            "tools": [{"name": "get_order", "args": {"id": n}, "output": {"id": n}}],
        }
        for n, text in enumerate(texts)
    ]
    write("flow.py", [FLOW])
    write("evals/cases.jsonl", map(json.dumps, cases))
    write("evals/few.jsonl", map(json.dumps, cases[: count // 10]))
    write("evals/cases.csv", ["id,inputs.id,text", *(f"c{n},{n},{t}" for n, t in enumerate(texts))])
    inline = [f"  - inputs: {json.dumps(case['inputs'])}" for case in cases]
    write(
        "evals/yaml.yaml", ["target: flow:answer", "checks: [contains: order]", "cases:", *inline]
    )
    for kind, options in CHECKS.items():
        eval(kind, [{kind: options}], file="few.jsonl" if kind == "criterion" else "cases.jsonl")
    eval("csv", file="cases.csv")
    eval("sync", target="flow:blocking")
    eval("command", target="command", file="few.jsonl")
    eval("http", target="http", file="few.jsonl")
    eval("scripts", target="flow:reply", file=[{"customer": {"script": [t, t]}} for t in texts])
    chat = {"model": "m", "messages": [{"role": "user", "content": "{{text}}"}]}
    targets = {
        "command": {"command": ["echo", '{"output": "order"}']},
        "http": {"http": {"url": f"{address}/chat/completions", "body": chat} | {"reply": "model"}},
    }
    write("greenroom.yaml", [json.dumps({"targets": targets})])
    write("../questions.csv", ["Question,Criteria", *(f"{t},The agent helps." for t in texts)])
    messages = ([{"role": role, "content": t} for role in ("user", "assistant")] for t in texts)
    write("../chats.jsonl", (json.dumps({"messages": pair}) for pair in messages))
    for n in range(count):  # a large repository
        write(f"src/part{n // 100}/file{n}.py", ["pass"])
    write(".gitignore", ["__pycache__"])
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for step in ("init -qb main", "add -A", "commit -qm start"):
        subprocess.run([*git, *step.split()], cwd=root, check=True)


def rows():
    for name in ("yaml", "csv", "sync", "scripts"):
        yield f"run, {name}", f"run {name}"
    for name in ("http", "command"):
        yield f"run, {name} target (a tenth)", f"run {name}"
    for kind in reversed(CHECKS):
        is_judged = kind == "criterion"
        yield f"run, {kind}{' (a tenth)' * is_judged}", f"run {kind} {HOSTED * is_judged}"
    yield "run, from Python", ["-c", "import greenroom; print(greenroom.run('exact_match')[0].ok)"]
    yield "run, in pytest", [*PYTEST.split(), "evals/contains.json"]
    yield "run, with a baseline", "run exact_match --baseline ../run.json"
    for command in ("rescore last", "show last", "show last --json", "explain last --no-model"):
        yield command, command
    for command in ("compare ../run.json last", "runs", "trend exact_match", "lint exact_match"):
        yield command, command
    for suffix in ("json", "csv", "xml", "html"):
        yield f"export {suffix}", f"export last -o ../out.{suffix}"
    yield "import runs", "import runs ../run.json"
    yield "import cases", "import cases ../questions.csv --into new --target flow:reply"
    yield "import conversations", "import conversations ../chats.jsonl"
    yield "capture", "capture last --into new"
    yield "forget", "forget nobody@example.com"
    yield "list", "list"


def commands(root, env, is_wanted):
    for name, command in rows():
        if is_wanted(name):
            if isinstance(command, str):
                command = ["-m", "greenroom", *command.split()]
            took, _ = measure([sys.executable, *command], root, env)
            yield name, took.wall, f"{took.megabytes:.0f} MB"


def calls(run):
    """Yield the same requests as REST and MCP name them."""
    yield "eval_overview", "list_evals", {}
    yield "list_cases", "list_cases", {"eval": "exact_match", "offset": 1_000}
    yield "list_results", "read_results", {"run": run, "offset": 1_000}
    yield "compare", "compare_runs", {"a": run, "b": "last"}
    yield "lint", "lint_evals", {"evals": ["exact_match"]}
    yield (
        "try_case",
        "try_case",
        {"eval": "exact_match", "case": {"inputs": {"id": 1, "text": "Hi"}}},
    )


def over_rest(root, run):
    command = [sys.executable, "-m", "greenroom", "serve", "--port", "0", "--json", "--no-worker"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as server:
        try:
            url, _, token = json.loads(server.stdout.readline())["url"].partition("/?token=")
            for name, _, arguments in calls(run):
                body, headers = json.dumps(arguments).encode(), {"Authorization": f"Bearer {token}"}
                started = time.perf_counter()
                with urlopen(Request(f"{url}/api/{name}", body, headers)) as reply:
                    reply.read()
                yield f"REST, {name}", time.perf_counter() - started, ""
        finally:
            server.terminate()


async def over_mcp(root, run):
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client

    arguments, taken = ["-m", "greenroom", "-C", str(root), "mcp"], []
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(stdio_client(server)) as client:
        for _, name, arguments in calls(run):
            started = time.perf_counter()
            if (reply := await client.call_tool(name, arguments)).is_error:
                sys.exit(f"{name} failed: {reply.content}")
            taken.append((f"MCP, {name}", time.perf_counter() - started, ""))
    return taken


def served(root, door):
    run = json.loads((root.parent / "run.json").read_bytes())["runs"][0]["id"]
    return [*over_rest(root, run)] if door == "REST" else asyncio.run(over_mcp(root, run))


def apart(function, *arguments):
    """Call it in another process. A command's peak memory would count what this one holds."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main(*words):
    def is_wanted(name):
        return not words or any(word in name for word in words)

    taken = defaultdict(list)
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder, standin("--latency-ms=0") as (env, _):
            apart(make_project, root := Path(folder, "project"), count, env["OPENAI_BASE_URL"])
            for command in ("run exact_match", "export last -o ../run.json", "run exact_match"):
                measure([sys.executable, "-m", "greenroom", *command.split()], root, env)
            doors = filter(is_wanted, ("REST", "MCP"))
            timings = [timing for door in doors for timing in apart(served, root, door)]
            for name, *figures in [*commands(root, env, is_wanted), *timings]:
                taken[name].append(figures)
    print(f"| Cases, and files in the repository | {SIZES[0]:,} | {SIZES[1]:,} | Memory |")
    print("|---|---|---|---|")
    for name, ((small, _), (large, memory)) in taken.items():
        print(f"| {name} | {small:.2f} s | {large:.2f} s | {memory} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
