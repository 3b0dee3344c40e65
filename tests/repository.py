"""A project in a real git repository."""

import subprocess
from contextlib import contextmanager

from support import Project

FLOW = """
from pathlib import Path

def main(text):
    return Path("prompt.txt").read_text().strip() + text
"""
EVAL = """
name: Greeting
tags: [smoke]
target: flow:main
checks: [exact_match]
cases:
  - {id: ann, inputs: {text: Ann}, expected: Hi-Ann}
"""


class Repository(Project):
    """The project is a subfolder of it."""

    def __init__(self, top):
        super().__init__(top / "app")
        self.write("flow.py", FLOW)
        self.write("prompt.txt", "Hi-")
        self.write("evals/main.yaml", EVAL)
        self.write("../.gitignore", "__pycache__\n")
        self.git("init", "-q", "-b", "main", top)
        self.git("config", "user.name", "Tester")
        self.git("config", "user.email", "tester@example.com")
        self.commit()

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.root, text=True).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Edit")

    @contextmanager
    def on(self, branch):
        """Commit the block's edits to a branch, as its author would."""
        is_new = not self.git("branch", "--list", branch)
        self.git("checkout", "-q", *["-b"] * is_new, branch)
        yield
        self.commit()
        self.git("checkout", "-q", "-")

    def state(self):
        return [self.git(*command.split()) for command in ("status -sb", "diff HEAD", "show-ref")]
