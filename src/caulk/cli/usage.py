"""Slips on the command line, worded like caulk's other errors and with the way out."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Sequence

import click

from caulk.core.errors import InputError, closest

_SURPLUS = {
    "split": "caulk split takes one table; caulk overlap compares files",
}


def long_flags(command: click.Command) -> dict[str, click.Option]:
    """The options that people may give, by each of their `--names`."""
    return {
        flag: param
        for param in command.params
        if isinstance(param, click.Option) and not param.hidden
        for flag in param.opts
        if flag.startswith("--")
    }


def unknown_command(words: Sequence[str], commands: Iterable[str]) -> InputError:
    from caulk.project.listing import line_that_traces

    name, hint = words[0], "see caulk --help"
    if line := line_that_traces(words):
        hint = f"write: caulk {line}"
    elif near := closest(name, commands):
        hint = f"did you mean {near!r}?"
    return InputError(f"there is no command named {name!r}", hint)


def misplaced_note(
    flags: Container[str], words: Iterable[str], files: Iterable[str], taker: str
) -> str | None:
    """On our `flags` among the `words` of a script or command, unless its `files` name them too."""
    from caulk.core.scripts import read_source

    given = dict.fromkeys(word.partition("=")[0] for word in words)
    ours = [flag for flag in given if flag in flags]
    source = "".join(read_source(file) or "" for file in files if ours and os.path.isfile(file))
    if misplaced := ", ".join(flag for flag in ours if flag not in source):
        rule = f"caulk's own options go before the {taker}'s name"
        return f"note: {misplaced} went to the {taker}; {rule}"
    return None


def reworded(error: click.ClickException, group: click.Group) -> InputError:
    ctx: click.Context | None = getattr(error, "ctx", None)
    name = ctx.command.name if ctx and ctx.command is not group else None
    caller = f"caulk {name}" if name else "caulk"
    hint = f"see {caller} --help"
    if ctx and isinstance(error, click.NoSuchOption):
        flag = error.option_name
        owners = [
            other
            for other in group.list_commands(ctx)
            if (command := group.get_command(ctx, other)) and flag in long_flags(command)
        ]
        if owners and not name:
            hint = f"options go after the command, as in: caulk {owners[0]} {flag}"
        elif owners:
            hint = f"it is an option of {', '.join(owners)}; {hint}"
        elif flag == "--keep-parallel":
            hint = "leave it out: workers now stay parallel, and are traced"
        elif near := closest(flag.lstrip("-"), (it[2:] for it in long_flags(ctx.command))):
            hint = f"did you mean '--{near}'?"
        return InputError(f"{caller} has no option {flag}", hint)
    message = error.format_message().removesuffix(".")
    if message.startswith("Got unexpected extra"):
        message, hint = message.removeprefix("Got "), _SURPLUS.get(str(name), hint)
    return InputError(message[:1].lower() + message[1:], hint)
