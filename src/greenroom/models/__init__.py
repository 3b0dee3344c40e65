"""Language models behind one small protocol."""

from pathlib import Path

from greenroom.models.base import Model, Reply, Request
from greenroom.spec.config import MAX_BYTES, ModelConfig
from greenroom.spec.errors import UsageError

__all__ = ["Model", "Reply", "Request", "open_model"]


def open_model(
    config: str | ModelConfig,
    timeout: float = 120,
    max_bytes: int = MAX_BYTES,
    *,
    working_directory: Path | None = None,
) -> Model:
    """Return the model that `config` names. Nothing is loaded or sent until it is asked.

    Its `api_key_command` runs in `working_directory`.
    """
    if isinstance(config, str):
        config = ModelConfig(model=config)
    kind, _, name = config.model.partition(":")
    if kind == "local":
        from greenroom.models.local import LocalModel

        return LocalModel(name, config.params)
    if kind == "openai" and name:
        from greenroom.models.openai import OpenAIModel

        return OpenAIModel(config, timeout, max_bytes, working_directory)
    if kind == "openai-responses" and name:
        from greenroom.models.responses import OpenAIResponsesModel

        return OpenAIResponsesModel(config, timeout, max_bytes, working_directory)
    if kind == "anthropic" and name:
        from greenroom.models.anthropic import AnthropicModel

        return AnthropicModel(config, timeout, max_bytes, working_directory)
    raise UsageError(
        f"unknown model '{config.model}'. "
        "Write local, local:REPO-or-FILE, openai:NAME, openai-responses:NAME or anthropic:NAME."
    )
