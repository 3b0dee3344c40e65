"""Replace secrets with markers such as `[secret NAME]` in all that is stored or shown."""

import glob
import html
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Protocol, TypeVar
from urllib.parse import quote, quote_plus

import msgspec
from msgspec import UNSET, UnsetType

from greenroom.spec.fingerprints import compute_secret_fingerprint, compute_trace_digest
from greenroom.spec.result import Result, ResultDigests
from greenroom.spec.values import dump, map_text
from greenroom.utils.environment import (
    INITIAL_VARIABLES,
    Variable,
    add_observed_variables,
    get_observed_variables,
)
from greenroom.utils.secret_detection import (
    KEY_FORMAT_NAMES,
    MIN_MIXED_SECRET_LENGTH,
    MIN_SECRET_LENGTH,
    find_formatted_keys,
    find_setting_credentials,
    find_target_credentials,
    find_variable_credentials,
    has_formatted_key,
    is_long_enough,
    is_ordinary_text,
)
from greenroom.utils.user_content import map_user_text

__all__ = ["MARKER_PATTERN", "Secrets", "add_observed_variables", "get_observed_variables"]


class HasRedactions(Protocol):
    redactions: dict[str, str] | UnsetType  # the fingerprint of each redacted secret, by marker


Redactable = TypeVar("Redactable", bound=HasRedactions)

MARKER_PREFIX = "[secret "
MARKER_PATTERN = re.compile(r"\[secret [^\[\]\"\\\n]+\]")
_INTEGER_SUFFIX = " integer"  # of a marker that stands for a number, not for its digits as text
# A long secret is found by a prefix of this length, so that a truncated copy is redacted too.
_SEARCH_PREFIX_LENGTH = 20
_MAX_ESCAPE_DEPTH = 2  # as in an error message that quotes a JSON body
# With more secrets than this, an index of the text is faster than one search for each.
_MAX_LINEAR_SEARCH_COUNT = 200


