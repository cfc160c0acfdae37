"""`caulk run`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from caulk.cli.output import Output
from caulk.cli.tracing import TracingCommand, refuse_a_command, settings_from
from caulk.cli.usage import long_flags, misplaced_note

if TYPE_CHECKING:
    from caulk.core.report import Report
    from caulk.judge.report import RunReport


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

    For a pipeline of several scripts, see caulk exec.
    """
    from caulk.tracer.launch.runner import run_here

    if not module:
        refuse_a_command("run", "exec", script, args)
    note = misplaced_note(long_flags(command), args, [script], "script")
    output.protect([script])

    def deliver(report: Report) -> int:
        if note:
            click.echo(note, err=True)
        return output.finish(report, sys.stderr)

    def run(deliver: Callable[[RunReport], int]) -> int:
        return run_here(
            script,
            args,
            deliver,
            module=module,
            output_to_stderr=output.json_on_stdout,
            **settings_from(**options),
            debug=output.debug,
        )

    if not options["quick"]:
        return run(deliver)
    from caulk.tracer.quick.launch import run_quickly

    return deliver(run_quickly("run", run))
