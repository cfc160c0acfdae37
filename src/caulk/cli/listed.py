"""The checks that `pyproject.toml` lists: their names, and which of them a command line is."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from caulk.cli import cli, usage
from caulk.cli.streams import say

if TYPE_CHECKING:
    from caulk.core.config import Config
    from caulk.project.accepted import Accepted
    from caulk.project.listing import Listed

_NOT_LISTED = {
    "report": "the checks give one report together: caulk check --report FILE",
    "discover": "save the map with caulk lookahead --discover, and list the check with --declared",
}


class Parsed(NamedTuple):
    check: Listed
    subjects: list[str]


def _subjects(parsed: click.Context) -> list[str]:
    """The files that a check is given, or its command up to that command's first option."""
    if parsed.command.name == "exec":
        return list(itertools.takewhile(lambda word: word[:1] != "-", parsed.params["words"]))
    return [
        word
        for param in parsed.command.params
        if isinstance(param, click.Argument) and param.name != "args"
        for value in [parsed.params[str(param.name)]]
        for word in (value if isinstance(value, tuple) else filter(None, [value]))
    ]


def named_checks(ctx: click.Context, config: Config) -> dict[str, Parsed]:
    """Parse every command line, so that a slip in the last is not found after the first has run.

    A check is named after its files, so that a new option does not part it from its baseline.
    """
    from caulk.project.listing import listed_checks

    named: dict[str, Parsed] = {}
    for number, check in enumerate(listed_checks(config), 1):
        kind, *arguments = check.words
        subcommand = cli.get_command(ctx, kind)
        assert subcommand
        try:
            parsed = subcommand.make_context(kind, arguments, help_option_names=[])
        except click.UsageError as error:
            slip = usage.reworded(error, cli)
            raise config.error(f"check {number}: {slip.message}", slip.hint) from error
        for option, hint in _NOT_LISTED.items():
            if parsed.get_parameter_source(option) == ParameterSource.COMMANDLINE:
                raise config.error(f"check {number}: --{option} cannot go in a listed check", hint)
        subjects = _subjects(parsed)
        short = " ".join([kind, *subjects])
        names = [check.name] if check.name else [short, " ".join(check.words)]
        name = next((name for name in names if name not in named), None)
        if name is None:
            message = f"check {number}: another check is named {names[-1]!r} too"
            raise config.error(message, hint="remove it, or give it a name of its own")
        named[name] = Parsed(check, subjects)
    return named


def _are_the_same(listed: list[str], root: Path, typed: list[str]) -> bool:
    """A listed check names its files from `root`, and a typed one from the current folder."""
    return len(listed) == len(typed) and all(
        one == other or os.path.realpath(root / one) == os.path.realpath(other)
        for one, other in zip(listed, typed, strict=True)
    )


def accepted_for(ctx: click.Context, config: Config) -> Accepted | None:
    """What the configured baseline accepts of the command that `ctx` is about to run."""
    from caulk.core.plaintext import printable
    from caulk.project.accepted import Accepted

    accepted = Accepted.configured(config, Path.cwd())
    if accepted and accepted.is_missing:
        say(f"note: the baseline {printable(accepted.name)} does not exist, so it accepts nothing")
    if accepted is None or not (accepted.entries and config.table.get("checks")):
        return accepted
    names = [
        name
        for name, (check, subjects) in named_checks(ctx, config).items()
        if check.words[0] == ctx.command.name
        if _are_the_same(subjects, accepted.root, _subjects(ctx))
    ]
    return accepted.of_checks(names)
