"""Notifications, from when they are written until they are sent or given up.

A row names its channel and never holds the URL.
"""

from datetime import UTC, datetime
from typing import Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from greenroom.store.history import History
from greenroom.store.tables import outbox

_WAITS = (10, 60, 600, 3_600, 6 * 3_600, 24 * 3_600)  # seconds before each further attempt
_LEASE = 180  # after which the attempt of a process that died is made again
_KEPT = 60 * 86_400


class Bulletin(Struct):
    title: str
    text: str
    page: str = ""  # on the server
    tone: Literal["info", "success", "warning", "failure"] = "info"


class Notification(Struct):
    subject: str  # what it is about. A channel hears of each subject once
    channel: str
    created: datetime
    state: Literal["waiting", "sent", "failed"]
    attempts: int
    fault: str | None
    bulletin: Bulletin


class Outbox:
    def __init__(self, history: History) -> None:
        self._database, self._secrets = history.database, history.secrets

    def add(self, subject: str, channel: str, bulletin: Bulletin) -> bool:
        """Return whether it is new."""
        now = self._database.now
        row = {"subject": subject, "channel": channel, "body": self._secrets.dump(bulletin)}
        insert = self._database.insert_new(outbox).returning(outbox.c.subject)
        with self._database.begin() as connection:
            connection.execute(outbox.delete().where(outbox.c.created < now - _KEPT))
            fresh = insert.values(**row, created=now, due=now, state="waiting", attempts=0)
            return connection.scalar(fresh) is not None

    def newest(self, limit: int) -> list[Notification]:
        """Return those that have not been sent first."""
        order = outbox.c.state == "sent", outbox.c.created.desc()
        return self._read(outbox.select().order_by(*order).limit(limit))

    def due(self) -> list[Notification]:
        query = outbox.select().where(outbox.c.due <= self._database.now)
        return self._read(query.order_by(outbox.c.created))

    def hasten(self) -> None:
        """Make all that has failed due now, given up or not."""
        update = outbox.update().where(outbox.c.fault.is_not(None))
        with self._database.begin() as connection:
            connection.execute(update.values(state="waiting", due=self._database.now))

    def take(self, notification: Notification) -> bool:
        """Begin an attempt. Of several processes, one is told to make it."""
        update = _update(notification).where(outbox.c.attempts == notification.attempts)
        lease = update.values(
            attempts=notification.attempts + 1, due=self._database.now + _LEASE, fault=None
        )
        with self._database.begin() as connection:
            is_taken = bool(connection.execute(lease).rowcount)
        notification.attempts += is_taken
        return is_taken

    def settle(self, notification: Notification, fault: str | None) -> None:
        waits = _WAITS[notification.attempts - 1 :] if fault else ()
        notification.state = "waiting" if waits else "failed" if fault else "sent"
        notification.fault = fault and self._secrets.mask(fault)
        due = self._database.now + waits[0] if waits else None
        row = {"state": notification.state, "fault": notification.fault, "due": due}
        with self._database.begin() as connection:
            connection.execute(_update(notification).values(row))

    def _read(self, query: sa.Executable) -> list[Notification]:
        with self._database.begin() as connection:
            return [
                Notification(
                    row.subject,
                    row.channel,
                    datetime.fromtimestamp(row.created, UTC),
                    row.state,
                    row.attempts,
                    row.fault,
                    msgspec.json.decode(row.body, type=Bulletin),
                )
                for row in connection.execute(query)
            ]


def _update(notification: Notification) -> sa.Update:
    return outbox.update().filter_by(subject=notification.subject, channel=notification.channel)
