"""What a run is likely to cost: from earlier runs where there are any, else from its cases."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from greenroom.runner.customer import fixed_lines, improvises, turn_limit
from greenroom.runner.plan import Job, Plan
from greenroom.spec.run import Run
from greenroom.spec.spending import Estimate, RoleEstimate
from greenroom.spec.values import dump, plain

# Round guesses, in tokens.
_INSTRUCTIONS, _QUESTION, _VERDICT, _ANSWER, _TURN, _LINE = 200, 50, 80, 200, 120, 50
_BYTES_IN_A_TOKEN = 4


class _Need(NamedTuple):
    calls: int
    input_tokens: float  # of each call
    output_tokens: float


def estimate(plan: Plan, earlier: Sequence[Run], done: Container[int] = ()) -> Estimate:
    """Estimate the jobs that are not `done`. `earlier` are the eval's runs, newest first."""
    positions = range(len(plan.case_ids) * len(plan.options.takes))
    plays = sum(position not in done for position in positions) if done else len(positions)
    roles: dict[str, RoleEstimate] = {}
    is_listed = False
    if plan.subject and plan.reference:
        roles["target"], is_listed = _target(plan, earlier, plays)
    needs = _needs(plan, done)
    for role, model in plan.models.items():
        need = needs.get(role, _Need(0, 0, 0))
        run, need = _measured(plan, role, earlier, need, plays)
        part = roles[role] = RoleEstimate(need.calls, earlier_run=run)
        if not (tariff := model.tariff):
            part.unknown = f"{model.name} has no known price"
        elif tariff.is_free:
            part.calls, part.cost = None, 0.0
        else:
            part.cost = need.calls * (tariff.cost(need.input_tokens, need.output_tokens) or 0)
            is_listed |= tariff.is_listed
    known = round(sum(part.cost or 0.0 for part in roles.values()), 12)
    is_whole = all(part.cost is not None for part in roles.values())
    return Estimate(plan.file.id, plays, roles, known if is_whole else None, known, is_listed)


def is_paid(estimate: Estimate) -> bool:
    """Whether some model is going to be called that is not known to be free."""
    return any(part.calls and part.cost != 0 for part in estimate.roles.values())


def _target(plan: Plan, earlier: Sequence[Run], plays: int) -> tuple[RoleEstimate, bool]:
    for run in earlier:
        used = run.summary.usage.get("target")
        if run.target == plain(plan.reference) and used and used.calls and used.timed:
            part = RoleEstimate(round(used.calls * plays / used.timed), earlier_run=run.id)
            if used.cost is None:
                part.unknown = "some of its calls had no price or no token count"
            else:
                part.cost = used.cost * plays / used.timed
            return part, used.list_price
    return RoleEstimate(unknown="it has reported no model calls so far"), False


def _measured(
    plan: Plan, role: str, earlier: Sequence[Run], guess: _Need, plays: int
) -> tuple[str | None, _Need]:
    """Return the newest run in which the same model had this role, and the need that it shows."""
    for run in earlier:
        used, played = run.summary.usage.get(role), run.summary.total - run.summary.skipped
        if not used or not played or run.models.get(role) != plan.models[role].name:
            continue
        if used.input_tokens is None or used.output_tokens is None:
            continue
        # That run's judge may have been spared calls by the cache, which this one's may not be.
        calls = guess.calls if role == "judge" else round(used.calls * plays / played)
        return run.id, _Need(calls, used.input_tokens / used.calls, used.output_tokens / used.calls)
    return None, guess


def _needs(plan: Plan, done: Container[int]) -> dict[str, _Need]:
    if all(model.tariff and model.tariff.is_free for model in plan.models.values()):
        return {}
    calls: Counter[str] = Counter()
    sent: Counter[str] = Counter()
    written: Counter[str] = Counter()
    for job in plan.jobs():
        if job.position not in done and not job.planned.case.todo:
            for role, need in _guess(plan, job).items():
                calls[role] += need.calls
                sent[role] += round(need.calls * need.input_tokens)
                written[role] += round(need.calls * need.output_tokens)
    return {role: _Need(n, sent[role] / n, written[role] / n) for role, n in calls.items() if n}


def _guess(plan: Plan, job: Job) -> dict[str, _Need]:
    """Guess one play's calls, taking a conversation to run to its turn limit."""
    case, needs = job.planned.case, {}
    turns = turn_limit(case) if case.customer else 0
    if judged := [check for check, _ in plan.standard.checks_for(case) if check.uses_judge]:
        card = plan.standard.scorecard
        questions = sum(len(card.card.criteria) if card and c is card else 1 for c in judged)
        given = [case.inputs, case.expected or None, case.output or None, case.transcript, judged]
        answer = turns * _TURN or _ANSWER * bool(plan.reference)
        shown = _INSTRUCTIONS + _tokens(given) + answer + questions * _QUESTION
        needs["judge"] = _Need(1, shown, questions * _VERDICT)
    if case.customer:
        lines = turns - len(fixed_lines(case.customer)) if improvises(case) else 0
        shown = _INSTRUCTIONS + _tokens(case.customer) + turns * _TURN / 2
        needs["customer"] = _Need(turns if job.language else lines, shown, _LINE)
    entries = (plan.file.eval.mocks | case.mocks).values()
    mocks = [m for entry in entries for m in (entry if isinstance(entry, list) else [entry])]
    needs["simulator"] = _Need(sum(bool(m.simulate) for m in mocks), _INSTRUCTIONS, _ANSWER)
    return needs


def _tokens(value: object) -> float:
    return len(dump(value)) / _BYTES_IN_A_TOKEN
