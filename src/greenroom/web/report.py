"""A run as one page that needs no server."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain

from markupsafe import Markup

from greenroom.spec.run import Run
from greenroom.web.rendering import STATIC, templates
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import masked, results
from greenroom.workspace.wording import NOT_PASSED


def as_html(workspace: Workspace, run: Run) -> Iterator[bytes]:
    style = (STATIC / "app.css").read_text("utf-8")
    pieces = (
        templates()
        .get_template("report.html")
        .generate(
            run=masked(workspace, run),
            results=chain(results(workspace, run, NOT_PASSED), results(workspace, run, ["passed"])),
            style=Markup(style),
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        )
    )
    return (piece.encode() for piece in pieces)
