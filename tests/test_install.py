"""The wheel, away from the checkout."""

import subprocess
import sys
import zipfile

from serving import serving
from support import REPOSITORY


def test_the_wheel_has_all_that_commands_and_pages_need(project, tmp_path, monkeypatch):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    migrate = (
        "import sqlalchemy, greenroom.store.database as d; print(d.__file__); "
        "d.migrate(sqlalchemy.create_engine('sqlite://').connect())"
    )
    found = subprocess.check_output([sys.executable, "-c", migrate], cwd=tmp_path, text=True)
    assert found.startswith(str(site))
    project.cli("init")
    assert project.report("run")["summary"]["passed"] == 4
    project.cli("template", "add", "tone", "--target", "flow:handle_email")
    with serving(project, "--no-worker") as server:
        for path in ("/", "/scorecards?name=quality", "/static/app.js"):
            assert server.send(path, Authorization=f"Bearer {server.token}").status == 200


def test_the_shell_completes_commands_and_options(project):
    for typed, offered in (("greenroom res", "resume"), ("greenroom run --rep", "--repeat")):
        asked = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
        said = project.cli(env=asked | {"_GREENROOM_COMPLETE": "bash_complete"}).stdout
        assert f"plain,{offered}" in said.split()
