"""The count of each month's simulations, which every process shares."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from greenroom.spec.team import Quota, tier
from greenroom.store.archive import Archive, decode_recording
from greenroom.store.history import History
from greenroom.store.tables import months

OVER_QUOTA = "You have reached your monthly simulation limit"
_WINDOW = timedelta(days=30)


class Month(NamedTuple):
    name: str
    limit: int
    used: int
    conversations: int | None  # that set the tier
    resets: date


class _Head(msgspec.Struct):
    source: str
    started: datetime | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


def _now() -> datetime:
    return datetime.now(UTC)


def _this_month() -> str:
    return f"{_now():%Y-%m}"


def _next_month() -> date:
    return (_now().date().replace(day=1) + timedelta(days=31)).replace(day=1)


def refusal() -> str:
    return f"{OVER_QUOTA}. It resets on {_next_month()}."


class Meter:
    def __init__(self, history: History, quota: Quota) -> None:
        self._history, self._database, self._quota = history, history.database, quota
        self._month: Month | None = None
        self._is_full = False

    def claim(self) -> bool:
        """Count one simulation as started, or return False if the month has no room for it."""
        if not self._month or self._month.name != _this_month():
            self._month, self._is_full = self._open(), False
        if not self._is_full:
            room = months.c.name == self._month.name, months.c.used < self._month.limit
            with self._database.begin() as connection:
                claim = months.update().where(*room).values(used=months.c.used + 1)
                self._is_full = not connection.execute(claim).rowcount
        return not self._is_full

    def read(self) -> Month:
        name, limit = _this_month(), self._quota.simulations_per_month
        query = sa.select(months.c.used, months.c.conversations).filter_by(name=name)
        with self._database.begin() as connection:
            used, counted = connection.execute(query).first() or (0, None)
        if limit != "tiers":
            return Month(name, limit, used, None, _next_month())
        if self._quota.conversations is not None:
            counted = self._quota.conversations
        elif counted is None:
            counted = self._conversations()
        return Month(name, tier(counted), used, counted, _next_month())

    def _open(self) -> Month:
        """The month's first simulation settles its tier. Of several processes, one's count wins."""
        month = self.read()
        unsettled = months.c.name == month.name, months.c.conversations.is_(None)
        with self._database.begin() as connection:
            connection.execute(self._database.insert_new(months), {"name": month.name, "used": 0})
            if self._quota.conversations is None:
                settle = months.update().where(*unsettled)
                connection.execute(settle, {"conversations": month.conversations})
        return self.read()

    def _conversations(self) -> int:
        """Count the real conversations of the last 30 days, recorded or imported."""
        count, now = 0, _now().timestamp()
        for body in Archive(self._database, self._history.secrets).bodies():
            if (head := _decode_head(body)).started and head.source != "try":
                with suppress(ValueError, OverflowError):  # a date such as the year 1
                    is_recent = 0 <= now - head.started.timestamp() <= _WINDOW.total_seconds()
                    count += is_recent and decode_recording(body).is_conversation
        return count
