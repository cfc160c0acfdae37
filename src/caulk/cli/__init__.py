"""The `caulk` command. Each subcommand is a module here that defines `command`.

Those modules import the checks inside their functions, so that `--help` stays quick.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from caulk import __version__
from caulk.cli import streams, usage
from caulk.core.errors import InputError

COMMANDS = (
    "run",
    "exec",
    "fix",
    "scan",
    "split",
    "clock",
    "overlap",
    "index",
    "lookahead",
    "check",
    "explain",
    "demo",
)
BAD_INPUT = 2
INTERRUPTED = 3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            raise usage.unknown_command(args, COMMANDS)
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with caulk demo. For a command's options: caulk COMMAND --help.\n\n"
    "Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 incomplete.",
)
@click.version_option(__version__, prog_name="caulk", message="%(prog)s %(version)s")
def cli() -> None:
    """Find out whether a machine-learning score can be trusted."""


def _complain(message: str, hint: str | None) -> None:
    from caulk.core.plaintext import printable

    streams.say(f"error: {printable(message)}")
    if hint:
        streams.say(f"  help: {printable(hint)}")


def invoke(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit code."""
    state = {"debug": False}
    try:
        code = cli.main(arguments, prog_name="caulk", standalone_mode=False, obj=state)
    except click.ClickException as error:
        # click has had this class only since 8.2.
        if type(error).__name__ == "NoArgsIsHelpError":
            error.show()
        else:
            slip = usage.reworded(error, cli)
            _complain(slip.message, slip.hint)
        return BAD_INPUT
    except click.Abort:
        _complain("interrupted before the check had finished", None)
        return INTERRUPTED
    except Exception as error:
        if state["debug"]:
            import traceback

            traceback.print_exc()
        if isinstance(error, InputError):
            _complain(error.message, error.hint)
        else:
            _complain(
                f"caulk itself failed: {type(error).__name__}: {error}",
                "please report this, with the traceback that --debug prints",
            )
        return BAD_INPUT
    return int(code or 0)


def main() -> NoReturn:
    streams.open_closed()
    code = invoke()
    streams.finish()
    sys.exit(code)
