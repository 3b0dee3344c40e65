"""What greenroom.yaml says."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field

from greenroom.spec.eval import Spec, doc
from greenroom.spec.team import Channels, Quota, Routine
from greenroom.utils.command_lines import split_command

MAX_BYTES = 10_000_000
_FIN_URLS = {
    "us": "https://api.intercom.io",
    "eu": "https://api.eu.intercom.io",
    "au": "https://api.au.intercom.io",
}

Kind = Literal["tool", "node", "procedure", "attribute", "handoff", "model", "guardrail"]
Headers = Annotated[dict[str, str], doc("Sent with each request.")]
KeyCommand = Annotated[
    str | list[str] | None,
    doc("A program that prints a bearer token, in place of a key. It is run again to refresh it."),
]
Rate = Annotated[float, Meta(ge=0, le=1e9)]


class Price(Spec, kw_only=True):
    """What a model costs, in US dollars."""

    input: Annotated[Rate, doc("For a million tokens sent.")]
    output: Annotated[Rate, doc("For a million tokens written.")]
    cached_input: Annotated[
        Rate | None, doc("For a million tokens read from a prompt cache, if not `input`.")
    ] = None
    cache_write: Annotated[
        Rate | None, doc("For a million tokens written to a prompt cache, if not `input`.")
    ] = None


class ModelConfig(Spec, kw_only=True):
    """A model with settings."""

    model: Annotated[
        str,
        doc(
            "`local`, `local:REPO-or-FILE`, `openai:NAME`, `openai-responses:NAME`, "
            "`anthropic:NAME`."
        ),
    ]
    base_url: Annotated[str | None, doc("The server, in place of the environment's.")] = None
    api_key_env: Annotated[str | None, doc("The variable that holds the key.")] = None
    api_key_command: KeyCommand = None
    headers: Headers = {}
    params: Annotated[dict[str, Any], doc("Sent with each request: `temperature` and so on.")] = {}
    price: Annotated[Price | None, doc("Its price, in place of the list price.")] = None
    max_concurrency: Annotated[
        Annotated[int, Meta(ge=1)] | None, doc("Requests in flight, over all workers.")
    ] = None
    requests_per_minute: Annotated[
        Annotated[float, Meta(gt=0)] | None, doc("Requests a minute, over all workers.")
    ] = None

    def __post_init__(self) -> None:
        self.api_key_command = _split_key_command(self.api_key_command, self.api_key_env)


def _split_key_command(command: str | list[str] | None, variable: str | None) -> list[str] | None:
    if command is None:
        return None
    if variable:
        raise ValueError("'api_key_env' and 'api_key_command' exclude each other. Remove one")
    return list(CommandConfig(run=command).run)


class HttpConfig(Spec, kw_only=True):
    """An agent behind HTTP. `http: URL` is short for this."""

    url: Annotated[str, doc("Its path and query may hold `{{placeholders}}`.")]
    method: Annotated[str, doc("The HTTP method.")] = "POST"
    headers: Headers = {}
    body: Annotated[Any, doc("A JSON template, sent in place of the protocol's request.")] = None
    reply: Annotated[str | None, doc("The path to the output.")] = None
    tool_calls: Annotated[str | None, doc("The path to the list of tool calls.")] = None
    handoff: Annotated[str | None, doc("The path to true, false or a team's name.")] = None
    cumulative: Annotated[bool, doc("In a stream, the last piece is the whole output.")] = False


class OpenAIConfig(Spec, kw_only=True):
    """An OpenAI-compatible endpoint. `openai: URL` and `openai: MODEL` are short for this."""

    base_url: Annotated[str | None, doc("The server, in place of the environment's.")] = None
    model: Annotated[str, doc("The model's name at that server.")] = ""
    api_key_env: Annotated[str | None, doc("The variable that holds the key.")] = None
    api_key_command: KeyCommand = None
    headers: Headers = {}
    params: Annotated[dict[str, Any], doc("Sent with each request: `stream` and so on.")] = {}
    system: Annotated[str, doc("A template for the system message.")] = ""
    user: Annotated[str, doc("A template for the user's message.")] = ""
    tools: Annotated[list[dict[str, Any]], doc("The tools on offer, in OpenAI's form.")] = []
    handoff: Annotated[str | None, doc("The tool whose call is a handoff.")] = None
    tool_rounds: Annotated[
        Annotated[int, Meta(ge=0)], doc("How often calls are answered for one message.")
    ] = 10
    api: Annotated[
        Literal["chat", "responses"] | None,
        doc("Chat Completions or the Responses API. Unset, the first unless it refuses the tools."),
    ] = None
    retry: Annotated[
        bool | None, doc("Whether to repeat a request after a transient error, as for a model.")
    ] = None

    def __post_init__(self) -> None:
        self.api_key_command = _split_key_command(self.api_key_command, self.api_key_env)


class FinConfig(Spec, kw_only=True):
    """Intercom's Fin, over its Agent API. `fin: URL`, and `fin: us`, `eu` or `au`, are short."""

    base_url: Annotated[str, doc("The API server of the workspace's region.")] = _FIN_URLS["us"]
    api_key_env: Annotated[str, doc("The variable that holds the access token.")] = (
        "INTERCOM_ACCESS_TOKEN"
    )
    headers: Headers = {}
    webhook: Annotated[
        str | None, doc("`HOST:PORT` at which to receive events, unless they come by SSE.")
    ] = None
    webhook_secret_env: Annotated[str, doc("The variable that holds the webhook's secret.")] = (
        "INTERCOM_WEBHOOK_SECRET"
    )


