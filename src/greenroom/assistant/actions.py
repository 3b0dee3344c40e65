"""What can be asked for. An action is an operation, its everyday meaning, and its blanks."""

import re
from collections.abc import Callable
from typing import NamedTuple

from greenroom.assistant.blanks import PHRASE, Blanks
from greenroom.models.base import Json


class Action(NamedTuple):
    operation: str
    meaning: str
    cue: str  # a pattern for the words without which the embedded model is not offered it
    fill: Callable[[Blanks], Json] = lambda _: {}


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.casefold())[:4])


def _draft(blanks: Blanks) -> Json:
    about = blanks.ask(answer=("what the new cases are about, in a few words", PHRASE))["answer"]
    blanks.subject = []
    blanks.subject = blanks.evals()[:1] or [_slug(about)]
    count = blanks.number(r"(?! ?(days?|weeks?|months?|hours?)\b)") or 10
    return {"material": {"about": about}, "eval": blanks.subject[0], "count": count}


def _template(blanks: Blanks) -> Json:
    blanks.subject = [blanks.template()]
    return {"name": blanks.subject[0]}


def _options(blanks: Blanks) -> Json:
    given = {
        "tags": blanks.tags(),
        "repeat": blanks.number(" ?(times|x|repeats|repetitions)"),
        "languages": blanks.languages(),
    }
    return {key: value for key, value in given.items() if value}


def _routine(blanks: Blanks) -> Json:
    (cron, often), evals, options = blanks.schedule(), blanks.evals(), _options(blanks)
    routine = {"cron": cron, "evals": evals, "release": blanks.release} | options
    name = _slug(f"{' '.join(evals[:1] or options.get('tags') or ['all'])} {often}")
    return {"name": name, "routine": {key: value for key, value in routine.items() if value}}


def _compare(blanks: Blanks) -> Json:
    if len(ids := blanks.run_ids()) == 2:
        return {"a": ids[0], "b": ids[1]}
    eval = next(iter(blanks.evals()), None)
    if blanks.release:
        return {"a": "main", "b": blanks.release, "eval": eval}
    return {"a": f"previous:{eval or ''}", "b": f"last:{eval or ''}"}


def _release(blanks: Blanks) -> Json:
    return {"name": blanks.release or blanks.choose("release", blanks.releases)}


def _new_release(blanks: Blanks) -> Json:
    blanks.release = "-".join(blanks.text("the name of the new release").split())
    return {"name": blanks.release}


def _copy(blanks: Blanks) -> Json:
    return {"eval": blanks.eval(), "to": "-".join(blanks.text("the new name").split())}


def _tag(blanks: Blanks) -> Json:
    eval, tag = blanks.eval(), blanks.text("the tag to add, without the eval's name")
    return {"eval": eval, "tags": list(dict.fromkeys([*blanks.tags_of(eval), tag]))}


def _any_eval(blanks: Blanks) -> Json:
    return {"eval": next(iter(blanks.evals()), None)}


def _of_run(key: str) -> Callable[[Blanks], Json]:
    return lambda blanks: {key: blanks.run()}


def _both(one: str, other: str) -> str:
    return rf"(?=.*\b({one}))(?=.*\b({other}))"


_ENDS = r"remov|delet|rid\b|drop|bin\b|trash|scrap|ditch|throw|nuke|eras|no longer|any ?more"
_OFTEN = (
    r"(every|each) (\w+ )?(\w*day|night|morning|evening|week|month|hour)|daily|weekly|hourly"
    r"|nightly|monthly|\w+days\b|schedul|routine|cron|automatic|recur"
)
_RELEASE = "release|branch"
_CASES = r"cases?\b|tests?\b|sim(ulation)?s?\b|scenario|example|conversation|question|coverage"
_ASKS = r"what|which|list|show|see\b|any\b|how many|when|tell"

