"""Filling in a step's arguments. Code finds what is spelt out, and the model is asked the rest."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from rapidfuzz.distance import OSA

from greenroom.drafting.adviser import TEXT, Adviser, Refused, one_of
from greenroom.models.base import Json
from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.values import quoted
from greenroom.workspace.authoring import list_templates
from greenroom.workspace.base import Workspace
from greenroom.workspace.overviews import eval_overview

_SYSTEM = (
    'Fill in a form from a request. Use only what the request says, or else "". Reply in JSON.'
)
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: number for number, word in enumerate(_NUMBERS.split(), 1)}
_COUNTS |= {"twice": 2, "dozen": 12, "fifteen": 15, "twenty": 20, "thirty": 30, "fifty": 50}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ALL = re.compile(
    r"(?i)\b(everything|(all|every|each)( of)?( the| my| our)? (eval|test|suite)s?)\b"
)
_MOST_OFFERED = 40
PHRASE: Json = {"type": "string", "description": "In any words"}


def _stems(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(word.removesuffix('s') for word in words)} "


def named_in(text: str, names: Iterable[str]) -> list[str]:
    """Return the names that occur, in the text's order. The longest takes its words first."""
    left, found, names = _stems(text), {}, list(names)
    for name in sorted(names, key=len, reverse=True):
        if (stems := _stems(name)).strip() and (at := left.find(stems)) >= 0:
            found[name], left = at, left.replace(stems, " " * len(stems))
    for word in re.finditer(r"\w{5,}", left):  # what is left may be a name mistyped
        for name in names:
            bare = _stems(name).strip()
            if bare[0:1] == word[0][0] and bare[6:] and OSA.distance(bare, word[0]) == 1:
                found.setdefault(name, word.start())
    return sorted(found, key=found.__getitem__)


