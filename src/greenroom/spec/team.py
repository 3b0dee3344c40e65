"""The settings that hold for the whole workspace, and so are read from main alone."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta

from greenroom.spec.eval import Spec, doc
from greenroom.spec.fingerprints import compute_channel_name_suffix
from greenroom.spec.run import Options

TEAM_KEYS = ("quota", "routines", "notifications", "url")

Event = Literal["finished", "failed", "regressed", "quota"]
Amount = Annotated[int, Meta(ge=0, le=10**9)]

# The most conversations of each of Fin's tiers, and its simulations.
_TIERS = ((999, 250), (15_000, 1_000), (100_000, 1_750), (1_000_000, 5_000))
_TOP_TIER = 12_500


def tier(conversations: int) -> int:
    return next((limit for most, limit in _TIERS if conversations <= most), _TOP_TIER)


class Quota(Spec, kw_only=True):
    """A limit on the simulations that start in a calendar month, by UTC."""

    simulations_per_month: Annotated[
        Amount | Literal["tiers"], doc("A number, or `tiers` for Fin's, by your conversations.")
    ]
    conversations: Annotated[
        Amount | None, doc("For `tiers`: those of the last 30 days. Else the history's count.")
    ] = None

    def __post_init__(self) -> None:
        if self.conversations is not None and self.simulations_per_month != "tiers":
            raise ValueError("'conversations' is for `simulations_per_month: tiers`. Remove it")


class Routine(Spec, kw_only=True):
    """Evals that run on a schedule."""

    cron: Annotated[str, doc("Minute, hour, day, month and weekday, or `@daily` and the like.")]
    timezone: Annotated[str, doc("Whose clock is meant: `Europe/Dublin`.")] = "UTC"
    evals: Annotated[list[str] | str, doc("Ids of evals or folders. All, unless set.")] = []
    tags: Annotated[list[str] | str, doc("Only what has one of these tags.")] = []
    release: Annotated[str | None, doc("The release to run, in place of main.")] = None
    repeat: Annotated[Annotated[int, Meta(ge=1, le=10_000)], doc("Plays of each case.")] = 1
    languages: Annotated[list[str] | str, doc("The customer speaks each.")] = []
    model: Annotated[str | None, doc("The model for every role.")] = None
    budget: Annotated[
        Annotated[float, Meta(ge=0)] | None, doc("Dollars for each time. It needs a single eval.")
    ] = None

    @property
    def eval_ids(self) -> list[str]:
        return _listed(self.evals)

    @property
    def options(self) -> Options:
        return Options(
            tags=_listed(self.tags),
            repeat=self.repeat,
            languages=_listed(self.languages),
            model=self.model,
            budget=self.budget,
        )


class Channel(Spec, kw_only=True):
    """Where notifications go. A URL alone is short for this."""

    url: Annotated[str, doc("An Apprise URL, or a webhook's. Keep it in a `${VARIABLE}`.")]
    events: Annotated[
        list[Event] | Event, doc("Any of `finished`, `failed`, `regressed`, `quota`. Else all.")
    ] = []
    only_routines: Annotated[bool, doc("Say nothing of runs that people start.")] = False
    details: Annotated[bool, doc("Add cases and reasons, which may quote customers.")] = False

    def wants(self, events: set[Event]) -> bool:
        return not events.isdisjoint(_listed(self.events) or get_args(Event))


Channels = dict[str, str | Channel] | list[str | Channel] | str


def channels(given: Channels) -> dict[str, Channel]:
    """Return each channel by its name. One that has none gets one that hides its URL."""

    def whole(entry: str | Channel) -> Channel:
        return Channel(url=entry) if isinstance(entry, str) else entry

    if isinstance(given, dict):
        return {name: whole(entry) for name, entry in given.items()}
    found: dict[str, Channel] = {}
    for channel in map(whole, [given] if isinstance(given, str) else given):
        kind = re.match(r"\$\{(\w+)\}|(\w+)://", channel.url)
        suffix = compute_channel_name_suffix(channel.url)
        name = f"{kind[1] or kind[2] if kind else 'url'}-{suffix}"
        found[f"{name}-{len(found) + 1}" if name in found else name] = channel
    return found


def _listed(value: list[str] | list[Event] | str) -> list[str]:
    return [value] if isinstance(value, str) else [*value]
