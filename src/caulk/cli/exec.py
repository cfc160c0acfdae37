"""`caulk exec`."""

from __future__ import annotations

import sys
from typing import Any

import click

from caulk.cli.output import Output
from caulk.cli.tracing import TracingCommand, settings_from


@click.command(
    "exec", cls=TracingCommand, short_help="Find the leak in a pipeline: make, DVC, a shell script."
)
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED, metavar="COMMAND...")
def command(output: Output, words: tuple[str, ...], **options: Any) -> int:
    """Run COMMAND, trace every Python process under it, and judge the scores that they report.

    Rows are followed from stage to stage, through the files that each one writes. The summary goes
    to standard error.

    caulk's options go before COMMAND.
    """
    from caulk.tracer.launch.command import run_command

    settings = settings_from(**options)
    report = run_command(
        words, output_to_stderr=output.json_on_stdout, debug=output.debug, **settings
    )
    return output.finish(report, sys.stderr)
