"""`caulk run`."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from typing import TYPE_CHECKING, Any

import click

from caulk.cli.output import Output
from caulk.cli.tracing import TracingCommand, settings_from
from caulk.cli.usage import long_flags
from caulk.core.errors import InputError

if TYPE_CHECKING:
    from caulk.core.report import Report


def _misplaced(script: str, args: tuple[str, ...]) -> list[str]:
    """Our options among the script's arguments, unless the script names them itself."""
    from caulk.core.scripts import read_source

    given = dict.fromkeys(word.partition("=")[0] for word in args)
    ours = [flag for flag in given if flag in long_flags(command)]
    source = (read_source(script) or "") if ours and os.path.isfile(script) else ""
    return [flag for flag in ours if flag not in source]


@click.command(
    "run", cls=TracingCommand, short_help="Find the leak in an unchanged script or notebook."
)
@click.option("-m", "--module", is_flag=True, help="SCRIPT names a module, as in python -m.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    output: Output,
    script: str,
    args: tuple[str, ...],
    module: bool,
    **options: Any,
) -> int:
    """Run SCRIPT, a .py file or a notebook, and judge every score that it reports.

    caulk follows each row from where it is loaded to where it is scored, and says which line let
    the scored rows influence the model. The summary goes to standard error.

    caulk's options go before SCRIPT. Whatever follows it goes to the script, as ARGS.
    """
    from caulk.tracer.launch.runner import run_here

    if re.fullmatch(r"python[\d.]*", script) and args and not (module or os.path.exists(script)):
        raise InputError(
            "caulk run takes the place of python", hint=f"write: caulk run {' '.join(args)}"
        )
    if not (module or os.path.exists(script) or "." in script) and shutil.which(script):
        hint = f"write: caulk exec {shlex.join([script, *args])}"
        raise InputError(f"{script} is a command, and not a script", hint)
    misplaced = _misplaced(script, args)
    output.protect([script])
    settings = settings_from(**options)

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
        **settings,
        debug=output.debug,
    )
