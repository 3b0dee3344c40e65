"""Decide which values are secrets: by a variable's name, a URL's parts or a key's format."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from urllib.parse import unquote, unquote_plus, urlsplit

import msgspec

# A part's name, which is empty for a whole value, and its text.
Credential = tuple[str, str]

# Redacting shorter values would corrupt ordinary words and numbers.
MIN_SECRET_LENGTH = 8
MIN_MIXED_SECRET_LENGTH = 6  # for a value that has both letters and digits

_SECRET_SUFFIXES = ("KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE")
_SECRET_WORDS = frozenset({
    "KEYS", "TOKENS", "SECRETS", "PASSWORDS", "PASS", "PASSCODE", "PWD", "PW", "PSK", "PAT",
    "CREDENTIAL", "CREDENTIALS", "CREDS", "AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "COOKIES",
    "JWT", "SALT", "SIG", "SIGNATURE", "HMAC",
})  # fmt: skip
_SECRET_URL_WORDS = frozenset({"WEBHOOK", "WEBHOOKS", "HOOK", "DSN"})
# A name with one of these after its last secret word describes the secret: TOKEN_FILE, KEY_ID.
_METADATA_WORDS = frozenset({
    "FILE", "PATH", "DIR", "NAME", "ID", "URL", "URI", "ENDPOINT", "HOST", "DOMAIN", "SOCK", "TYPE",
    "MODE", "METHOD", "SCHEME", "PROVIDER", "ALGORITHM", "PREFIX", "FIELD", "ENV", "VAR", "USER",
    "USERNAME", "EMAIL", "REGION", "SCOPE", "SCOPES", "AUDIENCE", "ISSUER", "TTL", "EXPIRY",
    "EXPIRES", "TIMEOUT", "LIMIT", "LENGTH", "COUNT", "RATE", "VERSION", "ENABLED",
})  # fmt: skip
_PUBLIC_KEY_QUALIFIERS = frozenset({"SORT", "PARTITION", "FOREIGN", "CACHE", "PUBLIC"})
_WEBHOOK_PATHS = ("hooks.slack.com/", "/api/webhooks/", ".webhook.office.com/")

# Each format has literals, which are much faster to search for than its pattern.
_KEY_FORMATS: list[tuple[str, tuple[str, ...], str]] = [
    ("api-key", ("sk-", "xai-", "pplx-", "nvapi-"), r"(?:sk|xai|pplx|nvapi)-[\w-]{20,}"),
    ("api-key", ("sk_", "hf_", "r8_"), r"(?:g?sk|hf|r8)_[A-Za-z0-9]{30,}"),
    ("api-key", ("lsv2_",), r"lsv2_(?:pt|sk)_\w{30,}"),
    ("stripe-key", ("sk_", "rk_", "whsec_"), r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    ("github-token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"gh[pousr]_[A-Za-z0-9]{20,}"),
    ("github-token", ("b_pat_",), r"github_pat_\w{22,}"),
    ("gitlab-token", ("glpat-",), r"glpat-[\w-]{20,}"),
    ("slack-token", ("xoxb-", "xoxp-", "xoxa-", "xapp-"), r"(?:xox[bpa]|xapp)-[A-Za-z0-9-]{10,}"),
    ("aws-key", ("AKIA", "ASIA"), r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("google-key", ("AIza", "ya29.", "GOCSPX-"), r"(?:AIza|ya29\.|GOCSPX-)[\w-]{24,}"),
    ("sendgrid-key", ("SG.",), r"SG\.[\w-]{16,}\.[\w-]{16,}"),
    ("package-token", ("npm_", "pypi-"), r"npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}"),
    ("shopify-token", ("shpat_", "shpss_"), r"shp(?:at|ss)_[A-Za-z0-9]{30,}"),
    ("jwt", ("eyJ",), r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}(?:\.[\w-]*)?"),
    ("webhook", ("slack.com",), r"https://hooks\.slack\.com/\w+/[\w/-]{16,}"),
    ("webhook", ("discord.com",), r"https://(?:\w+\.)?discord\.com/api/webhooks/[\w/-]{16,}"),
    (
        "private-key",
        ("-----BEGIN",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w\s+/=\\:,]|-(?!----))+"
        r"(?:-----END [A-Z ]+-----)?",
    ),
]
KEY_FORMAT_NAMES = frozenset(name for name, _, _ in _KEY_FORMATS)
# A key starts a word, or follows a backslash escape or a percent escape.
_KEY_BOUNDARY_PATTERN = r"(?:[^A-Za-z0-9]|\\[nrt]|%[0-9A-Fa-f]{2}|\\u[0-9a-f]{4})\Z"


def has_formatted_key(data: bytes) -> bool:
    """Return whether `data`, which is UTF-8 text or JSON, contains a key in a known format."""
    text = data.decode()
    return _has_format_literal(text) and any(find_formatted_keys(text))


def _has_format_literal(text: str) -> bool:
    for anchor, pattern in _compile_literal_patterns():
        if anchor in text and pattern.search(text):
            return True
    return False


@cache
def _compile_literal_patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Group the formats' literals by one character each, since `re` finds a character quickly."""
    alternatives: dict[str, list[str]] = defaultdict(list)
    for literal in sorted({literal for _, literals, _ in _KEY_FORMATS for literal in literals}):
        anchor = next(character for character in "-_.AJ" if character in literal)
        prefix, _, suffix = literal.rpartition(anchor)
        alternatives[anchor].append(f"(?<={re.escape(prefix + anchor)}){re.escape(suffix)}")
    return [
        (anchor, re.compile(f"{re.escape(anchor)}(?:{'|'.join(patterns)})"))
        for anchor, patterns in alternatives.items()
    ]


