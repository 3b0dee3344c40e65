"""Every error that Greenroom raises on purpose."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from greenroom.utils.nesting import NESTING_ERROR

if TYPE_CHECKING:
    from traceback import FrameSummary

    from greenroom.spec.trace import Usage

# The keys and indexes that lead from the top of a document to one value.
Trail = tuple[str | int, ...]

_MAX_TRACEBACK_FRAMES = 100


class GreenroomError(Exception):
    """The base of Greenroom's errors. The message is written for the user."""


class UsageError(GreenroomError):
    """A wrong command or file, found before anything runs."""


class Invalid(UsageError):
    """A wrong value at `trail`. Whoever holds the document adds the file and line."""

    def __init__(self, message: str, *trail: str | int) -> None:
        super().__init__(message)
        self.trail = trail

    def under(self, *outer: str | int) -> "Invalid":
        return Invalid(str(self), *outer, *self.trail)


class NestingError(Invalid):
    """Lists and mappings are nested more deeply than the limit."""

    def __init__(self, message: str = f"this is {NESTING_ERROR}. Flatten it.") -> None:
        super().__init__(message)


class Forbidden(UsageError):
    """The caller's role does not allow it."""


class HistoryError(GreenroomError):
    """The history cannot be read or written."""

    is_passing = False  # as when the database restarts: another try may succeed


class ChildExitError(UsageError):
    """A process that was loading user code exited, or timed out, before it replied."""


class InternalError(GreenroomError):
    """A defect in Greenroom itself."""

    @classmethod
    def from_exception(cls, error: BaseException) -> "InternalError":
        import traceback

        details = "".join(traceback.format_exception(error)).rstrip()
        return cls(f"Greenroom has crashed. This is a defect in it; please report:\n{details}")


class CheckError(GreenroomError):
    """A check has nothing to base a verdict on."""


class MockError(GreenroomError):
    """A mock has no answer for a call."""


class ApprovalError(GreenroomError):
    """The agent waits for an approval that the case's `approvals` does not answer."""


class TargetError(GreenroomError):
    """A target outside this process gave no usable reply."""


class TooLarge(GreenroomError):
    """A reply passed the cap on its size. The message follows the name of whoever sent it."""

    def __init__(self, max_bytes: int) -> None:
        super().__init__(f"sent more than {max_bytes:,} bytes, which is the cap (`max_bytes`).")


class NoCaseError(GreenroomError):
    """Something that needs a running case was called outside one."""


class ModelError(GreenroomError):
    """A model gave no usable reply."""

    usage: "Usage | None" = None  # of a call that may be charged for all the same


class Unusable(ModelError):
    """A model replied, but not with what was asked for."""


class CustomerError(GreenroomError):
    """The simulated customer failed, which says nothing about the agent."""


class ProviderStatusError(ModelError):
    """A model's server answered with an error."""

    status: int
    parameter: str | None  # the request parameter that the error names
    body: bytes


class FatalModelError(ModelError):
    """Every further call to the model would fail too, so the run stops."""


class QuotaSpent(FatalModelError):
    """The provider's account has run out."""


class AuthenticationError(FatalModelError):
    """The provider rejected the credential, or `api_key_command` gave none."""


class OverQuota(GreenroomError):
    """The month's simulations are used up."""


def suggest(word: object, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them."""
    from difflib import get_close_matches

    names = list(known)
    if close := get_close_matches(str(word).lower(), names, n=1, cutoff=0.7):
        return f"Did you mean '{close[0]}'?"
    more = ", …" if len(names) > 25 else ""
    return f"Choose from: {', '.join(names[:25])}{more}." if names else "There are none."


def describe(error: BaseException) -> str:
    """Return the type and message of `error`, and the line of user code that raised it."""
    if isinstance(error, GreenroomError):
        return str(error)
    import traceback
    from pathlib import Path

    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    summary.__notes__ = None  # frameworks add notes, which are not part of the message
    text = list(summary.format_exception_only())[-1].strip()
    if isinstance(error, SyntaxError):
        return f"{text} ({Path(error.filename or '').name}:{error.lineno})"
    if isinstance(error, BaseExceptionGroup):
        return f"{text}: {'; '.join(map(describe, error.exceptions[:3]))}"
    frames = [frame for frame in _remove_own_frames(summary.stack) if frame.line]
    # The last frame outside installed packages is the one that the user can change.
    frames = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"{text} ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else text


def format_traceback(error: BaseException) -> str | None:
    """Return the traceback of an exception in user code, without Greenroom's frames."""
    if isinstance(error, GreenroomError):
        return None
    import traceback

    summary = traceback.TracebackException.from_exception(error, limit=-_MAX_TRACEBACK_FRAMES)
    summary.stack[:] = _remove_own_frames(summary.stack)
    return "".join(summary.format()).rstrip()


def _remove_own_frames(frames: Iterable["FrameSummary"]) -> list["FrameSummary"]:
    from pathlib import Path

    package_directory = Path(__file__).parents[1]
    return [f for f in frames if not Path(f.filename).is_relative_to(package_directory)]
