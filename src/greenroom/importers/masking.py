"""Replacing personal data and keys in a case, because cases go into git.

A stand-in has the shape of what it replaces, so that the target treats it alike, and one value gets
one stand-in however it is spelt.
"""

import re
from typing import Any

_SECRET_WORD = r"api[_ -]?key|access[_ -]?key|secret|token|password|passwd|authorization"
_PHONE_WORD = re.compile(
    r"(?i)phone|mobile|\bcell|\btel\b|\bcall\b|\btext\b|whatsapp|\bfax|reach me"
)
_SECRET_NAME = re.compile(rf"(?i)({_SECRET_WORD})$")
_KEY = re.compile(
    r"\b(?:[spr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|whsec_|AIza)[\w-]{12,}"
    r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b|\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?"
    rf"""|(?i:(?:{_SECRET_WORD})(?:["']?\s?[:=]\s?["']?| is )|\bbearer |://[^\s:/@]+:(?=\S+@))"""
    r"""(?P<value>(?=[^\s"'@]*\d)[^\s"',;&@]{5,}\w)"""
)
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]+(?:'[\w.+%-]+)?@[\w-]+(?:\.[\w-]+)*\.[^\W\d]{2,}")
_CARD = re.compile(
    r"(?<![\w.])(?:[2-6]\d{12,18}|[2-6]\d{3}([ .-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\d)"
)
_PHONE = re.compile(
    r"(?<![\w.+-])(?:(?P<sure>\+\d(?:[ .()-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|(?!\d\d[./-]\d\d[./-]\d{4})\(?0\d{1,4}\)?[ ./-]\d(?:[ .-]?\d){5,8}|0[1-9]\d{9})"
    r"|(?!\d{4}-\d\d-\d\d|\d\d?[.-]\d\d?[.-]\d{4})\d(?:[ .-]?\d){6,12})(?!\w)"
)
_NUMBER_LABEL = (
    r"(?<![a-z])(?:pin(?:[ _-]?(?:code|number))?|passcode|ssn|social[ _-]security[ _-]number"
    r"|(?:account|routing)[ _-]?(?:number|no))(?![a-z])"
)
_DIGITS = r"\d(?:[ -]?\d){3,}"
_NUMBER_FIELD = re.compile(_NUMBER_LABEL, re.IGNORECASE)
_LABEL_SEPARATOR = r"(?: is|[ .:#=])*"
# Without the word "number", only six or more digits tell an account from an amount or a year.
_ACCOUNT_LABEL = rf"(?<![a-z])(?:account|acct)(?={_LABEL_SEPARATOR}(?:\d{{6}}|\d{{4}}[ -]\d{{4}}))"
_LABELED_NUMBER = re.compile(
    rf"(?:{_NUMBER_LABEL}|{_ACCOUNT_LABEL}){_LABEL_SEPARATOR}({_DIGITS})", re.IGNORECASE
)


class Masker:
    """Masks the values of one case."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, str] = {}
        self._number_replacements: dict[str, str] = {}  # for PINs and account numbers

    @property
    def count(self) -> int:
        return len(self._stand_ins) + len(self._number_replacements)

    def add_key(self, key: str) -> None:
        """Mask `key` wherever it occurs, although no pattern here matches it."""
        self._key(key)

    def mask(self, value: Any) -> Any:
        self._walk(value, "")  # what is known by its context is then known everywhere
        return self._walk(value, "")

    def _walk(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {self._text(key, ""): self._walk(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item, name) for item in value]
        if type(value) is int:
            return int(self._numbers(str(value), name))
        return self._text(value, name) if isinstance(value, str) else value

    def _text(self, text: str, name: str) -> str:
        if _SECRET_NAME.search(name) and len(text) > 3:
            return self._key(text)
        text = _KEY.sub(lambda m: m[0].replace(key := m["value"] or m[0], self._key(key)), text)
        for secret, stand_in in self._stand_ins.items():
            if "masked-key" in stand_in:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", stand_in, text)
        return self._numbers(_EMAIL.sub(self._email, text), name)

    def _numbers(self, text: str, name: str) -> str:
        text = self._mask_labeled_numbers(text, name)
        text = _CARD.sub(lambda found: self._card(found, name), text)
        return _PHONE.sub(lambda found: self._phone(found, name), text)

    def _mask_labeled_numbers(self, text: str, field_name: str) -> str:
        """Replace each number that `field_name` or a label marks, here or elsewhere in the case."""
        replacements = self._number_replacements
        numbers = _LABELED_NUMBER.findall(text)
        if _NUMBER_FIELD.search(field_name):
            numbers += re.findall(_DIGITS, text)
        for number in numbers:
            digit_count = sum(map(str.isdigit, number))
            digits = f"9{self.count + 1:0{digit_count - 1}}"
            replacements.setdefault(number, _reshaped(number, digits))
        if not replacements:
            return text
        alternatives = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        pattern = rf"(?<!\d)(?:{alternatives})(?!\d|-\d\d-\d\d)"  # not the year of a date
        return re.sub(pattern, lambda match: replacements[match[0]], text)

    def _key(self, key: str) -> str:
        if key in self._stand_ins.values():
            return key
        return self._stand_ins.setdefault(key, f"masked-key-{self.count + 1}")

    def _email(self, found: re.Match[str]) -> str:
        address = self._stand_ins.setdefault(
            found[0].lower(), f"person{self.count + 1}@example.com"
        )
        return address.upper() if found[0].isupper() else address

    def _card(self, found: re.Match[str], name: str) -> str:
        digits = re.sub(r"\D", "", found[0])
        if not (_passes_luhn(digits) or found[1] or "card" in name.lower()):
            return found[0]
        # The last four stay, since replies quote them and they identify nobody.
        stem = f"{digits[0]}{self.count + 1:0{len(digits) - 6}}"
        valid = next(n for d in range(10) if _passes_luhn(n := f"{stem}{d}{digits[-4:]}"))
        return _reshaped(found[0], self._stand_ins.setdefault(digits, valid))

    def _phone(self, found: re.Match[str], name: str) -> str:
        digits = re.sub(r"\D", "", found[0])
        context = f"{name} {found.string[max(0, found.start() - 30) : found.start()]}"
        is_phone = found["sure"] or _PHONE_WORD.search(context) or digits[-7:] in self._stand_ins
        if not is_phone or any(
            digits in other for other in self._stand_ins.values() if len(other) > 12
        ):
            return found[0]
        # 555-01xx is kept for fiction. The country and area stay.
        local = self._stand_ins.setdefault(digits[-7:], f"555{100 + self.count:04}")
        return _reshaped(found[0], digits[:-7] + local)


def _passes_luhn(digits: str) -> bool:
    terms = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(term // 10 + term % 10 for term in terms) % 10 == 0


def _reshaped(text: str, digits: str) -> str:
    remaining = iter(digits)
    return re.sub(r"\d", lambda _: next(remaining), text)
