"""The options that `caulk run` and `caulk exec` share."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

import click

from caulk.cli.common import CheckCommand
from caulk.core.errors import InputError

_OPTIONS: dict[str, dict[str, Any]] = {
    "strict": {
        "is_flag": True,
        "help": "Stop as soon as a model is scored on rows that it trained on. "
        "Other leaks are reported at the end.",
    },
    "quick": {
        "is_flag": True,
        "help": "Cut the training short, in a scratch copy with no network. The verdicts hold, "
        "and the scores are meaningless.",
    },
    "group": {
        "multiple": True,
        "metavar": "COL",
        "help": "A column, such as a patient id, whose values must not be in "
        "both train and test. May be repeated.",
    },
    "time": {
        "metavar": "COL",
        "help": "A time column: every training row must come before the test rows.",
    },
    "no-store": {
        "is_flag": True,
        "help": "Neither read nor write .caulk/, where caulk notes which rows went into each file.",
    },
    "plugin": {
        "multiple": True,
        "metavar": "MODULE",
        "help": "Import this module or .py file first: it describes a library that caulk does not "
        "know. May be repeated.",
    },
}


class TracingCommand(CheckCommand):
    without: tuple[str, ...] = ()

    def __init__(self, *args: Any, params: list[click.Parameter], **kwargs: Any) -> None:
        options = [
            click.Option([f"--{k}"], **v) for k, v in _OPTIONS.items() if k not in self.without
        ]
        super().__init__(*args, params=[*params, *options], **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Our options end at the first other word: what follows, even `--help`, is the user's.
        ctx.allow_interspersed_args = False
        return super().parse_args(ctx, args)


def settings_from(*, plugin: tuple[str, ...], no_store: bool, **others: Any) -> dict[str, Any]:
    """Load the plugins, and give the options as the tracer takes them."""
    from caulk.tracer.launch.plugins import load_plugins

    load_plugins(plugin, os.getcwd())
    return {"plugins": plugin, "store": not no_store, **others}


def refuse_a_command(name: str, for_commands: str, script: str, args: Sequence[str]) -> None:
    """`name` takes a script, and may have been given a command line."""
    from caulk.project.listing import line_that_traces

    if re.fullmatch(r"python[\d.]*", script) and args and not os.path.exists(script):
        hint = f"write: caulk {name} {' '.join(args)}"
        raise InputError(f"caulk {name} takes the place of python", hint)
    is_command = script.endswith(".sh") or not (os.path.exists(script) or "." in script)
    if is_command and (line := line_that_traces([script, *args])):
        hint = f"write: caulk {line.replace('exec', for_commands, 1)}"
        raise InputError(f"{script} is a command, and not a Python script", hint)
