"""Two ways to tell a billing email from a technical one."""

import re

import greenroom

CLUES = {
    "billing": "bill card charge discount invoice pay plan price receipt refund subscription",
    "technical": "app bug button crash error freez load log password slow sync upload",
}


def by_words(email: str) -> str:
    """Count the words that start like a clue. Quick, and fooled by emails that mix the two."""
    words = re.findall(r"[a-z]+", email.lower())
    hits = {
        label: sum(word.startswith(tuple(clues.split())) for word in words)
        for label, clues in CLUES.items()
    }
    return max(hits, key=hits.get) if any(hits.values()) else "other"


async def by_model(email: str, model: str) -> str:
    instructions = (
        "Say which team must act on the customer's email: billing, if their money or plan is "
        "wrong, or technical, if the product is broken. Reply in JSON."
    )
    schema = {
        "type": "object",
        "properties": {"team": {"type": "string", "enum": list(CLUES)}},
        "required": ["team"],
        "additionalProperties": False,
    }
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": email}]
    return (await greenroom.complete(messages, model, schema))["team"]
