"""`caulk fix`."""

from __future__ import annotations

import sys
import time
from typing import Any

import click

from caulk.cli.output import Output
from caulk.cli.tracing import TracingCommand, refuse_a_command, settings_from
from caulk.cli.usage import misplaced_note
from caulk.core.errors import InputError

_PLAINLY_OURS = ("--apply", "--patch", "--report", "--fail-on", "--no-store")


class _Command(TracingCommand):
    without = ("strict", "quick")


@click.command("fix", cls=_Command, short_help="Get the honest score, and a patch for the leak.")
@click.option("--exec", "is_command", is_flag=True, help="SCRIPT is a command, as for caulk exec.")
@click.option("-m", "--module", is_flag=True, help="SCRIPT names a module, as in python -m.")
@click.option("--patch", metavar="FILE", help="Write the patch to FILE, for git apply.")
@click.option("--apply", is_flag=True, help="Change your files as the patch says.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop a rerun after this long. By default five times the first run, and at least 60.",
)
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    output: Output,
    script: str,
    args: tuple[str, ...],
    is_command: bool,
    module: bool,
    patch: str | None,
    apply: bool,
    timeout: float | None,
    **options: Any,
) -> int:
    """Run SCRIPT as caulk run does, then measure what each leak is worth, and write a patch.

    Your code runs several times, always in a scratch copy with no network, so your models, data
    and results stay as they are. A patch is offered only after it has been run.

    caulk's options go before SCRIPT. Whatever follows it goes to the script, as ARGS.
    """
    from caulk.core.files import OutputFile
    from caulk.fix import files
    from caulk.fix.fixing import fix
    from caulk.fix.runs import Runner, Target

    if is_command and module:
        raise InputError("--exec and -m do not go together", "write: --exec python -m MODULE")
    if not (is_command or module):
        refuse_a_command("fix", "fix --exec", script, args)
    output.protect([script])
    patch_file = OutputFile(patch, files.PATCH, [script]) if patch else None
    settings = {**settings_from(**options), "debug": output.debug}
    target = Target([script, *args], is_command, module, output.json_on_stdout, settings)
    began = time.time_ns()
    report = fix(Runner(target, timeout), output.settle, began).replace(is_command=is_command)
    if note := misplaced_note(_PLAINLY_OURS, args, [script], "script"):
        click.echo(note, err=True)
    try:
        if patch_file and report.changes:
            with patch_file.replacing() as path:
                path.write_bytes(files.as_patch(report.changes))
        if apply and report.changes:
            applied = report.replace(is_applied=True)
            # A report quotes the files, so it is drawn while they are as they were.
            drawn = output.drawn(applied)
            files.apply(report.changes, began)
            report, output.texts = applied, drawn
    finally:
        code = output.deliver(report, sys.stderr)
    if (
        report.is_applied
        and report.after
        and output.settle(report.after, quietly=True).status != "fail"
    ):
        return 0
    return code
