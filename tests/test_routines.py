"""Routines, and notifications to a real SMTP server and a webhook."""

import email
import email.policy
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from repository import Repository
from support import FakeModel, wait_for

from greenroom.spec.errors import UsageError
from greenroom.spec.team import Routine
from greenroom.store import outbox
from greenroom.store.firings import Firings
from greenroom.worker import embedded_worker
from greenroom.workspace import delivery, notifying, routines
from greenroom.workspace.base import Workspace
from greenroom.workspace.schedule import Schedule

TOKEN = "hush-hush-token"
SETTINGS = """
# Ours
url: https://greenroom.example/
notifications:
  mail: ${MAIL_URL}
  hook: {url: "%s", events: regressed, details: true}
"""


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "top")


@pytest.fixture
def hook():
    with FakeModel() as server:
        server.answer = 200, {}, {}
        server.address = f"{server.url}/{TOKEN}?key=abc"
        yield server


@pytest.fixture
def mails(monkeypatch):
    received = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            received.append(f"{message['Subject']}\n{message.get_body(['plain']).get_content()}")
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Handler(), hostname="127.0.0.1", port=port, ready_timeout=30)
    server.start()
    people = "from=greenroom@example.com&to=team@example.com"
    monkeypatch.setenv("MAIL_URL", f"mailto://127.0.0.1:{port}?{people}")
    yield received
    server.stop()


@pytest.fixture
def started(monkeypatch):
    """Stands in for starting runs, where only the times matter."""
    calls = []

    def start_run(workspace, evals, options):
        calls.append(workspace.release)
        return [SimpleNamespace(id=f"run{len(calls)}")]

    monkeypatch.setattr(routines, "start_run", start_run)
    return calls


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def test_a_mail_server_and_a_webhook_hear_of_a_routine(repo, hook, mails):
    repo.write("greenroom.yaml", SETTINGS % hook.address)
    added = repo.cli("routine", "add", "nightly", "--cron", "0 3 1 1 *", "--tag", "smoke").stdout
    assert "Nothing is running" in added and "01-01 03:00 UTC" in added
    repo.commit()
    first = repo.report("routine", "run", "nightly")
    wait_for(lambda: mails, 120)
    assert "main passed (routine nightly)" in mails[0] and "1/1 passed" in mails[0]
    assert f"https://greenroom.example/runs/{first['id']}" in mails[0]

    repo.write("prompt.txt", "Bye-")
    repo.commit()
    with Workspace(repo.root) as workspace:
        # As if its time had passed while nothing was running.
        firings, key = Firings(workspace.history), "0 3 1 1 * UTC"
        firings.forget_schedules("nightly")
        firings.reached("nightly", key, "2001-01-01T00:00")
        with embedded_worker(workspace):
            wait_for(lambda: len(mails) == 2 and hook.requests, 120)
            listed = repo.json("routine")
    assert "main regressed" in mails[1] and f"Against run {first['id']}: 1 broken" in mails[1]
    assert "Ann" not in mails[1] and "Bye-Ann" in hook.requests[0]["message"]
    assert hook.paths == [f"/{TOKEN}?key=abc"]
    [outcome] = listed["routines"][0]["runs"]
    assert (listed["warning"], outcome["before"], outcome["broken"]) == (None, first["id"], 1)
    assert "1 broken" in repo.cli("routine").stdout
    stored = b"".join(path.read_bytes() for path in repo.root.glob(".greenroom/history.db*"))
    assert TOKEN.encode() not in stored and b"team@example.com" not in stored


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", "2030-03-31", ["01:00"]),  # Berlin has no 02:30, and jumps at 01:00 UTC
        ("30 2 * * *", "2030-10-27", ["00:30"]),  # and here has two
        ("@daily", "2030-03-31", ["23:00"]),
        ("*/30 2,3 * * *", "2030-03-31", ["01:00", "01:30"]),
        ("*/30 2,3 * * *", "2030-10-27", ["00:00", "00:30", "02:00", "02:30"]),
    ],
)
def test_each_time_fires_once_across_a_clock_change(project, started, cron, day, expected):
    routine = {"cron": cron, "timezone": "Europe/Berlin"}
    project.write("greenroom.yaml", {"routines": {"r": routine}})
    start, fired = moment(day) - timedelta(hours=2), []
    with Workspace(project.root) as workspace:
        for now in (start + timedelta(minutes=10 * n) for n in range(36)):
            routines.fire_due(workspace, now)
            fired += [f"{now:%H:%M}"] * (len(started) - len(fired))
    foretold = Schedule(Routine(**routine)).upcoming(start, len(expected))
    assert fired == expected == [f"{time.astimezone(UTC):%H:%M}" for time in foretold]


def test_many_workers_fire_once_and_catch_up_once(project, database, started):
    project.write("greenroom.yaml", {"routines": {"r": {"cron": "@hourly"}}})
    together = threading.Barrier(4)

    def work(_):
        with Workspace(project.root) as workspace:
            counts = []
            for time in ("01 10:30", "01 10:59", "01 11:00", "01 11:10", "09 07:45", "09 07:50"):
                together.wait(60)
                routines.fire_due(workspace, moment(f"2001-01-{time}"))
                together.wait(60)
                counts.append(len(started))
            return counts

    with ThreadPoolExecutor(4) as workers:
        assert list(workers.map(work, range(4))) == [[0, 0, 1, 1, 2, 2]] * 4


