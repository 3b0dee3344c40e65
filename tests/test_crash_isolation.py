"""A case that crashes or hangs its process costs only its own verdict."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import HOSTED, wait_for

import greenroom

FAILING_AGENT = r"""
    import ctypes, re, resource, signal, threading
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def fail(mode):
        if mode == "exit": os._exit(0)
        if mode == "segfault": ctypes.string_at(0)
        if mode == "abort": os.abort()
        if mode == "kill": os.kill(os.getpid(), signal.SIGKILL)
        if mode == "terminate": os.kill(os.getpid(), signal.SIGTERM); time.sleep(600)
        if mode == "stop": os.kill(os.getpid(), signal.SIGSTOP)
        if mode == "exec": os.execv("/bin/true", ["true"])
        if mode == "gil": re.match(r"(a+)+$", "a" * 80 + "!")
        if mode == "sleep": time.sleep(600)
        while mode == "spin": pass
        return "ok"

    def answer(mode):
        time.sleep(0.01)
        return fail(mode)

    async def answer_async(mode):
        await asyncio.sleep(0.01)
        while mode == "uncancellable":
            try: await asyncio.sleep(600)
            except asyncio.CancelledError: pass
        return await asyncio.create_task(fail_async(mode))

    async def fail_async(mode): return fail(mode)
    def echo(mode): return mode
    def check(output): return fail(output) == "ok"
