"""The implicit check of a case with `allowed_tools` whose target does not report tool calls."""

from greenroom.checks.base import StepCheck
from greenroom.spec.errors import CheckError
from greenroom.spec.eval import Case
from greenroom.spec.result import Score
from greenroom.spec.trace import Trace


class UnverifiableAllowedTools(StepCheck, kw_only=True):
    """Always an error, so that the result fails on its other checks or has no verdict."""

    kind = "allowed_tools"

    def score(self, case: Case, trace: Trace) -> Score:
        raise CheckError(
            "the target does not report tool calls, so `allowed_tools` cannot be checked. "
            "Have it report them (`reports: [tool]`), or remove `allowed_tools`."
        )


UNVERIFIABLE_ALLOWED_TOOLS = UnverifiableAllowedTools()
