"""When a routine is due.

Cron is worked out on the wall clock, with no zone. A time that the clock skips is then due when
the clock jumps, and one that it repeats is the same time twice.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.extras import require_extra
from greenroom.spec.team import Routine

_SLOT = "%Y-%m-%dT%H:%M"


class Schedule:
    def __init__(self, routine: Routine) -> None:
        require_extra("server", "croniter", "a routine")
        from croniter import croniter

        self._cron, self._zone = " ".join(routine.cron.split()), _zone(routine.timezone)
        self.key = f"{self._cron} {self._zone.key}"
        try:
            # croniter also takes seconds, and R for a time that each worker would draw anew.
            if self._cron.count(" ") not in (0, 4) or re.search(r"(?i)\br", self._cron):
                raise ValueError
            self._times = croniter(self._cron)
            self._times.get_next(datetime, datetime(2000, 1, 1))
        except ValueError:
            raise UsageError(
                f"'{routine.cron}' is not a cron schedule that ever comes. Give the minute, hour, "
                "day, month and weekday: '30 6 * * mon-fri'."
            ) from None

    def slot(self, now: datetime) -> str:
        return now.astimezone(self._zone).strftime(_SLOT)

    def last_slot(self, now: datetime) -> str:
        """Return the latest of its times that has come."""
        wall = self._wall(now).replace(second=30)
        return str(self._times.get_prev(datetime, wall).strftime(_SLOT))

    def upcoming(self, now: datetime, count: int) -> list[datetime]:
        found: list[datetime] = []
        wall, last = self._wall(now), now.timestamp()
        while len(found) < count:
            wall = shown = self._times.get_next(datetime, wall)
            while self._wall(moment := shown.replace(tzinfo=self._zone)) != shown:
                shown += timedelta(minutes=1)  # until the clock has jumped
            if moment.timestamp() > last:
                found.append(moment)
                last = moment.timestamp()
        return found

    def _wall(self, moment: datetime) -> datetime:
        return moment.astimezone(UTC).astimezone(self._zone).replace(tzinfo=None, fold=0)


def _zone(name: str) -> ZoneInfo:
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    known = {zone.lower(): zone for zone in sorted(available_timezones())}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    hint = suggest(name, known.values())
    hint = hint if hint.endswith("?") else "Name one such as Europe/Dublin or UTC."
    raise UsageError(f"there is no time zone '{name}'. {hint}")
