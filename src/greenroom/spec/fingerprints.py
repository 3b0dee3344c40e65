"""Every digest that is persisted, computed from an explicit payload.

Stored runs, reviews and cached verdicts are found again by these values, so a payload's bytes are
part of the storage format. Keys and their order are spelled out here, and do not follow class
names, attribute names or field order. A field that is not listed counts only when it differs from
its default. Changing a value in tests/test_fingerprints.py needs a migration.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b, file_digest, pbkdf2_hmac, sha256
from io import BufferedIOBase
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from msgspec import NODEFAULT, UNSET, Struct
from msgspec.structs import replace

from greenroom.spec.cells import Cell, fold
from greenroom.spec.eval import Case, Eval, Mock, Spec
from greenroom.spec.numbers import Spelled
from greenroom.spec.result import Result, Score
from greenroom.spec.trace import Step, Usage
from greenroom.spec.values import digest, dump, leaves
from greenroom.utils.secret_detection import remove_formatted_keys

if TYPE_CHECKING:
    from greenroom.spec.config import ModelConfig, TargetConfig
    from greenroom.spec.run import Run
    from greenroom.spec.scorecard import Card

# Ends the eval id of a run that scored stored traces. Each of its case ids is a trace's id.
TRACE_RUN_SUFFIX = " (traces)"

# Serialized keys, as in YAML and JSON, in payload order.
Keys = tuple[str, ...]

_MOCK_KEYS = ("returns", "raises", "simulate", "when", "always", "types")
_RESUME_KEYS = ("resume",)
_EXPECTED_CALL_KEYS = ("name", "args", "output")
_CUSTOMER_KEYS = ("says", "persona", "goal", "knows", "script")
_CARD_KEYS = ("name", "description", "pass_mark", "criteria")
_MODEL_KEYS = (
    *("model", "base_url", "api_key_env", "params", "price"),
    *("max_concurrency", "requests_per_minute"),
)
_TARGET_KEYS = (
    *("python", "http", "openai", "command", "prompt"),
    *("with", "version", "reports", "timeout", "max_bytes"),
)

_BASE_CHECK_KEYS = ("name", "threshold")
_VALUE_CHECK_KEYS = (*_BASE_CHECK_KEYS, "field", "from")
_COMPARISON_KEYS = (*_VALUE_CHECK_KEYS, "expected")
_TOOL_CHECK_KEYS = (*_BASE_CHECK_KEYS, "node", "only", "ignore", "exact", "expected")
_CHECK_KEYS: dict[str, Keys] = {
    "attribute": (*_BASE_CHECK_KEYS, "expected", "negate"),
    "contains": (*_COMPARISON_KEYS, "text", "case_sensitive", "negate"),
    "criterion": (*_VALUE_CHECK_KEYS, "text", "prompt", "negate"),
    "exact_match": (*_COMPARISON_KEYS, "case_sensitive", "negate"),
    "grounded": (*_VALUE_CHECK_KEYS, "context", "prompt"),
    "guardrail": (*_BASE_CHECK_KEYS, "expected"),
    "handoff": (*_BASE_CHECK_KEYS, "to", "team", "workflow", "agent"),
    "json_similarity": _COMPARISON_KEYS,
    "language": (*_BASE_CHECK_KEYS, "expected"),
    "match": (
        *_COMPARISON_KEYS,
        *("regex", "schema", "min", "max", "tolerance", "any_order", "negate"),
    ),
    "procedure": (*_BASE_CHECK_KEYS, "expected", "ends", "negate"),
    "python": (*_BASE_CHECK_KEYS, "function"),
    "raises": (*_BASE_CHECK_KEYS, "expected", "message"),
    "rating": _BASE_CHECK_KEYS,
    "scorecard": (*_BASE_CHECK_KEYS, "card", "gate"),
    "semantic_similarity": (*_COMPARISON_KEYS, "prompt"),
    "strict_json_similarity": (*_COMPARISON_KEYS, "prompt"),
    "tool_args": (*_TOOL_CHECK_KEYS, "subset"),
    "tool_count": _TOOL_CHECK_KEYS,
    "tool_order": _TOOL_CHECK_KEYS,
    "tool_output": (*_TOOL_CHECK_KEYS, "unwrap"),
    "trajectory_similarity": (*_BASE_CHECK_KEYS, "behavior", "prompt"),
    "trajectory_simulation": (*_BASE_CHECK_KEYS, "behavior", "prompt"),
}

_CALL_KEYS = ("name", "args", "output", "error", "within", "mocked", "simulated")
# Adding one of these to a trace must not detach its reviews.
_UNDIGESTED_KEYS = {"output_types"}
_STEP_KEYS: dict[str, Keys] = {
    "message": ("role", "content"),
    "tool": _CALL_KEYS,
    "node": _CALL_KEYS,
    "procedure": _CALL_KEYS,
    "attribute": ("name", "value"),
    "handoff": ("team", "workflow", "agent"),
    "guardrail": ("name", "stage", "is_inferred"),
    "approval": ("name", "args", "decision"),
    "exception": ("type_names", "message"),
    "unobserved": ("reason", "kinds", "observed_names"),
    "model": (
        *("model", "input_tokens", "output_tokens", "cost"),
        *("role", "seconds", "list_price", "unanswered"),
    ),
}

# The keys of a nested struct, by the key of the field that holds it.
_NESTED_KEYS: dict[str, Keys] = {
    "card": _CARD_KEYS,
    "command": ("run", "cwd", "env"),
    "criteria": (
        *("name", "question", "ratings", "weight"),
        *("critical", "not_applicable", "scored_by"),
    ),
    "expected": _EXPECTED_CALL_KEYS,
    "fin": ("base_url", "api_key_env", "headers", "webhook", "webhook_secret_env"),
    "http": ("url", "method", "headers", "body", "reply", "tool_calls", "handoff", "cumulative"),
    "model": _MODEL_KEYS,
    "openai": (
        *("base_url", "model", "api_key_env", "headers", "params"),
        *("system", "user", "tools", "handoff", "tool_rounds"),
    ),
    "price": ("input", "output"),
    "prompt": ("text", "system", "model", "schema"),
    "ratings": ("value", "means"),
}


class CheckDefinition(Protocol):
    """A check: a struct whose fields are its options."""

    kind: ClassVar[str]


class JudgeQuestion(Protocol):
    text: str
    material: dict[str, str]
    options: dict[str, str]
    graded: bool
    output: str
    accepted: list[str]
    statement: str


class ModelRequest(Protocol):
    messages: list[dict[str, str]]
    schema: dict[str, Any] | None
    odds: bool
    brief: int | None
    seed: int


class CaseDigests(NamedTuple):
    input_digest: str  # stored as `played`; any recorded answer's digest follows a slash
    expectation_digest: str  # stored as `judged`
    payload_bytes: int


class ReviewKeys(Struct, kw_only=True):
    """Identifies one question about one result.

    `exact` comes from `Result.digests`. A result that was stored without them has only `fallback`
    keys, which take what the row and the run say of the case and the checks as a whole.
    """

    played: str  # the case's input digest, by which candidate results are found
    exact: str = ""
    fallback: list[str]


class _Field(NamedTuple):
    key: str
    attribute: str
    default: object
    empty_type: object  # the default factory: an empty value of this type is the default


# Cases and evals


def compute_case_id(case: Case) -> str:
    """Return an id from the content of `case`, whatever its table's format or column order."""
    customer = None
    if case.customer:
        fields = _build_payload(case.customer, _CUSTOMER_KEYS)
        customer = {key: value for key, value in fields.items() if value}
    output = None if case.output is UNSET else case.output
    content = customer or case.inputs or case.transcript or output or {}
    parts = [
        (fold("/".join(map(str, key_path))), _normalize_cell(leaf))
        for key_path, leaf in leaves(content)
    ]
    parts.sort(key=lambda part: part[0])
    longest = max((leaf for _, leaf in parts if isinstance(leaf, str)), key=len, default="")
    longest = remove_formatted_keys(longest[:200])
    words = re.findall(r"[^\W_]+", longest[:40].lower().replace("'", ""))[:4]
    return "-".join([*words, digest(dump(parts), 4)])


