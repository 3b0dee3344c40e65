"""Keep a captured case from running a tool for real."""

from collections.abc import Collection

from greenroom.importers.capture import Fields, has_gap
from greenroom.spec.config import TargetConfig
from greenroom.spec.recording import Recording
from greenroom.targets.remote.capabilities import accepts_tool_mocks, hides_tool_calls

_TOOL_CHECK_KINDS = ("tool_args", "tool_order")


def restrict_captured_tools(
    case: Fields,
    recording: Recording,
    target: TargetConfig | None,
    inherited_mock_names: Collection[str],
) -> list[str]:
    """Reduce the `allowed_tools` of `case` to mocked tools, and return warnings for the user.

    Keys that `target` cannot honor are removed. `inherited_mock_names` are the eval's mocks.
    """
    called_tools: list[str] = case["allowed_tools"]
    warnings = []
    if called_tools and not accepts_tool_mocks(target):
        case.pop("mocks", None)
        case["todo"] = (
            f"The trace called {', '.join(called_tools)}, which the target cannot mock. "
            "Remove this `todo` if the calls may run for real."
        )
        warnings.append(f"It has a `todo`, and is not run. {case['todo']}")
    else:
        mock_names = {*inherited_mock_names, *case.get("mocks", ())}
        case["allowed_tools"] = [name for name in called_tools if name in mock_names]
        if unmocked_tools := [name for name in called_tools if name not in mock_names]:
            warnings.append(
                f"No result was recorded to mock: {', '.join(unmocked_tools)}. "
                "A call is refused until the tool has a mock and is in `allowed_tools`."
            )
    if hides_tool_calls(target):
        _remove_tool_expectations(case)
        warnings.append(
            "The target does not report tool calls, so the case neither checks nor refuses them."
        )
    elif not _has_complete_tool_calls(recording):
        case["description"] = (
            "The source of this case may omit tool calls. A call that is refused here may be "
            "right: then mock the tool, and add it to `allowed_tools`."
        )
        warnings.append(case["description"])
    elif not called_tools:
        warnings.append(
            "The trace shows no tool call, so any call is refused. "
            "If the agent needs a tool, add it to `allowed_tools` and mock it."
        )
    return warnings


def _has_complete_tool_calls(recording: Recording) -> bool:
    sight = recording.sight
    was_instrumented = recording.source == "record" or sight.names is not None
    if sight.incomplete or has_gap(recording.as_trace(), "tool"):
        return False
    return "tool" in sight.kinds or was_instrumented


def _remove_tool_expectations(case: Fields) -> None:
    del case["allowed_tools"]
    case.pop("tools", None)
    case["checks"] = [
        check
        for check in case["checks"]
        if (check if isinstance(check, str) else next(iter(check))) not in _TOOL_CHECK_KINDS
    ]
