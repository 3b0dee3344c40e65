"""Describes the public interfaces as flat snapshots, and finds breaking changes between two.

A snapshot maps each subject, such as a command, to its paths, and each path to tokens: types,
`=value` for an enumerated value, and `required`. To record a new release's interfaces, run
`python tests/contract_snapshots.py`.
"""

import asyncio
import csv
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import click
import forking
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from serving import serving
from support import HOSTED, FakeModel, Project

from greenroom.cli.commands import greenroom as root_command

SNAPSHOT_DIRECTORY = Path(__file__).with_name("contracts")

# An object with all of these keys is described once, as a subject of its own.
_SHARED_OBJECTS = {
    "Run": {"summary", "options", "digests"},
    "Result": {"case", "trace", "scores"},
    "Recording": {"source", "trace", "sight"},
    "Options": {"repeat", "cache", "baseline"},
    "Summary": {"total", "pass_k", "flaky"},
    "Score": {"value", "reason", "passed", "label"},
}
# Bookkeeping whose keys are file names, or may change with the way that staleness is detected.
_OPAQUE_KEYS = {"basis", "files"}
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def create_snapshot():
    return defaultdict(lambda: defaultdict(set))


def write_snapshot(name, snapshot):
    lines = []
    for subject, paths in sorted(snapshot.items()):
        lines.append(subject)
        lines += [f"\t{path}\t{' '.join(sorted(paths[path]))}".rstrip() for path in sorted(paths)]
    (SNAPSHOT_DIRECTORY / f"{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")