class Blanks:
    def __init__(
        self, workspace: Workspace, adviser: Adviser, request: str, subject: list[str]
    ) -> None:
        self._workspace, self._adviser, self._request = workspace, adviser, request
        self.words = request  # those of the step in hand
        self.subject = subject
        self.release = self._release()

    def _release(self) -> str | None:
        """One release holds for the whole request, so that what is written there is run there."""
        workspace = self._workspace
        if named := named_in(self._request, self.releases):
            return named[0]
        if workspace.release or not re.search(
            r"(?i)\b(my|our|the) (release|branch)", self._request
        ):
            return workspace.release
        if len(self.releases) != 1:
            raise UsageError(f"which release? {suggest('', self.releases)}")
        return self.releases[0]

    @cached_property
    def releases(self) -> list[str]:
        branches = self._workspace.branches
        return [name for name in branches.all if branches.release(name)]

    @cached_property
    def _evals(self) -> list[Any]:
        view = self._workspace.view(self.release if self.release in self.releases else None)
        return [row for row in eval_overview(view) if row.id]

    def glossary(self) -> str:
        """Say what the names in the request stand for."""
        known = {"a release": self.releases, "a routine": list(self._workspace.settings.routines)}
        return "".join(
            f"{quoted(name)} is {kind}.\n"
            for kind, names in known.items()
            for name in named_in(self._request, names)
        )

    def ask(self, **questions: tuple[str, Json]) -> Json:
        """Have the model answer each question. Text must come from the request."""

        def read(reply: Json) -> Json:
            for name, (_, shape) in questions.items():
                if shape is TEXT and not named_in(self._request, [reply[name]]):
                    raise Refused(f'"{name}" must be words from the request')
                if shape is PHRASE and not _stems(reply[name]).strip():
                    raise Refused(f'"{name}" is empty')
            return reply

        asked = "\n".join(f'"{name}": {question}' for name, (question, _) in questions.items())
        fields = {name: shape for name, (_, shape) in questions.items()}
        return self._adviser.ask(_SYSTEM, f"Request: {quoted(self.words)}\n{asked}", fields, read)

    def text(self, question: str) -> str:
        """Return words of the request, as they were typed."""
        answer = str(self.ask(answer=(question, TEXT))["answer"]).strip()
        pattern = r"[\W_]+".join(map(re.escape, re.findall(r"[^\W_]+", answer)))
        return found[0] if (found := re.search(pattern, self._request, re.IGNORECASE)) else answer

    def choose(self, what: str, names: list[str]) -> str:
        if named := named_in(self.words, names):
            return named[0]
        question = f"the {what} that is meant, one of {', '.join(names[:_MOST_OFFERED])}"
        choices = one_of([*names[:_MOST_OFFERED], ""])
        if not names or not (found := self.ask(answer=(question, choices))["answer"]):
            raise UsageError(f"which {what}? {suggest('', names)}")
        return str(found)

    def evals(self) -> list[str]:
        """Return those named, else those last spoken of. None means all."""
        titles = {eval.name: eval.id for eval in self._evals} | {e.id: e.id for e in self._evals}
        named = [titles[name] for name in named_in(self._without_names(), titles)]
        if named or self.tags() or _ALL.search(self.words):
            self.subject = list(dict.fromkeys(named))
        return self.subject

    def _without_names(self) -> str:
        """A release called refund-fix does not name the eval refunds."""
        words = self.words.replace(self.release, " ") if self.release else self.words
        return re.sub(r"(?i)\btagged( as| with)? \S+", " ", words)

    def eval(self) -> str:
        found = self.evals() or [self.choose("eval", [eval.id for eval in self._evals])]
        self.subject = found[:1]
        return found[0]

    def tags(self) -> list[str]:
        ids = {_stems(eval.id) for eval in self._evals}
        is_said = re.search(r"(?i)\btag", self.words)
        known = {tag for eval in self._evals for tag in eval.tags}
        return named_in(self.words, (tag for tag in known if is_said or _stems(tag) not in ids))

    def tags_of(self, id: str) -> list[str]:
        return next((list(eval.tags) for eval in self._evals if eval.id == id), [])

    def run_ids(self) -> list[str]:
        return re.findall(r"\b(?=[a-f]*\d)[0-9a-f]{6,}\b", self.words)

    def run(self) -> str:
        """A run's id, or `last:EVAL` for one that may not have started yet."""
        return next(iter(self.run_ids()), None) or f"last:{next(iter(self.evals()), '')}"

    def number(self, before: str = "") -> int | None:
        pattern = (
            rf"(?i)(?<![\w-])(\d+|{'|'.join(_COUNTS)})(?![^\Wx])(?<!twice){before}|\b(twice)\b"
        )
        if not (found := re.search(pattern, self.words)):
            return None
        word = (found[1] or found[2]).lower()
        return _COUNTS.get(word) or int(word)

    def languages(self) -> list[str]:
        from babel import Locale

        codes = {name: code for code, name in Locale("en").languages.items() if len(code) == 2}
        return [codes[name] for name in named_in(self._without_names(), codes)]

    def template(self) -> str:
        return self.choose("template", [one.name for one in list_templates(self._workspace)])

    def routine(self) -> str:
        names = list(self._workspace.settings.routines)
        about = [
            n for n, r in self._workspace.settings.routines.items() if r.eval_ids == self.evals()
        ]
        return about[0] if len(about) == 1 else self.choose("routine", names)

    def schedule(self) -> tuple[str, str]:
        """Return a cron line, and a word for it. Without a time of day it is nine o'clock."""
        words = self.words.lower()
        hour, minute = 2 if "night" in words else 18 if "evening" in words else 9, 0
        if clock := re.search(
            r"(?:\bat (?=\d)|\b(?=[\d:]+ ?[ap]m))(\d+)(?:[:.](\d\d))? ?([ap]m)?", words
        ):
            hour, minute = int(clock[1]), int(clock[2] or 0)
            is_late = clock[3] == "pm" or (not clock[3] and "evening" in words)
            hour = hour % 12 + 12 * is_late if clock[3] or is_late else hour
        elif "midnight" in words or re.search(r"\bnoon", words):
            hour = 0 if "midnight" in words else 12
        if days := named_in(words, _DAYS):
            return f"{minute} {hour} * * {','.join(day[:3] for day in days)}", days[0]
        if hours := self.number(" hours"):
            return f"0 */{hours} * * *", f"every-{hours}-hours"
        lines = {
            "weekdays": ("weekday|work(ing )?day", f"{minute} {hour} * * mon-fri"),
            "hourly": ("hour", "0 * * * *"),
            "weekly": (r"week(ly)?\b", f"{minute} {hour} * * mon"),
            "monthly": ("month", f"{minute} {hour} 1 * *"),
            "daily": (r"daily|\bday|night|morning|evening", f"{minute} {hour} * * *"),
        }
        said = next((name for name, (sign, _) in lines.items() if re.search(sign, words)), None)
        often = said or self.choose("schedule", list(lines))
        return lines[often][1], often
