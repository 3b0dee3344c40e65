"""The templates, and what they can call. Everything that they print is escaped."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from click import unstyle
from markupsafe import Markup, escape
from msgspec.structs import replace
from rapidfuzz.distance import Indel

from greenroom.checks import CHECKS, spelt_out
from greenroom.services.runs.latest import is_complete
from greenroom.spec.cells import from_json
from greenroom.spec.result import Result, Score
from greenroom.spec.run import Run
from greenroom.spec.spending import dollars
from greenroom.spec.values import as_text, dump
from greenroom.web import forms
from greenroom.workspace import wording

STATIC = Path(__file__).with_name("static")
_LONGEST_DIFF = 1500  # words. Beyond it, marking takes too long to be worth it


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        percent=wording.percent,
        words=wording.words,
        dollars=dollars,
        pretty=pretty,
        as_text=as_text,
        typed=forms.format_value,
        option_text=forms.format_option,
        yaml=forms.format_yaml,
        highlighted=highlighted,
        when=lambda moment: f"{moment.astimezone():%d %b %Y, %H:%M}" if moment else "",
        seconds=lambda taken: f"{taken:.2f} s" if taken >= 0.1 else f"{1000 * taken:.1f} ms",
        number=lambda count: f"{count:,}",
    )
    environment.globals.update(
        UNSET=msgspec.UNSET,
        CHECKS={
            kind: (cls.__doc__ or "").split("\n")[0].replace("`", "")
            for kind, cls in CHECKS.items()
        },
        options_of=forms.get_options,
        has_simple_keys=forms.has_simple_keys,
        spelt_out=spelt_out,
        difference=difference,
        status_of=status_of,
        run_status=run_status,
        is_complete=is_complete,
        evidence_in=evidence_in,
        verdict_lines=lambda run: [unstyle(line) for line in wording.verdict(run)],
    )
    return environment


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.format(dump(value), indent=2).decode()


def status_of(score: Score) -> str:
    undecided = "errored" if score.error else "pending"
    return {True: "passed", False: "failed", None: undecided}[score.settled]


def run_status(run: Run | None) -> str:
    if run is None or run.state != "complete":
        return run.state if run else "unrun"
    if not is_complete(run):
        return "incomplete"
    undecided = "errored" if run.summary.errored else "pending"
    exit_status = replace(run, stale=False).exit_status  # staleness has a badge of its own
    return {0: "passed", 1: "failed"}.get(exit_status, undecided)


def difference(expected: Any, actual: Any) -> tuple[Markup, Markup]:
    """Return both values, with the words in which they differ marked."""
    if isinstance(expected, str) != isinstance(actual, str):
        expected, actual = from_json(expected), from_json(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        shared = {key: actual[key] for key in expected if key in actual}
        if shared != expected:  # then keys that were not asked for are beside the point
            extra = {key: value for key, value in actual.items() if key not in expected}
            return _marked(expected, shared)[0], _marked(expected | extra, shared | extra)[1]
    return _marked(expected, actual)


def _marked(expected: Any, actual: Any) -> tuple[Markup, Markup]:
    old, new = (re.findall(r"\w+|\s+|.", pretty(value)) for value in (expected, actual))
    if max(len(old), len(new)) > _LONGEST_DIFF:
        return escape("".join(old)), escape("".join(new))
    left, right = [], []
    for change, a, b, c, d in Indel.opcodes(old, new).as_list():
        was, now = escape("".join(old[a:b])), escape("".join(new[c:d]))
        left.append(was if change == "equal" or not was else f"<del>{was}</del>")
        right.append(now if change == "equal" or not now else f"<ins>{now}</ins>")
    return Markup("".join(left)), Markup("".join(right))


def evidence_in(result: Result) -> list[str]:
    quotes = (score.evidence for score in result.scores if score.evidence)
    pieces = (piece for quote in quotes for piece in re.split(r"\.\.\.|…|\n", quote))
    return [
        bare for piece in pieces if (bare := re.sub(r"^\W*(Agent|User):", "", piece).strip(' ."'))
    ]


def highlighted(text: str, quotes: Iterable[str]) -> Markup:
    if not (pattern := "|".join(map(re.escape, quotes))):
        return escape(text)
    parts = re.split(f"({pattern})", text, flags=re.IGNORECASE)
    return Markup().join(Markup("<mark>%s</mark>") % p if n % 2 else p for n, p in enumerate(parts))
