"""Operations on the agents and models that greenroom.yaml connects to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct

from greenroom.isolation.loops import run_sync
from greenroom.models import Request, open_model
from greenroom.project.code import importing_from
from greenroom.project.credentials import validate_variable_name
from greenroom.project.document import Document
from greenroom.project.editing import Draft
from greenroom.project.folder import CONFIG
from greenroom.runner.plan_summary import PlanRequest
from greenroom.services.runs.eval_loading import create_supervisor
from greenroom.services.traces.ad_hoc_runs import run_first_trial
from greenroom.spec.config import Config, ModelConfig
from greenroom.spec.convert import build
from greenroom.spec.errors import ModelError, UsageError, suggest
from greenroom.spec.eval import Eval
from greenroom.spec.result import Result
from greenroom.spec.run import Options
from greenroom.spec.team import Channel, Event, channels
from greenroom.spec.values import as_text, plain
from greenroom.targets.subject import Subject
from greenroom.workspace.base import Workspace
from greenroom.workspace.limits import declared
from greenroom.workspace.operations import operation
from greenroom.workspace.releases import editing

ModelRole = Literal["judge", "customer", "assistant"]


class Connections(Struct):
    targets: dict[str, str]  # the kind of each
    models: dict[str, str]
    declared: list[str]  # every target that main names, in its settings or its evals


class Probe(Struct):
    works: bool
    reply: str


@operation("view")
def list_connections(workspace: Workspace) -> Connections:
    """List the targets and models that can be used. No address or secret is given."""
    config, kinds = workspace.project.config, ("http", "openai", "command", "prompt", "fin")
    targets = {
        name: next((kind for kind in kinds if getattr(entry, kind, None)), "python")
        for name, entry in config.targets.items()
    }
    roles = {role: getattr(config.models, role) for role in config.models.__struct_fields__}
    models = {role: getattr(model, "model", model) for role, model in roles.items()}
    main = workspace.view().project
    # A URL with a credential may be neither shown nor saved in another eval.
    names = [name for name in declared(main, "target") if main.shown(name) == name]
    return Connections(targets, models, sorted(names))


@operation("propose", changes=False, runs_code=True)
def describe_target(workspace: Workspace, target: str) -> dict[str, list[str]]:
    """List a target's nodes, tools and procedures, as far as they are known."""
    with importing_from(workspace.project.root):
        return Subject(target, Eval(), workspace.project).sight.names or {}


@operation("publish")
def connect_agent(
    workspace: Workspace,
    name: str,
    url: str,
    token_variable: str | None = None,
    body: Any = None,
    reply: str | None = None,
    reports: tuple[str, ...] = (),
    replace: bool = True,
) -> Connections:
    """Name an HTTP agent as a target. Its token is named by its environment variable.

    For one that exists, what is not given stays as it is. Without `replace`, it is an error.
    """
    http = {"url": _validate_url(url), "body": body, "reply": reply}
    if token_variable:
        validate_variable_name(token_variable, workspace.home.root)
        http["headers"] = {"Authorization": f"Bearer ${{{token_variable}}}"}

    def changed(old: Any) -> Any:
        if old and not (isinstance(old, dict) and "http" in old):
            raise UsageError(f"'{name}' is a target of another kind. Choose another name.")
        if old and not replace:
            raise UsageError(
                f"there is an agent '{name}' already. Choose another name, or update it."
            )
        had = old["http"] if old and isinstance(old["http"], dict) else {}
        http["headers"] = had.get("headers", {}) | (http.get("headers") or {})
        return (old or {}) | _given({"http": had | _given(http), "reports": list(reports)})

    return _set(workspace, "targets", name, changed)


