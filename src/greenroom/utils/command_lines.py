"""Splitting a command into arguments without losing the backslashes of a Windows path."""

import os
import re
import shlex
import sys
from pathlib import Path

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\[\s'"\\]|(\\)""", re.DOTALL)


def split_command(command: str) -> list[str]:
    """Split `command` at whitespace outside quotes. Raises ValueError for an unclosed quote.

    A backslash is literal on Windows. Elsewhere it escapes only whitespace, a quote or a backslash.
    """
    if sys.platform == "win32":
        lexer = shlex.shlex(command, posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        return list(lexer)
    return shlex.split(_QUOTED_OR_ESCAPED.sub(lambda m: m[0] * 2 if m[1] else m[0], command))


def localize_path(argument: str, directory: Path) -> str:
    """Return `argument` with this system's separators if only then it exists in `directory`."""
    localized = argument.replace("\\", os.sep)
    # Path.exists raises for an argument that is too long to be a name.
    if localized == argument or os.path.exists(directory / argument):  # noqa: PTH110
        return argument
    is_path = bool(localized.strip(os.sep)) and os.path.exists(directory / localized)  # noqa: PTH110
    return localized if is_path else argument
