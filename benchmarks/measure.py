"""Timing whole processes, and the things that they need around them."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HERE = Path(__file__).parent
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DO_NOT_TRACK": "1"}
PEER_PACKAGES = {
    "pydantic-evals": ["pydantic-evals", "pydantic-ai-slim[openai]", "openai[aiohttp]"],
    "deepeval": ["deepeval", "openai[aiohttp]"],
}


class Measure(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    prompt_characters: float = 0


def sample_memory(pid, has_exited, sizes):
    """Append the bytes of `pid` and its descendants to `sizes`, counting shared pages once."""
    while not has_exited.wait(0.2):
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            usages = [each.memory_full_info() for each in [root, *root.children(recursive=True)]]
            sizes.append(sum(getattr(usage, "pss", usage.rss) for usage in usages))


def measure(command, folder, env):
    """Run a command, and return what it took and a file with what it printed."""
    out, err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
    started = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, env=os.environ | QUIET | env, stdout=out, stderr=err
    )
    has_exited, tree_sizes = threading.Event(), [0]
    threading.Thread(target=sample_memory, args=(process.pid, has_exited, tree_sizes)).start()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - started
    has_exited.set()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1) or not out.tell():
        err.seek(0)
        sys.exit(f"{command} failed:\n{err.read().decode()[-3000:]}")
    out.seek(0)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    megabytes = max(megabytes, max(tree_sizes) / 2**20)
    return Measure(wall, usage.ru_utime + usage.ru_stime, megabytes), out


def peer_python(name):
    """Return the interpreter of a peer's own environment, which is made on first use."""
    folder = HERE / ".peers" / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER_PACKAGES[name]], check=True)
        (folder / "ready").touch()
    return python


@contextmanager
def standin(*arguments):
    """Serve the stand-in model. Yields the variables that name it, and a reader of its counts."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"

    def counts():
        with urllib.request.urlopen(f"{address}/stats") as reply:
            return json.load(reply)

    server = subprocess.Popen(
        [sys.executable, HERE / "standin.py", "--port", str(port), *arguments]
    )
    try:
        for _ in range(200):
            try:
                counts()
                break
            except OSError:
                time.sleep(0.05)
        yield {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": "stand-in"}, counts
    finally:
        server.terminate()
        server.wait()
