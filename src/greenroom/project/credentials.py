"""Reject edits that would write a credential to a project's files, which are committed to git.

Connection settings (greenroom.yaml and an eval's `target`) can name a variable instead, so any
literal credential there is rejected. Cases hold test data such as a customer's password, so there
only a value that looks like a real key is rejected.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from greenroom.spec.errors import Trail, UsageError
from greenroom.spec.values import as_text, is_number
from greenroom.utils.environment import read_project_env_files
from greenroom.utils.secret_detection import (
    MIN_SECRET_LENGTH,
    find_formatted_keys,
    find_variable_credentials,
    is_credential_name,
    is_ordinary_text,
)

# A description of a credential, and its text.
Finding = tuple[str, str]

_PLACEHOLDER_PATTERN = r"\$\{\w+\}|\{\{[^{}]*\}\}"
_URL_PATTERN = r"""(?i)\b[a-z][a-z0-9+.-]{0,20}://([^\s/?#"'<>]*)([^\s?#"'<>]*)([^\s"'<>]*)"""
_UUID_PATTERN = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_KEY_NAME_PATTERN = r"(?:api|access|private)[_ -]?key|secret|token|password|passwd|authorization"
_ASSIGNED_KEY_PATTERN = (
    rf"""(?i)(?:(?:{_KEY_NAME_PATTERN})["']? ?[:=] ?["']?(?:bearer |basic )?|\bbearer )"""
    r"([\w+/=.~-]+)"
)
_MIN_KEY_LENGTH = 16  # of a value whose name says that it is a key
_MIN_UNNAMED_KEY_LENGTH = 28  # longer than the ids of assistants and deployments


def validate_variable_name(name: str, project_root: Path) -> str:
    """Return `name`, or raise UsageError if it may be the key itself. The error omits it."""
    variables = _list_variables(project_root)
    is_valid = re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) is not None
    if is_valid and all(name != variable for variable, _ in variables):
        is_valid = (
            not any(map(_is_key_segment, name.split("_")))
            and not any(find_formatted_keys(name))
            and all(name != text for _, text in _list_environment_secrets(project_root))
        )
    if not is_valid:
        raise UsageError(
            "give the name of an environment variable, such as AGENT_TOKEN, not the key. "
            "A name that resembles a key is accepted once that variable is set."
        )
    return name


def _is_key_segment(segment: str) -> bool:
    is_hexadecimal = re.fullmatch(r"[0-9A-F]{8,}", segment) is not None
    is_mixed = len(segment) >= 10 and len(re.findall(r"[0-9]+", segment)) > 1
    return is_hexadecimal or is_mixed or len(segment) > 20 or bool(re.search(r"\d{7}", segment))


def reject_new_credentials(
    file_name: str, old_data: Any, new_data: Any, project_root: Path, is_config: bool
) -> None:
    """Raise UsageError if `new_data` has a credential that `old_data` lacks. The error omits it."""
    old_strings = {(key_path[-1:], text) for key_path, text in _iter_strings(old_data)}
    environment_secrets = _list_environment_secrets(project_root)
    for key_path, text in _iter_strings(new_data):
        is_connection = _is_connection_setting(key_path, is_config)
        if (key_path[-1:], text) in old_strings:
            continue
        for description, secret in _find_credentials(
            key_path, text, is_connection, environment_secrets
        ):
            if secret in _list_secrets(old_data, environment_secrets, is_config):
                continue
            location = ".".join(map(str, key_path)).replace(secret, "…").rstrip(".")
            fix = (
                "Put it in an environment variable, and write ${NAME} in its place, in a target or "
                "model of greenroom.yaml."
                if is_connection
                else "Replace it with a made-up value such as test-key."
            )
            raise UsageError(
                f"{file_name}: {location or 'a key'} holds {description}, which must not be "
                f"committed to git. {fix} Nothing was saved."
            )


def find_case_credentials(case: dict[str, Any], project_root: Path) -> list[str]:
    """Return the text of each credential for which `case` would be rejected, longest first."""
    secrets = _list_secrets(case, _list_environment_secrets(project_root), is_config=False)
    return sorted(secrets, key=lambda secret: (-len(secret), secret))


def _is_connection_setting(key_path: Trail, is_config: bool) -> bool:
    return is_config or key_path[:1] == ("target",)


