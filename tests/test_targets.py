"""Python targets, their mocks, and keeping cases apart."""

import asyncio
import importlib
import subprocess
import sys

import pytest
from support import HOSTED

import greenroom

ORDERS = """
    import concurrent.futures, multiprocessing.pool, random, threading
    from dataclasses import dataclass

    POOL = concurrent.futures.ThreadPoolExecutor(2)
    OLD_POOL = multiprocessing.pool.ThreadPool(2)

    @greenroom.tool
    def get_order(order_id, rush=False):
        open(os.path.dirname(__file__) + "/real", "a").close()
        return "real"

    @greenroom.tool(name="fetch")
    async def fetch_order(order_id):
        return get_order(order_id)

    def direct(n):
        time.sleep(random.random() / 100)
        return get_order(n)
    def in_thread(n):
        out = []
        thread = threading.Thread(target=lambda: out.append(direct(n)))
        thread.start()
        thread.join()
        return out[0]
    def in_pool(n): return POOL.submit(direct, n).result()
    def in_old_pool(n): return OLD_POOL.map(direct, [n])[0]
    def in_own_loop(n): return asyncio.run(fetch_order(n))
    async def in_task(n):
        await asyncio.sleep(random.random() / 100)
        return await asyncio.create_task(fetch_order(n))
    async def in_executor(n):
        return await asyncio.get_running_loop().run_in_executor(None, direct, n)

    def in_process(n, method):
        context = multiprocessing.get_context(method)
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            return pool.submit(direct, n).result()

    def several(ids):
        out = []
        for id in ids:
            try:
                out.append(get_order(id))
            except Exception as error:
                out.append(f"{type(error).__name__}: {error}")
        return out
"""


@pytest.mark.parametrize(
    "way",
    ["direct", "in_thread", "in_pool", "in_old_pool", "in_own_loop", "in_task", "in_executor"],
)
def test_each_case_keeps_its_own_mocks_and_calls(project, way):
    project.code(ORDERS)
    cases = [
        {
            "id": f"c{n}",
            "inputs": {"n": n},
            "mocks": {"get_order": {"returns": f"order {n}"}},
            "expected": f"order {n}",
            "tools": [{"name": "get_order", "args": {"order_id": n}}],
        }
        for n in range(50)
    ]
    checks = ["exact_match", {"tool_args": {"exact": True, "only": "get_order"}}]
    results = project.results(target=f"flow:{way}", checks=checks, cases=cases)
    assert [(r.case, r.status) for r in results] == [(f"c{n}", "passed") for n in range(50)]
    assert not (project.root / "real").exists()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_real_tool_does_not_run_in_a_child_process(project, method):
    project.code(ORDERS)
    case = {
        "inputs": {"n": 1, "method": method},
        "expected": 1,
        "mocks": {"get_order": {"returns": 1}},
    }
    project.eval(target="flow:in_process", checks=["exact_match"], cases=[case])
    assert (
        "no mock could apply" in project.report("run", status=3)["results"][0]["error"]["message"]
    )
    assert not (project.root / "real").exists()


@pytest.mark.parametrize(
    ("mock", "ids", "output"),
    [
        ({"returns": None}, "ab", [None, None]),
        (
            [{"returns": 1}, {"raises": "TimeoutError: slow"}, {"raises": "down"}],
            "aaa",
            [1, "TimeoutError: slow", "RuntimeError: down"],
        ),
        (
            [{"when": {"order_id": "a"}, "returns": 1}, {"when": {"order_id": "b"}, "returns": 2}],
            "ba",
            [2, 1],
        ),
        (
            [{"returns": 1}, {"when": {"rush": False}, "returns": 2, "always": True}],
            "aaa",
            [1, 2, 2],
        ),
        ([{"returns": 1}], "aa", "no mock is left"),
        ({"when": {"order_id": "a"}, "returns": 1}, "b", "no mock matches"),
    ],
)
def test_kinds_of_mock(project, mock, ids, output):
    project.code(ORDERS)
    case = {"inputs": {"ids": list(ids)}, "expected": output}
    project.eval(
        target="flow:several", mocks={"get_order": mock}, checks=["exact_match"], cases=[case]
    )
    for result in project.run(repeat=2).results:
        if isinstance(output, str):  # although the target swallowed the error
            assert output in result.error.message
        else:
            assert result.output == output
    assert not (project.root / "real").exists()


