"""What to draft cases about. Each case gets one short topic, whatever the size of the source."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from greenroom.importers.masking import Masker
from greenroom.spec.recording import Recording

_LONGEST = 500
_HEADING = re.compile(r"#+ +(.*)")
_BULLET = re.compile(r"(?:[-*+\u2022]|\d+[.)]) +")
# A lead-in, a line of labels, or what is not for customers.
_ASIDE = re.compile(r"(?i):$|^(keywords|tags|authors?|(last )?updated|internal):")
# Words of a rule that an agent can break, unlike a description of how things are.
_BINDING = re.compile(
    r"(?i)\b(must|cannot|can't|never|only|not|at most|at least|within|should|always|may)\b|[$€£]"
)


class Topic(NamedTuple):
    kind: str  # what the model is told that the text is
    text: str
    title: str = ""
    check: Any = None  # that an ordinary case on it must pass


def from_description(text: str) -> list[Topic]:
    return [Topic("Subject", text.strip()[: 2 * _LONGEST])]


def from_document(text: str) -> list[Topic]:
    """Return a policy's or an article's rules: the binding ones first, each section in turn."""
    ranks: dict[bool, dict[str, list[Topic]]] = {True: {}, False: {}}
    for title, passage in _passages(text):
        if len(passage.split()) > 4 and not _ASIDE.search(passage):
            sections = ranks[bool(_BINDING.search(passage))]
            sections.setdefault(title, []).append(Topic("Rule", passage, title))
    rounds = (row for sections in ranks.values() for row in zip_longest(*sections.values()))
    return [topic for row in rounds for topic in row if topic]


def _passages(text: str) -> Iterator[tuple[str, str]]:
    title = ""
    for block in re.split(rf"\n\s*\n|\n(?={_BULLET.pattern}|#)", text):
        first, _, rest = block.strip().partition("\n")
        if heading := _HEADING.fullmatch(first):
            title, first = heading[1], ""
        passage = ""
        body = " ".join(re.sub(f"^{_BULLET.pattern}", "", f"{first} {rest}".strip()).split())
        for sentence in re.split(r"(?<=[.!?]) ", body):
            if passage and len(passage) + len(sentence) > _LONGEST:
                yield title, passage
                passage = ""
            passage = f"{passage} {sentence[:_LONGEST]}".strip()
        yield title, passage


def from_part(kind: str, name: str) -> Topic:
    """`kind` is tool or procedure."""
    used = {"tool_count": {"expected": {name: ">= 1"}}} if kind == "tool" else {kind: name}
    return Topic("Something that the agent can do", name.replace("_", " "), name, used)


def from_conversations(recordings: Iterable[Recording]) -> list[Topic]:
    """Cases go into git, so the model is shown no address or number that it could repeat."""
    topics = []
    for recording in recordings:
        if said := recording.as_trace().said_by("user"):
            text = " ".join(Masker().mask(said[:3]))[:_LONGEST]
            topics.append(Topic("What a real customer wrote", text))
    return topics
