"""A project to test in, a scripted model server, and a PostgreSQL to throw away."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import forking
import pytest

import greenroom

REPOSITORY = Path(__file__).parents[1]
HOSTED = "openai:fake"


def shared(path):
    if not (found := REPOSITORY.parent / "shared" / "data" / path).exists():
        pytest.skip(f"the public data {path} is not in ../shared/data")
    return found


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Project:
    def __init__(self, root):
        self.root = root
        (root / "evals").mkdir(parents=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content, indent=1)
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        path.write_bytes(content)
        return path

    def code(self, text, name="flow.py"):
        self.write(
            name, "import asyncio, os, sys, time\nimport greenroom\n" + textwrap.dedent(text)
        )

    def eval(self, text=None, /, **fields):
        self.write("evals/main.yaml", text or fields)

    def lines(self, name):
        path = self.root / name
        return path.read_text().splitlines() if path.exists() else []

    def run(self, **options):
        return greenroom.run("main", project=self.root, **options)[0]

    def results(self, text=None, /, model=None, timeout=None, **fields):
        self.eval(text, **fields)
        return self.run(model=model, timeout=timeout).results

    def statuses(self, text=None, /, **fields):
        return [result.status for result in self.results(text, **fields)]

    def score(self, check, model=None, **case):
        """Return the score of one check on one recorded case."""
        return self.results(checks=[check], cases=[case], model=model)[0].scores[0]

    def refusal(self, text=None, /, **fields):
        with pytest.raises(greenroom.UsageError) as caught:
            self.results(text, **fields)
        return str(caught.value)

    def start(self, *arguments, env=None, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [sys.executable, "-m", "greenroom", *map(str, arguments)]
        env = os.environ | (env or {})
        return subprocess.Popen(command, cwd=self.root, env=env, encoding="utf-8", **streams)

    def cli(self, *arguments, status=0, env=None):
        """Run the real command, check its exit status, and return stdout and stderr."""
        if env is None and sys.platform == "linux":
            ended, out, err = forking.run(list(map(str, arguments)), self.root)
        else:  # some variables count only as Python starts
            with self.start(*arguments, env=env) as process:
                try:
                    out, err = process.communicate(timeout=forking.PATIENCE)
                finally:
                    process.kill()
            ended = process.returncode
        assert ended == status, out + err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, **expectations):
        return json.loads(self.cli(*arguments, "--json", **expectations).stdout)

    def report(self, *arguments, **expectations):
        [run] = self.json(*arguments, **expectations)["runs"]
        return run


def verdicts(request, **changes):
    """Fill in a request's schema as a judge who agrees would, but for `changes`."""
    form = (
        request.get("response_format", {}).get("json_schema") or request["output_config"]["format"]
    )
    usual = {"string": "", "boolean": True, "number": 1}
    return {
        key: changes.get(
            key, changes.get(key.split("_")[0], shape.get("enum", [usual[shape["type"]]])[0])
        )
        for key, shape in form["schema"]["properties"].items()
    }


def completion(content, finish="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return 200, {"model": "fake-1", "choices": [choice]}, {}


class FakeModel:
    """Answers from `script` in turn, then from `answer`.

    An answer is (status, body, headers), the reply's text or JSON, or a function of the request.
    """

    def __init__(self):
        self.requests, self.headers, self.paths, self.script = [], [], [], []
        self.answer = verdicts
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                fake.requests.append(request)
                fake.headers.append(self.headers)
                fake.paths.append(self.path)
                answer = fake.script.pop(0) if fake.script else fake.answer
                answer = answer(request) if callable(answer) else answer
                if not isinstance(answer, tuple):
                    answer = completion(answer if isinstance(answer, str) else json.dumps(answer))
                status, body, headers = answer
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def says(self, **changes):
        self.answer = lambda request: verdicts(request, **changes)

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.requests[-1]["messages"])

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def start_postgres():
    """Start a server on a socket of its own. Yields a function that gives a new database's URL."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    import psycopg

    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name = f"test{next(numbers)}"
            with psycopg.connect(
                host=folder, user="tester", dbname="postgres", autocommit=True
            ) as admin:
                admin.execute(f"CREATE DATABASE {name}")
            return f"postgresql://tester@/{name}?host={folder}"

        numbers = itertools.count()
        call(
            "initdb",
            "--auth=trust",
            "--username=tester",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        options = ["-w", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F"]
        call("pg_ctl", "start", *options)
        new_database.crash = lambda: call("pg_ctl", "stop", "-m", "immediate")
        new_database.start = lambda: call("pg_ctl", "start", *options)
        try:
            yield new_database
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
