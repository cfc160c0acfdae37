"""`caulk overlap`."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from caulk.cli.common import CheckCommand, OptionalValue
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError

_DEFAULT_MODEL = "default"


@click.command("overlap", cls=CheckCommand)
@click.argument("splits", nargs=-1, required=True, metavar="TRAIN [VAL] TEST")
@click.option(
    "--text",
    multiple=True,
    metavar="COL",
    help="The column to compare. May be repeated. Without it, whole rows are compared.",
)
@click.option(
    "--image",
    metavar="COL",
    help="The column that holds images or their paths, if it is not found.",
)
@click.option("--id", metavar="COL", help="The column that names each row in the report.")
@click.option(
    "--group",
    multiple=True,
    metavar="COL",
    help="A column, such as a patient, whose values must stay on one side. May be repeated.",
)
@click.option("--label", metavar="COL", help="Also count copies whose labels conflict.")
@click.option("--split", metavar="COL", help="Read one file; this column names each row's split.")
@click.option("--order", metavar="A,B", help="The values of --split, from earliest to latest.")
@click.option(
    "--train-text",
    multiple=True,
    metavar="COL",
    help="What the first split calls the --text column, if its name differs there.",
)
@click.option(
    "--normalize",
    type=click.Choice(["unicode", "ascii", "none"]),
    default="unicode",
    show_default=True,
    help="unicode ignores case, spacing and punctuation; ascii keeps only a-z and 0-9.",
)
@click.option(
    "--near",
    type=float,
    default=0.8,
    show_default=True,
    metavar="SIMILARITY",
    help="From where rows are near-copies. For texts, it is the Jaccard index of their 5-grams.",
)
@click.option("--no-near", is_flag=True, help="Do not look for near-copies.")
@click.option(
    "--discount-template/--no-discount-template",
    default=True,
    help="In near-copies, ignore wording that most rows of a split share.  [default: on]",
)
@click.option(
    "--contained/--no-contained",
    default=True,
    help="Look for test texts inside longer documents.  [default: on]",
)
@click.option(
    "--min-contained",
    type=int,
    default=20,
    show_default=True,
    metavar="CHARS",
    help="The shortest text to look for inside documents.",
)
@click.option(
    "--semantic",
    cls=OptionalValue,
    is_flag=False,
    flag_value=_DEFAULT_MODEL,
    metavar="[MODEL]",
    help="Use a model to look for paraphrases and translations, or other shots of one scene.",
)
@click.option(
    "--semantic-threshold",
    type=float,
    metavar="COSINE",
    help="The similarity from which --semantic reports a pair.",
)
@click.option("--matches", metavar="FILE", help="Write every matching pair, as .csv or .jsonl.")
@click.option(
    "--write-clean",
    metavar="DIR",
    help="Write the training split to this folder, in its own format, without its matches.",
)
@click.option(
    "--drop-from",
    type=click.Choice(["train", "test"]),
    help="The side that loses its rows in --write-clean.  [default: train]",
)
@click.option(
    "--predictions",
    metavar="COL",
    help="With --label: give the accuracy on the test rows with a match, and on the others.",
)
@click.option("--score", metavar="COL", help="The same for the mean of a score of each test row.")
@click.option(
    "--engine",
    type=click.Choice(["local", "spark"]),
    help="Where the matching runs.  [default: local]",
)
@click.option("--master", metavar="URL", help="The Spark cluster.  [default: local[*]]")
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"
)
@click.option(
    "--progress/--no-progress", default=None, help="Show a progress bar.  [default: in a terminal]"
)
@table_options
def command(
    output: Output, splits: tuple[str, ...], no_near: bool, progress: bool | None, **options: Any
) -> int:
    """Find texts, images, near-copies and groups that data files share.

    Every earlier split is compared with every later one. A split is a file, a folder or a quoted
    glob of CSV, TSV, JSON, JSON Lines, Parquet or Excel, or of images, or a .npy file.
    """
    from caulk.overlap import check_overlap

    if len(splits) > 3:
        raise InputError(
            f"{len(splits)} splits were given, and there can be three: TRAIN [VAL] TEST",
            hint="put a glob in quotes, so that the shell does not expand it",
        )
    if options["semantic"] and os.path.isfile(options["semantic"]):
        raise InputError(
            f"--semantic took the file {options['semantic']} for a model",
            hint="put --semantic after the files",
        )
    output.protect(file for split in splits for file in inputs_of(split))
    if options["matches"] and any(
        os.path.realpath(options["matches"]) == str(it) for it in output.files
    ):
        raise InputError("--matches and --report name the same file", hint="use another name")
    if options["order"] is not None:
        options["order"] = options["order"].split(",")
    if options["semantic"] == _DEFAULT_MODEL:
        options["semantic"] = True
    given = {name: value for name, value in options.items() if value is not None}
    # A threshold on the command line outranks `no-near` in the configuration.
    source = click.get_current_context().get_parameter_source
    typed = click.core.ParameterSource.COMMANDLINE
    if no_near and (source("no_near") == typed or source("near") != typed):
        given["near"] = None
    with _progress_bar(sys.stderr.isatty() if progress is None else progress) as advance:
        report = check_overlap(*splits, progress=advance, **given)
    return output.finish(report)


def inputs_of(split: str) -> list[str]:
    from caulk.tables import find_files

    try:
        return find_files(split)[0]
    except InputError:
        # A folder without tables may hold images. The check says so if it does not.
        return [split]


@contextlib.contextmanager
def _progress_bar(is_wanted: bool) -> Iterator[Callable[[str, float], None] | None]:
    if not is_wanted:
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
        task = bar.add_task("indexing the test side", total=None)
        yield lambda split, share: bar.update(
            task, description=printable(split), total=1, completed=share
        )
