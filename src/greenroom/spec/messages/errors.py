"""The message reader's error."""

from greenroom.spec.errors import TargetError
from greenroom.spec.trace import Step


class FailedReplyError(TargetError):
    """A response or stream reported an error, or was cut off."""

    def __init__(self, reason: str, steps: list[Step]) -> None:
        super().__init__(f"the reply {reason}")
        self.reason = reason  # a predicate, such as "reported an error: overloaded"
        self.steps = steps  # those that could be read