def find_formatted_keys(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the format's name, start index and end index of each key in `text`."""
    if not _has_format_literal(text):
        return
    for format_name, literals, pattern in _KEY_FORMATS:
        if not any(literal in text for literal in literals):
            continue
        for match in re.finditer(pattern, text, re.ASCII):
            start, end = match.span()
            preceding_text = text[max(start - 6, 0) : start]
            is_at_boundary = start == 0 or re.search(_KEY_BOUNDARY_PATTERN, preceding_text)
            if format_name == "private-key" or (is_at_boundary and not is_ordinary_text(match[0])):
                yield format_name, start, end


def remove_formatted_keys(text: str) -> str:
    """Return `text` without the keys that have a known format."""
    for key in [text[start:end] for _, start, end in find_formatted_keys(text)]:
        text = text.replace(key, " ")
    return text


def is_long_enough(secret: str) -> bool:
    """Return whether `secret` can be redacted without corrupting ordinary words and numbers."""
    if len(secret) >= MIN_SECRET_LENGTH:
        return True
    is_mixed = any(map(str.isalpha, secret)) and any(map(str.isdigit, secret))
    return is_mixed and len(secret) >= MIN_MIXED_SECRET_LENGTH


def is_ordinary_text(text: str) -> bool:
    """Return whether `text` consists of words, short codes and short numbers only."""
    pattern = r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}|\d{1,8}|\w{1,5}"
    tokens = re.findall(r"[A-Za-z0-9]+", text)
    return all(re.fullmatch(pattern, token) for token in tokens)


@lru_cache(maxsize=4096)
def find_variable_credentials(name: str, value: str, is_declared: bool) -> tuple[Credential, ...]:
    """Return the credentials in one variable. `is_declared` makes it secret whatever its name."""
    value = value.strip()
    if not is_long_enough(value):
        return ()
    credentials = []
    is_webhook = "://" in value and _is_webhook(name, value)
    is_declared = is_declared and len(value) >= MIN_SECRET_LENGTH  # not a model such as gpt-4o
    is_secret = is_declared or is_webhook or _is_secret_variable(name, value)
    if is_secret:
        credentials.append(("", value))
    for url in re.findall(r"""(?<![\w+./\[-])[a-z][\w+]*://[^\s"]+""", value):
        credentials += _find_url_credentials(url, is_webhook)
    if is_secret or "=" in value or value.startswith("{"):
        credentials += _find_embedded_credentials(value, is_secret)
    return tuple(credentials)


def find_target_credentials(url: str, settings: Mapping[str, str]) -> list[Credential]:
    """Return the credentials written in a target's `url`, or in its headers or variables."""
    credentials = _find_url_credentials(url, _is_webhook("", url))
    # A short value is redacted together with its parameter's name.
    credentials += [
        (name, f"{name}={value}")
        for name, value in credentials
        if 0 < len(value) < MIN_SECRET_LENGTH
    ]
    if login := re.match(r"\w+://([^/?#]+)@", url):
        basic = unquote(login[1] if ":" in login[1] else f"{login[1]}:")
        credentials += [("login", login[0]), ("basic", b64encode(basic.encode()).decode())]
    for name, value in settings.items():
        if is_credential_name(name):
            credentials += [(name, part) for part in re.split(r"[\s;]+", value)]
        else:
            variable_credentials = find_variable_credentials(name, value, False)
            credentials += [(name, text) for _, text in variable_credentials]
    return [(name, text) for name, text in credentials if "{{" not in text]


