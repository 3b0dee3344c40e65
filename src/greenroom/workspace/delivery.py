"""Sending what is due in the outbox, through Apprise."""

import logging
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from greenroom.spec.config import Config, is_url
from greenroom.spec.errors import UsageError
from greenroom.spec.extras import require_extra
from greenroom.spec.team import channels
from greenroom.store.outbox import Bulletin, Notification, Outbox
from greenroom.workspace.base import Workspace

_LONGEST = 60  # seconds for one attempt


def deliver(workspace: Workspace) -> list[Notification]:
    """Make one attempt at each notification that is due, and return those."""
    outbox = Outbox(workspace.history)
    queues: dict[str, list[Notification]] = defaultdict(list)
    for notification in outbox.due():
        queues[notification.channel].append(notification)

    def empty(queue: list[Notification]) -> list[Notification]:
        tried = []
        for notification in filter(outbox.take, queue):
            outbox.settle(
                notification, send(workspace, notification.channel, notification.bulletin)
            )
            tried.append(notification)
        return tried

    with ThreadPoolExecutor(8) as threads:  # so that a dead channel holds no other up
        return [one for tried in threads.map(empty, queues.values()) for one in tried]


def send(workspace: Workspace, name: str, bulletin: Bulletin) -> str | None:
    """Return why it failed, if it did."""
    try:
        require_extra("server", "apprise", "a notification")
        settings, expand = workspace.settings, workspace.home.expand
        if not (channel := channels(settings.notifications).get(name)):
            return "main's greenroom.yaml no longer has this channel."
        url = str(expand(channel).url).strip()
        server = expand(Config(url=settings.url)).url
    except UsageError as error:
        return str(error)
    link = f"\n{server.rstrip('/')}{bulletin.page}" if server else ""
    try:
        fault = _post(url, bulletin, bulletin.text + link)
    except Exception as error:  # its text may quote the URL in any form
        return f"Apprise raised {type(error).__name__}."
    return fault and _without(url, fault)


def _post(url: str, bulletin: Bulletin, body: str) -> str | None:
    logging.getLogger("apprise").propagate = False  # its lines quote URLs
    from apprise import Apprise, AppriseAsset

    apprise = Apprise(asset=AppriseAsset(app_id="Greenroom", app_desc="Greenroom", app_url=""))
    if not (apprise.add(url) or (is_url(url) and apprise.add(_as_webhook(url)))):
        return "Apprise cannot use this URL. Compare it with the form for its service."
    result = apprise.notify(
        body,
        bulletin.title,
        bulletin.tone,
        body_format="text",
        timeout=_LONGEST,
        log_level=logging.WARNING,
    )
    if result:
        return None
    return next((entry.message for entry in result.logs()), "the service did not take it.")


def _as_webhook(url: str) -> str:
    """To Apprise a query is its own options, but for the keys that start with a hyphen."""
    address, mark, query = url[len("http") :].partition("?")
    return f"json{address}{mark}{'&'.join(f'-{pair}' for pair in query.split('&') if pair)}"


def _without(url: str, text: str) -> str:
    """Any part of a URL may be its secret."""
    parts = {
        part for form in (url, unquote(url)) for part in re.split(r"[/:@?&=#,\s]", form)[1:] if part
    }
    for part in sorted(parts, key=len, reverse=True):
        pattern = re.escape(part) if len(part) > 5 else rf"(?<!\w){re.escape(part)}(?!\w)"
        text = re.sub(pattern, "…", text, flags=re.IGNORECASE)
    return text[:300]