@operation("publish")
def connect_model(
    workspace: Workspace,
    role: ModelRole,
    model: str,
    base_url: str | None = None,
    key_variable: str | None = None,
    keep_server: bool = False,
) -> Connections:
    """Choose the model for a role. Its key is named by its environment variable.

    On the same server, the role keeps its key, parameters and limits. With no `base_url` the server
    is the provider's, or with `keep_server` the role's present one.
    """
    if model.partition(":")[0] not in ("local", "openai", "openai-responses", "anthropic"):
        raise UsageError("a model is local, openai:NAME, openai-responses:NAME or anthropic:NAME.")
    more = {
        "base_url": base_url and _validate_url(base_url),
        "api_key_env": key_variable and validate_variable_name(key_variable, workspace.home.root),
    }

    def changed(old: Any) -> Any:
        had = dict(old) if isinstance(old, dict) else {"model": old or ""}
        provider = _get_provider(had["model"]), had.get("base_url")
        server = base_url or (had.get("base_url") if keep_server else None)
        if provider != (_get_provider(model), server):
            had = {}  # its key, limits and parameters were for another server
        elif had["model"] != model:
            had.pop("price", None)
        if key_variable:
            had.pop("api_key_command", None)
        entry = had | {"model": model} | _given(more)
        return entry if len(entry) > 1 else model

    return _set(workspace, "models", role, changed)


@operation("publish")
def add_channel(
    workspace: Workspace,
    name: str,
    url_variable: str,
    events: tuple[Event, ...] = (),
    replace: bool = False,
) -> None:
    """Add a channel, or with `replace` change one. Its address is named by its variable."""
    validate_variable_name(url_variable, workspace.home.root)
    channel = Channel(url=f"${{{url_variable}}}", events=list(events))
    with _settings(main := workspace.view(), f"Add the channel {name}") as data:
        existing_channels = channels(main.project.config.notifications)
        if name in existing_channels and not replace:
            raise UsageError(
                f"there is a channel '{name}' already. Choose another name, or remove it first."
            )
        data["notifications"] = plain(existing_channels | {name: channel})


@operation("publish", destructive=True)
def remove_channel(workspace: Workspace, name: str) -> None:
    """Send no more notifications to a channel."""
    with _settings(main := workspace.view(), f"Remove the channel {name}") as data:
        if name not in (known := channels(main.project.config.notifications)):
            raise UsageError(f"there is no channel '{name}'. {suggest(name, known)}")
        data["notifications"] = {key: plain(one) for key, one in known.items() if key != name}


@operation("publish", changes=False, runs_code=True)
def probe_agent(workspace: Workspace, target: str) -> Probe:
    """Say hello to an agent, with nothing mocked, and return its answer."""
    project = workspace.project
    data = {"target": target, "checks": ["rating"], "cases": [{"customer": {"script": ["Hello"]}}]}
    file = project.load(project.root / "evals" / "probe.yaml", Document(target, data))

    async def say_hello() -> Result:
        async with create_supervisor(workspace) as supervisor:
            [eval] = await supervisor.load_evals([PlanRequest(file, Options(timeout=30))])
            return await run_first_trial(eval)

    result = run_sync(say_hello())
    return Probe(not result.error, result.error.message if result.error else as_text(result.output))


@operation("publish", changes=False, runs_code=True)
def probe_model(workspace: Workspace, role: ModelRole) -> Probe:
    """Ask a role's model for one word."""
    choice = getattr(workspace.project.config.models, role)
    config = ModelConfig(model=choice) if isinstance(choice, str) else choice
    model = open_model(
        workspace.project.expand(config), 30, working_directory=workspace.project.root
    )

    async def ask() -> Probe:
        try:
            reply = await model.complete(Request([{"role": "user", "content": "Say OK."}], brief=8))
        except ModelError as error:
            return Probe(False, str(error))
        finally:
            await model.close()
        return Probe(True, reply.text)

    return run_sync(ask())


def _get_provider(model: str) -> str:
    return model.partition(":")[0].removesuffix("-responses")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _set(
    workspace: Workspace, section: str, name: str, changed: Callable[[Any], Any]
) -> Connections:
    with _settings(workspace, f"Set {name} among the {section}") as data:
        entries = data.get(section) or {}
        data[section] = entries | {name: changed(entries.get(name))}
    return list_connections(workspace.view(workspace.release))


@contextmanager
def _settings(workspace: Workspace, message: str) -> Iterator[dict[str, Any]]:
    with editing(workspace, message):
        draft = Draft(workspace.project.root / CONFIG, CONFIG, compact=True)
        yield (data := dict(draft.document.data))
        draft.change(data)
        with draft.document.blamed():
            build(Config, draft.document.data)
        draft.save()


def _validate_url(url: str) -> str:
    """Check the scheme. Credentials are rejected when the file is saved."""
    if not url.startswith(("http://", "https://")):
        raise UsageError("an address starts with http:// or https://.")
    return url
