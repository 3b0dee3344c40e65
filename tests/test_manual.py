"""The manual's commands, files and links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from support import REPOSITORY

from greenroom.cli.commands import greenroom
from greenroom.cli.session import Session
from greenroom.project.document import Document

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8"))


def test_the_developers_tutorial_works_as_written(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Tester", f"GIT_{role}_EMAIL": "tester@example.com"}
    said = ""
    for language, text in blocks(REPOSITORY / "docs/tutorial-developer.md"):
        if language != "sh":
            (tmp_path / text.split()[1]).write_text(text)
            continue
        script = re.sub(r"(?m)^(.*?) +# exits (\d)$", r"s=0; \1 || s=$?; test $s = \2", text)
        done = subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done
        said += done.stdout
    for promise in ("2/3 passed", 'pay {"amount": 80', "3/3 passed", "not enough evidence"):
        assert promise in said.lower()


@every_page
def test_commands_parse_and_examples_are_well_formed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "help").mkdir()
    for language, text in blocks(page):
        if language in ("yaml", "json"):
            assert Document.parse(text, f"{page.name}.yaml").data
        elif language == "python":
            compile(text, page.name, "exec", flags=0x2000)  # top-level await
        for line in re.findall(r"(?m)(?:^|&& |/)greenroom ([^&|>\n]*)", text * (language == "sh")):
            command, words = greenroom, shlex.split(line, comments=True)
            while True:
                context = click.Context(command, obj=Session(as_json=False))
                rest = command.make_parser(context).parse_args(words)[1]
                if not isinstance(command, click.Group) or not rest:
                    break
                command, words = command.commands[rest[0]], rest[1:]
            assert rest == [], line


@every_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs, (path, anchor)
