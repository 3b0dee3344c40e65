"""Tokens, money and time as text for a terminal."""

from collections.abc import Iterator, Mapping

from greenroom.spec.spending import Estimate, Spend, dollars
from greenroom.workspace.wording import line_of

_LIST_PRICE = "at the list price for the model's name, which may not be what your server charges"
_HEADER = ("Role", "Calls", "Tokens in", "Tokens out", "Cost", "Mean time", "Slowest", "Models")


def usage_rows(usage: Mapping[str, Spend]) -> list[tuple[str, ...]]:
    """Return a table of the roles, or nothing if no model was called."""
    if not any(used.calls for used in usage.values()):
        return []
    return [_HEADER, *((role, *_cells(used)) for role, used in usage.items())]


def usage_lines(usage: Mapping[str, Spend]) -> Iterator[str]:
    """Yield what stands under that table, or in its place."""
    called = [used for used in usage.values() if used.calls]
    target = usage.get("target")
    if not called:
        if target:
            mean, slowest = _times(target)
            yield f"Latency: mean {mean}, slowest {slowest}."
        return
    calls, known = sum(u.calls for u in called), sum(u.known.cost for u in called)
    unpriced = calls - sum(used.known.priced_calls for used in called)
    parts = [
        dollars(known) if not unpriced else f"at least {dollars(known)}" if known else "unknown"
    ]
    if any(used.list_price for used in called):
        parts[0] += f", {_LIST_PRICE}"
    if unpriced:
        parts.append(f"No price or no token count for {unpriced:,} of {calls:,} calls")
    if target and not target.calls:
        parts.append("The target reported no model calls, so any that it made are left out")
    yield f"Cost: {'. '.join(parts)}."


def _cells(used: Spend) -> tuple[str, ...]:
    if not used.calls:
        return "-", "-", "-", "-", *_times(used), ""
    known = used.known
    figures = (
        (used.input_tokens, known.input_tokens, f"{known.input_tokens:,}"),
        (used.output_tokens, known.output_tokens, f"{known.output_tokens:,}"),
        (used.cost, known.cost, dollars(known.cost)),
    )
    sums = (
        text if total is not None else f"at least {text}" if part else "unknown"
        for total, part, text in figures
    )
    return f"{used.calls:,}", *sums, *_times(used), line_of(", ".join(used.models))


def _times(used: Spend) -> tuple[str, str]:
    if not used.timed:
        return "-", "-"
    return _duration(used.seconds / used.timed), _duration(used.slowest)


def _duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def estimate_line(estimate: Estimate) -> str:
    roles, known = estimate.roles, estimate.known_cost
    amount = f"about {dollars(known)}" if known else "$0" if estimate.cost == 0 else "cost unknown"
    parts = [f"{amount} for {estimate.plays:,} play{'s' * (estimate.plays != 1)}"]
    for role, part in roles.items():
        if part.cost:
            basis = f"from run {part.earlier_run}" if part.earlier_run else "guessed from the cases"
            cache = ", less where verdicts are cached" * (role == "judge")
            parts.append(f"{role} {dollars(part.cost)} ({basis}{cache})")
        elif part.cost == 0:
            parts.append(f"{role} $0")
    text = "; ".join(parts) + f"; {_LIST_PRICE}" * estimate.list_price
    unknown = [f"the {role} ({part.unknown})" for role, part in roles.items() if part.unknown]
    left_out = f" Not counted: {', '.join(unknown)}." if unknown else ""
    return line_of(f"Estimate for {estimate.eval}: {text}.{left_out}")