class CommandConfig(Spec, kw_only=True):
    """A program that reads and writes JSON. `command: node agent.js` is short for this."""

    run: Annotated[str | list[str], doc("The program and its arguments. No shell reads them.")]
    cwd: Annotated[str, doc("Where it runs, relative to the project.")] = "."
    env: Annotated[dict[str, str], doc("Added to its environment.")] = {}

    def __post_init__(self) -> None:
        # Split now, so that a variable's value stays one argument whatever it holds.
        self.run = split_command(self.run) if isinstance(self.run, str) else self.run
        if not self.run:
            raise ValueError("the command is empty. Name a program")


class PromptConfig(Spec, kw_only=True):
    """A prompt on a model. `prompt: TEXT` is short for this."""

    text: Annotated[str, doc("The user's message if it quotes the case, else the system's.")]
    system: Annotated[str, doc("A template for the system message.")] = ""
    model: Annotated[str | ModelConfig, doc("The model that answers.")] = "local"
    schema: Annotated[dict[str, Any] | None, doc("Makes the output JSON of this shape.")] = None


class TargetConfig(Spec, kw_only=True):
    """A target with a name. It has `python`, `http`, `openai`, `command`, `prompt` or `fin`."""

    python: Annotated[Any, doc("`module:attribute`.")] = None
    http: Annotated[str | HttpConfig | None, doc("An agent behind HTTP.")] = None
    openai: Annotated[str | OpenAIConfig | None, doc("An OpenAI-compatible endpoint.")] = None
    command: Annotated[str | list[str] | CommandConfig | None, doc("A program.")] = None
    prompt: Annotated[str | PromptConfig | None, doc("A prompt on a model.")] = None
    fin: Annotated[str | FinConfig | None, doc("Intercom's Fin.")] = None
    options: Annotated[
        dict[str, Any], doc("Keyword arguments for every call, or else the request's `options`.")
    ] = field(name="with", default={})
    version: Annotated[str | None, doc("Recorded with each run.")] = None
    reports: Annotated[
        list[Kind] | dict[Kind, list[str] | None],
        doc("The kinds of step that a remote agent reports in full, perhaps with their names."),
    ] = []
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None, doc("Seconds for one remote call, within the case's.")
    ] = None
    max_bytes: Annotated[Annotated[int, Meta(gt=0)], doc("The largest remote reply.")] = MAX_BYTES

    def __post_init__(self) -> None:
        kinds = (self.python, self.http, self.openai, self.command, self.prompt, self.fin)
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError(
                "a target needs exactly one of python, http, openai, command, prompt, fin"
            )
        if self.python and (self.timeout or self.max_bytes != MAX_BYTES):
            raise ValueError("'timeout' and 'max_bytes' are not for a Python target")
        if self.python and self.reports and not isinstance(self.reports, dict):
            raise ValueError("for a Python target, 'reports' lists names, as in {tool: [refund]}")
        if self.prompt is not None and self.reports:
            raise ValueError("a prompt has no steps to report. Remove 'reports'")
        if isinstance(self.http, str):
            self.http = HttpConfig(url=self.http)
        if isinstance(short := self.openai, str) and not short.startswith("${"):  # not yet known
            self.openai = (
                OpenAIConfig(base_url=short) if is_url(short) else OpenAIConfig(model=short)
            )
        if self.fin is not None and self.reports:
            raise ValueError("Fin reports handoffs and nothing else. Remove 'reports'")
        if isinstance(self.fin, str) and not self.fin.startswith("${"):
            self.fin = FinConfig(base_url=_FIN_URLS.get(self.fin.lower(), self.fin))
        if isinstance(self.command, str | list):
            self.command = CommandConfig(run=self.command)
        if isinstance(self.prompt, str):
            self.prompt = PromptConfig(text=self.prompt)


def is_url(reference: object) -> bool:
    return isinstance(reference, str) and reference.lower().startswith(("http://", "https://"))


def target_config(entry: Any) -> TargetConfig:
    """Spell out `module:attribute`, or the address of an agent that speaks the whole protocol."""
    if isinstance(entry, TargetConfig):
        return entry
    if is_url(entry):
        return TargetConfig(http=entry, reports=[k for k in get_args(Kind) if k != "guardrail"])
    return TargetConfig(python=entry)


class Models(Spec, kw_only=True):
    """The model for each role."""

    judge: Annotated[str | ModelConfig, doc("Judges, and simulates tools.")] = "local"
    customer: Annotated[str | ModelConfig, doc("Plays the customer.")] = "local"
    assistant: Annotated[str | ModelConfig, doc("Drafts, explains and answers `ask`.")] = "local"


Concern = Literal["unrun", "stale", "worse", "failing", "uncompared"]


class Releases(Spec, kw_only=True):
    """How releases are merged."""

    main: Annotated[str | None, doc("The main branch, if it is not `main` or `master`.")] = None
    gate: Annotated[
        bool | list[Concern], doc("What blocks a merge. `true` is every kind of concern.")
    ] = False


class Config(Spec, kw_only=True):
    """A project's settings."""

    targets: Annotated[dict[str, str | TargetConfig], doc("Targets by name.")] = {}
    workflows: Annotated[
        dict[str, str | TargetConfig], doc("Targets that take a conversation over, by name.")
    ] = {}
    models: Annotated[Models, doc("The model for each role.")] = field(default_factory=Models)
    releases: Annotated[Releases, doc("How releases are merged.")] = field(default_factory=Releases)
    prices: Annotated[dict[str, Price], doc("Prices by model name, the target's too.")] = {}
    quota: Annotated[Quota | None, doc("A monthly limit on simulations.")] = None
    routines: Annotated[dict[str, Routine], doc("Evals that run on a schedule, by name.")] = {}
    notifications: Annotated[Channels, doc("Channels, by name or in a list.")] = {}
    url: Annotated[str | None, doc("The server's address, for links in notifications.")] = None