def _list_secrets(data: Any, environment_secrets: list[Finding], is_config: bool) -> set[str]:
    return {
        secret
        for key_path, text in _iter_strings(data)
        for _, secret in _find_credentials(
            key_path, text, _is_connection_setting(key_path, is_config), environment_secrets
        )
    }


def _iter_strings(value: Any, key_path: Trail = ()) -> Iterator[tuple[Trail, str]]:
    """Yield each key, string and number as text, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield (*key_path, ""), str(key)
            yield from _iter_strings(item, (*key_path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item, key_path)
    elif isinstance(value, str) or is_number(value):
        yield key_path, as_text(value)


def _list_variables(project_root: Path) -> list[tuple[str, str]]:
    return [*os.environ.items(), *read_project_env_files(project_root)]


def _list_environment_secrets(project_root: Path) -> list[Finding]:
    return [
        (f"the value of the variable {name}", text)
        for name, value in _list_variables(project_root)
        for _, text in find_variable_credentials(name, value, False)
        if len(text) >= MIN_SECRET_LENGTH and not is_ordinary_text(text)
    ]


def _find_credentials(
    key_path: Trail, text: str, is_connection: bool, environment_secrets: list[Finding]
) -> Iterator[Finding]:
    yield from (finding for finding in environment_secrets if finding[1] in text)
    for format_name, start, end in find_formatted_keys(text):
        yield f"a credential ({format_name})", text[start:end]
    if "://" in text:
        # A configured address is one value, even with an unescaped space or quote in it.
        is_address = is_connection and re.match(r"\w+://", text)
        urls = re.sub(r"""[\s"'<>]""", "_", text) if is_address else text
        for authority, path, query in re.findall(_URL_PATTERN, urls):
            yield from _find_url_credentials(authority, path, query, is_connection)
    key = str(key_path[-1]) if key_path else ""
    for candidate in re.findall(_ASSIGNED_KEY_PATTERN, f"{key}={text}"):
        if _is_random(candidate):
            yield "a key", candidate
    if not is_connection:
        return
    literal = re.sub(r"(?i)^(bearer|basic|token|key)\b", "", _remove_placeholders(text)).strip(
        " :;="
    )
    is_setting = len(key_path) > 2  # at the second level, the key is a name that the user chose
    if is_setting and literal and _is_secret_setting(key, literal):
        yield "a credential", literal
    for candidate in re.findall(rf"[A-Za-z0-9]{{{_MIN_UNNAMED_KEY_LENGTH},}}", literal):
        if re.search(r"\d", candidate):
            yield "a key", candidate


def _is_secret_setting(name: str, value: str) -> bool:
    if value.isdigit() and name.lower().endswith("tokens"):
        return False
    # Padded, because a short value is a credential too, although it is too short to redact.
    credentials = find_variable_credentials(name, value.ljust(MIN_SECRET_LENGTH, "x"), False)
    return any(part == "" for part, _ in credentials)


def _find_url_credentials(
    authority: str, path: str, query: str, is_connection: bool
) -> Iterator[Finding]:
    user_info, _, host = authority.rpartition("@")
    user, _, password = user_info.partition(":")
    secret = password or user
    if _is_random(secret) or (is_connection and _remove_placeholders(secret)):
        yield "an address with a password", secret
    for parameter in re.split(r"[?&;#]", query):
        name, _, value = parameter.rpartition("=")
        literal = _remove_placeholders(unquote(value))
        is_count = literal.isdigit() and name.lower().endswith("tokens")
        if is_credential_name(unquote(name)) and not is_count:
            is_secret = bool(literal) if is_connection else _is_random(literal)
        else:
            is_secret = (
                is_connection and _is_random(literal) and not re.search(_UUID_PATTERN, literal)
            )
        if is_secret:
            yield "an address with a key in its query", value
    if re.search(r"(?i)hook|/bot\d+:", host + path):
        for segment in _remove_placeholders(path).split("/"):
            if _is_random(segment):
                yield "a webhook's secret address", segment


def _remove_placeholders(text: str) -> str:
    return re.sub(_PLACEHOLDER_PATTERN, "", text)


def _is_random(text: str) -> bool:
    """Return whether `text` is long and irregular enough to be a generated key."""
    has_digit_or_mixed_case = (
        bool(re.search(r"\d", text)) or len(re.findall(r"[a-z][A-Z]", text)) > 3
    )
    return len(text) >= _MIN_KEY_LENGTH and has_digit_or_mixed_case and not is_ordinary_text(text)