def read_snapshot(name):
    snapshot, paths = create_snapshot(), {}
    for line in (SNAPSHOT_DIRECTORY / f"{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("\t"):
            path, _, tokens = line[1:].partition("\t")
            paths[path] = set(tokens.split())
        else:
            paths = snapshot[line]
    return snapshot


def find_breaking_changes(old, new, *, is_input):
    """Return a message for each change from `old` to `new` that would break a caller.

    An input may accept more types. An output may only gain paths and enumerated values.
    """
    changes = []
    for subject, old_paths in old.items():
        if subject not in new:
            changes.append(f"{subject}: removed")
            continue
        new_paths = new[subject]
        for path, old_tokens in old_paths.items():
            if path not in new_paths:
                changes.append(f"{subject} {path}: removed")
            elif not _is_compatible(old_tokens, new_paths[path], is_input):
                changes.append(
                    f"{subject} {path}: {sorted(old_tokens)} -> {sorted(new_paths[path])}"
                )
        for path, new_tokens in new_paths.items():
            parent = path.rpartition(".")[0]
            is_reachable = not parent or parent in old_paths
            if is_reachable and "required" in new_tokens - old_paths.get(path, set()):
                changes.append(f"{subject} {path}: newly required")
    return changes


def _is_compatible(old_tokens, new_tokens, is_input):
    old_tokens, new_tokens = old_tokens - {"required"}, new_tokens - {"required"}
    if is_input:
        return old_tokens <= new_tokens or "any" in new_tokens
    if old_tokens == {"null"}:  # no value was seen, so only the key is known
        return True
    added_types = {token for token in new_tokens - old_tokens if not token.startswith("=")}
    return old_tokens - {"null"} <= new_tokens and not added_types


def _find_shared_name(keys):
    return next((name for name, markers in _SHARED_OBJECTS.items() if markers <= set(keys)), None)


def add_value(snapshot, subject, value, path=""):
    """Describe a JSON value."""
    if isinstance(value, dict) and path and (name := _find_shared_name(value)):
        snapshot[subject][path].add(name)
        # Only some commands give a run these.
        for key in value.keys() & {"results", "definition"}:
            snapshot[subject][f"{path}.{key}"].add(_JSON_TYPES[type(value[key])])
        subject, path = name, ""
    elif path:
        snapshot[subject][path].add(_JSON_TYPES[type(value)])
    if isinstance(value, list):
        for item in value:
            add_value(snapshot, subject, item, f"{path}[]")
    elif isinstance(value, dict) and path not in {*_OPAQUE_KEYS, "definition"}:
        for key, item in value.items():
            add_value(snapshot, subject, item, f"{path}.{key}".lstrip("."))


def add_schema(snapshot, subject, schema, definitions, *, is_input):
    """Describe a JSON Schema. The names of its definitions do not count."""

    def add_node(subject, schema, path, ancestors):
        if reference := schema.get("$ref"):
            target = definitions[reference.rpartition("/")[2]]
            if name := _find_shared_name(target.get("properties", ())):
                snapshot[subject][path or "*"].add(name)
                subject, path = name, ""
            if reference not in ancestors:
                add_node(subject, target, path, {*ancestors, reference})
            return
        if alternatives := schema.get("anyOf"):
            for alternative in alternatives:
                add_node(subject, alternative, path, ancestors)
            return
        types = {schema.get("type", "any")}
        if "enum" in schema:
            types = {f"={value}".replace(" ", "%20") for value in schema["enum"]}
        snapshot[subject][path or "*"] |= types
        if path in _OPAQUE_KEYS and not is_input:
            return
        for key, child in schema.get("properties", {}).items():
            child_path = f"{path}.{key}".lstrip(".")
            add_node(subject, child, child_path, ancestors)
            if is_input and key in schema.get("required", ()):
                snapshot[subject][child_path].add("required")
        for suffix, key in (("[]", "items"), ("{}", "additionalProperties")):
            if isinstance(schema.get(key), dict):
                add_node(subject, schema[key], path + suffix, ancestors)
        for index, child in enumerate(schema.get("prefixItems", ())):
            add_node(subject, child, f"{path}[{index}]", ancestors)

    add_node(subject, schema, "", set())


def describe_commands():
    snapshot = create_snapshot()

    def add_node(command, name):
        paths, context = snapshot[name], click.Context(command)
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        for parameter in command.params:
            tokens = {"flag" if getattr(parameter, "is_flag", False) else parameter.type.name}
            tokens = {token.replace(" range", "") for token in tokens}
            tokens |= {f"={choice}" for choice in getattr(parameter.type, "choices", ())}
            if parameter.required:
                tokens.add("required")
            if parameter.multiple or parameter.nargs == -1:
                tokens.add("repeatable")
            names = [*parameter.opts, *parameter.secondary_opts]
            if parameter in arguments:
                names = [f"#{arguments.index(parameter) + 1}"]
            paths |= dict.fromkeys(names, tokens)
        if isinstance(command, click.Group):
            for child in command.list_commands(context):
                add_node(command.get_command(context, child), f"{name} {child}")

    add_node(root_command, "greenroom")
    return snapshot


def describe_rest_api(project):
    """Return the snapshots of the requests and of the responses."""
    with serving(project, "--no-worker") as server:
        document = server.send("/openapi.json", Authorization=f"Bearer {server.token}").json()
    definitions = document["components"]["schemas"]
    requests, responses = create_snapshot(), create_snapshot()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            subject = f"{method.upper()} {path}"
            for parameter in operation["parameters"]:
                tokens = requests[subject][f"?{parameter['name']}"]
                tokens.add(parameter["schema"]["type"])
                if parameter.get("required"):
                    tokens.add("required")
            bodies = (
                (requests, operation["requestBody"]),
                (responses, operation["responses"]["200"]),
            )
            for snapshot, body in bodies:
                schema = body["content"]["application/json"]["schema"]
                add_schema(snapshot, subject, schema, definitions, is_input=snapshot is requests)
    return requests, responses


def describe_mcp_tools(project):
    async def list_tools():
        arguments = ["-m", "greenroom", "-C", str(project.root), "mcp"]
        parameters = StdioServerParameters(command=sys.executable, args=arguments)
        with Path(os.devnull).open("w") as log:
            async with Client(stdio_client(parameters, errlog=log)) as client:
                return (await client.list_tools()).tools

    snapshot = create_snapshot()
    for tool in asyncio.run(list_tools()):
        schema = tool.input_schema
        add_schema(snapshot, tool.name, schema, schema.get("$defs", {}), is_input=True)
        if tool.annotations.read_only_hint:
            snapshot[tool.name]["*"].add("read-only")
        if tool.annotations.destructive_hint:
            snapshot[tool.name]["*"].add("destructive")
    return snapshot


FLOW = """
    @greenroom.tool
    def find(id): return "live"
    def answer(id: str):
        greenroom.record_usage("acme", input_tokens=1, output_tokens=2, cost=0.5)
        return {"status": find(id), "share": 1 / len(id)}
    def reply(message):
        greenroom.set_attribute("topic", "orders")
        if "person" in message:
            greenroom.handoff(team="support")
        return f"It was {find(message)}."
"""
POINTS = """
    target: flow:answer
    mocks: {find: {returns: sent}}
    checks: [exact_match: {field: status}]
    cases:
      - {id: passes, inputs: {id: A1}, expected: {status: sent}}
      - {id: fails, inputs: {id: B2}, expected: {status: lost}}
      - {id: crashes, inputs: {id: ""}, expected: {status: sent}}
"""
CONVERSATIONS = """
    target: flow:reply
    scorecard: quality
    mocks: {find: {returns: sent}}
    checks: [criterion: The agent answers.]
    cases:
      - {id: rated, customer: {script: [Where is A1?]}, checks: [rating]}
      - {id: handed-off, customer: {script: ["A person, please"]}}
"""
# Run in order. {trace} is the id that `try` printed, and {token} the one that `user token` did.
COMMANDS = """
    list | lint | template list | quota | workers | run points --estimate
    release new idea | release list | run points | run points --release idea
    release status idea | compare main idea | release merge idea | release new spare
    release drop spare | run points --baseline last | show last | rescore last | resume last
    stop last | watch last | explain last --no-model | trend points | export last -o run.json
    import runs run.json | run conversations | review --sample 1
    review --item 1.1 --answer disagree | calibrate | runs
    try points --inputs {"id":"A1"} | traces | traces {trace} | capture {trace} --into points
    import conversations chats.json | score conversations
    import cases rows.csv --into conversations
    template add tone --target flow:reply | user add ann --role view | user set ann --role propose
    user token ann | user list | user revoke {token} | user remove ann
    routine add nightly points --cron @daily | routine list | routine run nightly
    routine remove nightly | notifications list | notifications retry | prune --days 0
    forget Hello | init starter
"""


def write_project(project, model):
    project.code(FLOW)
    judge = {"model": HOSTED, "base_url": f"{model.url}/v1", "price": {"input": 1, "output": 1}}
    project.write("greenroom.yaml", {"models": {"judge": judge}})
    project.write("evals/points.yaml", POINTS)
    project.write("evals/conversations.yaml", CONVERSATIONS)
    project.write("rows.csv", "Question,Criteria\nHi,It is polite.\n")
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi."}]
    project.write("chats.json", [{"id": "chat", "messages": messages}])
    project.write(".gitignore", "__pycache__\nrun.json\n")
    steps = "init -qb main", "config user.name t", "config user.email t@example.com", "add -A"
    for step in (*steps, "commit -qm start"):
        subprocess.run(["git", *step.split()], cwd=project.root, check=True)


def get_output(project, *arguments):
    """Return what a command prints. Its gate need not be met."""
    if sys.platform == "linux":
        status, output, errors = forking.run(list(arguments), project.root)
    else:
        with project.start(*arguments) as process:
            output, errors = process.communicate()
        status = process.returncode
    assert status in (0, 1, 3) and output, (arguments, output, errors)
    return output


def describe_command_output(project):
    snapshot, ids = create_snapshot(), {}
    for command in re.split(r"\s*[|\n]\s*", COMMANDS.strip()):
        arguments = [ids.get(word, word) for word in command.split()]
        document = json.loads(get_output(project, *arguments, "--json"))
        add_value(snapshot, command, document)
        if command.startswith("try"):
            ids["{trace}"] = document["traces"][0]["id"]
        elif command.startswith("user token"):
            ids["{token}"] = document["id"]
    return snapshot


def describe_exports(project):
    snapshot = create_snapshot()
    get_output(project, "run", "points")
    for arguments in (["points", "--baseline", "last"], ["conversations"]):
        get_output(project, "run", *arguments)
        texts = {
            form: get_output(project, "export", "last", "--format", form)
            for form in ("json", "csv", "junit", "markdown")
        }
        add_value(snapshot, "json", json.loads(texts["json"]))
        columns = next(csv.reader(io.StringIO(texts["csv"].removeprefix("\ufeff"))))
        snapshot[f"csv of {arguments[0]}"] |= {column: set() for column in columns}
        _add_element(snapshot["junit"], ElementTree.fromstring(texts["junit"]), "")
        _add_markdown(snapshot["markdown"], texts["markdown"])
    return snapshot


def _add_element(paths, element, parent_path):
    path = f"{parent_path}/{element.tag}"
    if element.tag == "property":
        path += f"[{element.get('name')}]"
    paths[path] |= {f"=@{name}" for name in element.attrib}
    for child in element:
        _add_element(paths, child, path)


def _add_markdown(paths, text):
    lines = text.splitlines()
    paths["start"].add("=" + lines[0].partition(":")[0].replace(" ", "_"))
    paths["blocks"] |= {f"={block}" for block in re.findall(r"^(#+|```\w+)", text, re.MULTILINE)}
    header = next(line for line in lines if line.startswith("|"))
    paths |= {f"column {cell.strip()}": set() for cell in header.strip("|").split("|")}


def write_snapshots(directory, model):
    projects = [Project(directory / name) for name in ("commands", "exports")]
    for project in projects:
        write_project(project, model)
    requests, responses = describe_rest_api(projects[1])
    write_snapshot("commands", describe_commands())
    write_snapshot("rest_requests", requests)
    write_snapshot("rest_responses", responses)
    write_snapshot("mcp_tools", describe_mcp_tools(projects[1]))
    write_snapshot("exports", describe_exports(projects[1]))
    write_snapshot("command_output", describe_command_output(projects[0]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, FakeModel() as fake_model:
        write_snapshots(Path(temporary_directory), fake_model)
