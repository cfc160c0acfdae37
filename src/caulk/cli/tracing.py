"""The options that `caulk run` and `caulk exec` share."""

from __future__ import annotations

import os
from typing import Any

import click

from caulk.cli.common import CheckCommand

_OPTIONS: dict[str, dict[str, Any]] = {
    "strict": {"is_flag": True, "help": "Stop at the first leak that no later score could excuse."},
    "quick": {
        "is_flag": True,
        "help": "Cut the training short, in a scratch copy with no network. The verdicts hold, "
        "and the scores are meaningless.",
    },
    "group": {
        "multiple": True,
        "metavar": "COL",
        "help": "A column of the source data whose values must not lie on both sides of a split. "
        "May be repeated.",
    },
    "time": {
        "metavar": "COL",
        "help": "A column of the source data by which training must come first.",
    },
    "no-store": {
        "is_flag": True,
        "help": "Neither read nor write .caulk/, where runs leave the lineage of their files.",
    },
    "plugin": {
        "multiple": True,
        "metavar": "MODULE",
        "help": "Import this module or .py file first: it describes a library that caulk does not "
        "know. May be repeated.",
    },
}


class TracingCommand(CheckCommand):
    def __init__(self, *args: Any, params: list[click.Parameter], **kwargs: Any) -> None:
        options = [click.Option([f"--{name}"], **each) for name, each in _OPTIONS.items()]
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
