"""The shop's connectors. A real one would call its order system here."""

import re
from pathlib import Path

import greenroom

ORDERS = {
    "A1001": {"item": "mug", "price": "$18", "status": "delivered", "delivered": "2027-02-24"},
    "B2002": {"item": "kettle", "price": "$45", "status": "shipped", "arrives": "Friday"},
}


@greenroom.tool
def get_order(order_id: str) -> dict:
    """Look an order up."""
    return ORDERS.get(order_id, {"status": "unknown"})


@greenroom.tool
def issue_refund(order_id: str) -> dict:
    """Send money back. Evals must mock this."""
    raise PermissionError("the example has no payment provider")


@greenroom.tool
def search_help(query: str) -> str:
    """Return the help article whose keywords fit best, or nothing."""
    words = set(re.findall(r"[a-z]+", query.lower()))
    best, most = "", 0
    for path in sorted(Path(__file__).with_name("help").glob("*.md")):
        keywords, _, text = path.read_text("utf-8").partition("\n")
        if (hits := len(words.intersection(keywords.split()[1:]))) > most:
            best, most = text.strip(), hits
    return best