def test_routines_are_edited_on_main_and_refused_when_wrong(repo, started):
    repo.write("greenroom.yaml", text := "# Ours\nprices: {}  # none yet\n")
    repo.commit()
    repo.git("checkout", "-qb", "draft")
    with Workspace(repo.root) as workspace:
        for change, fault in [
            ({"cron": "0 0 30 2 *"}, "not a cron"),
            ({"cron": "* * * * * *"}, "not a cron"),
            ({"cron": "R * * * *"}, "not a cron"),
            ({"cron": "H * * * *"}, "not a cron"),
            ({"cron": "nightly"}, "not a cron"),
            ({"timezone": "Europe/Dubln"}, "Europe/Dublin"),
            ({"timezone": "../x"}, "no time zone"),
            ({"evals": "mian"}, "no eval"),
            ({"tags": "smoky"}, "nothing is tagged"),
            ({"release": "gone"}, "no release"),
        ]:
            with pytest.raises(UsageError, match=fault):
                routines.save_routine(workspace, "r", Routine(**{"cron": "@daily"} | change))
        routines.save_routine(workspace, "r", routine := Routine(cron="* * * * *", release="draft"))
        with pytest.raises(UsageError, match="already"):
            routines.save_routine(workspace, "r", routine)
    assert repo.git("show", "main:./greenroom.yaml").startswith(f"{text}routines:")
    assert (repo.root / "greenroom.yaml").read_text() == text
    with Workspace(repo.root) as workspace:
        routines.run_routine(workspace, "r")
        routines.remove_routine(workspace, "r")
    assert (started, repo.git("show", "main:./greenroom.yaml")) == (["draft"], text.strip())


def test_a_routine_that_cannot_start_is_recorded_and_told(project, hook):
    wrong = {"gone": {"cron": "@daily", "evals": "gone"}, "never": {"cron": "61 * * * *"}}
    project.write("greenroom.yaml", {"routines": wrong, "notifications": [hook.address]})
    with Workspace(project.root) as workspace:
        for day in ("01 12:00", "02 00:00", "02 00:01"):
            routines.fire_due(workspace, moment(f"2001-01-{day}"))
        assert len(notifying.list_notifications(workspace)) == 2
    wait_for(lambda: len(hook.requests) == 2, 60)
    assert {request["title"] for request in hook.requests} == {
        f"Greenroom: routine {name} could not start" for name in wrong
    }
    shown = project.cli("routine").stdout
    assert "could not start: no eval 'gone'" in shown and "never: '61" in shown


def test_a_failure_is_shown_and_retried_and_changes_nothing(repo, hook, database, monkeypatch):
    hook.answer = 500, {"said": TOKEN}, {}
    repo.write("greenroom.yaml", {"notifications": {"hook": hook.address, "unset": "${NO_SUCH}"}})
    assert repo.report("run")["summary"]["passed"] == 1
    with Workspace(repo.root) as workspace:
        wait_for(lambda: all(n.fault for n in notifying.list_notifications(workspace)), 60)
        shown = repo.cli("notifications").stdout
        assert "500" in shown and "NO_SUCH is not set" in shown and TOKEN not in shown

        monkeypatch.setattr(outbox, "_WAITS", (0, 0))
        hook.script = [hook.answer]
        hook.answer = 200, {}, {}
        assert [n.state for n in notifying.retry_notifications(workspace)] == ["waiting"] * 2
        ends = {n.channel: (n.state, n.attempts) for n in delivery.deliver(workspace)}
        assert ends == {"hook": ("sent", 3), "unset": ("failed", 3)}
        assert delivery.deliver(workspace) == []
        tests = notifying.send_test_notification(workspace)
    assert [test.fault is None for test in tests] == [True, False]
    assert hook.requests[-1]["title"] == "Greenroom: a test"


def test_a_channel_that_never_answers_does_not_hold_a_run(repo, hook):
    done = threading.Event()
    hook.answer = lambda _: (done.wait(120), (200, {}, {}))[1]
    patient = f"{hook.url.replace('http', 'json')}/?rto=120"
    repo.write("greenroom.yaml", {"notifications": patient})
    repo.cli("run")
    with Workspace(repo.root) as workspace:
        [waiting] = notifying.list_notifications(workspace)
        done.set()
        assert (waiting.state, waiting.fault) == ("waiting", None)
        wait_for(lambda: notifying.list_notifications(workspace)[0].state == "sent", 60)


def test_the_quota_is_told_of_once_when_near_and_once_when_reached(project, hook):
    channel = {"url": hook.address, "events": ["quota"]}
    settings = {"quota": {"simulations_per_month": 10}, "notifications": [channel]}
    project.write("greenroom.yaml", settings)
    project.code("def reply(message): return 'Hello'")
    case = {"customer": {"script": ["Hi"]}}
    project.eval(target="flow:reply", checks=[{"contains": "Hello"}], cases=[case])
    for repeat in (7, 1, 1, 5, 1):
        project.run(repeat=repeat)
    with Workspace(project.root) as workspace:
        assert len(notifying.list_notifications(workspace)) == 2
    wait_for(lambda: len(hook.requests) == 2, 60)
    assert [r["message"].partition(" sim")[0] for r in hook.requests] == ["8 of 10", "10 of 10"]
    assert TOKEN not in json.dumps(project.json("notifications"))