def compute_captured_case_id(trace_id: str) -> str:
    """Return the id of the case that is captured from a trace, the same on every capture."""
    return f"captured-{digest(dump(trace_id), 4)}"


def compute_case_digests(case: Case, *, has_target: bool) -> CaseDigests:
    """Digest what shapes the trace of `case`, and what that trace is checked against."""
    inputs = [case.inputs, _build_mocks_payload(case.mocks) if case.mocks else {}, case.now]
    if case.customer:
        customer = _build_payload(case.customer, _CUSTOMER_KEYS)
        inputs += [customer, case.history, case.data, case.max_turns]
    if case.todo:
        inputs.append(case.todo)
    if case.allowed_tools is not None:
        inputs.append({"allowed_tools": case.allowed_tools})
    if case.approvals is not None:
        inputs.append({"approvals": _build_nested_payload(case.approvals, _RESUME_KEYS)})
    input_json = dump(inputs)
    input_digest = digest(input_json)
    recorded_json = b""
    if not has_target:
        recorded_json = dump([_wrap_optional(case.output), case.transcript])
        input_digest += f"/{digest(recorded_json)}"
    tools = case.tools and _build_nested_payload(case.tools, _EXPECTED_CALL_KEYS)
    checks = case.checks and _build_checks_payload(case.checks)
    expectation_json = dump([_wrap_optional(case.expected), tools, case.behavior, checks])
    payload_bytes = len(input_json) + len(recorded_json) + len(expectation_json)
    return CaseDigests(input_digest, digest(expectation_json), payload_bytes)


