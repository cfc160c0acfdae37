"""`caulk check`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from caulk.cli import BAD_INPUT
from caulk.cli.common import CheckCommand
from caulk.cli.listed import named_checks
from caulk.cli.output import Output
from caulk.cli.streams import say
from caulk.core.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from caulk.project.listing import Listed
    from caulk.project.report import Part


@click.command("check", cls=CheckCommand)
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--baseline",
    metavar="FILE",
    help="Fail only on findings that are not in FILE, or that have grown.",
)
@click.option("--update-baseline", is_flag=True, help="Write today's findings to the baseline.")
@click.pass_context
def command(
    ctx: click.Context,
    output: Output,
    names: tuple[str, ...],
    baseline: str | None,
    update_baseline: bool,
) -> int:
    """Run the checks that pyproject.toml lists: all of them, or those that you name.

    \b
      [tool.caulk]
      checks = ["run train.py", "exec dvc repro -f", "overlap train.csv test.csv --text body"]

    They run one after another in that file's folder, and give one report and one exit code.
    """
    from caulk.core.files import BASELINE, OutputFile
    from caulk.core.scripts import display_path
    from caulk.project import baseline as baselines
    from caulk.project.report import join

    checks = {name: each.check for name, each in named_checks(ctx, output.config).items()}
    assert output.config.path
    root = output.folder = output.config.path.parent
    if unknown := [name for name in names if name not in checks]:
        raise InputError(f"no check is named {unknown[0]!r}", did_you_mean(unknown[0], checks))
    left_out = {name for name in checks if names and name not in names}
    file = _baseline_file(ctx, output, baseline, update_baseline)
    name = display_path(file, root) if file else ""
    accepted = baselines.read(file, name) if file and file.exists() else []
    target = OutputFile(file, BASELINE) if file and update_baseline else None
    output.protect(root / word for check in checks.values() for word in check.words[1:])

    with contextlib.chdir(root):
        parts = [_run(ctx, output, *each) for each in checks.items() if each[0] not in left_out]
        is_refused = any(part.refused for part in parts)
        notes = [f"not run: {', '.join(sorted(left_out))}"] if left_out else []
        if target and is_refused:
            notes.append(f"{name} was not written, since a check had bad input")
        elif target:
            accepted = baselines.updated(accepted, parts, left_out)
            baselines.write(target, accepted)
            notes.append(f"today's findings were written to {name} as accepted; commit that file")
        if file:
            accepted = [entry for entry in accepted if entry["check"] not in left_out]
            parts, gone = baselines.apply(accepted, parts, name)
            if gone:
                notes.append(
                    f"no longer found: {gone:,} of the findings in {name}; drop them with "
                    "--update-baseline, or the baseline will accept them if they come back"
                )
            if unmeasured := baselines.unmeasured(accepted):
                notes.append(
                    f"{name} does not say how large {unmeasured:,} of its leaks were, so they may "
                    "have grown unseen; record that with --update-baseline"
                )
        code = output.deliver(join(parts, notes).replace(fail_on=output.fail_on))
    return BAD_INPUT if is_refused else code


def _baseline_file(
    ctx: click.Context, output: Output, baseline: str | None, update: bool
) -> Path | None:
    if update and ctx.get_parameter_source("update_baseline") != ParameterSource.COMMANDLINE:
        raise output.config.error(
            "update-baseline would accept every new finding", "give it on the command line only"
        )
    if baseline is None:
        if update:
            raise InputError("there is no baseline to update", hint="add --baseline FILE")
        return None
    file = Path(os.path.realpath(baseline))
    if file in output.files:
        raise InputError("--baseline and --report name the same file", hint="use another name")
    output.protect([file])
    # Made unasked, it would accept every leak wherever the real one was forgotten.
    if not (update or file.exists()):
        hint = "make it with --update-baseline, and commit it"
        if (at_root := output.folder / baseline).is_file():
            hint = f"did you mean {os.path.relpath(at_root)}?"
        raise InputError(f"the baseline {baseline} does not exist", hint)
    return file


def _run(ctx: click.Context, output: Output, name: str, check: Listed) -> Part:
    from caulk.core.plaintext import printable
    from caulk.project.process import run_check
    from caulk.project.report import Part

    say(f"checking: {printable(name)}")
    outcome = run_check(check.words, output.folder, timeout=check.timeout, debug=output.debug)
    output.protect(outcome.inputs)
    report = outcome.report
    is_typed = ctx.get_parameter_source("fail_on") == ParameterSource.COMMANDLINE
    if is_typed or "fail-on" in output.config.table.get("check", {}):
        report = report.replace(fail_on=output.fail_on)
    return Part(name, check.words, report, outcome.refused)
