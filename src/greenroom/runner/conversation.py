"""A simulation: the customer and the agent take turns until something ends it."""

from msgspec import UNSET

from greenroom.runner.customer import Actor, turn_limit
from greenroom.spec.errors import GreenroomError, MockError
from greenroom.spec.eval import Case
from greenroom.spec.messages import read_transcript, to_chat_messages
from greenroom.spec.trace import Ending, Guardrail, Handoff, Message, Outcome, Trace
from greenroom.targets.base import Turn
from greenroom.targets.play import Play
from greenroom.targets.reported_steps import read_turn_reply
from greenroom.targets.subject import Subject

# What the simulated customer reads when a guardrail leaves the agent without a reply.
_BLOCKED = "(This message was blocked.)"


class Dialogue:
    def __init__(self, subject: Subject, actor: Actor) -> None:
        self._subject, self._actor = subject, actor
        self._workflow: str | None = None  # that has taken over

    async def hold(self, case: Case, play: Play) -> str:
        """Return all of the agent's replies."""
        trace, conversation = play.trace, play.trace.conversation
        assert conversation
        messages = to_chat_messages(case.history)
        earlier = read_transcript(case.history)
        said = [m for m in earlier if isinstance(m, Message) and m.role in ("user", "assistant")]
        limit = turn_limit(case)
        ended: Ending | None = None
        while not ended and conversation.turns < limit:
            text, ended = await self._actor.speak(said)
            if text:  # a last message is delivered too: it may be the yes that the agent needs
                conversation.turns += 1
                trace.steps.append(Message("user", text))
                messages.append({"role": "user", "content": text})
                reply, left = await self._answer(Turn(text, messages, case.inputs), play)
                messages.append({"role": "assistant", "content": reply})
                is_blocked = not reply and isinstance(trace.steps[-1], Guardrail)
                said += (
                    Message("user", text),
                    Message("assistant", _BLOCKED if is_blocked else reply),
                )
                ended = "handed_off" if left else ended
        if conversation.turns > 1:
            trace.raw_output = UNSET  # a path into one reply would say nothing of the others
        conversation.ended, conversation.outcome = ended or "turn_limit", outcome_of(trace)
        return "\n\n".join(filter(None, trace.said_by("assistant")))

    async def _answer(self, turn: Turn, play: Play) -> tuple[str, bool]:
        """Return what the customer hears, and whether the conversation has left the subject."""
        steps, workflows = play.trace.steps, self._subject.workflows
        replies: list[str] = []
        tried = {self._workflow}
        while True:
            start = len(steps)
            if self._workflow is None:
                reply = read_turn_reply(await self._subject.target.reply(turn, play), play)
            elif play.allowed_tools is not None and workflows[self._workflow].hides_tool_calls:
                raise MockError(
                    f"the workflow {self._workflow} does not report tool calls, so `allowed_tools` "
                    "cannot be checked. Give it `reports: [tool]`, or remove `allowed_tools`."
                )
            else:
                with play.within("node", self._workflow, {"message": turn.message}) as call:
                    answer = await workflows[self._workflow].reply(turn._replace(inputs={}), play)
                    call.output = reply = read_turn_reply(answer, play)
            away = [s for s in steps[start:] if isinstance(s, Handoff) and not s.agent]
            is_blocked = any(isinstance(step, Guardrail) for step in steps[start:])
            if reply or not (away or is_blocked):
                steps.append(Message("assistant", reply))
                replies.append(reply)
            if not away or away[-1].workflow not in workflows:
                return "\n\n".join(replies), bool(away)
            self._workflow = away[-1].workflow
            if self._workflow in tried:
                raise GreenroomError(
                    f"the workflow {self._workflow} is handed one message in a loop."
                )
            tried.add(self._workflow)


def outcome_of(trace: Trace) -> Outcome:
    if handoffs := trace.external_handoffs:
        return "handed_to_workflow" if handoffs[-1].workflow else "handed_to_team"
    return "answered" if any(text.strip() for text in trace.said_by("assistant")) else "unanswered"
