"""Characters that must not be shown as they are."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out the characters with which a text could redraw a terminal or break XML."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
