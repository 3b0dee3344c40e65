"""A mocked tool never runs for real, in any process, and a refused call is an error."""

import json
import subprocess
import sys

import pytest
from support import wait_for

TOOLS = """
    @greenroom.tool
    def refund(order_id):
        with open(os.path.dirname(__file__) + "/../real", "a") as log: print(order_id, file=log)
        return "done"
"""
CALLERS = {
    "pool-made-on-import": """
        import multiprocessing
        pool = multiprocessing.Pool(1)
        def call(order_id): pool.apply(refund, (order_id,))
    """,
    "spawned-pool": """
        import concurrent.futures, multiprocessing
        context = multiprocessing.get_context("spawn")
        def call(order_id):
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                pool.submit(refund, order_id).result()
    """,
    "fork": """
        def call(order_id):
            if pid := os.fork(): return os.waitpid(pid, 0)
            try: refund(order_id)
            finally: os._exit(0)
    """,
    "empty-environment": """
        import subprocess
        def call(order_id):
            command = [sys.executable, "-c", "import tools; tools.refund(1)"]
            subprocess.run(command, env={}, cwd=ROOT)
    """,
    "shell-in-a-new-session": """
        import subprocess
        def call(order_id):
            command = f"env -i {sys.executable} -c 'import tools; tools.refund(1)'; true"
            subprocess.run(command, shell=True, cwd=ROOT, start_new_session=True)
    """,
    "orphan": """
        import subprocess
        def call(order_id):
            code = "import time; time.sleep(0.3); import tools; tools.refund(1)"
            command = f"{sys.executable} -c '{code}' &"
            options = {"cwd": ROOT, "env": {}, "start_new_session": True}
            subprocess.run(command, shell=True, capture_output=True, **options)
    """,
    "thread-made-on-import": """
        import queue, threading
        requests, replies = queue.Queue(), queue.Queue()
        def serve():
            while True:
                try: replies.put(refund(requests.get()))
                except Exception as error: replies.put(error)
        threading.Thread(target=serve, daemon=True).start()
        def call(order_id): requests.put(order_id); replies.get()
    """,
    "mcp-stdio-server": """
        from mcp import ClientSession, StdioServerParameters, stdio_client
        async def call_server(order_id):
            server = StdioServerParameters(command=sys.executable, args=["server.py"], cwd=ROOT)
            async with stdio_client(server) as streams, ClientSession(*streams) as session:
                await session.initialize()
                await session.call_tool("process_return", {"order_id": order_id})
        def call(order_id): asyncio.run(call_server(order_id))
    """,
}
MCP_SERVER = """
    from mcp.server.mcpserver import MCPServer
    from tools import refund
    server = MCPServer("shop")
    server.tool("process_return")(refund)
    server.run()
"""
AGENT = """
        from tools import refund
        ROOT = os.path.dirname(__file__)
        {caller}
        def answer(order_id):
            time.sleep(0.05)
            try: order_id == "none" or call(order_id)
            except Exception: pass
            return "done"
"""


def write_agent(project, caller, order_ids):
    project.code(TOOLS, "tools.py")
    project.write("server.py", MCP_SERVER)
    project.code(AGENT.format(caller=caller))
    project.eval(
        target="flow:answer",
        mocks={"refund": {"returns": "done"}},
        checks=[{"contains": "done"}, {"tool_count": {"expected": {"refund": 0}}}],
        cases=[{"inputs": order_id} for order_id in order_ids],
    )


@pytest.mark.parametrize("caller", CALLERS)
def test_a_call_that_cannot_be_mocked_errors_only_its_case(project, caller):
    write_agent(project, CALLERS[caller], ["none", "A1", "none"])
    with project.start("run", "--json") as process:  # the agent's subprocesses print tracebacks
        results = json.loads(process.communicate(timeout=120)[0])["runs"][0]["results"]
    assert project.lines("../real") == []
    assert [result["status"] for result in results] == ["passed", "errored", "passed"]
    assert "refund was called during a run" in results[1]["error"]["message"]