def find_setting_credentials(value: object, name: str = "") -> Iterator[Credential]:
    """Yield the credentials in a JSON `value`: by a key, a flag or a URL's parts."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from find_setting_credentials(item, str(key))
    elif isinstance(value, list):
        for previous, item in pairwise(["", *value]):
            is_flag = isinstance(previous, str) and re.fullmatch(r"--?[\w-]+", previous)
            yield from find_setting_credentials(item, previous.lstrip("-") if is_flag else name)
    elif isinstance(value, str) and "{{" not in value and "${" not in value:
        if name in ("command", "run") and len(arguments := value.split()) > 1:
            yield from find_setting_credentials([argument.strip("'\"") for argument in arguments])
        else:
            value = re.sub(r"^(Bearer|Basic|Token) ", "", value)
            for part, text in find_variable_credentials(name, value, False):
                yield part or name, text


def _split_name(name: str) -> list[str]:
    return [word.upper() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_secret_word(word: str) -> bool:
    return word in _SECRET_WORDS or word.endswith(_SECRET_SUFFIXES)


def is_credential_name(name: str) -> bool:
    """Return whether a header or query parameter called `name` holds a credential."""
    pattern = r"auth(?!or(?!iz))|key(?!word)|token|secret|passw|cookie|sig(?!n[^a])|credential"
    return bool(re.search(pattern, name, re.IGNORECASE)) or name.lower() == "code"


def _is_secret_variable(name: str, value: str) -> bool:
    words = _split_name(name)
    if words[-2:] in (["CONNECTION", "STRING"], ["CONN", "STR"]) or "DSN" in words:
        return not is_ordinary_text(value)
    indexes = [index for index, word in enumerate(words) if _is_secret_word(word)]
    if not indexes or name == "PWD":
        return False
    index = indexes[-1]
    word, following_words = words[index], words[index + 1 :]
    if word == "KEY" and index > 0 and words[index - 1] in _PUBLIC_KEY_QUALIFIERS:
        return False
    if not following_words and word.endswith(_SECRET_SUFFIXES):
        return True
    is_path = value.startswith(("/", "./", "~/")) and is_ordinary_text(value.replace("/", " "))
    if is_path or _METADATA_WORDS.intersection(following_words):
        return False
    if word.endswith(_SECRET_SUFFIXES) or not following_words:
        return not (" " in value and following_words and is_ordinary_text(value))
    return (word in ("PASS", "PWD", "PAT") and " " not in value) or not is_ordinary_text(value)


def _is_webhook(name: str, url: str) -> bool:
    has_webhook_name = not _SECRET_URL_WORDS.isdisjoint(_split_name(name))
    return has_webhook_name or any(path in url for path in _WEBHOOK_PATHS)


def _find_url_credentials(url: str, is_webhook: bool) -> list[Credential]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return []
    credentials = []
    if parts.password:
        credentials += [("password", parts.password), ("password", unquote(parts.password))]
    if parts.username and not parts.password and not is_ordinary_text(parts.username):
        credentials.append(("user", parts.username))
    for parameter in parts.query.split("&"):
        name, _, value = parameter.partition("=")
        decoded = unquote_plus(value)
        if is_credential_name(name) or not ("version" in name or is_ordinary_text(decoded)):
            credentials += [(name, value), (name, decoded)]
    if is_webhook:
        segments = [segment for segment in parts.path.split("/") if not is_ordinary_text(segment)]
        credentials += [("path", text) for text in segments if len(text) >= MIN_SECRET_LENGTH]
    return credentials


def _find_embedded_credentials(value: str, is_secret: bool) -> list[Credential]:
    """Return the credentials inside a JSON object, a connection string or a list of keys."""
    try:
        pairs = list(msgspec.json.decode(value, type=dict[str, object]).items())
    except (msgspec.DecodeError, UnicodeError):
        pairs = re.findall(r"(?:^|[;,\s])-*([\w.-]+)=([^;,\s]+)", value)
    credentials = [
        (name, text)
        for name, text in pairs
        if isinstance(text, str) and _is_secret_variable(name.lower(), text)
    ]
    if is_secret and not pairs and "\n" not in value:
        parts = re.split(r"[\s,;]+", value)
        credentials += [("part", part) for part in parts if not is_ordinary_text(part)]
    return credentials
