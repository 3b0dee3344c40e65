"""Calls that a target makes through the MCP SDK's own client, with no agent framework."""

SERVER = """
    from pathlib import Path
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def get_order(order_id: str) -> str:
        return "delivered"

    @server.tool()
    def issue_refund(order_id: str) -> str:
        Path(__file__).with_name("refunds").write_text(order_id)
        return "refunded"

    server.run()
"""
CLIENT = """
    from mcp import ClientSession, StdioServerParameters, stdio_client

    async def call(tool):
        path = os.path.join(os.path.dirname(__file__), "server.py")
        server = StdioServerParameters(command=sys.executable, args=[path])
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return (await session.call_tool(tool, {"order_id": "A1"})).content[0].text
"""


def test_calls_are_recorded_and_mocked(project):
    project.write("server.py", SERVER)
    project.code(CLIENT)
    no_refund = {"tool_count": {"expected": {"issue_refund": 0}}}
    cases = [
        {"inputs": "get_order", "checks": [no_refund, {"contains": "delivered"}]},
        {"inputs": "issue_refund", "checks": [no_refund, {"contains": "mocked"}]},
    ]
    mocks = {"issue_refund": {"returns": "mocked"}}
    results = project.results(target="flow:call", mocks=mocks, cases=cases)
    verdicts = [[score.passed for score in result.scores] for result in results]
    assert verdicts == [[True, True], [False, True]]
    assert project.lines("refunds") == []
