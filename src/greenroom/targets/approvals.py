"""The approvals of one trial: what the eval answers, and what is still unanswered."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

from msgspec import UNSET

from greenroom.spec.errors import ApprovalError
from greenroom.spec.eval import Case, Decision, Eval, Resume
from greenroom.spec.trace import Approval, Step
from greenroom.spec.values import snapshot


class ApprovalLedger:
    """Adapters call `request` when an agent pauses, and `resolve` when other code resumes it."""

    def __init__(self, case: Case, eval: Eval, steps: list[Step]) -> None:
        self._settings = (case.approvals, eval.approvals)
        self._steps = steps
        self._pending: dict[Hashable, Approval] = {}

    def get_decision(self, names: Sequence[str]) -> Decision | None:
        """Return the case's answer for the first of `names` that has one, else the eval's."""
        for setting in self._settings:
            if isinstance(setting, str):
                return setting
            for name in names:
                if setting and name in setting:
                    return setting[name]
        return None

    def request(
        self, key: Hashable, names: Sequence[str], arguments: Any = UNSET
    ) -> Decision | None:
        """Record a pause, and return its answer. Without one, it is pending under `key`.

        `names` lists what an entry of `approvals` may call it: the tool first, then its node.
        """
        self.add_pending(key, names[0], arguments)
        decision = self.get_decision(names)
        if decision is not None:
            self.resolve(key, "resume" if isinstance(decision, Resume) else decision)
        return decision

    def add_pending(self, key: Hashable, name: str, arguments: Any = UNSET) -> None:
        """Record a pause under `key`, unless it is pending already, and leave it unanswered."""
        if (step := self._pending.get(key)) is None:
            step = self._pending[key] = Approval(name)
            self._steps.append(step)
        if arguments is not UNSET:  # a stream gives more of them each time
            step.args = snapshot(arguments)

    def is_pending(self, key: Hashable) -> bool:
        return key in self._pending

    def resolve(self, key: Hashable, decision: Literal["approve", "reject", "resume"]) -> None:
        """Record the answer to the pending approval `key`, if there is one."""
        if step := self._pending.pop(key, None):
            step.decision = decision

    def get_unanswered_error(self) -> ApprovalError | None:
        names = list(dict.fromkeys(step.name for step in self._pending.values()))
        if not names:
            return None
        return ApprovalError(
            f"the agent paused for approval of {', '.join(names)}, and nothing answered. "
            f"Give the eval or the case `approvals: {{{names[0]}: approve}}`, or `reject`, "
            "or `{resume: VALUE}` if it waits for a value."
        )