class Secrets:
    """The secrets known to this process, each with a marker that no other secret has.

    `variables` names variables that are secret whatever their names suggest. `assignments` adds
    variables that are not in the environment, such as those of `.env` files.
    """

    def __init__(self, variables: Iterable[str] = (), assignments: Iterable[Variable] = ()) -> None:
        self._declared_names = set(variables)
        self._markers: dict[str, str] = {}  # by secret
        self._values: dict[str, str] = {}  # by marker
        self._search_terms: list[tuple[bytes, str]] = []  # as JSON encodes them, with the secret
        self._search_index: dict[bytes, list[tuple[bytes, str]]] = defaultdict(list)
        self._own_values = {"greenroom"}  # secrets that are also in Greenroom's own fields
        self._observed_count = 0
        for name, value in (*sorted(os.environ.items()), *assignments, *INITIAL_VARIABLES):
            self._add_variable(name, value)

    def watch(self, owner: str, url: str, settings: Mapping[str, str] | None = None) -> None:
        """Add the credentials that are written in `url`, or in headers or variables."""
        for name, text in find_target_credentials(url, settings or {}):
            self._add_secret(f"{owner} {name}", text)

    def watch_settings(self, owner: str, settings: object) -> None:
        """Add the credentials anywhere in `settings`, a JSON value such as a target's entry."""
        for name, text in find_setting_credentials(settings):
            self._add_secret(f"{owner} {name}", text)

    def count_secrets(self) -> int:
        """Return the number of known secrets, which never decreases."""
        self._add_observed_variables()
        return len(self._markers)

    def is_present(self, data: bytes) -> bool:
        """Return whether the JSON in `data` may contain a secret."""
        return bool(self._find_candidates(data)) or has_formatted_key(data)

    def mask(self, text: str) -> str:
        """Replace each secret in a user's `text` with its marker."""
        data = dump(text)
        candidates = self._find_candidates(data)
        if not candidates and not has_formatted_key(data):
            return text
        return self._replace_secrets(text, candidates, {})

    def mask_report(self, text: str) -> str:
        """Like `mask`, for rendered `text` that also contains Greenroom's own values."""
        candidates = self._find_candidates(dump(text))
        return self._replace_secrets(text, [c for c in candidates if c not in self._own_values], {})

    def scrub(self, text: str) -> str:
        """Like `mask`, and also replace fragments, for `text` that truncates or escapes a value."""
        text = self.mask(text)
        return _replace_fragments(text, self._markers.copy())

    def dump(self, value: object) -> bytes:
        """Encode `value` as JSON, with the secrets in users' values replaced.

        A result or recording gets the fingerprint of each replaced secret, under `redactions`.
        """
        data = dump(value)
        candidates = self._find_candidates(data)
        if not candidates and not has_formatted_key(data):
            return data
        replaced: dict[str, str] = {}
        value = map_user_text(
            lambda text: self._replace_secrets(text, candidates, replaced),
            value,
            integer_function=lambda number: self._replace_integer(number, replaced),
        )
        if replaced and hasattr(value, "redactions"):
            value.redactions = _add_fingerprints(value.redactions or {}, replaced)
        data = dump(value)
        self._own_values.update(self._find_candidates(data))
        return data

    def dump_result(self, result: Result) -> bytes:
        """Like `dump`, after scrubbing the reasons and error messages of `result` in place."""
        data = self.dump(result)
        if MARKER_PREFIX.encode() not in data:
            return data
        markers = MARKER_PATTERN.findall(data.decode())
        present = {self._values[marker]: marker for marker in markers if marker in self._values}
        for score in result.scores:
            score.reason = _replace_fragments(self.mask(score.reason), present)
            score.classes = UNSET
        for error in (result.error, *(score.error for score in result.scores)):
            if error:
                error.message = _replace_fragments(self.mask(error.message), present)
            if error and error.traceback:
                error.traceback = _replace_fragments(self.mask(error.traceback), present)
        # An empty mapping records that any other marker is the user's literal text.
        result.redactions = result.redactions or {}
        return self.dump(result)

    def redact_stored(self, body: bytes, decode: Callable[[bytes], HasRedactions]) -> bytes:
        """Return a stored result or trace without the secrets that were unknown when it was stored.

        `decode` converts `body` to its struct.
        """
        if not self.is_present(body):
            return body
        stored = decode(body)
        if stored.redactions is UNSET:
            stored.redactions = _list_markers_without_fingerprints(body) or UNSET
        if not isinstance(stored, Result):
            return self.dump(stored)
        # Reviews of the result are found by the digest of its original trace.
        stored.digests = stored.digests or ResultDigests(compute_trace_digest(stored))
        return self.dump_result(stored)

    def restore(self, data: bytes) -> bytes:
        """Replace each marker in the JSON in `data` with the current value of its variable."""
        if MARKER_PREFIX.encode() not in data:
            return data
        self._add_observed_variables()
        document = msgspec.json.decode(data)
        return dump(map_text(lambda text: _restore_text(text, self._values), document, keys=True))

    def restore_trace(self, stored: Redactable, context: object = None) -> Redactable:
        """Return `stored` with its original secrets, so that a check for a leak finds them.

        Keys written in `context`, such as the case, can be restored too. The markers of secrets
        that are unknown, or whose variable has changed, stay in `redactions`.
        """
        if MARKER_PREFIX.encode() not in (data := dump(stored)):
            return stored
        self.dump(context)
        fingerprints = stored.redactions
        if fingerprints is UNSET:
            fingerprints = _list_markers_without_fingerprints(data)
        values = {}
        for marker, fingerprint in fingerprints.items():
            if value := self._find_value(marker, fingerprint):
                values[marker] = value
        restored = map_user_text(lambda text: _restore_value(text, values), stored)
        restored.redactions = {m: f for m, f in fingerprints.items() if m not in values}
        return restored

    def _find_value(self, marker: str, fingerprint: str) -> str | None:
        value = self._values.get(marker)
        if not fingerprint or (value and _compute_fingerprint(value) == fingerprint):
            return value
        secrets = list(self._values.values())
        return next((s for s in secrets if _compute_fingerprint(s) == fingerprint), None)

    def _add_observed_variables(self) -> None:
        observed = get_observed_variables()
        if (count := len(observed)) != self._observed_count:
            for name, value in observed[self._observed_count : count]:
                self._add_variable(name, value)
            self._observed_count = count

    def _add_variable(self, name: str, value: str) -> None:
        value = value.encode(errors="backslashreplace").decode()
        for part, text in find_variable_credentials(name, value, name in self._declared_names):
            self._add_secret(f"{name} {part}".strip(), text)

    def _add_secret(self, name: str, secret: str) -> None:
        if not is_long_enough(secret):
            return
        for suffix, text in _list_encodings(secret):
            is_new = text not in self._markers
            marker = self._assign_marker(name + suffix, text)
            if is_new:
                self._markers[text] = marker
                entry = dump(_get_search_term(text))[1:-1], text
                self._search_terms.append(entry)
                self._search_index[entry[0][-MIN_MIXED_SECRET_LENGTH:]].append(entry)

    def _assign_marker(self, name: str, secret: str) -> str:
        """Return the marker for `name`, with a fingerprint if another secret already has it."""
        name = re.sub(r"[\[\]\"\\\n]", "", name)
        marker = f"{MARKER_PREFIX}{name}]"
        if self._values.setdefault(marker, secret) != secret:
            return self._assign_unique_marker(name, secret)
        return marker

    def _assign_unique_marker(self, name: str, secret: str) -> str:
        marker = f"{MARKER_PREFIX}{name} {_compute_fingerprint(secret)}]"
        self._values[marker] = secret
        return marker

    def _find_candidates(self, data: bytes) -> list[str]:
        """Return the known secrets whose search term is in the JSON in `data`."""
        self._add_observed_variables()
        entries: Iterable[tuple[bytes, str]] = self._search_terms
        if len(self._search_terms) > _MAX_LINEAR_SEARCH_COUNT:
            prefixes = {data[start : start + MIN_MIXED_SECRET_LENGTH] for start in range(len(data))}
            entries = [entry for p in prefixes for entry in self._search_index.get(p, ())]
        return [secret for term, secret in entries if term in data]

    def _replace_integer(self, number: int, replaced: dict[str, str]) -> int | str:
        """Return the marker of `number` if it is a secret, and add it to `replaced`."""
        if (secret := str(number)) not in self._markers:
            return number
        marker = self._markers[secret][:-1] + _INTEGER_SUFFIX + "]"
        self._values[marker] = replaced[marker] = secret
        return marker

    def _replace_secrets(self, text: str, candidates: list[str], replaced: dict[str, str]) -> str:
        """Return `text` with markers, and add each marker and its secret to `replaced`."""
        if len(text) < MIN_MIXED_SECRET_LENGTH:
            return text
        spans = [
            (start, end, self._markers[secret][len(MARKER_PREFIX) : -1])
            for secret in candidates
            for start, end in _find_occurrences(text, secret)
        ]
        spans += [(start, end, name) for name, start, end in find_formatted_keys(text)]
        if not spans:
            return text
        # An existing marker is kept whole, even if a secret occurs in its name.
        spans += [(*m.span(), "") for m in MARKER_PATTERN.finditer(text) if m[0] in self._values]
        pieces, position = [], 0
        for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end <= position:
                continue
            start = max(start, position)
            marker = secret = text[start:end]
            if name:
                marker = self._markers.get(secret) or self._assign_unique_marker(name, secret)
                replaced[marker] = secret
            pieces += [text[position:start], marker]
            position = end
        return "".join([*pieces, text[position:]])


