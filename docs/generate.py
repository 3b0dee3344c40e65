"""Write the pages that come from the code: `make docs`. With --check, fail if one is outdated."""

import inspect
import sys
from pathlib import Path

import click
import msgspec

from greenroom.checks import CHECKS
from greenroom.checks.base import Check
from greenroom.cli.commands import greenroom
from greenroom.project.sources import DataFile
from greenroom.spec import config, eval, scorecard, team
from greenroom.workspace.evals import schema

HERE = Path(__file__).parent
NOTICE = "<!-- Written by docs/generate.py. Edit the code, then run `make docs`. -->\n"


def options(cls, skip=()):
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for field in msgspec.inspect.type_info(cls).fields:
        if field.name not in skip:
            is_shown = isinstance(field.default, int | float | str) and field.default != ""
            default = f"`{msgspec.json.encode(field.default).decode()}`" if is_shown else ""
            meaning = field.type.extra_json_schema["description"].replace("|", "\\|")
            default = "required" if field.required else default
            rows.append(f"| `{field.encode_name}` | {default} | {meaning} |")
    return "\n".join(rows) if rows[2:] else ""


def keys_page():
    parts = {
        "Eval": eval.Eval,
        "Case": eval.Case,
        "Customer": eval.Customer,
        "`file:` entry": DataFile,
        "Expected call": eval.ExpectedCall,
        "Mock": eval.Mock,
        "An eval's scorecard": eval.CardUse,
        "Scorecard": scorecard.Card,
        "Criterion": scorecard.Aspect,
        "Rating": scorecard.Level,
        "greenroom.yaml": config.Config,
        "Named target": config.TargetConfig,
        "HTTP target": config.HttpConfig,
        "OpenAI-compatible target": config.OpenAIConfig,
        "Command target": config.CommandConfig,
        "Prompt target": config.PromptConfig,
        "Roles": config.Models,
        "Model": config.ModelConfig,
        "Quota": team.Quota,
        "Routine": team.Routine,
        "Channel": team.Channel,
    }
    yield "# Every key"
    for title, cls in parts.items():
        yield f"## {title}\n\n{inspect.getdoc(cls)}\n\n{options(cls)}"


def checks_page():
    yield "# Every check\n\n[Checks](checks.md) explains the rules that they share. All take:"
    yield options(Check)
    for kind, cls in CHECKS.items():
        short = f"`{kind}: VALUE` sets `{cls.shorthand}`.\n\n" if cls.shorthand else ""
        table = options(cls, [key for key in Check.__struct_fields__ if key != cls.shorthand])
        yield f"## {kind}\n\n{inspect.getdoc(cls)}\n\n{short}{table}".strip()


def commands_page():
    top = click.Context(greenroom, info_name="greenroom", terminal_width=100)
    yield f"# Every command\n\n```\n{top.get_help()}\n```"
    for name, command in sorted(greenroom.commands.items()):
        inner = {f"{name} {sub}": c for sub, c in getattr(command, "commands", {}).items()}
        for title, leaf in (inner or {name: command}).items():
            yield f"## {title}\n\n```\n{click.Context(leaf, top, title).get_help()}\n```"


def main():
    pages = {"keys": keys_page, "checks": checks_page, "commands": commands_page}
    files = {
        f"reference-{name}.md": (NOTICE + "\n\n".join(page()) + "\n").encode()
        for name, page in pages.items()
    }
    for name, content in (files | {"eval.schema.json": schema()}).items():
        if "--check" not in sys.argv:
            (HERE / name).write_bytes(content)
        elif (HERE / name).read_bytes() != content:
            sys.exit(f"docs/{name} is outdated. Run `make docs`.")


if __name__ == "__main__":
    main()
