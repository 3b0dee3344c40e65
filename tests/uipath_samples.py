"""Small functions that behave as the agents of UiPath's samples do."""

import greenroom


@greenroom.tool
def get_random_operator():
    raise AssertionError("this is always mocked")


def calculator(a, b, operator):
    a, b = float(a), float(b)
    if operator == "random":
        operator = get_random_operator()["result"]
    return {"result": {"+": a + b, "-": a - b, "*": a * b, "/": b and a / b}[operator]}


def classification_agent(email_subject, email_body):
    words = set(f"{email_subject} {email_body}".lower().split())
    paying = len(words & {"payment", "bill", "invoice", "charge", "balance", "due", "overdue"})
    plans = len(words & {"plan", "upgrade", "data", "unlimited", "downgrade", "subscription", "gb"})
    return {"category": "plan_details" if plans > paying else "payments" if paying else "spam"}


def greeter(name, greeting_style="formal"):
    message = {
        "formal": f"Good day, {name}. It is a pleasure to meet you.",
        "casual": f"Hey {name}, what's up?",
        "enthusiastic": f"Wow! Hi {name}!! So great to see you!!!",
    }[greeting_style]
    return {"message": message, "recipient": name, "style": greeting_style}


def line_by_line_test(items):
    return {"result": "\n".join(f"Item: {item}" for item in items)}


def list_target_output_key_test(product_id):
    row = {
        "p001": ("Wireless Headphones", 79.99, "Electronics", True, 4.5),
        "p002": ("Running Shoes", 120.0, "Sports", False, 4.8),
    }[product_id]
    return dict(zip(("name", "price", "category", "in_stock", "rating"), row, strict=True))


def multi_output_agent(customer_name, items):
    address = {"street": "123 Main St", "city": "Springfield", "zip_code": "62701"}
    email = f"{customer_name.lower().replace(' ', '.')}@example.com"
    return {
        "order_id": "ORD-001",
        "customer": {"name": customer_name, "email": email, "address": address},
        "items": items,
        "summary": {
            "total": sum(item["price"] * item["quantity"] for item in items),
            "item_count": sum(item["quantity"] for item in items),
            "status": "completed",
        },
        "tags": ["priority", "express", "verified"],
    }


def _weather_tool(name):
    @greenroom.tool(name=name)
    def tool(city):
        from weather import TABLE  # which the test writes

        return TABLE[name, city]

    return tool


get_temperature = _weather_tool("get_temperature")
get_weather_condition = _weather_tool("get_weather_condition")
get_humidity = _weather_tool("get_humidity")
get_forecast = _weather_tool("get_forecast")
get_weather_alerts = _weather_tool("get_weather_alerts")


def weather_tools(city, action):
    extra = {"get_forecast": [get_forecast], "get_alerts": [get_weather_alerts]}.get(action, [])
    return [tool(city) for tool in (get_temperature, get_weather_condition, get_humidity, *extra)]