@pytest.mark.parametrize("way", ["direct", "in_task"])
def test_a_simulated_tool(project, model, way):
    project.code(ORDERS)
    eval = {
        "target": f"flow:{way}",
        "mocks": {"get_order": {"simulate": "Always late."}},
        "checks": ["exact_match"],
        "cases": [{"inputs": {"n": "A7"}, "expected": {"late": True}}],
    }
    model.script = [{"result": '{"late": true}'}, "Sure! Here you go"]
    assert project.statuses(model=HOSTED, **eval) == ["passed"]
    assert "Always late." in model.prompt and "A7" in model.prompt
    assert project.statuses(model=HOSTED, **eval) == ["errored"]
    assert not (project.root / "real").exists()


def test_node_level_runs_the_node_alone_and_a_node_can_be_mocked(project):
    project.code(
        """
        from dataclasses import dataclass

        @dataclass
        class Label:
            name: str

        @greenroom.node
        def classify(email) -> Label: return Label("real")
    """,
        "steps.py",
    )
    project.code("""
        def handle(email):
            from steps import classify
            return "flow " + classify(email).name
    """)
    eval = {
        "target": "flow:handle",
        "checks": [{"match": "."}],
        "cases": [{"inputs": {"email": "x"}}],
    }
    [alone] = project.results(node="classify", **eval)
    [mocked] = project.results(mocks={"classify": {"returns": {"name": "mock"}}}, **eval)
    assert (alone.output, mocked.output) == ({"name": "real"}, "flow mock")


def test_objects_and_streams_as_targets(project):
    project.code("""
        class Agent:
            @greenroom.tool
            def letters(self, text): yield from text
            @greenroom.node
            def shout(self, text): return "".join(self.letters(text)).upper()
            async def __call__(self, text):
                yield self.shout(text)
                yield "!"
        agent = Agent()
    """)
    eval = {"target": "flow:agent", "checks": [{"match": "."}], "cases": [{"inputs": "hi"}]}
    [result] = project.results(**eval)
    assert (result.output, result.trace[1].args, result.trace[1].output) == (
        "HI!",
        {"text": "hi"},
        ["h", "i"],
    )
    assert project.results(node="shout", **eval)[0].output == "HI"


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_fixture_is_fresh_for_each_play_and_always_torn_down(project, prefix):
    project.code(f"""
        import sqlite3
        def shop(case):
            db = sqlite3.connect(":memory:")  # usable on one thread only
            yield {{"db": db, "sold": [case.id]}}
            db.close()
            with open(os.path.dirname(__file__) + "/closed", "a") as log: print(case.id, file=log)
        {prefix}def sell(item):
            greenroom.state()["db"].execute("select 1")
            greenroom.state()["sold"].append(item)
            assert item != "bomb"
    """)
    cases = [{"id": id, "inputs": id, "expected": {"sold": [id, id]}} for id in ("mug", "bomb")]
    checks = [{"exact_match": {"from": "state", "field": "sold"}}]
    project.eval(target="flow:sell", fixture="flow:shop", checks=checks, cases=cases)
    assert [r.status for r in project.run(repeat=2).results] == ["passed"] * 2 + ["errored"] * 2
    assert sorted(project.lines("closed")) == ["bomb", "bomb", "mug", "mug"]


def test_mutated_inputs_and_mocks_reach_no_other_play(project):
    project.code("""
        @greenroom.tool
        def stock(): ...
        def grab(items):
            items.append(stock().pop())
            return items
    """)
    project.eval("""
        target: flow:grab
        mocks: {stock: {returns: [9]}}
        checks: [{exact_match: [1, 9]}]
        cases: [{inputs: {items: &shared [1]}}, {inputs: {items: *shared}}]
    """)
    results = project.run(repeat=2, concurrency=1).results
    assert [(r.status, r.inputs, r.trace[0].output) for r in results] == [
        ("passed", {"items": [1]}, [9])
    ] * 4


