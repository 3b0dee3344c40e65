"""A small flow to start from. Replace it with your own."""

import greenroom


@greenroom.tool
def open_ticket(team: str) -> str:
    return f"{team.upper()}-1"


@greenroom.node
def classify(email: str) -> dict[str, str]:
    about_money = any(word in email.lower() for word in ("charge", "invoice", "refund"))
    return {"classification": "billing" if about_money else "technical"}


def handle_email(email: str) -> dict[str, str]:
    team = classify(email)["classification"]
    return {"classification": team, "ticket": open_ticket(team)}