"""


def write_eval(project, modes, target="flow:answer", **fields):
    project.code(FAILING_AGENT)
    cases = [{"id": f"c{index}", "inputs": mode} for index, mode in enumerate(modes)]
    fields = {"checks": [{"contains": "ok"}], "timeout": 2} | fields
    project.eval(target=target, cases=cases, **fields)


def get_statuses(run):
    return [result["status"] for result in run["results"]]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("exit", "its process exited with status 0."),
        ("exec", "its process exited with status 0."),
        ("segfault", "its process was killed by SIGSEGV."),
        ("abort", "its process was killed by SIGABRT."),
        ("kill", "its process was killed by SIGKILL."),
        ("terminate", "its process was killed by SIGTERM."),
        ("gil", "timed out after 2 s."),
        ("stop", "timed out after 2 s."),
    ],
)
def test_only_the_case_that_ends_its_process_errors(project, mode, message):
    write_eval(project, ["fine", mode, "fine"])
    run = project.report("run", status=3)
    assert get_statuses(run) == ["passed", "errored", "passed"]
    assert run["results"][1]["error"]["message"].startswith(message)


@pytest.mark.parametrize(
    ("start_method", "target", "is_background"),
    [
        ("fork", "flow:answer", False),
        ("spawn", "flow:answer_async", False),
        ("fork", "flow:answer", True),
    ],
)
def test_twenty_failing_cases_among_a_thousand_give_twenty_errors(
    project, monkeypatch, start_method, target, is_background
):
    monkeypatch.setenv("GREENROOM_START_METHOD", start_method)
    hang = "sleep" if target == "flow:answer" else "uncancellable"
    failure_modes = ["exit", "segfault", "kill", "abort"] * 4 + ["gil", "spin", hang, hang]
    indexes = [0, 1, 2, 57, 100, 101, 230, 333, 404, 499, 500, 610, 707, 808, 998, 999]
    modes_by_index = dict(zip([*indexes, 150, 450, 455, 900], failure_modes, strict=True))
    write_eval(project, [modes_by_index.get(index, "fine") for index in range(1000)], target)
    if is_background:
        project.cli("run", "--background")
    run = project.report(*(["watch", "last"] if is_background else ["run"]), status=3)
    expected = ["errored" if index in modes_by_index else "passed" for index in range(1000)]
    assert get_statuses(run) == expected


def test_cases_in_flight_at_a_crash_record_two_attempts(project):
    project.code("""
        import threading
        barrier = threading.Barrier(3)
        def answer(mode):
            with open("../calls", "a") as calls: print(mode, file=calls)
            if not os.path.exists("../crashed") and mode != "later":
                barrier.wait()
                if mode != "exit": time.sleep(600)
                open("../crashed", "w").close()
            if mode == "exit": os._exit(0)
            return "ok"
    """)
    cases = [{"inputs": mode} for mode in ("first", "exit", "second", "later")]
    project.eval(target="flow:answer", checks=[{"contains": "ok"}], concurrency=3, cases=cases)
    results = project.report("run", status=3)["results"]
    assert [result.get("attempts", 1) for result in results] == [2, 2, 2, 1]
    assert [project.lines("../calls").count(case["inputs"]) for case in cases] == [2, 2, 2, 1]


def test_a_crash_that_no_case_repeats_is_in_the_note(project):
    project.code("""
        import threading
        barrier = threading.Barrier(2)
        def answer(mode):
            if not os.path.exists("../crashed"):
                barrier.wait()
                open("../crashed", "w").close()
                os._exit(9)
            return "ok"
    """)
    cases = [{"inputs": "a"}, {"inputs": "b"}]
    project.eval(target="flow:answer", checks=[{"contains": "ok"}], cases=cases)
    assert "exited with status 9" in project.report("run")["note"]


@pytest.mark.parametrize("mode", ["exit", "gil", "spin"])
def test_a_python_check_that_crashes_or_hangs_is_the_error_source(project, mode):
    write_eval(project, ["fine", mode], "flow:echo", checks=[{"python": "flow:check"}])
    passed, errored = project.report("run", status=3)["results"]
    assert passed["status"] == "passed"
    assert errored["error"]["source"] == "check"


def test_a_built_in_check_obeys_the_timeout(project):
    text = (
        "import random\ndef text(seed): return ''.join(random.Random(seed).choices('ab ', k=2**21))"
    )
    project.code(text)
    exec(text, scope := {})
    project.write("evals/c.jsonl", json.dumps({"inputs": 1, "expected": {"t": scope["text"](2)}}))
    project.code(text + "\ndef answer(seed): return {'t': text(seed)}")
    project.eval(target="flow:answer", checks=["json_similarity"], cases=[{"file": "c.jsonl"}])
    [result] = project.report("run", "--timeout", 3, status=3)["results"]
    assert result["error"]["source"] == "check"
    assert "timed out after 3 s" in result["error"]["message"]


def test_async_cases_that_each_block_within_their_timeout_run_once(project):
    project.code("async def answer(n):\n    time.sleep(0.7)\n    return 'ok'")
    cases = [{"inputs": index} for index in range(8)]
    results = project.results(
        target="flow:answer", checks=[{"contains": "ok"}], cases=cases, timeout=2
    )
    assert [(result.status, result.attempts or 1) for result in results] == [("passed", 1)] * 8


def test_a_case_that_timed_out_is_killed_before_the_next_starts(project):
    project.code("""
        def answer(name):
            time.sleep(1.8 if name == "slow" else 0.4)
            open(f"../{name}", "w").close()
            return "ok"
    """)
    cases = [{"inputs": name} for name in ("slow", "a", "b", "c", "d")]
    project.eval(target="flow:answer", checks=[{"contains": "ok"}], concurrency=1, cases=cases)
    assert project.run(timeout=1).summary.passed == 4
    assert not (project.root.parent / "slow").exists()


def test_a_busy_sync_agent_with_a_hosted_customer_always_passes(project, model):
    model.answer = {"goal_met": True, "gave_up": False, "message": "Thanks."}
    project.code("def reply(message):\n    sum(range(2_000_000))\n    return 'Done.'")
    cases = [{"customer": {"goal": "A refund"}}]
    project.eval(target="flow:reply", checks=[{"contains": "Done"}], cases=cases)
    assert project.report("run", "--repeat", 100, "--model", HOSTED)["summary"]["passed"] == 100


@pytest.mark.parametrize("command", [["run"], ["lint"], ["try", "main"], ["run", "--estimate"]])
def test_an_exit_on_import_is_a_usage_error(project, command):
    write_eval(project, ["fine"])
    project.code("os._exit(0)")
    assert "exited with status 0" in project.cli(*command, status=2).stderr


def test_an_exit_in_the_target_does_not_end_the_python_caller(project):
    write_eval(project, ["exit", "fine"])
    assert [result.status for result in project.run().results] == ["errored", "passed"]


def test_an_exit_in_the_target_fails_its_pytest_item(project):
    write_eval(project, ["exit", "fine"])
    command = [sys.executable, "-m", "pytest", "evals"]
    output = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output


def test_an_exit_handler_cannot_change_the_exit_status(project):
    write_eval(project, ["fine"])
    project.code("import atexit\natexit.register(os._exit, 0)\ndef answer(mode): return 'no'")
    project.cli("run", status=1)


def test_exit_handlers_run_and_open_files_are_flushed(project):
    write_eval(project, ["fine"])
    project.code("""
        import atexit
        log = open("../log", "w")
        atexit.register(log.write, "exit\\n")
        def answer(mode):
            log.write("call\\n")
            return "ok"
    """)
    project.cli("run")
    assert project.lines("../log") == ["call", "exit"]


def test_a_caller_that_imported_the_project_still_tests_the_code_on_disk(project):
    write_eval(project, ["fine"])
    project.code("def answer(mode): return 'ok'")
    script = """if True:
        import flow, greenroom, pathlib
        pathlib.Path("flow.py").write_text("def answer(mode): return 'broken'")
        print(greenroom.run()[0].results[0].output)
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.root) == b"broken\n"


