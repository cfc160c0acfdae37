"""`caulk exec`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from caulk.cli.output import Output
from caulk.cli.tracing import TracingCommand, settings_from
from caulk.cli.usage import misplaced_note

if TYPE_CHECKING:
    from caulk.judge.report import RunReport

# Our other options, such as --debug, are those of many programs.
_PLAINLY_OURS = ("--report", "--fail-on", "--no-store")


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

    scripts = [word for word in words if word.endswith((".py", ".sh"))]
    note = misplaced_note(_PLAINLY_OURS, words, scripts, "command")

    def run() -> RunReport:
        settings = settings_from(**options)
        return run_command(
            words, output_to_stderr=output.json_on_stdout, debug=output.debug, **settings
        )

    if options["quick"]:
        from caulk.tracer.quick.launch import run_quickly

        report = run_quickly("exec", lambda deliver: deliver(run()))
    else:
        report = run()
    if note:
        click.echo(note, err=True)
    return output.finish(report, sys.stderr)
