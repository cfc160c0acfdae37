"""What `caulk overlap` and `caulk index` share."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from caulk.cli.common import OptionalValue
from caulk.core.errors import InputError

_DEFAULT_MODEL = "default"

normalize_option = click.option(
    "--normalize",
    type=click.Choice(["unicode", "ascii", "none"]),
    default="unicode",
    show_default=True,
    help="unicode ignores case, spacing and punctuation; ascii keeps only a-z and 0-9.",
)
semantic_option = click.option(
    "--semantic",
    cls=OptionalValue,
    is_flag=False,
    flag_value=_DEFAULT_MODEL,
    metavar="[MODEL]",
    help="Use a model to look for paraphrases and translations, or other shots of one scene.",
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"
)
progress_option = click.option(
    "--progress/--no-progress", default=None, help="Show a progress bar.  [default: in a terminal]"
)


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as the Python function takes them."""
    if options["semantic"] and os.path.isfile(options["semantic"]):
        raise InputError(
            f"--semantic took the file {options['semantic']} for a model",
            hint="put --semantic after the files",
        )
    if options["semantic"] == _DEFAULT_MODEL:
        options["semantic"] = True
    return {name: value for name, value in options.items() if value is not None}


def inputs_of(split: str) -> list[str]:
    from caulk.tables import find_files

    try:
        return find_files(split)[0]
    except InputError:
        # A folder without tables may hold images. The check says so if it does not.
        return [split]


@contextlib.contextmanager
def progress_bar(is_wanted: bool | None) -> Iterator[Callable[[str, float], None] | None]:
    if not (sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeRemainingColumn,
    )

    from caulk.core.plaintext import printable

    name = TextColumn("{task.description}", markup=False)
    columns = (name, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=console.is_terminal) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda split, share: bar.update(
            task, description=printable(split), total=1, completed=share
        )
