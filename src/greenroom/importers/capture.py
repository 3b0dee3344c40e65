"""Turning a stored trace into the fields of a case."""

import re
from collections import defaultdict
from itertools import groupby
from typing import Any

from msgspec import UNSET

from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.python_types import build_type_paths
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Approval, Attribute, Call, Message, Trace, Usage

Fields = dict[str, Any]


def data_point(recording: Recording, node: str | None) -> Fields:
    """Expect what the flow, or one of its nodes, did: the same output from the same calls."""
    trace = recording.as_trace()
    inputs, output, calls = recording.inputs, recording.output, _outer_tools(trace)
    all_calls = trace.calls()
    roots = [step for step in trace if isinstance(step, Call) and not step.within]
    if not node and inputs is UNSET and len(roots) == 1 and roots[0].kind == "node":
        inputs, output = roots[0].args, roots[0].output if output is UNSET else output
    if node and node != recording.node:
        if not (runs := trace.calls("node", node)):
            known = dict.fromkeys(call.name for call in trace.calls("node"))
            raise UsageError(f"the node '{node}' did not run in this trace. {suggest(node, known)}")
        inputs, output = runs[0].args, runs[0].output
        end = next((i for i, step in enumerate(trace) if runs[1:] and step is runs[1]), None)
        calls = [c for c in _outer_tools(Trace(steps=trace.steps[:end])) if node in c.within]
        all_calls = [c for c in Trace(steps=trace.steps[:end]).calls() if node in c.within]
    if inputs is UNSET:
        raise UsageError(
            "the inputs of this trace were not recorded, so it cannot be played again."
        )
    case: Fields = {"inputs": inputs}
    if recording.now:
        case["now"] = recording.now.isoformat()
    checks: list[Any] = [] if node else _list_outcome_checks(trace)
    if not node and (trace.exception or (trace.guardrails and not output)):
        output = UNSET  # there was none
    elif has_gap(trace, "message"):
        output = UNSET  # it may be part of one
    has_outcome = bool(checks)
    if output is not UNSET:
        case["expected"] = output
        # A model does not say the same thing twice.
        is_prose = isinstance(output, str) and output.count(" ") > 3
        varies = is_prose and any(isinstance(step, Usage) for step in trace)
        checks.append("semantic_similarity" if varies else "exact_match")
    if calls or (output is not UNSET and "tool" in (recording.sight.names or ())):
        if argument_checks := _list_argument_checks(trace, calls):
            case["tools"] = _list_expected_calls(calls)
        checks += argument_checks
        checks += ["tool_order"] * (len({call.name for call in calls}) > 1)
    stand_ins = [c for c in trace.calls("node") if c.mocked and (not node or node in c.within)]
    if mocks := _mocks(calls + stand_ins):
        case["mocks"] = mocks
    case["allowed_tools"] = _list_allowed_tools(all_calls, mocks)
    if approvals := _get_approvals(trace):
        case["approvals"] = approvals
    return case | {"checks": checks if output is not UNSET or has_outcome else [*checks, "rating"]}


def simulation(recording: Recording) -> Fields:
    """Have a customer want the same, and know what the real one told. Propose what happened."""
    trace = recording.as_trace()
    spoken = (s for s in trace if isinstance(s, Message) and s.role in ("user", "assistant"))
    turns = [
        (role, [m.content for m in group]) for role, group in groupby(spoken, lambda m: m.role)
    ]
    asked = [(at, "\n".join(texts)) for at, (role, texts) in enumerate(turns) if role == "user"]
    # A greeting is no goal.
    request = next((text for _, text in asked if len(text.split()) > 4), asked[0][1])
    facts: dict[str, str] = {}
    for at, answer in asked[1:]:
        questions = re.findall(r"[^.!?\n]+\?", "\n".join(turns[at - 1][1]))
        if answer != request and (questions or not _is_farewell(answer)):
            topic = f"Asked: {questions[-1].strip()}" if questions else "You may add"
            facts[topic] = f"{facts[topic]}\n{answer}" if topic in facts else answer
    request = " ".join(request.split())
    customer = {"says": asked[0][1], "goal": f"Get this dealt with: {request}", "knows": facts}
    calls = _outer_tools(trace)
    changed = {step.name for step in trace if isinstance(step, Attribute)}
    mocks = _mocks(calls)
    now = recording.now or (recording.started and recording.started.replace(microsecond=0))
    case = {
        "customer": {key: value for key, value in customer.items() if value},
        "data": {key: value for key, value in recording.data.items() if key not in changed},
        "now": now and now.isoformat(),
        # A turn beyond the trace's could make an unchanged agent repeat a call, and so fail.
        "max_turns": min(len(asked), 1000) if calls else min(len(asked) + 1, 20),
        "tools": _list_expected_calls(calls),
        "mocks": mocks,
        "approvals": _get_approvals(trace),
    }
    return {key: value for key, value in case.items() if value} | {
        "allowed_tools": _list_allowed_tools(trace.calls(), mocks),
        "checks": _proposed_checks(trace, calls),
    }


