"""What the three Python agents share: the shop's tools, and the rules that stand in for a model."""

import re

STATUSES = {"A1": "delivered", "A2": "shipped"}
HANDED_OVER = "Billing will take it from here."


def get_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id, "status": STATUSES.get(order_id, "unknown")}


def issue_refund(order_id: str) -> dict:
    """Refund an order in full."""
    return {"order_id": order_id, "amount": 25}


def decide(said: list[str], results: list[dict]) -> str | tuple[str, dict]:
    """Return the reply, or a tool to call, from the customer's messages and this turn's results."""
    if re.search("invoice|charged", said[-1], re.IGNORECASE):
        return HANDED_OVER if results else ("transfer_to_billing", {})
    everything = " ".join(said)
    if not (orders := re.findall(r"\bA\d+\b", everything)):
        return "What is your order number?"
    order = orders[-1]
    if not results:
        return "get_order", {"order_id": order}
    status = results[0].get("status", "unknown")
    if "refund" not in everything.lower():
        return f"Order {order} is {status}."
    if status != "delivered":
        return f"Order {order} is {status}, so I cannot refund it."
    if len(results) == 1:
        return "issue_refund", {"order_id": order}
    return f"I have refunded ${results[1]['amount']} for order {order}."
