"""`caulk index`."""

from __future__ import annotations

import os
from typing import Any

import click

from caulk.cli import corpus
from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError


@click.command("index", cls=CheckCommand)
@click.argument("source", metavar="CORPUS")
@click.option("-o", "--output", "path", required=True, metavar="FILE", help="The index to write.")
@click.option("--text", multiple=True, metavar="COL", help="The column to index. May be repeated.")
@click.option("--image", metavar="COL", help="The column that holds images or their paths.")
@click.option("--id", metavar="COL", help="The column that names each row in reports.")
@click.option("--group", multiple=True, metavar="COL", help="A group column. May be repeated.")
@click.option("--label", metavar="COL", help="The labels, to count copies whose labels conflict.")
@corpus.normalize_option
@corpus.semantic_option
@corpus.jobs_option
@corpus.progress_option
@table_options
def command(output: Output, source: str, path: str, progress: bool | None, **options: Any) -> int:
    """Keep a corpus ready for caulk overlap.

    caulk overlap FILE TEST then gives the same matches as with the corpus, without reading it.
    """
    from caulk.overlap import build_index

    output.protect(corpus.inputs_of(source))
    if os.path.realpath(path) in map(str, output.files):
        raise InputError("--output and --report name the same file", hint="use another name")
    with corpus.progress_bar(progress) as advance:
        report = build_index(source, path, progress=advance, **corpus.keywords(options))
    return output.finish(report)