def compute_target_digest(display_name: object) -> str:
    """Return `Run.digests.target`."""
    return digest(dump(display_name))


def compute_setup_digest(eval: Eval) -> str:
    """Return `Run.digests.setup`."""
    payload = [eval.node, eval.procedure, eval.fixture, _build_mocks_payload(eval.mocks)]
    if eval.allowed_tools is not None:
        payload.append({"allowed_tools": eval.allowed_tools})
    if eval.approvals is not None:
        payload.append({"approvals": _build_nested_payload(eval.approvals, _RESUME_KEYS)})
    return digest(dump(payload))


def compute_checks_digest(
    checks: Iterable[CheckDefinition], scorecard: CheckDefinition | None
) -> str:
    """Return `Run.digests.checks`."""
    scorecard_payload = None if scorecard is None else _build_check_payload(scorecard)
    return digest(dump([_build_checks_payload(checks), scorecard_payload]))


def compute_scorecard_version(card: "Card") -> str:
    """Return `Score.version`."""
    return digest(dump(_build_payload(card, _CARD_KEYS)), 4)


# Staleness


def compute_file_digest(stream: BufferedIOBase) -> str:
    """Return a value of `Run.files`."""
    return file_digest(stream, "sha256").hexdigest()[:16]


def compute_content_digest(content: bytes) -> str:
    """Return a value of `Run.basis.nearby`, or the version of a file that is being edited."""
    return digest(content, 8)


def compute_eval_digest(document: Mapping[str, Any], eval: Eval) -> str:
    """Return the value of `Run.basis.meanings` for an eval file. Tags do not count."""
    cases = [_remove_tags(case) for case in eval.cases]
    fields = _remove_tags(document) | {"defaults": _remove_tags(eval.defaults), "cases": cases}
    return digest(dump(sorted(fields.items())), 8)


