"""Naming languages, and telling which one a text is in."""

from functools import cache
from typing import Any

from greenroom.spec.errors import UsageError, suggest

_FEWEST_BYTES = 20
# The detector cannot tell these apart in a chat message, so none counts against another.
_ALIKE = ({"no", "nb", "nn", "da"}, {"id", "ms"}, {"bs", "hr", "sr"}, {"zh", "yue", "wuu"})


@cache
def language_code(given: str) -> str:
    """Return the tag, such as pt-BR, for a tag in any spelling or for a name in English."""
    from babel import Locale, UnknownLocaleError

    codes = {name.casefold(): code for code, name in Locale("en").languages.items()}
    try:
        locale = Locale.parse(codes.get(given.casefold(), given).replace("-", "_"))
    except (ValueError, UnknownLocaleError):
        close = suggest(given, codes).partition("Choose")[0]
        fix = close or "Write a code such as fr or pt-BR."
        raise UsageError(f"'{given}' is not a language. {fix}") from None
    return str(locale).replace("_", "-")


@cache
def language_name(code: str) -> str:
    from babel import Locale

    english = Locale("en").languages
    return str(english.get(code) or Locale.parse(code, sep="-").english_name)


@cache
def load_detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def detect(text: str) -> str | None:
    """Return the language of `text`, unless it is too short or too mixed to tell."""
    if len("".join(filter(str.isalpha, text)).encode()) < _FEWEST_BYTES:
        return None
    code, chance = load_detector().classify(text)
    return str(code) if chance > 0.9 else None


def is_in(text: str, code: str) -> bool | None:
    """Whether `text` is in a language. None when that cannot be told."""
    wanted = code.partition("-")[0]
    if (found := detect(text)) in (wanted, None):
        return True if found else None
    is_alike = any({found, wanted} <= group for group in _ALIKE)
    return None if is_alike or wanted not in load_detector().labels else False
