"""The mistakes of a simulated customer that code can find."""

import re
from typing import Any

from greenroom.spec.languages import is_in, language_name
from greenroom.spec.values import as_text


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


# And not "an AI researcher" or "a bot developer".
_A_MACHINE = (
    r"an? (ai|bot)( (language model|model|assistant|agent))?\b"
    r"(?![ -]+(?!(i|and|but|so|that|who|here|\w+ed|without)\b)\w)"
)
_AGENT_SPEAKS = _any_of(
    r"^\W*(agent|assistant|support)\s*:",
    r"\b(how|what) (else )?(can|may) (i|we) (help|assist|do for)( you\b| today|\?)",
    r"\banything else (that )?(i|we) can (help|assist|do for)\b",
    r"\bthanks?( you)? for (contacting|reaching out to) (us|our|support)\b",
    r"\b(happy|glad|here) to (help|assist) you\b|\bi('m| am) here to help\b",
    rf"\bi('m| am) {_A_MACHINE}",
    r"\bplease contact (our )?customer (support|service)\b|\bso (that )?i can escalate\b",
    r"\bsorry to hear (about|that) your\b",
    r"\b(provide|give|tell|send|share|confirm|have) ((me|us|with) )*your (order|account|booking)\b",
    r"\b(i|we)( have|'ve| will|'ll)? (process|issu|refund|cancell?)(ed|e)? your (refund|order)\b",
    r"^your (refund|order) (has been|will be) (processed|issued|refunded)\b",
    r"\bcomment puis-je vous aider|\bwie kann ich (ihnen|dir) helfen",
    r"\b(cómo|qué) (le |te )?puedo ayudar|\bcomo posso (te )?ajud|\bcome posso aiutar",
)
_BACKSTAGE = _any_of(
    r"</?(think|thinking|reasoning)>|\bgoal_met\b|\bgave_up\b",
    r"^\W*(thoughts?|reasoning|persona|goal|customer|who you are|what you want|your facts)\s*:",
    rf"\bas {_A_MACHINE}(?!\W+you)|\bmy (persona|instructions (say|are))\b",
    r"\b(i am|i'm|you are) (role-?)?playing (a|the) (customer|role)\b",
    r"\bi (should|must|need to) (respond|reply|act) as\b",
)
_IDENTIFIER = _any_of(
    r"(?a:[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w)",
    r"\[[^\]]{0,30}(number|name|id|address|email|date)[^\]]{0,30}\]|\bX{4,}\b",
    # A long run of digits that is not a sum of money.
    r"(?a:(?<![$€£¥\w.,])([a-z]{1,5}-?\d{3,}|\d{5,})[\w-]*+(?![.,]\d| ?[$€£¥]))",
    r"(?a:(#|\b(order|number|id|reference|ticket|booking|account|code)[ :#]+((is|was)[ :#]+)?)"
    r"(?P<id>[a-z]+-?\d[\w-]*|\d{3,}[\w-]*))",
)
_DENIES = _any_of(
    r"\b(don't|do not|can't|cannot) (have|know|remember|recall|find)\b|\b(lost|forgot|not sure)\b"
)


def asked_for(facts: Any, agent_said: str) -> dict[str, str]:
    """Return the named facts that a question of the agent names."""
    questions = _bare(" ".join(re.findall(r"[^.!?]+\?", agent_said)))
    named = facts.items() if isinstance(facts, dict) else ()
    return {k: as_text(v) for k, v in named if len(_bare(k)) > 3 and _bare(k) in questions}


def find_slip(
    message: str,
    agent_said: str,
    secret: list[str],
    known: str,
    asked: dict[str, str],
    language: str | None,
) -> str | None:
    """Say what is wrong with a customer's message, if anything is.

    `secret` holds sentences that must stay backstage, `known` all that the customer was told,
    and `asked` the facts that the agent has just asked for.
    """
    text = message.replace("\u2019", "'")
    if not any(character.isalnum() or character == "?" for character in text):
        return "it is empty"
    if _BACKSTAGE.search(text) or any(sentence in message for sentence in secret):
        return "it gives away instructions or reasoning"
    is_echo = len(text) > 40 and _bare(text) == _bare(agent_said)
    if is_echo or speaks_as_agent(text):
        return "it speaks as the agent"
    for found in _IDENTIFIER.finditer(text):
        if _bare(identifier := found["id"] or found[0]) not in _bare(known):
            return f"it makes up '{identifier}'"
    if language and is_in(text, language) is False:
        return f"it is not in {language_name(language)}"
    # A customer who claims not to know their own fact would fail a sound agent.
    is_told = any(_bare(value) in _bare(text) for value in asked.values())
    if asked and not is_told and _DENIES.search(text):
        return f"it denies knowing the {next(iter(asked))}"
    return None


def speaks_as_agent(text: str) -> bool:
    return bool(_AGENT_SPEAKS.search(text))


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