ACTIONS = {
    "run": Action(
        "start_run",
        "run evals now",
        r"(?<!last )(?<!latest )(?<!the )(re-?)?run\b|test\b|try\b|kick|start|launch|fire|play|go\b"
        r"|execut|see if|again|spin|check\b",
        lambda b: {"evals": b.evals(), "options": _options(b)},
    ),
    "schedule": Action("save_routine", "set evals to run regularly from now on", _OFTEN, _routine),
    "write_cases": Action(
        "draft_cases",
        "write new test cases",
        r"write|draft\b|generat|come up|think up|invent|"
        + _both(r"add|more|new\b|creat|make|need|give|extra|some|want", _CASES),
        _draft,
    ),
    "add_template": Action(
        "add_template", "add a ready-made template", "templ|ready.?made|built.?in|stock", _template
    ),
    "explain_failures": Action(
        "explain_run",
        "explain why cases failed",
        r"why|explain|wrong|fail|brok|break|reason|cause|red\b|happen|going on|tank|dig",
        _of_run("run"),
    ),
    "show_result": Action(
        "get_run",
        "tell the score of the last run",
        r"how('?d| did| is|'s| was| are| were)|result|score\b|did .*pass|pass rate|outcome|how many"
        r" .*(pass|fail)|passing|green|(done|finished)( yet)?\?",
        _of_run("name"),
    ),
    "compare": Action(
        "compare",
        "compare two runs, or a release with main",
        r"compar|vs\b|versus|better|worse|diff|against main|than\b|between|regress(ed|ions)?\b(?!"
        r" (tag|test|suite))|changed|improv|beat|side by|stack",
        _compare,
    ),
    "show_trend": Action(
        "trends",
        "show how the pass rate has moved over time",
        "trend|over time|histor|lately|weeks|months|over the|chart|graph|been getting",
        _any_eval,
    ),
    "list_evals": Action(
        "eval_overview",
        "list the evals that exist",
        _both(_ASKS, r"evals\b|suites|sets\b|we test|we have|we got") + "|overview",
    ),
    "list_cases": Action(
        "list_cases",
        "list the cases inside one eval",
        _both(_ASKS, rf"{_CASES}|(is|'s) in\b|inside|cover|contain"),
        lambda b: {"eval": b.eval()},
    ),
    "list_runs": Action(
        "list_runs",
        "list recent runs",
        r"(recent|latest|past|all|list|show)( the| me| my| our| last| few)* runs|ran\b|been run"
        r"|run history|what runs",
        lambda b: _any_eval(b) | {"limit": 10},
    ),
    "lint": Action(
        "lint",
        "find weak spots in the evals themselves",
        r"lint|weak|gaps?\b|duplicates|flimsy|vague|badly|poorly|any good|audit|sanity|too easy",
        lambda b: {"evals": b.evals()},
    ),
    "stop_run": Action(
        "stop_run",
        "stop a run that is going on",
        r"(stop|cancel|abort|kill|halt)\b",
        _of_run("name"),
    ),
    "resume_run": Action(
        "resume_run",
        "continue an unfinished run",
        r"resum|continu|pick .*up|finish\b|carry on|left off",
        _of_run("run"),
    ),
    "rescore_run": Action(
        "rescore_run",
        "grade an old run again, without running it",
        r"re-?(scor|grad|judg|mark|check|evaluat)|(scor|grad|judg|mark)e?\b.*again",
        _of_run("run"),
    ),
    "list_schedules": Action(
        "list_routines",
        "list the routines that are scheduled",
        _both(_ASKS, "schedul|routine|cron|automatic|recur|timer"),
    ),
    "remove_schedule": Action(
        "remove_routine",
        "remove a scheduled routine",
        _both(_OFTEN, rf"{_ENDS}|stop|cancel|kill|off\b|disabl") + "|unschedul",
        lambda b: {"name": b.routine()},
    ),
    "new_release": Action(
        "create_release",
        "create a new release",
        _both(r"new\b(?!-)|creat|start|make|open|cut\b|set up|called|named", _RELEASE),
        _new_release,
    ),
    "list_releases": Action("list_releases", "list the releases", "releases|branches|drafts"),
    "release_status": Action(
        "release_status",
        "tell how a release stands, and whether it is ready",
        _both(r"status|ready|stand|where|safe|state|how|good to|block|ok", _RELEASE),
        _release,
    ),
    "merge_release": Action(
        "merge_release",
        "merge a release into main",
        r"merg|publish|ship\b|(go|put|make|take).* live|promot|land\b|roll.*out|push|deploy",
        _release,
    ),
    "tag_eval": Action("tag_eval", "give an eval a tag", r"tag\b|label|mark\b", _tag),
    "rename_eval": Action("rename_eval", "rename an eval", r"rename|name\b|call(ed)?\b", _copy),
    "copy_eval": Action("duplicate_eval", "copy an eval", r"cop[yi]|dup(licat)?e\b|clone", _copy),
    "delete_eval": Action("delete_eval", "delete an eval", _ENDS, lambda b: {"eval": b.eval()}),
    "show_quota": Action(
        "get_quota",
        "tell how many simulations are left this month",
        r"quota|allowance|usage|limit|" + _both("how m", "left|remain|used|month"),
    ),
}
_USUAL = ("run", "write_cases", "explain_failures", "show_result", "list_evals")


def candidates(request: str) -> list[str]:
    """Return the actions that a request's words point to. A small model errs among all of them."""
    cued = (n for n, a in ACTIONS.items() if re.search(rf"(?is)\b(?:{a.cue})", request))
    # It leans to the first, and the words for running are the least telling.
    return sorted(cued, key=lambda name: name == "run") or list(_USUAL)