def test_cases_edited_before_a_restart_stop_the_run(project):
    project.code("""
        def answer(mode):
            if mode == "exit":
                open("evals/c.jsonl", "w").write('{"inputs": "other"}')
                os._exit(0)
            return "ok"
    """)
    project.write("evals/c.jsonl", '{"inputs": "exit"}\n{"inputs": "fine"}')
    cases = [{"file": "c.jsonl"}]
    project.eval(target="flow:answer", checks=[{"contains": "ok"}], concurrency=1, cases=cases)
    run = project.report("run", status=3)
    assert run["state"] == "stopped"
    assert "changed in the run" in run["note"]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_blocked_run_and_all_its_processes(project, start_method, signal_number):
    write_eval(project, ["fine"], timeout=600)
    project.code(r"""
        import re, signal, subprocess
        for number in (signal.SIGINT, signal.SIGTERM): signal.signal(number, signal.SIG_IGN)
        def answer(mode):
            start = lambda new: subprocess.Popen(["sleep", "600"], start_new_session=new, env={})
            pids = [start(False).pid, start(True).pid]
            with open("../pids", "w") as file: print(os.getpid(), *pids, sep="\n", file=file)
            re.match(r"(a+)+$", "a" * 80 + "!")
    """)
    with project.start("run", env={"GREENROOM_START_METHOD": start_method}) as process:
        wait_for(lambda: len(project.lines("../pids")) == 3)
        process.send_signal(signal_number)
        process.communicate(timeout=60)
    assert process.returncode == 130
    wait_for(lambda: not any(is_alive(int(pid)) for pid in project.lines("../pids")))


def test_a_killed_supervisor_leaves_no_executor(project):
    write_eval(project, ["fine"], timeout=600)
    project.code(r"""
        import re
        def answer(mode):
            with open("../pid", "w") as file: print(os.getpid(), file=file)
            re.match(r"(a+)+$", "a" * 80 + "!")
    """)
    with project.start("run") as process:
        [pid] = wait_for(lambda: project.lines("../pid"))
        time.sleep(0.2)
        process.kill()
    wait_for(lambda: not is_alive(int(pid)))


def test_a_crash_leaves_no_process_that_the_case_started(project):
    write_eval(project, ["fine"])
    project.code("""
        import subprocess
        def answer(mode):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            with open("../pid", "w") as file: print(child.pid, file=file)
            os._exit(0)
    """)
    project.cli("run", status=3)
    wait_for(lambda: not is_alive(int(project.lines("../pid")[0])))


def test_ctrl_c_interrupts_an_eval_object_that_blocks_the_event_loop(project):
    script = """if True:
        import greenroom, time
        async def answer(text):
            print("started", flush=True)
            time.sleep(600)
        case = greenroom.Case(inputs="a", expected="a")
        try:
            greenroom.run(greenroom.Eval(target=answer, checks=["exact_match"], cases=[case]))
        except KeyboardInterrupt:
            print("interrupted")
    """
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "interrupted\n"


def test_an_eval_object_runs_in_the_caller_and_a_file_does_not(project):
    project.code("def get_pid(): return os.getpid()")
    project.eval(target="flow:get_pid", checks=[{"match": "."}], cases=[{}])
    in_code = greenroom.Eval(target=lambda: os.getpid(), checks=[{"match": "."}], cases=[{}])
    runs = greenroom.run(in_code, "main", project=project.root)
    assert [run.results[0].output == os.getpid() for run in runs] == [True, False]


@pytest.mark.parametrize("function", ["Tally.add", "Player.score"])
def test_a_defect_in_greenroom_exits_with_status_3(project, function):
    write_eval(project, ["fine"])
    script = f"""if True:
        from greenroom.__main__ import main
        from greenroom.runner.player import Player
        from greenroom.stats.tally import Tally
        {function} = lambda *arguments: 1 / 0
        main()
    """
    command = [sys.executable, "-c", script, "run"]
    process = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert process.returncode == 3
    assert "ZeroDivisionError" in process.stderr


def test_a_closed_stdout_exits_with_status_3(project):
    write_eval(project, ["fine"])
    with project.start("run") as process:
        process.stdout.close()
        assert process.wait(60) == 3


@pytest.mark.parametrize("statement", ["task.cancel()", "await task"])
def test_an_agent_that_handles_all_tasks_affects_no_other_case(project, statement):
    project.code(f"""
        async def answer(mode):
            for task in asyncio.all_tasks() - {{asyncio.current_task()}}: {statement}
            await asyncio.sleep(0.1)
            return "ok"
    """)
    cases = [{"inputs": "a"}, {"inputs": "b"}]
    project.eval(target="flow:answer", checks=[{"contains": "ok"}], timeout=10, cases=cases)
    project.cli("run")


def test_a_daemon_with_no_environment_ends_with_the_run(project):
    write_eval(project, ["fine"])
    project.code("""
        def answer(mode):
            os.system("env -i setsid sleep 600 >/dev/null 2>&1 & echo $! > ../pid")
            return "ok"
    """)
    project.cli("run")
    wait_for(lambda: not is_alive(int(project.lines("../pid")[0])))
