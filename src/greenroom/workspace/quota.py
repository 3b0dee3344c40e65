"""The monthly quota of simulations."""

from datetime import date

from msgspec import Struct

from greenroom.runner.supervisor import LoadedEval
from greenroom.spec.team import Quota
from greenroom.store.quota import Meter
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operation


class QuotaUse(Struct):
    """With no quota set nothing is counted, and all is null."""

    limit: int | None = None
    used: int | None = None
    remaining: int | None = None
    resets: date | None = None
    conversations: int | None = None  # that set the tier


@operation("view")
def get_quota(workspace: Workspace) -> QuotaUse:
    """Return this month's limit on simulations, how many have started, and when it resets."""
    if not (quota := workspace.settings.quota):
        return QuotaUse()
    _, limit, used, conversations, resets = Meter(workspace.history, quota).read()
    return QuotaUse(limit, used, max(limit - used, 0), resets, conversations)


def quota_for(workspace: Workspace, eval: LoadedEval) -> Quota | None:
    return workspace.settings.quota if eval.has_simulations else None
