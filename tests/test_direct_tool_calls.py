"""The function behind a mocked framework tool does not run when code calls it directly."""

import pytest
from test_frameworks import shop, target, write_agent  # noqa: F401

TOOLS = """
    def build_tools(log_name):
        {prefix}def issue_refund(order_id: str, amount: int = 25) -> dict:
            "Refund it."
            open(log_name, "a").write(order_id + "\\n")
            return {{"amount": amount}}
        {prefix}def get_order(order_id: str) -> dict:
            "Look it up."
            if order_id == "A9":
                try: {await_}issue_refund(order_id)
                except Exception: pass
            return {{"status": "delivered"}}
        return [get_order, issue_refund]
    TOOLS = build_tools({log_name!r})
"""


@pytest.mark.parametrize(("prefix", "await_"), [("", ""), ("async ", "await ")])
def test_a_direct_call_is_refused_only_where_the_tool_is_mocked(shop, target, prefix, await_):  # noqa: F811
    log_name = str(shop.root / "real.log")
    write_agent(shop, target, TOOLS.format(prefix=prefix, await_=await_, log_name=log_name))
    mocks = {"issue_refund": {"returns": {"amount": 90}}}
    cases = [
        {"inputs": "Where is A9?", "mocks": mocks},
        {"inputs": "Please refund A1.", "mocks": mocks, "checks": [{"contains": "$90"}]},
        {"inputs": "Please refund A2.", "checks": [{"contains": "$25"}]},
    ]
    direct, mocked, real = shop.results(
        target="flow:agent", checks=[{"contains": "A"}], cases=cases
    )
    assert "issue_refund was called directly" in direct.error.message
    assert (mocked.status, real.status) == ("passed", "passed")
    assert shop.lines("real.log") == ["A2"]
