"""A statement as it was given: its parsed text, its parameters, and the frames that it names."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from caulk.flow import containers, reducing, twins
from caulk.flow.calls import is_instance
from caulk.flow.kinds import SEQUENCES, is_a, is_data, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.libraries.shared.sql.database import with_rows
from caulk.libraries.shared.sql.engines import Engine
from caulk.lineage.influences import Learned, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import PLAIN, Ancestry, Lineage

Node = Any
"""A node of sqlglot's syntax tree."""

SOURCE = "caulk_source"
"""Under this key a statement's tree keeps the text that it was parsed from."""

_SKIPPED = r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
_PARAMETERS = {
    "sqlite": re.compile(rf"{_SKIPPED}|`[^`]*`|\[[^]]*]|(\?\d*|(?<!\w)[:@$]\w+)", re.DOTALL),
    "duckdb": re.compile(rf"{_SKIPPED}|(\?\d*|(?<!\w)\$\w+)", re.DOTALL),
}
_USUAL_PLACES = ("", "main", "temp", "memory")
_FRAMES = ("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table")


class Frame(NamedTuple):
    """A frame as it was when a query or a view took it."""

    value: Any
    lineage: Lineage


class Plan(NamedTuple):
    tree: Node
    """`None` if it could not be parsed. Every parameter in it has a name."""
    site: Site
    parameters: Mapping[str, Held] = {}
    variables: Mapping[str, Frame | Plan | None] = {}
    """What its tables' names stand for in Python. `None` is data that cannot be read twice."""
    text: Lineage | None = None
    """The lineage of its text, which may have had values formatted into it."""
    engine: Engine | None = None
    """For a relation of DuckDB, where it will run."""

    @property
    def learned(self) -> Learned:
        return as_constant(None, self.text, self.site).learned


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """sqlglot logs whatever it does not understand."""
    logger = logging.getLogger("sqlglot")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


@functools.lru_cache(maxsize=256)
def parsed(text: str, dialect: str, sigil: str) -> tuple[Node, ...]:
    """The statements in `text`. Its first `?` becomes the parameter `p1`, and `:name` `pname`."""
    numbers = itertools.count(1)

    def named(match: re.Match[str]) -> str:
        return f"{sigil}p{match[1][1:] or next(numbers)}" if match[1] else match[0]

    text = _PARAMETERS[dialect].sub(named, text)
    try:
        with quietly():
            found = sqlglot.parse(text, dialect=dialect)
    except Exception:
        return (None,)
    trees = tuple(each for each in found if each is not None and each.key != "semicolon")
    for tree in trees:
        tree.meta[SOURCE] = text
    return trees


def bound(values: Any, lineage: Lineage | None) -> dict[str, Held]:
    """Each parameter under the name that `parsed` gives it."""
    if not is_a(values, (dict, *SEQUENCES)):
        is_row = len(shape_of(values)) == 1 or is_instance(values, "numpy.void", "sqlite3.Row")
        return bound(list(values), lineage) if is_row else {}
    names = values if is_a(values, dict) else range(1, len(values) + 1)
    return dict(zip((f"p{n}" for n in names), containers.items_of(values, lineage), strict=True))


def as_constant(value: Any, lineage: Lineage | None, site: Site) -> Ancestry:
    """The ancestry of a parameter, which is the same for every row of the query."""
    lineage = containers.gather(value, lineage, site)
    if lineage is None:
        return PLAIN
    if lineage.ancestry.scores:
        return Ancestry(reducing.as_parameter(lineage, site))
    if lineage.many_rows:
        lineage = reducing.statistic(lineage, site, "the set of values")
    return Ancestry(spread(lineage.learned, lineage.rows))


def table_name(table: Node) -> str:
    places = [each for each in (table.catalog, table.db) if each.lower() not in _USUAL_PLACES]
    return "\0".join([*places, table.name])


def frame_lineage(op: Op, frame: Any) -> Lineage:
    """The lineage of a frame, with rows. A table of groups gets some, and remembers its own."""
    lineage = op.lineage(frame) or Lineage()
    if not (lineage.learned or lineage.rows or lineage.ancestry.scores):
        lineage = (op.rows(frame) if is_data(frame) else None) or Lineage(
            rows=RUN.ledger.new_source(f"the data at {op.site}", len(frame), op.site).rows
        )
    elif not lineage.many_rows or lineage.axis or len(lineage.rows or ()) != len(frame):
        summary = lineage.but(axis=0, over=lineage.over or lineage.rows)
        lineage = with_rows(summary, RUN.ledger.new_rows(len(frame)))
    if not lineage.ancestry.scores:
        put(frame, lineage)
    return lineage


def plan_of(relation: Any) -> Plan | None:
    lineage = lookup(relation)
    return lineage.detail if lineage and type(lineage.detail) is Plan else None


def variable(op: Op, value: Any) -> Frame | Plan | None:
    if is_instance(value, *_FRAMES):
        lineage = frame_lineage(op, value)
        if is_data(value):
            value = value.clone() if hasattr(type(value), "clone") else value.copy(deep=False)
        return Frame(value, lineage)
    return plan_of(value)


def variables(op: Op, tree: Node) -> dict[str, Frame | Plan | None]:
    """DuckDB takes a name that is none of its tables' for a variable of its caller."""
    names = list({table.name for table in tree.find_all(exp.Table)}) if tree else []
    values = twins.values_of(names, twins.users_frame())
    return {n: variable(op, v) for n, v in zip(names, values, strict=True) if v is not None}


def plans_of(
    op: Op, engine: Engine, text: str, lineage: Lineage | None, parameters: Mapping[str, Held]
) -> list[Plan]:
    scans = engine.dialect == "duckdb"
    return [
        Plan(tree, op.site, parameters, variables(op, tree) if scans else {}, lineage)
        for tree in parsed(text, engine.dialect, engine.sigil)
    ]
