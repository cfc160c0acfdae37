"""`caulk overlap`."""

from __future__ import annotations

import os
from typing import Any

import click

from caulk.cli import corpus
from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError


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
@corpus.normalize_option
@click.option(
    "--near",
    type=float,
    default=0.8,
    show_default=True,
    metavar="SIMILARITY",
    help="The similarity from which rows count as near-copies. For texts, it is the Jaccard "
    "index of their 5-grams.",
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
@corpus.semantic_option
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
@click.option(
    "--score", metavar="COL", help="The same for the mean of a per-row score, such as a loss."
)
@click.option(
    "--engine",
    type=click.Choice(["local", "spark"]),
    help="Where the matching runs.  [default: local]",
)
@click.option("--master", metavar="URL", help="The Spark cluster.  [default: local[*]]")
@corpus.jobs_option
@corpus.progress_option
@table_options
def command(
    output: Output, splits: tuple[str, ...], no_near: bool, progress: bool | None, **options: Any
) -> int:
    """Find texts, images, near-copies and groups that data files share.

    Every earlier split is compared with every later one. A split is a file, a folder or a quoted
    glob of CSV, TSV, JSON, JSON Lines, Parquet or Excel, or of images, or a .npy file. TRAIN may be
    what caulk index wrote.
    """
    from caulk.overlap import check_overlap

    if len(splits) > 3:
        raise InputError(
            f"{len(splits)} splits were given, and there can be three: TRAIN [VAL] TEST",
            hint="put a glob in quotes, so that the shell does not expand it",
        )
    output.protect(file for split in splits for file in corpus.inputs_of(split))
    if options["matches"] and any(
        os.path.realpath(options["matches"]) == str(it) for it in output.files
    ):
        raise InputError("--matches and --report name the same file", hint="use another name")
    if options["order"] is not None:
        options["order"] = options["order"].split(",")
    given = corpus.keywords(options)
    # A threshold on the command line outranks `no-near` in the configuration.
    source = click.get_current_context().get_parameter_source
    typed = click.core.ParameterSource.COMMANDLINE
    if no_near and (source("no_near") == typed or source("near") != typed):
        given["near"] = None
    with corpus.progress_bar(progress) as advance:
        report = check_overlap(*splits, progress=advance, **given)
    return output.finish(report)
