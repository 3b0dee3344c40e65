"""Changes that reach an agent through a listing, a symlink, a variable or its own state."""

import sqlite3
from contextlib import closing

import pytest
from gate_support import write_eval
from repository import Repository

PLUGIN_AGENT = """
import importlib, pkgutil, plugins
def main(text):
    for module in pkgutil.iter_modules(plugins.__path__):
        importlib.import_module(f"plugins.{module.name}")
    return "ok"
"""
DATABASE_AGENT = """
import sqlite3
def main(text):
    database = sqlite3.connect("shop.db")
    database.execute("insert into audit values (1)")
    database.commit()
    return database.execute("select reply from replies").fetchone()[0]
"""


@pytest.fixture
def repo(tmp_path):
    repository = Repository(tmp_path / "repository")
    write_eval(repository, min_pass_rate=1)
    repository.write("greenroom.yaml", "releases: {gate: true}")
    return repository


def list_changes(repo):
    """Return the changed files of each run, newest first."""
    return [run["changed"] for run in repo.json("runs")["runs"]]


def execute_sql(repo, script):
    with closing(sqlite3.connect(repo.root / "shop.db")) as database:
        database.executescript(script)


def create_database_agent(repo):
    repo.code(DATABASE_AGENT)
    execute_sql(repo, "create table audit(x); create table replies as select 'ok' as reply")
    repo.commit()


def create_plugin_agent(repo):
    repo.write("plugins/__init__.py", "")
    repo.code(PLUGIN_AGENT)
    repo.commit()


@pytest.mark.parametrize("name", ["plugins/two.py", "plugins/two/__init__.py"])
def test_a_new_plugin_makes_a_run_stale(repo, name):
    create_plugin_agent(repo)
    repo.cli("run")
    repo.write("unused.py", "VALUE = 1")
    assert list_changes(repo) == [[]]
    repo.write(name, "VALUE = 1")
    assert list_changes(repo) == [[name]]


def test_a_plugin_that_main_added_blocks_the_merge(repo):
    create_plugin_agent(repo)
    with repo.on("draft"):
        repo.code(f"{PLUGIN_AGENT}\n# edited")
    repo.cli("run", "--release", "draft")
    repo.write("plugins/two.py", "VALUE = 1")
    repo.commit()
    repo.cli("run")
    [concern] = repo.json("release", "merge", "draft", status=1)["concerns"]
    assert concern["detail"].startswith("plugins/two.py changed on main")


@pytest.mark.parametrize(
    "statement",
    [
        "open(f'out/{os.urandom(8).hex()}.md', 'w').write('text')",
        "os.system(f'echo text > out/{os.urandom(8).hex()}.json')",
        "[os.remove(f'out/{name}') for name in entries if name == f'{text}.json']",
    ],
)
def test_an_agent_may_modify_a_directory_that_it_lists(repo, statement):
    repo.write("out/a.json", "{}")
    repo.code(f"def main(text):\n    entries = os.listdir('out')\n    {statement}\n    return 'ok'")
    repo.commit()
    repo.cli("run")
    repo.cli("run")
    assert list_changes(repo) == [[], []]


def test_an_edit_of_the_agents_database_makes_earlier_runs_stale(repo):
    create_database_agent(repo)
    repo.cli("run")
    repo.cli("run")
    assert list_changes(repo) == [[], []]
    execute_sql(repo, "update replies set reply = 'no'")
    repo.cli("run", status=1)
    assert list_changes(repo) == [[], ["shop.db"], ["shop.db"]]
    repo.git("checkout", "shop.db")
    assert list_changes(repo) == [["shop.db"], [], []]


def test_background_runs_may_share_a_database(repo):
    write_eval(repo, name="second")
    create_database_agent(repo)
    for _ in range(2):
        repo.cli("run", "--background")
        repo.cli("watch", "last")


def test_a_database_in_wal_mode_leaves_a_run_current(repo):
    create_database_agent(repo)
    execute_sql(repo, "pragma journal_mode = wal")
    repo.code(
        f"{DATABASE_AGENT}\nREADER = sqlite3.connect('shop.db').execute('pragma user_version')"
    )
    repo.commit()
    repo.cli("run")
    repo.cli("run")
    assert list_changes(repo) == [[], []]


def test_an_edit_of_settings_that_the_agent_saves_on_import_is_replayed(repo):
    repo.write("reply.txt", "ok")
    repo.code("""
        REPLY = open("reply.txt").read()
        open("reply.txt", "w").write(REPLY)
        def main(text): return REPLY
    """)
    repo.commit()
    repo.cli("run")
    repo.write("reply.txt", "no")
    repo.cli("resume", "last", status=1)


@pytest.mark.parametrize("link_name", ["current", ".current"])
def test_a_retargeted_directory_symlink_makes_a_run_stale(repo, link_name):
    repo.write("v1/reply.txt", "ok")
    repo.write("v2/reply.txt", "no")
    link = repo.root / link_name
    link.symlink_to("v1")
    repo.code(f"def main(text): return open('{link_name}/reply.txt').read()")
    repo.commit()
    repo.cli("run")
    link.unlink()
    link.symlink_to("v2")
    assert list_changes(repo) == [[link_name]]


@pytest.mark.parametrize(("name", "changed"), [("reply.txt", ["reply.txt"]), ("other.txt", [])])
def test_a_release_that_reads_the_working_tree_needs_the_same_version(repo, name, changed):
    repo.write("reply.txt", "ok")
    repo.code(f"def main(text): return open({str(repo.root / 'reply.txt')!r}).read()")
    repo.commit()
    with repo.on("draft"):
        repo.write(name, "no")
    run = repo.report("run", "--release", "draft", status=3 if changed else 0)
    assert run["changed"] == changed


def test_a_background_run_records_a_late_import(repo):
    repo.write("../library.py", "REPLY = 'ok'")
    repo.code("""
        import sys
        def main(text):
            sys.path.append(os.path.dirname(os.path.dirname(__file__)))
            import library
            return library.REPLY
    """)
    repo.commit()
    repo.cli("run", "--background")
    repo.cli("watch", "last")
    repo.write("../library.py", "REPLY = 'no'")
    assert list_changes(repo) == [["../library.py"]]


@pytest.fixture
def variable_repo(repo, monkeypatch):
    settings = {"python": "flow:main", "with": {"reply": "${REPLY}", "api_key": "${ACME}"}}
    repo.write("greenroom.yaml", {"targets": {"agent": settings}})
    repo.code("def main(text, reply, api_key): return open('calls.log', 'a').write(text) and reply")
    write_eval(repo, target="agent", min_pass_rate=1)
    monkeypatch.setenv("REPLY", "ok")
    monkeypatch.setenv("ACME", "first-5f2a9c1e77d0")
    repo.cli("run")
    return repo


def test_resume_replays_after_a_variable_changed(variable_repo, monkeypatch):
    monkeypatch.setenv("REPLY", "no")
    assert list_changes(variable_repo) == [["${REPLY}"]]
    variable_repo.cli("resume", "last", status=1)


def test_resume_keeps_results_after_a_credential_was_rotated(variable_repo, monkeypatch):
    monkeypatch.setenv("ACME", "second-0b7d3e9a41c6")
    variable_repo.cli("resume", "last")
    assert len((variable_repo.root / "calls.log").read_text()) == 3


def test_an_unset_variable_makes_no_run_stale(variable_repo, monkeypatch):
    monkeypatch.delenv("REPLY")
    assert list_changes(variable_repo) == [[]]
