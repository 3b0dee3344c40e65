"""Find a customer's address, id or name in users' content."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote_plus, unquote, unquote_plus

from greenroom.spec.cells import from_json
from greenroom.utils.user_content import iter_user_values

FORGOTTEN_TEXT = "[forgotten]"
_EXCERPT_CONTEXT_LENGTH = 30
_ESCAPE_PATTERN = re.compile(r"""\\++(?:u([0-9a-fA-F]{4})|(["/'])|[nrt])""")
_LETTER_ESCAPE_PATTERN = re.compile(r"\\u|%[0-9a-fA-F]{2}")  # the escapes that can hide a letter
# In a chat message or content part, these keys hold a fixed term, such as `assistant` or `text`.
_STRUCTURAL_KEYS = ("role", "type")


class TextSearch:
    """Matches `text` as a whole term, in any letter case or spacing, also inside JSON or a URL."""

    def __init__(self, text: str) -> None:
        self._text = _normalize_text(text)
        self.words = split_words(text)
        name = text.partition("@")[0]  # without an address's domain
        self.name_words = split_words(name)
        # A slug of encoded content splits the name differently: Zoë is `zo-u00eb` in JSON.
        encodings = [unicodedata.normalize("NFD", name), json.dumps(name), quote_plus(name)]
        self.slug_words = {*self.name_words, *re.findall(r"[^\W_]+", " ".join(encodings).lower())}
        has_digit = any(character.isdigit() for character in text)
        # Such as an address or `cust_12`, which no field is called.
        self.is_identifier = "@" in text or (has_digit and any(map(str.isalpha, text)))
        # A single word or a number could also be part of Greenroom's own messages.
        self.is_distinctive = self.is_identifier or len(text.split()) > 1
        self._longest_word = max(re.findall(r"[^\W_]*", self._text), key=len)
        term_pattern = r"(?u:\s+)".join(map(re.escape, self._text.split()))
        # Neither cust_12 in cust_123, nor ann@shop.org in jo.ann@shop.org.
        self._pattern = re.compile(
            rf"(?<!\w)(?<!\w[.+-]){term_pattern}(?![.-]?\w)", re.ASCII | re.IGNORECASE
        )

    def may_match(self, body: bytes) -> bool:
        """Return False if the JSON in `body` cannot match. This is a fast prefilter."""
        text = body.decode()
        return self._longest_word in _normalize_text(text) or bool(
            _LETTER_ESCAPE_PATTERN.search(text)
        )

    def find_excerpt(self, value: Any, excluded_fields: Iterable[str] = ()) -> str | None:
        """Return an excerpt around the first match in the users' content of `value`."""
        for key, item in iter_user_values(value, excluded_fields):
            if self.is_identifier and (excerpt := self._find_in_text(key)):
                return excerpt
            if key in _STRUCTURAL_KEYS and not self.is_distinctive:
                continue
            if excerpt := self._find_in_item(item):
                return excerpt
        return None

    def remove_matches(self, text: str) -> str:
        """Return `text` with a placeholder for each match, or for all of it if one is encoded."""
        if not self.find_excerpt(text):
            return text
        replaced = self._pattern.sub(FORGOTTEN_TEXT, text)
        return FORGOTTEN_TEXT if self.find_excerpt(replaced) else replaced

    def has_first_word_in(self, text: str) -> bool:
        return bool(self.words) and self.words[0] in _normalize_text(text).replace("'", "")

    def has_words_in(self, words: list[str]) -> bool:
        """Return whether `words`, such as those of a slug, contain this text's words in order."""
        return bool(self.words) and f" {' '.join(self.words)} " in f" {' '.join(words)} "

    def _find_in_item(self, item: Any) -> str | None:
        if item is None or not (excerpt := self._find_in_text(str(item))):
            return None
        # Text that holds JSON matches by its values, as the JSON itself would.
        if not self.is_distinctive and isinstance(document := from_json(item), dict | list):
            return self.find_excerpt(document)
        return excerpt

    def _find_in_text(self, text: str) -> str | None:
        for decoded in _iter_decodings(text):
            normalized = _normalize_text(decoded)
            if self._longest_word in normalized and (match := self._pattern.search(normalized)):
                source = decoded if len(decoded) == len(normalized) else normalized
                start = max(match.start() - _EXCERPT_CONTEXT_LENGTH, 0)
                excerpt = source[start : match.end() + _EXCERPT_CONTEXT_LENGTH]
                return " ".join(excerpt.encode(errors="replace").decode().split())
        return None


def split_words(text: str) -> list[str]:
    """Return the words of `text` as a slug has them."""
    return re.findall(r"[^\W_]+", _normalize_text(text).replace("'", ""))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _iter_decodings(text: str) -> Iterator[str]:
    """Yield `text` as it is, without JSON's escapes at any depth, and without a URL's."""
    yield text
    if "\\" in text:
        text = _ESCAPE_PATTERN.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[2] or " ", text)
        yield text
    if "%" in text or "+" in text:
        yield from (unquote(text), unquote_plus(text))