TROUBLE = """
    import concurrent.futures, subprocess
    def trouble(what):
        print("noise")
        if what == "raise": raise ValueError("boom")
        if what == "exit": sys.exit(0)
        if what == "interrupt": raise KeyboardInterrupt
        if what == "stop": raise StopIteration
        if what == "hang": time.sleep(600)
        if what == "spin":
            while True: pass
        if what == "pool": concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600).result()
        os.write(1, b"noise")
        subprocess.run([sys.executable, "-c", "print('noise')"])
        return "fine"
    async def trouble_async(what):
        async def leave(): sys.exit(0)
        if what == "task-exit": await asyncio.create_task(leave())
        while what == "deaf":
            try: await asyncio.sleep(600)
            except asyncio.CancelledError: pass
        await asyncio.sleep(0.05)
        result = trouble(what)
        await asyncio.sleep(0.05)
        return result
"""


@pytest.mark.parametrize(
    ("target", "troubles"),
    [
        ("trouble", ["raise", "exit", "interrupt", "stop", "hang", "pool"]),
        ("trouble_async", ["raise", "exit", "hang", "spin", "task-exit", "deaf"]),
    ],
)
def test_trouble_costs_its_own_case_and_nothing_else(project, target, troubles):
    project.code(TROUBLE)
    cases = [{"inputs": what} for what in ["fine", *troubles, "fine"]]
    checks = [{"contains": {"text": "secret", "negate": True}}]
    project.eval(target=f"flow:{target}", checks=checks, cases=cases)
    first, *troubled, last = project.report("run", "--timeout", 2, status=3)["results"]
    assert (first["status"], last["status"]) == ("passed", "passed")
    assert [(r["status"], r["error"]["source"]) for r in troubled] == [("errored", "target")] * len(
        troubles
    )
    assert troubled[0]["error"]["message"] == "ValueError: boom (flow.py:7)"


def test_a_case_that_timed_out_cannot_call_the_real_tool_later(project):
    project.code(ORDERS + "\n    def late(n):\n        time.sleep(n)\n        return get_order(n)")
    cases = [{"inputs": 0.5}]
    assert project.statuses(
        target="flow:late", checks=[{"match": "."}], cases=cases, timeout=0.1
    ) == ["errored"]
    asyncio.run(asyncio.sleep(0.7))
    assert not (project.root / "real").exists()


def test_an_edit_shows_in_the_next_run_and_nothing_is_cached(project):
    project.code(
        "import words\ncalls = []\ndef say():\n calls.append(1)\n return [words.WORD, len(calls)]"
    )
    project.eval(target="flow:say", checks=[{"match": "."}], cases=[{}])
    for word in "ab":
        project.write("words.py", f"WORD = '{word}'")
        results = project.run(repeat=3, concurrency=1).results
        assert [r.output for r in results] == [[word, 1], [word, 2], [word, 3]]


def test_the_sync_api_works_inside_a_running_loop(project):
    @greenroom.tool
    def double(n):
        return n * 2

    case = greenroom.Case(inputs={"n": 1}, expected=3, mocks={"double": {"returns": 3}})
    eval = greenroom.Eval(
        name="In code", target=lambda n: double(n), checks=["exact_match"], cases=[case]
    )

    async def main():
        runs = [greenroom.run(eval, project=project.root) for _ in range(2)]
        return runs + await asyncio.gather(
            *(greenroom.arun(eval, project=project.root) for _ in range(2))
        )

    assert [(run.eval, run.ok) for [run] in asyncio.run(main())] == [("in-code", True)] * 4
    assert double(1) == 2


def test_importing_patches_nothing_and_loads_next_to_nothing():
    code = """if True:
        import sys, threading
        start = threading.Thread.start
        import greenroom
        assert greenroom.tool(lambda: 1)() == 1 and threading.Thread.start is start
        assert not {"asyncio", "msgspec", "sqlalchemy", "click"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_module_of_another_project_does_not_shadow_this_ones(project, tmp_path, monkeypatch):
    (tmp_path / "shadowed_agent.py").write_text("def reply(text): return 'other'")
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("shadowed_agent").reply("") == "other"
    project.code("def reply(text): return 'own'", "shadowed_agent.py")
    case = {"inputs": "Hi", "checks": [{"contains": "own"}]}
    assert project.statuses(target="shadowed_agent:reply", cases=[case]) == ["passed"]