class DataFileHasher:
    """Computes the value of `Run.basis.meanings` for a data file. Tags do not count."""

    def __init__(self) -> None:
        self._hash = blake2b(digest_size=8)

    def add_row(self, row: object) -> None:
        self._hash.update(dump(_remove_tags(row)))

    def get_digest(self) -> str:
        return self._hash.hexdigest()


def compute_scorecard_digest(card: "Card") -> str:
    """Return the value of `Run.basis.meanings` for a scorecard file."""
    return digest(dump(_build_payload(card, _CARD_KEYS)), 8)


def compute_target_settings_digest(
    target: "str | TargetConfig | None", workflows: "Mapping[str, str | TargetConfig] | str | None"
) -> str:
    """Return `Run.basis.agent`."""
    payload = [_build_nested_payload(value, _TARGET_KEYS) for value in (target, workflows)]
    return digest(dump(payload), 8)


def compute_model_settings_digest(models: "list[str | ModelConfig]") -> str:
    """Return `Run.basis.models`."""
    return digest(dump(_build_nested_payload(models, _MODEL_KEYS)), 8)


def compute_job_digests(run: "Run", case_ids: list[str], case_digests: list[str]) -> dict[str, str]:
    """Return the digests that a worker must reproduce, each under a name for error messages."""
    shared = {
        "target": run.digests.target,
        "setup": run.digests.setup,
        "checks": run.digests.checks,
    }
    payloads = {
        "cases": [case_ids, case_digests],
        "checks, mocks or target": shared,
        "models": run.models,
        "target's version": run.target_version,
        "target's settings": run.basis.agent,
    }
    return {name: digest(dump(payload)) for name, payload in payloads.items()}


# Judges


def compute_score_basis(check: CheckDefinition, questions: Iterable[JudgeQuestion]) -> str:
    """Return `Score.basis`: a digest of the check and of all that the judge was shown."""
    question_payloads = [_build_question_payload(question) for question in questions]
    return digest(dump([_build_check_payload(check), question_payloads]), 8)


def compute_hosted_model_identity(
    url: str, request_fields: Mapping[str, Any], headers: Mapping[str, str] | None = None
) -> str:
    return digest(dump([url, request_fields, headers] if headers else [url, request_fields]))


def compute_local_model_identity(
    source: str, file_stat: list[int], params: Mapping[str, Any]
) -> str:
    return digest(dump([source, file_stat, params]))


def compute_rate_limit_key(url: str, model_name: str) -> str:
    return digest(dump([url, model_name]))


def compute_hosted_verdict_key(model_identity: str, request: ModelRequest, repeat: int) -> str:
    """Return the verdict cache key for one request to a hosted judge."""
    payload = {
        "messages": request.messages,
        "schema": request.schema,
        "odds": request.odds,
        "brief": request.brief,
        "seed": request.seed,
    }
    return digest(dump([model_identity, [payload, repeat]]), 20)


def compute_local_verdict_key(
    model_identity: str, method_version: str, question: JudgeQuestion
) -> str:
    """Return the verdict cache key for one question to the embedded judge."""
    return digest(dump([model_identity, [method_version, _build_question_payload(question)]]), 20)


# Reviews


def compute_trace_digest(result: Result) -> str:
    """Return `Result.digests.trace`. Model usage and timings do not count."""
    steps = _build_visible_steps_payload(result)
    return digest(dump([result.inputs, result.output, steps, _wrap_optional(result.state)]))


def compute_expectations_digest(case: Case) -> str:
    """Return `Result.digests.expectations`."""
    tools = case.tools and _build_nested_payload(case.tools, _EXPECTED_CALL_KEYS)
    return digest(dump([_wrap_optional(case.expected), tools, case.behavior]), 8)


def compute_check_digest(check: CheckDefinition, other_inputs: list[Any]) -> str:
    """Return an item of `Result.digests.checks`. `other_inputs` is what else decides its score."""
    return digest(dump([check.kind, _build_check_payload(check), other_inputs]), 8)


