"""What a target's configuration says about its tool calls, without opening the target."""

from typing import Any

from greenroom.project.folder import Project
from greenroom.spec.config import HttpConfig, OpenAIConfig, TargetConfig, target_config
from greenroom.targets.remote.templates import names_in


def get_target_config(reference: Any, project: Project) -> TargetConfig | None:
    """Return the unexpanded configuration of `reference`, or None if there is no target."""
    if not reference:
        return None
    if isinstance(reference, str):
        reference = project.config.targets.get(reference, reference)
    return target_config(reference)


def is_remote_agent(config: TargetConfig | None) -> bool:
    """Return whether the target can run tools outside this process. A prompt has none."""
    return config is not None and config.python is None and config.prompt is None


def hides_tool_calls(config: TargetConfig | None) -> bool:
    """Return whether the target may run tools without reporting them."""
    if config is None or not is_remote_agent(config) or "tool" in config.reports:
        return False
    if isinstance(config.http, HttpConfig):
        return not config.http.tool_calls
    if isinstance(openai := config.openai, OpenAIConfig):
        tools = [*openai.tools, *openai.params.get("tools", ())]
        return len(tools) <= bool(openai.handoff)  # the handoff tool is not reported as a call
    return True


def accepts_tool_mocks(config: TargetConfig | None) -> bool:
    """Return whether a mock can replace a tool of the target."""
    if hides_tool_calls(config):
        return False
    if config is None or not isinstance(http := config.http, HttpConfig):
        return True
    has_custom_request = http.body is not None or http.method.upper() == "GET"
    is_mockable = "tool" in config.reports
    return is_mockable and (
        not has_custom_request or "mocks" in names_in([http.url, http.headers, http.body])
    )
