"""`caulk lookahead`: check a feature pipeline on files."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError

if TYPE_CHECKING:
    from caulk.tables import TableOptions


@click.command("lookahead", cls=CheckCommand, short_help="Find features that read the future.")
@click.argument("target", metavar="FILE.py:FUNCTION")
@click.option(
    "--source",
    "sources",
    multiple=True,
    required=True,
    metavar="NAME=PATH[:CLOCK]",
    help="A table, and the column that says when each row became known, as in "
    "orders=orders.csv:created_at. May be repeated.",
)
@click.option("--cutoff", metavar="TIME", help="The moment that the features are built as of.")
@click.option(
    "--row-time", metavar="COL", help="The output column, or index, that holds each row's time."
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="COL",
    help="An output column that identifies a row. May be repeated.",
)
@click.option(
    "--declared", metavar="FILE", help="JSON or TOML that maps each feature to its sources."
)
@click.option(
    "--discover", is_flag=True, help="Print which sources each feature reads, instead of checking."
)
@click.option(
    "--frames",
    type=click.Choice(["pandas", "polars"]),
    help="The kind of frame that FUNCTION takes.  [default: the one that it runs on]",
)
@click.option("--text-times", is_flag=True, help="Pass dates in text files on as text, unparsed.")
@click.option(
    "--by",
    "--delay",
    "by",
    metavar="LENGTH",
    help="How far to shift each source's timestamps, such as 12h.  [default: 30d, or an "
    "eighth of short data]",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="CHANGE",
    help="The largest change to ignore; 0 is exact.  [default: rounding]",
)
@click.option(
    "--cuts", type=click.IntRange(min=1), metavar="N", help="The minimum number of moments to test."
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Seeds the made-up values and the moments to test.",
)
@click.option(
    "--explain/--no-explain",
    default=True,
    help="Find which columns a leak reads, and how far ahead.",
)
@click.option(
    "--progress/--no-progress",
    default=None,
    help="Show a progress bar.  [default: on long runs in a terminal]",
)
@table_options
def command(
    target: str,
    sources: tuple[str, ...],
    declared: str | None,
    discover: bool,
    frames: str | None,
    text_times: bool,
    table_options: TableOptions,
    output: Output,
    **options: Any,
) -> int:
    """Check that a feature pipeline does not read what was not yet known.

    FUNCTION takes a dict of frames, one for each --source, and returns a frame of features. It is
    called about 15 times, on copies in which the future has been cut off or changed.
    """
    import json

    from caulk import lookahead
    from caulk.data.dates import is_date, read_moments
    from caulk.lookahead import loading

    file, function = loading.split_target(target)
    specs = loading.split_sources(sources)
    output.protect([file, *(spec.path for spec in specs), *filter(None, [declared])])
    if discover and (declared or output.files):
        other = "--declared" if declared else "--report"
        raise InputError(
            f"--discover prints a map, so it cannot go with {other}",
            hint="save the map with > declared.json, then check with --declared declared.json",
        )
    options = {name: value for name, value in options.items() if value is not None}
    cutoff = options.get("cutoff", "")
    if table_options.date_order and is_date(cutoff) and not cutoff.isdigit():
        options["cutoff"] = read_moments([cutoff], table_options.date_order)[cutoff].isoformat()
    if discover:
        options = {n: v for n, v in options.items() if n not in ("cutoff", "cuts", "explain")}
    elif declared:
        options["declared"] = loading.read_declared(declared)
    tables = loading.Tables(specs, table_options, text_times)
    work = lookahead.discover if discover else lookahead.check
    try:
        # Standard output is kept for the report, which may be JSON.
        with contextlib.redirect_stdout(sys.stderr), loading.imported(file, function) as compute:
            result: Any = loading.on_suitable_frames(
                compute,
                loading.libraries(file, frames),
                lambda compute, kind: work(compute, tables.frames(kind), tables.clocks, **options),
            )
    except loading.PipelineError as error:
        if output.debug:
            import traceback

            traceback.print_exception(error.__cause__)
        return output.finish(lookahead.Report(incomplete=str(error)))
    if discover:
        lines = [
            f"  {json.dumps(str(name), ensure_ascii=False)}: {json.dumps(read, ensure_ascii=False)}"
            for name, read in result.items()
        ]
        click.echo("{\n" + ",\n".join(lines) + "\n}")
        return 0
    return output.finish(result.replace(notes=[*result.notes, *tables.notes]))