def compute_review_keys(
    run: "Run", result: Result, input_digest: str, expectation_digest: str
) -> list[ReviewKeys]:
    """Return the keys of each of `result.list_reviewable()`, from the row that stores `result`."""
    situation: list[object] = [input_digest, result.language or None, run.node, run.procedure]
    if run.eval.endswith(TRACE_RUN_SUFFIX):
        # The id stands for the data and the state, which such a result need not hold.
        situation.append(result.case)
        result = replace(result, state=UNSET)
    digests = result.digests
    trace_digests = [compute_trace_digest(result)]
    if digests and digests.trace not in trace_digests:
        trace_digests.insert(0, digests.trace)  # some of the stored trace is redacted

    def build_keys(exact_question: object, fallback_question: object) -> ReviewKeys:
        exact = ""
        if digests and digests.expectations:
            exact = digest(dump([situation, digests.trace, digests.expectations, exact_question]))
        fallback = [
            digest(dump([situation, trace_digest, expectation_digest, fallback_question]))
            for trace_digest in trace_digests
        ]
        return ReviewKeys(played=input_digest, exact=exact, fallback=fallback)

    keys = []
    for index, score in enumerate(result.scores):
        if score.check != "scorecard":
            check_digest = digests.checks[index : index + 1] if digests else []
            question = ["check", check_digest, _build_code_verdict_payload(score)]
            keys.append(build_keys(question, _build_fallback_question(run, score, index)))
    has_marks = bool(result.scorecard and result.scorecard.marks)
    for criterion in run.scorecard.criteria if run.scorecard and has_marks else ():
        meanings = [getattr(rating, "means", "") for rating in criterion.ratings.values()]
        question = ["criterion", criterion.question, criterion.answers, meanings]
        question.append(criterion.not_applicable)
        keys.append(build_keys(question, question))
    return keys


def compute_revision_1_review_keys(run: "Run", result: Result) -> list[tuple[str, str]]:
    """Return the trace and question digests under which history revision 0001 stored reviews."""
    questions = []
    for score in result.scores:
        if score.check != "scorecard":
            fields = [score.check, score.label, score.reason, score.passed, result.expected or None]
            questions.append(score.basis or digest(dump(fields), 8))
    if run.scorecard and result.scorecard and result.scorecard.marks:
        questions += [digest(dump([c.question, c.answers]), 8) for c in run.scorecard.criteria]
    trace = digest(dump([result.inputs, result.output, _build_visible_steps_payload(result)]))
    return [(trace, question) for question in questions]


def _build_code_verdict_payload(score: Score) -> list[object]:
    """Return the verdict if code gave it. It differs only if something unrecorded does."""
    return [] if score.basis else [score.passed, score.value, bool(score.error)]


def _build_fallback_question(run: "Run", score: Score, index: int) -> list[object]:
    if score.basis:
        return ["judge", score.basis]
    if score.choices:
        return ["rating", score.label, score.choices]
    # `match` may bound the latency or the cost, and then only its reason has the measured value.
    measurement = score.reason if score.check == "match" else ""
    verdict = _build_code_verdict_payload(score)
    return ["code", run.digests.checks, index, score.check, verdict, measurement]


# Traces, secrets and notifications


def compute_conversation_id(task_labels: list[str], steps: Sequence[Step]) -> str:
    """Return the id of an imported conversation that has none of its own."""
    return digest(dump([task_labels, _build_steps_payload(steps)]), 8)


def compute_conversation_id_suffix(opening_steps: Sequence[Step]) -> str:
    """Return the suffix that tells apart imported conversations that have the same own id."""
    return digest(dump(_build_steps_payload(opening_steps)), 3)


