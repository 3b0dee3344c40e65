"""The commands. Each imports what it needs when it runs, which keeps start-up short."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import click

from greenroom.cli.base import greenroom
from greenroom.cli.console import OutputClosedError, leave
from greenroom.cli.session import Session
from greenroom.spec.errors import GreenroomError, InternalError, UsageError

__all__ = ["greenroom", "main"]

# Each file of this package adds its commands.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def main() -> None:
    session = Session(as_json="--json" in sys.argv[1:])
    try:
        leave(greenroom.main(prog_name="greenroom", standalone_mode=False, obj=session) or 0)
    except click.ClickException as error:
        error.show()
        message, status = error.format_message(), 2
    except GreenroomError as error:
        session.console.complain(message := str(error))
        status = 2 if isinstance(error, UsageError) else 3
    except click.Abort:
        message, status = "interrupted", 130
    except OutputClosedError:
        leave(3)
    except OSError as error:
        session.console.complain(f"cannot write the output: {error.strerror}.")
        leave(3)
    except Exception as error:
        session.console.complain(message := str(InternalError.from_exception(error)))
        status = 3
    session.answer({"error": session.console.mask(message)}, [])
    leave(status)
