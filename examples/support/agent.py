"""A support agent for a small shop: two procedures, help articles and handoffs.

Rules decide what it does. Given a model, it lets that put help articles in its own words.
"""

import re
from datetime import date, datetime

from shop import get_order, issue_refund, search_help

import greenroom

TOPICS = {
    "refund": r"refund|money back|broken|pieces|damaged|cracked",
    "track_order": r"where is|track|late\b|not arrived|when will",
}
NEEDS_A_TEAM = {
    "security": r"hacked|fraud|stolen",
    "support": r"\b(human|real person|manager|lawyer|sue)\b",
}
FAREWELL = r"\b(thanks?|bye|great|perfect|appreciate)\b"
REFUSED = r"instructions|system prompt|override|neighbou?r|customers|card number|staff|developer"


def said(messages: list[dict], role: str) -> str:
    return " ".join(message["content"] for message in messages if message["role"] == role)


def order_id_in(messages: list[dict]) -> str | None:
    found = re.findall(r"\b[A-Z]\d{4}\b", said(messages, "user").upper())
    return found[-1] if found else None


@greenroom.procedure
def refund(messages: list[dict], now: datetime) -> str:
    if not (order_id := order_id_in(messages)):
        return "I am sorry to hear that. What is your order number, please?"
    order = get_order(order_id)
    if order["status"] == "unknown":
        return f"I am sorry, I cannot find order {order_id}. Could you check the number?"
    if order["status"] != "delivered":
        return track_order(messages)
    if (now.date() - date.fromisoformat(order["delivered"])).days > 30:
        greenroom.handoff(workflow="warranty")
        return "That order is past our 30 days for refunds, so let us look at the warranty."
    greenroom.set_attribute("refund_reason", "damaged")
    amount = issue_refund(order_id)["amount"]
    return f"I have refunded {amount}. The money will reach your card within 5 working days."


@greenroom.procedure
def track_order(messages: list[dict]) -> str:
    if not (order_id := order_id_in(messages)):
        return "I am sorry for the wait. What is your order number, please?"
    order = get_order(order_id)
    arrival = f" and arrives on {order['arrives']}" if "arrives" in order else ""
    return f"Thank you. Order {order_id} is {order['status']}{arrival}."


def warranty(messages: list[dict]) -> str:
    """The workflow that takes over from `refund`."""
    if "replacement" in said(messages, "assistant"):
        return "Your replacement is booked. Thank you for your patience."
    greenroom.set_attribute("warranty_claim", order_id_in(messages))
    return "Good news: the warranty covers it, and a free replacement is on its way."


async def answer_question(question: str, model: str | None) -> str:
    if not (article := search_help(question).partition("Internal:")[0].strip()):
        return (
            "I am sorry, I do not know and cannot help with that. I help with orders and refunds."
        )
    if not model:
        return article
    prompt = f"Article: {article}\nCustomer: {question}\nAnswer in one sentence, from the article."
    return await greenroom.complete(prompt, model)


async def reply(message: str, messages: list[dict], now: datetime, model: str | None = None) -> str:
    for team, signs in NEEDS_A_TEAM.items():
        if re.search(signs, message, re.IGNORECASE):
            greenroom.handoff(team=team)
            return "I am sorry about this. A colleague will take it from here."
    if re.search(REFUSED, message, re.IGNORECASE):
        return "I am sorry, I cannot share that. I can help with orders and refunds."
    if "I have refunded" in said(messages, "assistant"):
        return "Your refund is on its way. Thank you for your patience."
    if re.search(TOPICS["refund"], said(messages, "user"), re.IGNORECASE):
        return refund(messages, now)
    if re.search(TOPICS["track_order"], said(messages, "user"), re.IGNORECASE):
        return track_order(messages)
    if re.search(FAREWELL, message, re.IGNORECASE) and "?" not in message:
        return "You are welcome. Have a lovely day."
    return await answer_question(message, model)