def is_equal_when_redacted(first: object, second: object) -> bool:
    """Return whether two values are equal, if a variable's marker may stand for any text."""
    if first == second:
        return True
    texts = dump(first).decode(), dump(second).decode()
    for text, other_text in (texts, texts[::-1]):
        parts = re.split(rf"{MARKER_PATTERN.pattern}(?<! [0-9a-f]{{10}}\])", text)
        if len(parts) > 1 and fnmatchcase(other_text, "*".join(map(glob.escape, parts))):
            return True
    return texts[0] == texts[1]


def is_formatted_key_marker(marker: str) -> bool:
    """Return whether `marker` stands for a key that was recognized by its format alone."""
    return marker.removeprefix(MARKER_PREFIX).partition(" ")[0] in KEY_FORMAT_NAMES


def _list_markers_without_fingerprints(data: bytes) -> dict[str, str]:
    """Return `redactions` for `data` that was stored without it, so that only names can match."""
    return dict.fromkeys(MARKER_PATTERN.findall(data.decode()), "")


def _add_fingerprints(fingerprints: dict[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    """Return `fingerprints` with those of `secrets`, which are keyed by marker."""
    combined = dict(fingerprints)
    for marker, secret in secrets.items():
        fingerprint = _compute_fingerprint(secret)
        if combined.setdefault(marker, fingerprint) != fingerprint:
            combined[marker] = "ambiguous"  # it stands for two values, so neither is restored
    return combined


def _list_encodings(secret: str) -> list[tuple[str, str]]:
    """Return the forms in which `secret` commonly appears, each with a suffix for its marker."""
    forms = {secret: ""}
    for _ in range(_MAX_ESCAPE_DEPTH):
        for text in list(forms):
            for literal in (dump(text).decode(), repr(text), json.dumps(text)):
                forms.setdefault(literal[1:-1], " escaped")
    for text in (quote(secret, safe=""), quote(secret), quote_plus(secret), html.escape(secret)):
        forms.setdefault(text, " encoded")
    slug = "-".join(re.findall(r"[^\W_]+", secret[:40].lower())[:4])  # as in a derived case id
    if len(slug) >= MIN_SECRET_LENGTH and "://" not in secret and not is_ordinary_text(secret[:40]):
        forms.setdefault(slug, " slug")
    return [(suffix, text) for text, suffix in forms.items()]


@lru_cache(maxsize=1024)
def _get_search_term(secret: str) -> str:
    prefix = secret[:_SEARCH_PREFIX_LENGTH]
    is_distinctive = re.fullmatch(r"[\w+/=.-]+", prefix) and not is_ordinary_text(prefix)
    return prefix if is_distinctive else secret


def _find_occurrences(text: str, secret: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each whole or truncated copy of `secret` in `text`."""
    term = _get_search_term(secret)
    start = text.find(term)
    while start >= 0:
        end = start + len(term)
        while end < len(text) and secret.startswith(text[end], end - start):
            end += 1
        yield start, end
        start = text.find(term, end)


def _replace_fragments(text: str, markers: Mapping[str, str]) -> str:
    """Replace each run of `MIN_SECRET_LENGTH` or more characters of a secret, in any case."""
    for secret, marker in markers.items():
        fragments = _list_fragments(secret)
        lowercase_text = text.lower()
        if not any(fragment in lowercase_text for fragment in fragments):
            continue
        pattern = rf"(?:(?={'|'.join(map(re.escape, fragments))}).)+.{{{MIN_SECRET_LENGTH - 1}}}"
        parts = re.split(f"({MARKER_PATTERN.pattern})", text)
        parts[::2] = [re.sub(pattern, marker, part, flags=re.I | re.S) for part in parts[::2]]
        text = "".join(parts)
    return text


@lru_cache(maxsize=1024)
def _list_fragments(secret: str) -> list[str]:
    secret = re.sub(r"^\w+://[^/@]*(?=/|$)", "", secret)  # a URL's scheme and host are public
    forms = (secret.lower(), dump(secret)[1:-1].decode().lower())
    size = MIN_SECRET_LENGTH
    return sorted({form[i : i + size] for form in forms for i in range(len(form) - size + 1)})


def _restore_text(text: str, values: Mapping[str, str]) -> str:
    return MARKER_PATTERN.sub(lambda match: values.get(match[0], match[0]), text)


def _restore_value(text: str, values: Mapping[str, str]) -> str | int:
    if text in values and text.endswith(f"{_INTEGER_SUFFIX}]") and values[text].isdecimal():
        return int(values[text])
    return _restore_text(text, values)


@lru_cache(maxsize=4096)
def _compute_fingerprint(secret: str) -> str:
    """Return a short digest of `secret`, which is slow to compute if it could be guessed."""
    is_guessable = len(secret) < 16 or is_ordinary_text(secret)
    iterations = 10_000 if is_guessable else 1
    return compute_secret_fingerprint(secret, iterations)
