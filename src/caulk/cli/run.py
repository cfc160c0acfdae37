"""`caulk run`."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING

import click

from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.usage import long_flags
from caulk.core.errors import InputError

if TYPE_CHECKING:
    from caulk.core.report import Report


class _RunCommand(CheckCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Our options end at the script's name: what follows, even `--help`, is the script's.
        ctx.allow_interspersed_args = False
        return super().parse_args(ctx, args)


def _misplaced(script: str, args: tuple[str, ...]) -> list[str]:
    """Our options among the script's arguments, unless the script names them itself."""
    from caulk.core.scripts import read_source

    given = dict.fromkeys(word.partition("=")[0] for word in args)
    ours = [flag for flag in given if flag in long_flags(command)]
    source = (read_source(script) or "") if ours and os.path.isfile(script) else ""
    return [flag for flag in ours if flag not in source]


@click.command(
    "run", cls=_RunCommand, short_help="Find the leak in an unchanged script or notebook."
)
@click.option("-m", "--module", is_flag=True, help="SCRIPT names a module, as in python -m.")
@click.option(
    "--strict", is_flag=True, help="Stop at the first leak that no later score could excuse."
)
@click.option(
    "--group",
    multiple=True,
    metavar="COL",
    help="A column of the source data whose values must not lie on both sides of a split. "
    "May be repeated.",
)
@click.option(
    "--time", metavar="COL", help="A column of the source data by which training must come first."
)
@click.option(
    "--keep-parallel",
    is_flag=True,
    help="Leave joblib.Parallel calls on your own functions to their workers, untraced.",
)
@click.option(
    "--plugin",
    multiple=True,
    metavar="MODULE",
    help="Import this module or .py file first: it describes a library that caulk does not "
    "know. May be repeated.",
)
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    output: Output,
    script: str,
    args: tuple[str, ...],
    module: bool,
    strict: bool,
    group: tuple[str, ...],
    time: str | None,
    keep_parallel: bool,
    plugin: tuple[str, ...],
) -> int:
    """Run SCRIPT, a .py file or a notebook, and judge every score that it reports.

    caulk follows each row from where it is loaded to where it is scored, and says which line let
    the scored rows influence the model. The summary goes to standard error.

    caulk's options go before SCRIPT. Whatever follows it goes to the script, as ARGS.
    """
    from caulk.tracer.launch.plugins import load_plugins
    from caulk.tracer.launch.runner import run_here

    if re.fullmatch(r"python[\d.]*", script) and args and not (module or os.path.exists(script)):
        raise InputError(
            "caulk run takes the place of python", hint=f"write: caulk run {' '.join(args)}"
        )
    misplaced = _misplaced(script, args)
    output.protect([script])
    load_plugins(plugin)

    def deliver(report: Report) -> int:
        if misplaced:
            note = "went to the script; caulk's own options go before the script's name"
            click.echo(f"note: {', '.join(misplaced)} {note}", err=True)
        return output.finish(report, sys.stderr)

    return run_here(
        script,
        args,
        deliver,
        module=module,
        output_to_stderr=output.json_on_stdout,
        strict=strict,
        group=group,
        time=time,
        keep_parallel=keep_parallel,
        debug=output.debug,
    )