def compute_token_digest(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


def compute_secret_fingerprint(secret: str, iterations: int) -> str:
    """Return a value of `redactions`. More `iterations` make `secret` slower to guess."""
    data = secret.encode(errors="backslashreplace")
    return pbkdf2_hmac("sha256", data, b"greenroom redaction", iterations, 5).hex()


def compute_routine_error_key(message: str) -> str:
    """Return the key under which a routine's error is reported once."""
    return digest(message.encode(), 4)


def compute_channel_name_suffix(url: str) -> str:
    return digest(url.encode(), 2)


# Payloads


def _build_payload(struct: Any, keys: Keys) -> dict[str, Any]:
    """Return the fields of `struct` that are set: those in `keys`, then any others by key."""
    payload = {}
    for key, attribute, default, empty_type in _list_fields(struct.__class__, keys):
        value = getattr(struct, attribute)
        if value is default or value is UNSET or (type(value) is empty_type and not value):
            continue
        if key in _NESTED_KEYS:
            value = _build_nested_payload(value, _NESTED_KEYS[key])
        payload[key] = value
    return payload


@cache
def _list_fields(struct_type: type[Struct], keys: Keys) -> list[_Field]:
    # msgspec.structs.fields() would also evaluate every annotation, which slows start-up.
    attributes = struct_type.__struct_fields__
    defaults = dict(zip(attributes[::-1], struct_type.__struct_defaults__[::-1], strict=False))
    fields = {}
    for key, attribute in zip(struct_type.__struct_encode_fields__, attributes, strict=True):
        default = defaults.get(attribute, NODEFAULT)
        fields[key] = _Field(key, attribute, default, getattr(default, "factory", None))
    return [
        fields[key]
        for key in (*keys, *sorted(fields.keys() - keys - _UNDIGESTED_KEYS))
        if key in fields
    ]


def _build_nested_payload(value: Any, keys: Keys) -> Any:
    """Convert `value` if it is a struct, or else the structs that are its direct items."""
    if isinstance(value, Spec):
        return _build_payload(value, keys)
    if type(value) is list:
        return [_build_payload(item, keys) if isinstance(item, Spec) else item for item in value]
    if type(value) is dict:
        return {
            name: _build_payload(item, keys) if isinstance(item, Spec) else item
            for name, item in value.items()
        }
    return value


def _build_mocks_payload(mocks: Mapping[str, Mock | list[Mock]]) -> dict[str, Any]:
    return {name: _build_nested_payload(entry, _MOCK_KEYS) for name, entry in mocks.items()}


def _build_check_payload(check: CheckDefinition) -> dict[str, Any]:
    return _build_payload(check, _CHECK_KEYS.get(check.kind, _BASE_CHECK_KEYS))


def _build_checks_payload(checks: Iterable[CheckDefinition]) -> list[Any]:
    return [(check.kind, _build_check_payload(check)) for check in checks]


def _build_steps_payload(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [
        {"kind": step.kind} | _build_payload(step, _STEP_KEYS.get(step.kind, ())) for step in steps
    ]


def _build_visible_steps_payload(result: Result) -> list[dict[str, Any]]:
    if not result.trace:
        return []
    return _build_steps_payload(step for step in result.trace if not isinstance(step, Usage))


def _build_question_payload(question: JudgeQuestion) -> dict[str, Any]:
    return {
        "text": question.text,
        "material": question.material,
        "options": question.options,
        "graded": question.graded,
        "output": question.output,
        "accepted": question.accepted,
        "statement": question.statement,
    }


def _wrap_optional(value: object) -> list[object]:
    return [] if value is UNSET else [value]


def _remove_tags(fields: Any) -> Any:
    if not isinstance(fields, dict) or "tags" not in fields:
        return fields
    return {key: value for key, value in fields.items() if key != "tags"}


def _normalize_cell(leaf: Any) -> Any:
    if not isinstance(leaf, Cell):
        return float(leaf) if isinstance(leaf, Spelled) else leaf
    if leaf.decimal_mark == "," and "," in leaf and leaf.number() is not None:
        return leaf.replace(".", "").replace(",", ".")
    return leaf.replace("\r\n", "\n")