def _list_expected_calls(calls: list[Call]) -> list[Fields]:
    return [
        {"name": call.name} | ({"args": call.args} if _has_args(call) else {}) for call in calls
    ]


def _list_allowed_tools(calls: list[Call], mocks: Fields) -> list[str]:
    """Return the tools among `calls` that are still called once `mocks` apply."""
    names = (call.name for call in calls if mocks.keys().isdisjoint(call.within))
    return list(dict.fromkeys(names))


def _proposed_checks(trace: Trace, calls: list[Call]) -> list[Any]:
    checks = _list_outcome_checks(trace)
    if handoffs := trace.handoffs:
        last = (trace.external_handoffs or handoffs)[-1]
        names = {"team": last.team, "workflow": last.workflow, "agent": last.agent}
        checks.append({"handoff": next(({k: v} for k, v in names.items() if v), "any")})
    if not (trace.external_handoffs or trace.guardrails or trace.exception):
        checks.append({"criterion": "The agent helps the user with their request."})
    procedures = dict.fromkeys(call.name for call in trace.calls("procedure"))
    checks += ({"procedure": name} for name in procedures)
    if calls:
        checks += _list_argument_checks(trace, calls)
    return checks


def has_gap(trace: Trace, kind: str) -> bool:
    """Return whether `trace` records that steps of `kind` were not observed."""
    return any(not gap.kinds or kind in gap.kinds for gap in trace.unobserved)


def _list_argument_checks(trace: Trace, calls: list[Call]) -> list[Any]:
    """Rule out further calls only if the trace would have shown them."""
    if trace.sight.incomplete or has_gap(trace, "tool"):
        return ["tool_args"] if calls else []
    return [{"tool_args": {"exact": True}}]


def _list_outcome_checks(trace: Trace) -> list[Any]:
    names = dict.fromkeys(block.name for block in trace.guardrails)
    checks: list[Any] = [{"guardrail": name} for name in names]
    if trace.exception:
        checks.append({"raises": trace.exception.type_names[0].rpartition(".")[2]})
    return checks


def _get_approvals(trace: Trace) -> dict[str, str]:
    """Return the decision for each tool that was always approved, or always rejected."""
    decisions: dict[str, set[str | None]] = defaultdict(set)
    for step in trace:
        if isinstance(step, Approval):
            decisions[step.name].add(step.decision)
    return {
        name: decision
        for name, values in decisions.items()
        for decision in ("approve", "reject")
        if values == {decision}
    }


def _is_farewell(text: str) -> bool:
    return len(text) < 60 and bool(re.search(r"(?i)\b(thanks?|bye|goodbye)\b", text))


def _has_args(call: Call) -> bool:
    return isinstance(call.args, dict)


def _outer_tools(trace: Trace) -> list[Call]:
    """Return the tool calls that are still made once every tool is mocked."""
    tools = {call.name for call in trace.calls()}
    return [call for call in trace.calls() if tools.isdisjoint(call.within)]


def _mocks(calls: list[Call]) -> Fields:
    """Answer as the real tools did. Any other call gets an answer too, so that a check fails it."""
    answers: dict[str, list[tuple[Call, Fields]]] = defaultdict(list)
    for call in calls:
        if call.output is not UNSET:
            answer = {"returns": call.output}
            if types := build_type_paths(call.output, call.output_types or {}):
                answer["types"] = types
            answers[call.name].append((call, answer))
        elif call.error:
            answers[call.name].append((call, {"raises": re.sub(r" \(\S+:\d+\)$", "", call.error)}))
    mocks: Fields = {}
    for name, pairs in answers.items():
        last = pairs[-1][1]
        turns = [({"when": c.args} if _has_args(c) and c.args else {}) | a for c, a in pairs]
        is_constant = all(answer == last for _, answer in pairs)
        mocks[name] = last if is_constant else [*turns, last | {"always": True}]
    return mocks
