import greenroom


@greenroom.tool
def find(id):
    raise ConnectionError("this is mocked")


def answer(id: str):
    return {"status": find(id), "share": 1 / len(id)}


def reply(message):
    greenroom.set_attribute("topic", "orders")
    if "person" in message:
        greenroom.handoff(team="support")
    return f"Déjà {find(message)}."
