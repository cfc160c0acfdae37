"""What every command shares: its options, and their defaults from the configuration."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from caulk.cli import cli
from caulk.cli.listed import accepted_for
from caulk.cli.output import Output
from caulk.cli.table_options import TABLE_OPTIONS
from caulk.cli.usage import long_flags
from caulk.core.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from caulk.core.config import Config

_SHARED: dict[str, dict[str, Any]] = {
    "report": {
        "multiple": True,
        "metavar": "FILE",
        "help": "Also write the report, as .html, .json, .md or .sarif. May be repeated. "
        "- puts JSON, and nothing else, on standard output.",
    },
    "fail-on": {
        "type": click.Choice(["error", "warning", "never"]),
        "default": "error",
        "show_default": True,
        "help": "The lowest severity that fails the check.",
    },
    "color": {
        "type": click.Choice(["auto", "always", "never"]),
        "default": "auto",
        "show_default": True,
        "help": "When to use colour.",
    },
    "debug": {"is_flag": True, "help": "Show the traceback of caulk's errors."},
    # `caulk check` gives this to the processes that it starts.
    "hand-over": {"hidden": True},
}


def shared_options(*names: str) -> list[click.Parameter]:
    return [click.Option([f"--{name}"], **_SHARED[name]) for name in names]


class OptionalValue(click.Option):
    """An option whose value may be left out. In `[tool.caulk]` it also takes true or false."""


def _heading(name: str) -> str:
    if name in TABLE_OPTIONS:
        return "Reading files (worked out unless given)"
    return "For every check" if name.replace("_", "-") in _SHARED or "help" in name else "Options"


def _as_typed(config: Config, key: str, option: click.Option, value: Any) -> Any:
    """A value of the configuration, as it would come from the command line."""
    values = value if option.multiple and isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in values):
        raise config.error(f"{key} takes a single value, not {value!r}")
    values = [item if isinstance(item, bool) else str(item) for item in values]
    if key in ("report", "baseline") and config.path:
        if any(isinstance(name, bool) for name in values):
            raise config.error(f"{key} must name a file, not {value!r}")
        values = [name if name == "-" else str(config.path.parent / name) for name in values]
    return values if option.multiple else values[0]


class CheckCommand(click.Command):
    """A command that ends in a report: use it as `@click.command(cls=CheckCommand)`.

    It adds the shared options, takes defaults from `[tool.caulk]`, and passes the function an
    `output` argument. The function returns `output.finish(report)`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += shared_options("report", "fail-on", "color", "debug", "hand-over")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] in (["--help"], ["-h"]):
            # Help must be there when the configuration is wrong.
            return super().parse_args(ctx, args)
        from caulk.core.config import load_config

        config = ctx.meta["caulk.core.config"] = load_config()
        ctx.default_map = self._defaults(config, ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(_heading(str(param.name)), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def configured(self, config: Config) -> list[tuple[str, click.Option, Any]]:
        """Each key that `[tool.caulk]` has for this command, with its option and its value."""
        options = {flag.removeprefix("--"): option for flag, option in long_flags(self).items()}
        values = config.defaults(str(self.name))
        for key in values:
            if key not in options:
                hint = did_you_mean(key, options)
                raise config.error(f"unknown key {key!r} in [tool.caulk.{self.name}]", hint)
        return [(key, options[key], value) for key, value in values.items()]

    def _defaults(self, config: Config, ctx: click.Context) -> dict[str, Any]:
        # A slip in another command's table is an error today, not on the day that it is used.
        for name in config.table:
            if isinstance(other := cli.get_command(ctx, name), CheckCommand):
                other.configured(config)
        defaults = {}
        for key, option, value in self.configured(config):
            if isinstance(value, bool) and isinstance(option, OptionalValue):
                if not value:
                    continue
                value = option.flag_value
            setting = defaults[str(option.name)] = _as_typed(config, key, option, value)
            try:
                option.type_cast_value(ctx, setting)
            except click.BadParameter as error:
                raise config.error(f"bad value for {key}: {error.message}") from error
        return defaults

    def invoke(self, ctx: click.Context) -> Any:
        params = ctx.params
        debug = ctx.ensure_object(dict)["debug"] = params.pop("debug")
        reports, parent = params.pop("report"), params.pop("hand_over")
        output = params["output"] = Output(
            ctx.meta["caulk.core.config"],
            () if parent else reports,
            params.pop("fail_on"),
            params.pop("color"),
            debug,
        )
        output.hand_over = Path(parent) if parent else None
        if not parent and self.name in ("run", "exec"):
            # `caulk check` applies the baseline to the reports that it is handed.
            output.accepted = accepted_for(ctx, output.config)
        try:
            return super().invoke(ctx)
        except Exception as error:
            if output.hand_over:
                from caulk.core.report import Report
                from caulk.project.process import hand_over

                why = error.message if isinstance(error, InputError) else "caulk itself failed"
                refusal = Report(check=str(self.name), incomplete=why)
                hand_over(output.hand_over, refusal, output.inputs, refused=True)
            raise
