"""A support-email flow: classify the email, then resolve it with tools."""

import re

from classifiers import by_model, by_words

import greenroom

ORDERS = {
    "A1": {"status": "shipped", "arrives": "Friday"},
    "B2": {"status": "delivered", "charges": 2},
}
ARTICLES = {
    "password": "To reset your password, choose 'Forgot password' on the sign-in page.",
    "invoice": "Your invoices are under Settings, then Billing.",
    "crash": "Update the app to the latest version, then restart your device.",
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
    """Return the help article that answers a question."""
    return next((text for word, text in ARTICLES.items() if word in query.lower()), "")


@greenroom.node
async def classify(email: str, model: str | None = None) -> dict:
    return {"classification": await by_model(email, model) if model else by_words(email)}


@greenroom.node
def resolve(email: str) -> str:
    if not (mention := re.search(r"\border ([A-Z]\d+)", email)):
        return search_help(email) or "Thank you. A colleague will answer within a day."
    order_id = mention[1]
    order = get_order(order_id)
    if order.get("charges", 1) > 1:
        refund = issue_refund(order_id)
        return f"Sorry about that. I have refunded the second charge of {refund['amount']}."
    arrival = f" and arrives on {order['arrives']}" if "arrives" in order else ""
    return f"Order {order_id} is {order['status']}{arrival}."


async def handle_email(email: str, model: str | None = None) -> dict:
    """The flow's entry point."""
    return await classify(email, model) | {"reply": resolve(email)}
