"""What Greenroom's CSV exports look like, for the code that writes them and reads them back."""

import re

EXPORT_COLUMNS = ("case", "repeat", "status", "error")

# Spreadsheets run a cell that starts with one of these. A leading apostrophe makes it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def neutralise_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def restore_formula(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text