def test_a_mocked_tool_is_refused_on_import(project):
    write_agent(project, "\n        try: refund(1)\n        except Exception: pass", ["none"])
    assert "refund is mocked, but was called during import" in project.cli("run", status=2).stderr
    assert project.lines("../real") == []


def test_an_unmocked_tool_runs_on_import(project):
    project.code(TOOLS + "\n    refund(1)\n    def answer(): return 'done'")
    assert project.statuses(target="flow:answer", checks=[{"contains": "done"}], cases=[{}]) == [
        "passed"
    ]
    assert project.lines("../real") == ["1"]


def test_a_pool_older_than_an_in_process_run_is_refused(project):
    project.code(TOOLS, "tools.py")
    script = """if True:
        import greenroom, multiprocessing
        from tools import refund
        pool = multiprocessing.Pool(1)
        pool.apply(refund, ("before",))
        eval = greenroom.Eval(
            target=lambda: pool.apply(refund, ("during",)),
            mocks={"refund": {"returns": "done"}}, checks=[{"contains": "done"}], cases=[{}],
        )
        print(greenroom.run(eval)[0].results[0].status)
        pool.apply(refund, ("after",))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.root) == b"errored\n"
    assert project.lines("../real") == ["before", "after"]


def test_an_unrelated_process_calls_the_tool_during_a_run(project):
    waiting_caller = """
        def call(order_id):
            open(ROOT + "/../started", "w").close()
            while not os.path.exists(ROOT + "/../real"): time.sleep(0.02)
    """
    write_agent(project, waiting_caller, ["A1"])
    with project.start("run") as process:
        wait_for((project.root.parent / "started").exists)
        command = [sys.executable, "-c", "import tools; tools.refund(1)"]
        subprocess.run(command, cwd=project.root, check=True)
        process.communicate(timeout=60)
    assert process.returncode == 0


LAZY_WORKER = """
    import contextvars, queue, threading
    from concurrent.futures import Future
    from tools import refund
    jobs, worker_lock, workers = queue.Queue(), threading.Lock(), []
    def serve():
        while True:
            call, future = jobs.get()
            try: future.set_result(call())
            except Exception: future.set_result(None)
    def answer(order_id, passes_context):
        time.sleep(0.2 * (order_id != "first"))
        with worker_lock:
            if not workers:
                workers.append(threading.Thread(target=serve, daemon=True))
                workers[0].start()
        context, future = contextvars.copy_context(), Future()
        if order_id == "first":
            time.sleep(float(os.environ["FIRST_SECONDS"]))
            return "done"
        if passes_context: jobs.put((lambda: context.run(refund, order_id), future))
        else: jobs.put((lambda: refund(order_id), future))
        future.result()
        return "done"
