"""Turning one case into one result: play it, then score the trace."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice
from time import monotonic, thread_time
from typing import Any
from uuid import uuid4

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.checks.base import Check, Inquiry, Lacking
from greenroom.isolation.background_callers import WORKER_ADVICE
from greenroom.isolation.status_board import StatusBoard, TrialPhase
from greenroom.isolation.timeouts import CaseTimeoutError, Watchdog, describe_timeout
from greenroom.runner.conversation import Dialogue
from greenroom.runner.customer import Actor
from greenroom.runner.judge import Judge
from greenroom.runner.plan import Job, Plan
from greenroom.runner.result_digests import ResultHasher
from greenroom.runner.unverified_verdicts import withhold_unverified_verdicts
from greenroom.spec.errors import (
    CheckError,
    CustomerError,
    FatalModelError,
    GreenroomError,
    MockError,
    ModelError,
    NoCaseError,
    describe,
    format_traceback,
)
from greenroom.spec.eval import Case
from greenroom.spec.fingerprints import compute_score_basis
from greenroom.spec.result import Fault, Result, Score, Source
from greenroom.spec.trace import Conversation, RaisedException, Trace, Usage
from greenroom.spec.values import dump, plain
from greenroom.targets.play import Play

_LARGEST = 64 * 2**20
_MIN_CHECK_TIMEOUT_SECONDS = 1  # a built-in check may import a library on its first call


class Player:
    def __init__(
        self, plan: Plan, watchdog: Watchdog, judge: Judge | None, status: StatusBoard
    ) -> None:
        self._plan = plan
        self._watchdog = watchdog
        self._judge = judge
        self._hasher = ResultHasher(filter(None, [*plan.file.checks, plan.standard.scorecard]))
        self._status = status
        self.quota_spent: str | None = None

    async def play(self, job: Job) -> Result:
        plan, case = self._plan, job.planned.case
        assert plan.subject
        if case.todo:
            fault = Fault("check", f"not played, because of its `todo`: {case.todo}")
            return self.build_error_result(job, fault)
        play = Play(case, plan.file.eval, plan.sight, plan.models.get("simulator"))
        trace, act = play.trace, plan.subject.target.answer
        if case.customer:
            trace.conversation, trace.language = Conversation(str(uuid4())), job.language
            actor = Actor(case, play, plan.models.get("customer"), job.repeat)
            act = Dialogue(plan.subject, actor).hold
        if plan.standard.expects_exception(case):
            act = partial(_record_exception, act)
        outcome = await self._watchdog.run(plan.subject.play(case, play, act), plan.timeout)
        play.over, play.has_returned = True, not isinstance(outcome, BaseException)
        if play.has_returned and not await play.callers.wait_until_finished():
            message = "a thread or task that made recorded calls is still running after its case."
            play.broken(NoCaseError(f"{message} {WORKER_ADVICE}"))
        if play.has_returned and play.approvals:
            play.fault = play.fault or play.approvals.get_unanswered_error()
        answer = None if isinstance(outcome, BaseException) else outcome
        raw_output = None if trace.raw_output is UNSET else trace.raw_output
        if len(dump([answer, raw_output, trace.steps, trace.state])) > _LARGEST:
            trace.steps, trace.state = [], UNSET
            limit = f"{_LARGEST // 2**20} MB. Return less, such as a file's name"
            outcome = GreenroomError(f"the output, steps and state are over {limit}.")
        result = Result(
            case=case.id,
            repeat=job.repeat,
            language=job.language or UNSET,
            inputs=play.inputs,
            conversation=trace.conversation or UNSET,
            usage=play.usage or UNSET,
            trace=trace.steps,
            state=trace.state,
            latency=trace.latency,
            sight=UNSET if trace.sight is plan.sight or not plan.reference else trace.sight,
        )
        if not isinstance(outcome, BaseException):
            result.output = trace.output = outcome
            result.raw_output = trace.raw_output
        if isinstance(error := play.fault or outcome, BaseException):
            source: Source = "judge" if isinstance(error, ModelError) else "target"
            result.error = self._fault(
                "customer" if type(error) is CustomerError else source, error
            )
            await plan.prices.fill(trace.steps)
            return self.without_scores(result, case)
        self._status.set_phase(job.position, TrialPhase.SCORING)
        return await self.score(result, case, trace)

    async def rescore(self, job: Job, result: Result, trace: Trace | None) -> Result:
        """Apply the checks of `job` to a stored result. Without a `trace`, it stays an error."""
        if trace is None:
            return self.without_scores(result, job.planned.case)
        self._status.set_phase(job.position, TrialPhase.SCORING)
        return await self.score(result, job.planned.case, trace)

    def build_error_result(self, job: Job, error: Fault) -> Result:
        case = job.planned.case
        result = Result(case=case.id, repeat=job.repeat, inputs=case.inputs, error=error)
        result.language = job.language or UNSET
        return self.without_scores(result, case)

    def without_scores(self, result: Result, case: Case) -> Result:
        standard = self._plan.standard
        result.status, result.expected = "errored", case.expected
        result.unscored = [
            label for check, label in standard.checks_for(case) if standard.decides(check)
        ]
        return result

    async def score(self, result: Result, case: Case, trace: Trace) -> Result:
        """Fill in the scores and status of `result`."""
        if result.inputs != case.inputs:
            case = replace(case, inputs=result.inputs)
        if trace.steps:
            await self._plan.prices.fill(trace.steps)
        standard = self._plan.standard
        has_steps = bool(trace.steps)
        if has_steps and trace.exception and not standard.expects_exception(case):
            result.error, result.scores = Fault("target", str(trace.exception)), []
            return self.without_scores(result, case)
        checks = standard.checks_for(case, has_steps and trace.is_blocked)
        result.digests = self._hasher.compute_digests(result, case, trace, [c for c, _ in checks])
        start_cpu_seconds = thread_time()
        outcomes = [await self._apply(check, case, trace, start_cpu_seconds) for check, _ in checks]
        inquiries = [outcome for outcome in outcomes if isinstance(outcome, Inquiry)]
        judged = iter(await self._inquire(inquiries, result) if inquiries else ())
        result.scores = [next(judged) if isinstance(o, Inquiry) else o for o in outcomes]
        for score, outcome, (check, label) in zip(result.scores, outcomes, checks, strict=True):
            score.check, score.label = check.kind, label
            if isinstance(outcome, Inquiry):
                score.question = getattr(check, "text", None) or outcome.questions[0].text
                score.basis = compute_score_basis(check, outcome.questions)
        if result.redactions or trace.sight.incomplete or (has_steps and trace.unobserved):
            withhold_unverified_verdicts(result, [check for check, _ in checks], case, trace)
        result.scorecard = UNSET
        if (card := standard.scorecard) and checks and checks[-1][0] is card:
            result.scorecard = result.scores[-1] if card.gate else result.scores.pop()
            result.scorecard.version = card.version
        result.expected = case.expected
        result.conclude()
        return result

    async def _apply(
        self, check: Check, case: Case, trace: Trace, start_cpu_seconds: float
    ) -> Score | Inquiry:
        self._status.record_heartbeat()  # so that each synchronous check has the whole timeout
        start_time = monotonic()
        try:
            if trace.output is UNSET and check.reads_output:
                raise CheckError("the output was not recorded.")
            outcome = check.score(case, trace)
        except Lacking as lack:
            return Score(0.0, str(lack), passed=False)
        except Exception as error:  # whatever the data did to it, one check's crash is no verdict
            return self._no_score("check", error)
        if isinstance(outcome, Score | Inquiry):
            timeout_seconds = max(self._plan.timeout, _MIN_CHECK_TIMEOUT_SECONDS)
            # The CPU time tells a slow check from one that waited for the GIL.
            is_slow = monotonic() - start_time > timeout_seconds
            if is_slow and thread_time() - start_cpu_seconds > timeout_seconds:
                return self._no_score("check", CaseTimeoutError(describe_timeout(timeout_seconds)))
            return outcome
        verdict = await self._watchdog.run(outcome, self._plan.timeout)
        return self._no_score("check", verdict) if isinstance(verdict, BaseException) else verdict

    async def _inquire(self, inquiries: list[Inquiry], result: Result) -> list[Score]:
        assert self._judge
        questions = [question for inquiry in inquiries for question in inquiry.questions]
        usage: list[Usage] = []
        try:
            verdicts = iter(await self._judge.answer(questions, result.repeat, usage))
        except ModelError as error:
            return [self._no_score("judge", error) for _ in inquiries]
        finally:
            result.usage = [*(result.usage or ()), *usage] or UNSET
        scores = []
        for inquiry in inquiries:
            own = list(islice(verdicts, len(inquiry.questions)))
            scores.append(score := inquiry.conclude(own))
            score.cached = all(verdict.cached for verdict in own)
        return scores

    def _no_score(self, source: Source, error: BaseException) -> Score:
        fault = self._fault(source, error)
        return Score(None, fault.message, error=fault)

    def _fault(self, source: Source, error: BaseException) -> Fault:
        if isinstance(error, FatalModelError) or isinstance(error.__cause__, FatalModelError):
            self.quota_spent = str(error)
        is_mock_error = isinstance(error, MockError | NoCaseError)
        traceback = plain(format_traceback(error)) or UNSET
        return Fault(source, plain(describe(error)), "mock" if is_mock_error else UNSET, traceback)


async def _record_exception(
    act: Callable[[Case, Play], Awaitable[Any]], case: Case, play: Play
) -> Any:
    """Call `act`, and record an exception of the target's own as a step, for a `raises` check."""
    try:
        return await act(case, play)
    except GreenroomError:
        raise
    except Exception as error:
        classes = type(error).__mro__[:-1]
        type_names = [f"{cls.__module__}.{cls.__qualname__}" for cls in classes]
        play.trace.steps.append(RaisedException(type_names, plain(str(error))))
        return None
