"""The MCP server, through the official client."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from serving import serving

FLOW = """
    print("noise on import")
    def main(text):
        os.write(1, b"noise in a case")
        return text.upper()
"""


def over_stdio(project, token=None):
    env = os.environ | ({"GREENROOM_TOKEN": token} if token else {})
    arguments = ["-m", "greenroom", "-C", str(project.root), "mcp"]
    return Client(
        stdio_client(StdioServerParameters(command=sys.executable, args=arguments, env=env))
    )


@asynccontextmanager
async def over_http(server, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
    ):
        yield client


async def call(client, tool, /, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert not reply.is_error, reply.content
    assert json.loads(reply.content[0].text) == reply.structured_content
    return reply.structured_content


async def finished_run(client):
    [run] = (await call(client, "start_run", evals=["shout"]))["rows"]
    while (await call(client, "read_run", name=run["id"]))["state"] == "running":
        await asyncio.sleep(0.1)
    return run["id"]


async def whole_job(connection):
    cases = [
        {"id": f"c{n}", "inputs": f"a{n}", "expected": f"A{n}" * (n < 3) or "x"} for n in range(15)
    ]
    data = {"target": "flow:main", "checks": ["exact_match"], "cases": cases}
    async with connection as client:
        version = (await call(client, "create_eval", eval="shout", data=data))["version"]
        await call(client, "try_case", eval="shout", case={"inputs": "hi"})
        before = await finished_run(client)
        page = await call(client, "read_results", run=before, statuses=["failed"])
        assert (len(page["rows"]), page["next_offset"]) == (10, 10)
        page = await call(client, "read_results", run=before, statuses=["failed"], offset=10)
        assert ([row["case"] for row in page["rows"]], page["next_offset"]) == (
            ["c13", "c14"],
            None,
        )
        told = await call(client, "explain_run", run=before, advise=False)
        assert [cause["count"] for cause in told["causes"]] == [12]
        mended = {"inputs": "a3", "expected": "A3"}
        await call(client, "edit_case", eval="shout", case=mended, replaces="c3", version=version)
        after = await finished_run(client)
        assert (await call(client, "compare_runs", a=before, b=after))["edited"] == ["c3"]
        runs = await call(client, "list_runs", limit=1, offset=1)
        assert [run["id"] for run in runs["rows"]] == [before]
        assert len(json.dumps(runs)) < 3000
        await call(client, "capture_trace", name="last", into="shout")
        await call(client, "save_routine", name="weekly", routine={"cron": "0 9 * * mon"})
        assert (await call(client, "list_routines"))["routines"][0]["next"]
        assert (await call(client, "list_cases", eval="shout"))["total"] == 16


def test_a_client_does_the_whole_job_over_stdio(project):
    project.code(FLOW)
    asyncio.run(whole_job(over_stdio(project)))


def test_a_client_does_the_whole_job_over_http(project):
    project.code(FLOW)
    with serving(project) as server:
        asyncio.run(whole_job(over_http(server, server.token)))


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_viewers_token_can_change_nothing(project, transport):
    async def try_everything(connection):
        async with connection as client:
            tools = (await client.list_tools()).tools
            assert all(tool.description and tool.input_schema["type"] == "object" for tool in tools)
            changing = [tool for tool in tools if not tool.annotations.read_only_hint]
            assert {"delete_eval", "start_run", "save_routine"} <= {tool.name for tool in changing}
            for tool in changing:
                reply = await client.call_tool(tool.name, {"eval": "main"})
                assert (reply.is_error, "role" in reply.content[0].text) == (True, True), tool.name
            assert (await call(client, "list_evals"))["rows"][0]["id"] == "main"

    project.eval(checks=[{"contains": "a"}], cases=[{"output": "a"}])
    project.cli("user", "add", "val")
    token = project.json("user", "token", "val")["token"]
    if transport == "stdio":
        asyncio.run(try_everything(over_stdio(project, token)))
        return
    with serving(project, "--no-worker") as server:
        asyncio.run(try_everything(over_http(server, token)))
        assert server.send("/mcp", {}).status == 401
