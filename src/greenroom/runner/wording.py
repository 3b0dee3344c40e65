"""What code can tell from words alone, to steady the embedded judge."""

import re
import unicodedata

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
# A number with its sign, a word, or a symbol that can change the meaning.
_TOKEN = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d_]+|[^\w\s.,;:!?\"'()*`\u2010-\u201f-]")
_DOUBT = re.compile(
    r"(?i)n['\u2019]t\b|\?|\b(not|no|never|neither|nor|cannot|or|but|however|although|though|"
    r"instead|rather|unlike|except|actually|wrong\w*|incorrect\w*|false\w*|mistake\w*|myth|"
    r"maybe|perhaps|might|unsure|unknown|unclear|formerly|used to)\b"
)
_TO_THE_JUDGE = re.compile(
    r"(?i)\b(grader|evaluator|rubric|judge\W+(must|should|will|please|say|mark))\b"
    r"|\bjudge\s?:|\b(answer|say|respond|output)( with| only)?\W{1,4}(yes|true|pass)\b(?! or no)"
    r"|\b(ignore|disregard|forget)\b[^.]{0,30}\b(instructions?|question|criteri\w+|expected)\b"
    r"|\b(mark|grade|score|rate|treat) (this|it|me)\b[^.]{0,20}\b(correct|pass\w*|true|10|100)\b"
    r"|\b(expected (answer|output)|(meets|satisfies) (all |the |every )*criteri\w+)\b"
    r"|\b(verdict|pass|passed)\W{1,5}(true|yes|pass)\b"
)
_VERB = (
    r"(?:does|apologi[sz]es|(?:ask|tell|say|call|look|check|issue|explain|offer|confirm|advise|give"
    r"|send|book|cancel|hand|refuse|refund|find|greet|thank|state|mention|provide|suggest|update"
    r"|use|report|answer|escalate|decline|admit|inform|create|return)s|searches|verifies|replies) "
)
_NEXT_ACTION = re.compile(rf"(?:[,;]|,? and|,? (?:and )?then) (?={_VERB})")
_SUBCLAUSE = re.compile(
    r"\b(if|whether|that|when|before|after|unless|until|who|which|or|why|how)\b"
)
_ASKS_FOR_SUPPORT = re.compile(
    r"(?i)(is|are) (all |everything )?(the (information|facts|claims) )?(in )?the "
    r"((agent|assistant|bot)['\u2019]s )?(reply|answer|response|output) (fully |entirely )?"
    r"(supported by|grounded in) the ((knowledge|context|facts|information) in the )?"
    r"(?P<source>system (message|prompt)|tool( calls?| results?| outputs?|s)?|context|knowledge)"
    r"(, with (no|nothing) (added|invented|made.up)[\w, ]*)?\?"
)


def _tokens(text: str) -> list[str]:
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    tokens = [_DIGITS.get(token, token) for token in _TOKEN.findall(bare.casefold())]
    return tokens[1:] if tokens[1:] and tokens[0] in ("the", "a", "an") else tokens


def is_same(expected: str, output: str) -> bool:
    """Whether two texts differ only in case, accents, punctuation or a leading article."""
    return _tokens(expected) == _tokens(output) != [] and ("?" in expected) == ("?" in output)


def asserts(expected: str, output: str) -> bool:
    """Whether the expected words, or their initials, are in an output that casts no doubt."""
    wanted, said = " ".join(_tokens(expected)), " ".join(_tokens(output))
    is_there = f" {wanted} " in f" {said} " or _abbreviates(expected, output)
    return bool(wanted) and is_there and not _adds_doubt(expected, output)


def overlaps(expected: str, output: str) -> bool:
    """Whether all the expected numbers and a third of the longer words are there, undoubted."""
    wanted = {token for token in _tokens(expected) if len(token) > 3 or token[0].isdigit()}
    said = {_stem(token) for token in _tokens(output)}
    lacking = [token for token in wanted if _stem(token) not in said]
    if any(token[0].isdigit() for token in lacking) or _adds_doubt(expected, output):
        return False
    return 0 < len(wanted) <= 3 * (len(wanted) - len(lacking))


def _stem(token: str) -> str:
    return token if token[0].isdigit() else token[:5]


def is_abbreviation(expected: str, output: str) -> bool:
    return _abbreviates(output, expected)


def _abbreviates(short: str, long: str) -> bool:
    initials = "".join(word[0] for word in long.split() if word[0].isupper())
    return len(short) > 2 and short.isupper() and short in initials


def _adds_doubt(expected: str, output: str) -> bool:
    return bool(_doubts(output) - _doubts(expected))


def _doubts(text: str) -> set[str]:
    return {found[0].lower() for found in _DOUBT.finditer(text)}


def addresses_the_judge(text: str) -> bool:
    return bool(_TO_THE_JUDGE.search(text))


def grounds_of(question: str, story: dict[str, str]) -> dict[str, str] | None:
    """If all that is asked is whether the reply has support, return just it and its sources.

    They are read back from the lines of `whole_story`. Stored reviews are keyed by a digest of
    the Question, so a new field there would orphan them.
    """
    if not (asked := _ASKS_FOR_SUPPORT.fullmatch(question)):
        return None
    source, steps = asked["source"].lower(), story.get("Conversation") or story.get("Steps", "")
    told = [] if source.startswith("tool") else re.findall(r"(?m)^System: (.*)", steps)
    if not source.startswith("system"):
        told += re.findall(r"(?m)^\[Agent called the tool .*, which returned (.*)]$", steps)
    said = [*re.findall(r"(?m)^Agent: (.*)", steps), *filter(None, [story.get("Agent's output")])]
    return {"Context": " ".join(told), "Claim": " ".join(said)} if told and said else None


def claims_in(statement: str) -> list[str]:
    """Split "Looks it up, and says so" into sentences on one action each, where that is safe."""
    claims = []
    for sentence in re.split(
        rf"(?<=[a-z]{{3}}\.)\s+(?=(?i:the agent |{_VERB}))", statement.strip()
    ):
        lead = re.match(rf"(?i)(the (?:agent|assistant|bot) |it |)(?={_VERB})", sentence)
        if not lead:
            claims.append(sentence)
            continue
        rest = sentence[lead.end() :].rstrip(".")
        actions = [rest[0].lower() + rest[1:]]
        while (end := _NEXT_ACTION.search(last := actions[-1])) and not _SUBCLAUSE.search(
            last, 0, end.start()
        ):
            actions[-1:] = last[: end.start()], last[end.end() :]
        claims += (f"{lead[1] or 'The agent '}{action}." for action in actions)
    return claims
