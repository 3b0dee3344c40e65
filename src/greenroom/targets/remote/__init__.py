"""Targets that are not Python in this process: HTTP, OpenAI's chat API, commands, prompts, Fin."""

from greenroom.project.folder import Project
from greenroom.spec.config import (
    CommandConfig,
    FinConfig,
    HttpConfig,
    OpenAIConfig,
    PromptConfig,
    TargetConfig,
)
from greenroom.spec.errors import Invalid, UsageError
from greenroom.spec.eval import Eval
from greenroom.targets.base import Target


def open_remote(config: TargetConfig, eval: Eval, project: Project) -> Target:
    """Return the target that `config` describes. Nothing is sent or started until it is played."""
    try:
        match config.http or config.openai or config.command or config.prompt or config.fin:
            case HttpConfig() as http:
                from greenroom.targets.remote.http import HttpTarget

                return HttpTarget(http, config, eval, project)
            case OpenAIConfig() as openai:
                from greenroom.targets.remote.openai import OpenAITarget

                return OpenAITarget(openai, config, eval, project)
            case CommandConfig() as command:
                from greenroom.targets.remote.command import CommandTarget

                return CommandTarget(command, config, eval, project)
            case PromptConfig() as prompt:
                from greenroom.targets.remote.prompt import PromptTarget

                return PromptTarget(prompt, config, eval, project)
            case FinConfig() as fin:
                from greenroom.targets.remote.fin.target import FinTarget

                return FinTarget(fin, config, eval, project)
    except UsageError as error:
        trail = error.trail if isinstance(error, Invalid) else ()
        raise Invalid(project.secrets.scrub(str(error)), *(trail or ("target",))) from None
    raise Invalid("the target's settings are incomplete.", "target")
