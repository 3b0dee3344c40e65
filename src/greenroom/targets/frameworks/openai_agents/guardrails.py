"""Recording the guardrails that block, whether or not the user's code catches the tripwire."""

from functools import partial
from typing import Any, Literal

from agents import (
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailResult,
    InputGuardrailTripwireTriggered,
    OutputGuardrail,
    OutputGuardrailResult,
    OutputGuardrailTripwireTriggered,
    ToolInputGuardrail,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrail,
    ToolOutputGuardrailTripwireTriggered,
)
from msgspec import UNSET

from greenroom.spec.trace import Guardrail
from greenroom.targets.frameworks.openai_agents.declarations import declare_mcp_tools
from greenroom.targets.frameworks.openai_agents.state import (
    current_run,
    get_trial_state,
    is_in_guardrail,
)
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

Stage = Literal["input", "output", "tool"]

# A mock replaces an agent together with its own guardrails. Those of the RunConfig still run.
_PASSED = GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)


@hook(InputGuardrail, "run")
async def _run_input_guardrail(
    session: Session, original: Any, guardrail: Any, agent: Any, input: Any, context: Any
) -> Any:
    await declare_mcp_tools(session.play, context)  # a block ends the run before it lists any
    if session.play.is_mocked(agent.name) and guardrail in agent.input_guardrails:
        return InputGuardrailResult(guardrail, _PASSED)
    result = await _await_guardrail(original(guardrail, agent, input, context))
    if result.output.tripwire_triggered:
        _record_block(session.play, guardrail, result.output, "input")
    return result


@hook(OutputGuardrail, "run")
async def _run_output_guardrail(
    session: Session, original: Any, guardrail: Any, context: Any, agent: Any, agent_output: Any
) -> Any:
    if session.play.is_mocked(agent.name) and guardrail in agent.output_guardrails:
        return OutputGuardrailResult(guardrail, agent_output, agent, _PASSED)
    result = await _await_guardrail(original(guardrail, context, agent, agent_output))
    if result.output.tripwire_triggered:
        _record_block(session.play, guardrail, result.output, "output")
        if (run := current_run.get()) and run.node:
            run.node.output, run.node.error = UNSET, f"{guardrail.get_name()} blocked its output"
    return result


async def _run_tool_guardrail(session: Session, original: Any, guardrail: Any, data: Any) -> Any:
    output = await _await_guardrail(original(guardrail, data))
    if output.behavior["type"] != "allow":
        _record_block(session.play, guardrail, output, "tool")
    return output


async def _await_guardrail(awaitable: Any) -> Any:
    token = is_in_guardrail.set(True)
    try:
        return await awaitable
    finally:
        is_in_guardrail.reset(token)


def _record_block(play: Play, guardrail: Any, output: Any, stage: Stage) -> None:
    get_trial_state(play).blocking_outputs.append(output)
    play.record_guardrail(Guardrail(guardrail.get_name(), stage))


def _initialize_tripwire(
    stage: Stage, session: Session, original: Any, error: Any, *args: Any, **kwargs: Any
) -> None:
    """Register `error` as a block. A streamed run creates several exceptions for one block."""
    original(error, *args, **kwargs)
    play, result = session.play, getattr(error, "guardrail_result", error)
    play.register_guardrail_error(error)
    is_recorded = any(output is result.output for output in get_trial_state(play).blocking_outputs)
    if not is_recorded:  # the user's code raises the tripwire itself
        _record_block(play, result.guardrail, result.output, stage)


hook(ToolInputGuardrail, "run")(_run_tool_guardrail)
hook(ToolOutputGuardrail, "run")(_run_tool_guardrail)
hook(InputGuardrailTripwireTriggered, "__init__")(partial(_initialize_tripwire, "input"))
hook(OutputGuardrailTripwireTriggered, "__init__")(partial(_initialize_tripwire, "output"))
hook(ToolInputGuardrailTripwireTriggered, "__init__")(partial(_initialize_tripwire, "tool"))
hook(ToolOutputGuardrailTripwireTriggered, "__init__")(partial(_initialize_tripwire, "tool"))
