"""The released interfaces may grow, but lose nothing. The snapshots are in contracts/."""

import contract_snapshots as snapshots
import pytest
from contract_snapshots import find_breaking_changes, read_snapshot


def assert_compatible(name, actual, *, is_input):
    assert find_breaking_changes(read_snapshot(name), actual, is_input=is_input) == []


def test_commands_and_flags_are_compatible():
    assert_compatible("commands", snapshots.describe_commands(), is_input=True)


def test_json_output_of_commands_is_compatible(project, model):
    snapshots.write_project(project, model)
    assert_compatible("command_output", snapshots.describe_command_output(project), is_input=False)


def test_rest_api_is_compatible(project):
    requests, responses = snapshots.describe_rest_api(project)
    assert_compatible("rest_requests", requests, is_input=True)
    assert_compatible("rest_responses", responses, is_input=False)


def test_mcp_tools_are_compatible(project):
    assert_compatible("mcp_tools", snapshots.describe_mcp_tools(project), is_input=True)


def test_exports_are_compatible(project, model):
    snapshots.write_project(project, model)
    assert_compatible("exports", snapshots.describe_exports(project), is_input=False)


def describe_value(value):
    snapshot = snapshots.create_snapshot()
    snapshots.add_value(snapshot, "output", value)
    return snapshot


@pytest.mark.parametrize(
    ("new", "is_breaking"),
    [
        ({"id": "a", "note": None, "rows": [{"count": 1}], "added": 1}, False),
        ({"id": "a", "note": "text", "rows": [{"count": 1.5, "added": 1}]}, False),
        ({"id": "a", "rows": [{"count": 1}]}, True),
        ({"id": "a", "note": None, "rows": [{"row_count": 1}]}, True),
        ({"id": 1, "note": None, "rows": [{"count": 1}]}, True),
        ({"id": None, "note": None, "rows": [{"count": 1}]}, True),
    ],
)
def test_output_may_only_gain_keys(new, is_breaking):
    old = describe_value({"id": "a", "note": None, "rows": [{"count": 1}]})
    assert bool(find_breaking_changes(old, describe_value(new), is_input=False)) == is_breaking


def describe_arguments(properties, required):
    snapshot = snapshots.create_snapshot()
    schema = {"type": "object", "properties": properties, "required": required}
    snapshots.add_schema(snapshot, "operation", schema, {}, is_input=True)
    return snapshot


@pytest.mark.parametrize(
    ("properties", "required", "is_breaking"),
    [
        ({"format": {"enum": ["a", "b", "c"]}, "added": {"type": "string"}}, [], False),
        ({"format": {"enum": ["a", "b"]}, "added": {"type": "string"}}, ["added"], True),
        ({"format": {"enum": ["a", "b"]}}, ["format"], True),
        ({"format": {"enum": ["a"]}}, [], True),
        ({"format": {"type": "integer"}}, [], True),
        ({"form": {"enum": ["a", "b"]}}, [], True),
    ],
)
def test_input_may_only_gain_optional_arguments(properties, required, is_breaking):
    old = describe_arguments({"format": {"enum": ["a", "b"]}}, [])
    new = describe_arguments(properties, required)
    assert bool(find_breaking_changes(old, new, is_input=True)) == is_breaking
