"""A span file that is large enough to be read by two processes."""

import pytest

TRACE_COUNT = 1200


def write_spans(project, invalid_index=None):
    spans = [
        {
            "traceId": f"{index + 1:032x}",
            "spanId": "" if index == invalid_index else "1" * 16,
            "name": f"execute_tool tool_{index}",
            "startTimeUnixNano": 10**18 + index * 1000,
            "endTimeUnixNano": 10**18 + index * 1000 + 1,
        }
        for index in range(TRACE_COUNT)
    ]
    project.write("spans.json", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def test_every_trace_is_imported_once(project):
    write_spans(project)
    output = project.cli("import", "traces", "spans.json", env={}).stdout
    assert "1,200 new" in output
    assert "tool_1199" in project.cli("traces", f"{TRACE_COUNT:032x}").stdout


@pytest.mark.parametrize("invalid_index", [5, 1100])
def test_an_invalid_span_in_either_half_stores_nothing(project, invalid_index):
    write_spans(project, invalid_index)
    error = project.cli("import", "traces", "spans.json", status=2, env={}).stderr
    assert f"span {invalid_index + 1} is not valid OTLP" in error
    assert "tool_0" not in project.cli("traces").stdout
