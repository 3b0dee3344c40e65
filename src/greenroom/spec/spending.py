"""What a run used, and what one is likely to. Money is in US dollars, and None is unknown."""

from msgspec import Struct, field


class Known(Struct):
    """The sums over the calls for which each figure is known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    priced_calls: int = 0


class Spend(Struct):
    """One role's model calls in a run. A total is None unless it is known for every call."""

    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    known: Known = field(default_factory=Known)
    list_price: bool = False  # some of the cost comes from a public price list
    models: dict[str, int] = {}  # the calls to each version, as the provider named it
    timed: int = 0  # the target's plays, or another role's calls
    seconds: float = 0.0  # their sum, so those that overlapped count twice
    slowest: float = 0.0


class RoleEstimate(Struct):
    calls: int | None = None
    cost: float | None = None
    earlier_run: str | None = None  # that it rests on; without one it is a guess from the cases
    unknown: str | None = None  # why there is no cost


class Estimate(Struct):
    eval: str
    plays: int
    roles: dict[str, RoleEstimate]
    cost: float | None  # None unless every role's is known
    known_cost: float
    list_price: bool


def dollars(amount: float) -> str:
    """Show cents, or two digits of a smaller sum: what was paid for must not read as free."""
    if not 0 < amount < 0.1:
        return f"${amount:,.2f}" if amount else "$0"
    places = 1 - int(f"{amount:.1e}".partition("e")[2])
    return f"${amount:.{places}f}".rstrip("0")
