"""Windows' paths and missing symlink rights, simulated on the system that runs the tests."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from greenroom.spec.config import CommandConfig
from greenroom.workspace.authoring import add_cases
from greenroom.workspace.base import Workspace
from greenroom.workspace.releases import Rehearsed


@pytest.mark.parametrize(
    ("platform", "command", "arguments"),
    [
        ("win32", r"python agents\bot.py", ["python", r"agents\bot.py"]),
        (
            "win32",
            r'"C:\My Files\a.exe" \\host\dir\ #1',
            [r"C:\My Files\a.exe", "\\\\host\\dir\\", "#1"],
        ),
        ("linux", r"python agents\bot.py", ["python", r"agents\bot.py"]),
        (
            "linux",
            r"""node my\ bot.js 'a\b' "c\d\"" e\\f""",
            ["node", "my bot.js", r"a\b", 'c\\d"', r"e\f"],
        ),
    ],
)
def test_a_command_keeps_its_backslashes(monkeypatch, platform, command, arguments):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        config = CommandConfig(run=command)
    assert config.run == arguments


def test_a_command_with_a_windows_path_runs_anywhere(project):
    project.write("agents/bot.py", "import json, sys\nprint(json.dumps(sys.argv[1]))")
    command = rf"{shlex.quote(sys.executable)} agents\bot.py \d+"
    project.write("greenroom.yaml", {"targets": {"a": {"command": command}}})
    cases = [{"inputs": "x", "expected": r"\d+"}]
    assert project.statuses(target="a", checks=["exact_match"], cases=cases) == ["passed"]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_previewing_an_edit_needs_no_symlinks(project, monkeypatch, has_hard_links):
    def deny_link(*_, **__):
        raise OSError(22, "A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", deny_link)
    if not has_hard_links:
        monkeypatch.setattr(os, "link", deny_link)
    project.write("data/a.csv", "output,expected\na,a\n")
    project.write("b.csv", "output,expected\nb,b\n")
    project.eval("checks: [exact_match]\ncases:\n- file: ../data/a.csv\n- file: ../b.csv\n")
    with Workspace(project.root) as workspace:
        workspace.rehearses = True
        with pytest.raises(Rehearsed, match=r"\+.*id: added"):
            add_cases(workspace, "main", [{"id": "added", "output": "c", "expected": "c"}])
    assert "added" not in (project.root / "evals/main.yaml").read_text()
    assert project.lines("data/a.csv") == ["output,expected", "a,a"]