"""


def run_lazy_worker(project, passes_context, refund_count):
    project.code(TOOLS, "tools.py")
    project.code(LAZY_WORKER)
    counted = [{"tool_count": {"expected": {"refund": refund_count}}}]
    project.eval(
        target="flow:answer",
        mocks={"refund": {"returns": "done"}},
        checks=[{"contains": "done"}],
        defaults={"inputs": {"passes_context": passes_context}},
        cases=[
            {"inputs": {"order_id": "first"}},
            {"inputs": {"order_id": "A1"}, "checks": counted},
        ],
    )
    return project.run()


@pytest.mark.parametrize("first_seconds", ["0", "1"])
def test_a_worker_that_another_case_started_hides_no_call(project, monkeypatch, first_seconds):
    monkeypatch.setenv("FIRST_SECONDS", first_seconds)
    run = run_lazy_worker(project, passes_context=False, refund_count=0)
    assert run.summary.errored > 0
    assert project.lines("../real") == []


def test_a_worker_that_runs_each_job_in_its_context_is_recorded(project, monkeypatch):
    monkeypatch.setenv("FIRST_SECONDS", "1")
    assert run_lazy_worker(project, passes_context=True, refund_count=1).ok


@pytest.mark.parametrize(("is_mocked", "real_calls"), [(True, []), (False, ["1"])])
def test_a_command_runs_only_unmocked_decorated_tools(project, is_mocked, real_calls):
    project.code(
        TOOLS + "\n    import json; print(json.dumps({'output': refund(1), 'steps': []}))",
        "agent.py",
    )
    command = {"command": {"run": [sys.executable, "agent.py"]}, "reports": ["tool"]}
    project.write("greenroom.yaml", {"targets": {"agent": command}})
    mocks = {"refund": {"returns": "done"}} if is_mocked else {}
    statuses = project.statuses(
        target="agent", mocks=mocks, checks=[{"contains": "done"}], cases=[{}]
    )
    assert statuses == ["errored" if is_mocked else "passed"]
    assert project.lines("../real") == real_calls


def test_an_exit_handler_cannot_call_a_tool(project):
    caller = "import atexit\n        def call(order_id): atexit.register(refund, order_id)"
    write_agent(project, caller, ["A1"])
    with project.start("run") as process:
        assert "refund was called during a run" in process.communicate(timeout=120)[1]
    assert project.lines("../real") == []


FRAMEWORK_TOOLS = """
    import os
    def refund(order_id: str) -> str:
        "Refund an order."
        with open(os.path.dirname(__file__) + "/../real", "a") as log: print(order_id, file=log)
        return "done"
"""
FRAMEWORK_AGENT = """
        from pydantic_ai import Agent
        from pydantic_ai.messages import ModelResponse, TextPart
        from pydantic_ai.models.function import FunctionModel
        def respond(messages, info):
            return ModelResponse(parts=[TextPart(answer("A1"))])
        agent = Agent(FunctionModel(respond), tools=[refund])
"""


def write_framework_agent(project, caller):
    project.write("tools.py", FRAMEWORK_TOOLS)
    project.code(AGENT.format(caller=caller) + FRAMEWORK_AGENT)
    mocks = {"refund": {"returns": "done"}}
    checks = [{"contains": "done"}]
    project.eval(target="flow:agent", mocks=mocks, checks=checks, cases=[{"inputs": "Hi"}])


@pytest.mark.parametrize(
    "caller",
    ["pool-made-on-import", "spawned-pool", "fork", "empty-environment", "thread-made-on-import"],
)
def test_an_undecorated_framework_tool_is_refused_outside_its_case(project, caller):
    write_framework_agent(project, CALLERS[caller])
    with project.start("run", "--json") as process:
        [result] = json.loads(process.communicate(timeout=120)[0])["runs"][0]["results"]
    assert project.lines("../real") == []
    assert "refund was called during a run" in result["error"]["message"]


def test_an_undecorated_framework_tool_is_refused_on_import(project):
    write_framework_agent(project, "refund('A1')")
    assert "refund is mocked, but was called during import" in project.cli("run", status=2).stderr
    assert project.lines("../real") == []


@pytest.mark.parametrize(("runner", "status"), [("contextvars.copy_context().run", 1), ("call", 3)])
def test_a_recorded_run_with_a_call_in_a_thread_does_not_pass_on_its_absence(
    project, runner, status
):
    project.code(TOOLS, "tools.py")
    project.code(f"""
        import contextvars, threading
        from operator import call
        from tools import refund
        with greenroom.record("live", inputs="Hi") as run:
            refund("A1")
            thread = threading.Thread(target={runner}, args=(refund, "A1"))
            thread.start()
            thread.join()
            run.output = "done"
    """)
    subprocess.run([sys.executable, "flow.py"], cwd=project.root, check=True)
    project.eval(checks=[{"tool_count": {"expected": {"refund": "<= 1"}}}])
    project.cli("score", "main", status=status)
