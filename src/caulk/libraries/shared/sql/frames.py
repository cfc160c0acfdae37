"""Frames that are read from a database or written to one, whichever object stands for it."""

from __future__ import annotations

import os
import re
import sys
import urllib.parse
import weakref
from typing import Any

from caulk.flow import output, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, state_of
from caulk.flow.operation import Held, Op
from caulk.libraries.shared.sql import calls, plans
from caulk.libraries.shared.sql.database import Access, Added
from caulk.libraries.shared.sql.engines import DuckDB, Engine, SQLite, Unfollowed, listed, table_sql
from caulk.libraries.shared.tables import with_names
from caulk.lineage.values import Lineage

_SQLITE_URL = re.compile(r"sqlite(?:\+pysqlite)?:///([^?]+)")


def _own_connection(path: str) -> Engine | None:
    """One of ours, since to borrow one from the user's pool would roll it back on return."""
    if not os.path.isfile(path):
        return None
    import sqlite3

    address = f"file:{urllib.parse.quote(os.path.abspath(path))}?mode=rw"
    engine = SQLite(sqlite3.connect(address, timeout=0, uri=True, check_same_thread=False))
    weakref.finalize(engine, engine.connection.close)
    return engine


def _engine_of(holder: Any) -> Engine | None:
    if is_instance(holder, "sqlite3.Connection"):
        return SQLite(holder)
    if is_instance(holder, "sqlite3.Cursor"):
        return SQLite(holder.connection)
    if is_instance(holder, "_duckdb.DuckDBPyConnection", "duckdb.DuckDBPyConnection"):
        return DuckDB(holder)
    if is_instance(holder, "sqlalchemy.Connection"):
        lent = state_of(holder).get("_dbapi_connection")
        return _engine_of(lent.dbapi_connection) if lent is not None else None
    if is_instance(holder, "sqlalchemy.Engine") and holder.name == "sqlite":
        if holder.url.database not in (None, "", ":memory:"):
            return _own_connection(holder.url.database)
        # A database in memory has one connection, which its pool keeps.
        pool = state_of(holder.pool)
        current = getattr(pool.get("_conn"), "current", None)
        record = current() if current else pool.get("connection")
        return _engine_of(record.dbapi_connection) if record is not None else None
    match = _SQLITE_URL.fullmatch(holder) if type(holder) is str else None
    return _own_connection(match[1]) if match else None


def access_to(op: Op, holder: Any) -> Access | None:
    """`None` for a database that we do not follow, or that does not answer."""
    engine, holders = _engine_of(holder), []
    if is_instance(holder, "sqlalchemy.Connection", "sqlalchemy.Engine"):
        holders = [holder, holder.engine]
    try:
        return Access(op, engine, *holders) if engine else None
    except Unfollowed:
        return None


def statement(op: Op, given: Any, values: Any) -> tuple[Any, dict[str, Held]]:
    """The text and the parameters of a string, or of one of SQLAlchemy's statements."""
    parameters = calls.bound(op, values)
    if not is_instance(given, "sqlalchemy.ClauseElement"):
        return given, parameters
    first = values[0] if type(values) is list and values else values
    dialect = sys.modules["sqlalchemy.dialects.sqlite"].dialect(paramstyle="named")
    try:
        compiled = given.compile(
            dialect=dialect, column_keys=[*first] if is_a(first, dict) else None
        )
        if compiled.post_compile_params:
            expanded = compiled.construct_expanded_state(first)
            return (expanded.statement, op.lineage(given)), calls.bound(
                op, expanded.parameters
            ) | parameters
        return (str(compiled), op.lineage(given)), calls.bound(op, compiled.params) | parameters
    except Exception:
        # The call itself says what is wrong with it.
        return None, {}


def before_read(op: Op, query: Any, holder: Any, values: Any) -> None:
    if (access := access_to(op, holder)) is None:
        unknown.before_call(op)
        return
    if type(query) is str and (op.name == "read_sql_table" or not re.search(r"\s", query)):
        columns = op.argument("columns")
        query = f"SELECT {listed(columns) if columns else '*'} FROM {table_sql(query)}"
    text, parameters = statement(op, query, values)
    op.before = calls.execution(op, access, text, parameters)


def read(op: Op) -> Lineage | None:
    op.arguments()
    if op.before is None:
        return unknown.call(op)
    execution: calls.Execution = op.before
    if (answer := execution.finish()) is None or is_data(op.result):
        return answer.of(op.result) if answer else None
    size = op.argument("chunksize") or op.argument("batch_size")
    whole = answer.foreseen()
    if (rows := whole.rows) is None or type(size) is not int:
        return whole.bare(rows=None)
    return Lineage(
        whole.ancestry,
        stream=lambda at: whole.but(rows=rows.take(slice(at * size, (at + 1) * size), op.site)),
    )


def before_write(op: Op, name: Any, holder: Any, mode: Any) -> None:
    access, old = access_to(op, holder), None
    if access is None:
        unknown.before_call(op)
    elif mode == "append" and not access.database.is_watched:
        try:
            is_there = str(name).lower() in map(str.lower, access.engine.catalog())
            old = access.table(str(name))[0] if is_there else None
        except Unfollowed:
            old = None
    op.before = str(name), holder, old


def written(op: Op) -> Lineage | None:
    (name, holder, old), frame = op.before, op.receiver
    op.arguments()
    output.show([(frame, op.own)], op.site)
    access = access_to(op, holder)
    if access is None or access.database.is_watched or op.argument("schema"):
        return unknown.call(op)
    labels = list(frame.columns) if len(frame.shape) == 2 else [frame.name or 0]
    own = plans.frame_lineage(op, frame)
    own = with_names(own, labels) if len(frame.shape) == 2 else own.but(columns=(own.ancestry,))
    names = [str(label).lower() for label in labels]
    columns = dict(zip(names, own.columns or [own.ancestry] * len(names), strict=True))
    try:
        key = access.layout(name)[1]
    except Unfollowed:
        return unknown.call(op)
    keys = list(frame[labels[names.index(key)]]) if key in names else []
    if key and not keys and hasattr(frame, "index") and op.argument("index", True):
        is_index = key == str(op.argument("index_label") or frame.index.name or "index").lower()
        keys = list(frame.index) if is_index else []
    access.database.waiting.pop(name, None)
    access.add(name, old, [Added(len(frame), own.rows, columns, keys, own.over)])
    access.settle(name)
    return None
