"""What the runner needs of a target."""

from collections.abc import Collection, Iterator
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from greenroom.spec.eval import Case
from greenroom.spec.trace import Sight

if TYPE_CHECKING:
    from greenroom.targets.play import Play


class Turn(NamedTuple):
    message: str
    messages: list[dict[str, Any]]  # the conversation so far, ending with that message
    inputs: dict[str, Any]  # the case's, which are for the agent and not for a workflow


class OpenNames(Collection[str]):
    """The names that can be mocked, where some are known only once the target runs.

    It iterates over `known`, and also contains `candidates`, or any name if that is None.
    """

    def __init__(
        self, known: Collection[str] = (), candidates: Collection[str] | None = None
    ) -> None:
        self._known, self._candidates = known, candidates

    def __contains__(self, name: object) -> bool:
        return self._candidates is None or name in self._known or name in self._candidates

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


class Target:
    """Answers, and leaves everything else that happened in the play."""

    sight = Sight()
    hides_nothing = True  # where its sight has names, it has no parts besides those
    hides_tool_calls = False  # it may run tools that it neither reports nor lets be refused
    mockable: Collection[str] = ()
    mock_advice = ""  # what to do about a mock that it cannot take
    files: Collection[Path] = ()  # its code, besides the Python that it imports
    guarded_functions: Collection[CodeType] = ()  # undecorated tools that must stay in a case
    blocks = False  # its code runs on the play's thread, not on the event loop

    def vet(self, case: Case) -> None:
        """Raise Invalid if `case` cannot be played."""

    async def answer(self, case: Case, play: "Play") -> Any:
        """Return the output for a data point."""
        raise NotImplementedError

    async def reply(self, turn: Turn, play: "Play") -> Any:
        """Return the answer to a customer's message."""
        raise NotImplementedError

    async def close(self) -> None:
        """Let go of connections at the end of a run."""
