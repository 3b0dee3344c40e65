"""The root command, and what the others share."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click

from greenroom.cli.session import Session

Command = Callable[..., int | None]

json_option = click.option(
    "--json", is_flag=True, expose_value=False, help="Print one JSON document."
)
tags_option = click.option(
    "--tag", "tags", multiple=True, metavar="T", help="Only what has this tag."
)
release_option = click.option(
    "--release",
    metavar="NAME",
    expose_value=False,
    callback=lambda context, _, name: setattr(context.obj, "release", name),
    help="In this release, not the one that is checked out.",
)
run_argument = click.argument("name", metavar="RUN")


class StrictCommand(click.Command):
    """Refuses a repeated single-valued option, of which click would keep only the last value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
            for parameter, count in Counter(occurrences).items():
                if count > 1 and _is_single_valued(parameter):
                    name = "/".join([max(parameter.opts, key=len), *parameter.secondary_opts])
                    message = f"{name} takes one value, and was given {count} times. Give it once."
                    raise click.BadOptionUsage(name, message, ctx)
        return super().parse_args(ctx, args)


class StrictGroup(StrictCommand, click.Group):
    command_class = StrictCommand
    group_class = type


def _is_single_valued(parameter: click.Parameter) -> bool:
    if not isinstance(parameter, click.Option) or parameter.multiple or parameter.count:
        return False
    # Repeating a plain flag discards nothing, unlike --cache with --no-cache.
    return not parameter.is_flag or bool(parameter.secondary_opts)


@click.group(cls=StrictGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C", "folder", type=Path, default=".", metavar="FOLDER", help="The project's folder."
)
@click.version_option(package_name="greenroom")
@json_option
@click.pass_obj
def greenroom(session: Session, folder: Path) -> None:
    """Test AI agents and workflows before customers meet them.

    RUN is a run's id, the start of one, or `last`.
    """
    session.folder = folder


def command(
    name: str | None = None, group: click.Group = greenroom
) -> Callable[[Command], click.Command]:
    return lambda function: json_option(group.command(name)(click.pass_obj(function)))


def group(name: str, summary: str, usual: str | None = None) -> click.Group:
    """`usual` is the command that is meant when none is named."""

    @click.pass_context
    def fall_back(context: click.Context) -> object:
        if usual and not context.invoked_subcommand:
            return context.invoke(made.commands[usual])
        return None

    made = StrictGroup(name, help=summary, callback=fall_back, invoke_without_command=bool(usual))
    greenroom.add_command(made)
    return json_option(made)
