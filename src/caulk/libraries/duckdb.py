"""DuckDB. Each step of a relation is kept as the SQL that it stands for, until rows are fetched."""

from __future__ import annotations

import os
import sys
from typing import Any

from caulk.flow import sources, unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_scalar
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import entry_for, lookup
from caulk.libraries.shared.sql import calls, plans
from caulk.libraries.shared.sql.answers import is_query
from caulk.libraries.shared.sql.database import Access, attach
from caulk.libraries.shared.sql.engines import DuckDB, quoted
from caulk.libraries.shared.sql.plans import Frame, Plan
from caulk.libraries.shared.sql.statements import is_harmless
from caulk.lineage.values import Lineage, learning

_CALLS = [
    f"{module}.{owner}*"
    for module in ("duckdb", "_duckdb")
    for owner in ("", "DuckDBPyConnection.", "DuckDBPyRelation.")
]
_QUERIES = ("sql", "query", "from_query")
_FETCH_SOME = ("fetchone", "fetchmany", "fetch_df_chunk")
_FETCH = (
    *_FETCH_SOME,
    *["fetchall", "fetchnumpy", "df", "fetchdf", "fetch_df", "to_df", "pl", "torch"],
)
_FETCH += ("arrow", "to_arrow_table", "fetch_arrow_table")
_FORM = "close commit begin rollback checkpoint show explain install_extension load_extension"

_OF_RELATION = {
    "filter": "SELECT * FROM {self} WHERE {0}",
    "project": "SELECT {all} FROM {self}",
    "select": "SELECT {all} FROM {self}",
    "order": "SELECT * FROM {self} ORDER BY {all}",
    "sort": "SELECT * FROM {self} ORDER BY {all}",
    "limit": "SELECT * FROM {self} LIMIT {0} OFFSET {offset}",
    "distinct": "SELECT DISTINCT * FROM {self}",
    "aggregate": "SELECT {0} FROM {self} {group}",
    "set_alias": "SELECT * FROM {self}",
    "union": "SELECT * FROM {self} UNION ALL SELECT * FROM {0}",
    "join": "SELECT * FROM {self} {how} JOIN {0} {on}",
    "create": "CREATE TABLE {0} AS SELECT * FROM {self}",
    "to_table": "CREATE TABLE {0} AS SELECT * FROM {self}",
    "insert_into": "INSERT INTO {0} SELECT * FROM {self}",
    **dict.fromkeys(
        ("to_csv", "write_csv", "to_parquet", "write_parquet"),
        "COPY (SELECT * FROM {self}) TO {file}",
    ),
}
_OF_CONNECTION = {
    **dict.fromkeys(("table", "view", "from_df", "df", "from_arrow"), "SELECT * FROM {0}"),
    **dict.fromkeys(("read_csv", "from_csv_auto"), "SELECT * FROM read_csv({file})"),
    **dict.fromkeys(("read_parquet", "from_parquet"), "SELECT * FROM read_parquet({file})"),
    "read_json": "SELECT * FROM read_json({file})",
    "append": "INSERT INTO {0} SELECT * FROM {1}",
}
_HARMLESS_OPTIONS = ("header", "sep", "delimiter", "compression", "offset", "how", "connection")


_DEFAULT: list[Any] = []
"""The default connection, which would otherwise be a new object each time."""


def _is_relation(value: Any) -> bool:
    return is_instance(value, "duckdb.DuckDBPyRelation", "_duckdb.DuckDBPyRelation")


def _name(op: Op) -> str:
    return op.name.removeprefix("module_").removeprefix("_connection_")


def _connection(op: Op) -> Any:
    if _is_relation(op.receiver):
        plan = plans.plan_of(op.receiver)
        return plan and plan.engine and plan.engine.connection
    if op.receiver is not None or op.kwargs.get("connection"):
        return op.kwargs.get("connection") or op.receiver
    default = sys.modules["duckdb"].default_connection
    _DEFAULT[:] = [default() if callable(default) else default]
    return _DEFAULT[0]


def _spelled(op: Op, template: str) -> Plan:
    """The statement that a method stands for."""
    variables: dict[str, Frame | Plan | None] = {}

    def text(value: Any) -> str:
        if is_scalar(value) or is_instance(value, "duckdb.Expression", "_duckdb.Expression"):
            return str(value)
        name = f"caulk_{len(variables)}"
        variables[name] = plans.variable(op, value)
        return f"{name} AS {quoted(value.alias)}" if _is_relation(value) else name

    is_file = "{file}" in template
    args = [] if is_file else [text(value) for value in op.args]
    second = args[1] if len(args) > 1 else ""
    file = os.fspath(op.args[0]) if is_file and is_a(op.argument(0), (str, os.PathLike)) else ""
    sql = template.format(
        *args,
        *[""] * 2,
        self=text(op.receiver) if _is_relation(op.receiver) else "",
        all=", ".join(args),
        file="'" + file.replace("'", "''") + "'",
        offset=second or op.kwargs.get("offset", 0),
        group=f"GROUP BY {second or 'ALL'}",
        how=args[2] if len(args) > 2 else op.kwargs.get("how", ""),
        on=f"ON {second}" if set(second) & set("=<>") else f"USING ({second})",
    )
    trees = plans.parsed(sql, DuckDB.dialect, DuckDB.sigil)
    is_plain = len(trees) == 1 and (is_file or set(op.kwargs) <= set(_HARMLESS_OPTIONS))
    pairs = [pair for pair in op.gathered(receiver=False) if is_scalar(pair[0]) or not variables]
    lineage = learning({i: None for _, each in pairs for i in each.learned})
    return Plan(trees[0] if is_plain else None, op.site, {}, variables, lineage)


def _access(op: Op) -> Access | None:
    connection = _connection(op)
    try:
        if _name(op).startswith("execute"):
            # The call is about to drop the last result, which until then blocks the connection.
            connection.execute("SELECT 1").fetchall()
        return connection and Access(op, DuckDB(connection))
    except Exception:
        # The connection is closed or busy, and the call itself will say so.
        return None


@before(*_CALLS)
def _before(op: Op) -> None:
    name, is_relation = _name(op), _is_relation(op.receiver)
    template = (_OF_RELATION if is_relation else _OF_CONNECTION).get(name, "")
    if name in _FETCH and not (template and op.args):
        plan = plans.plan_of(op.receiver) if is_relation else None
        begun = calls.ANSWERS.get(op.receiver) if plan else None
        if begun is not None and begun.has_more:
            op.before = begun
        elif plan is not None and (access := _access(op)):
            op.before = calls.answer_to(access, plan)
            if name in _FETCH_SOME:
                calls.ANSWERS[op.receiver] = op.before
    elif name in ("execute", "executemany") and not is_relation:
        if access := _access(op):
            values = {} if name == "executemany" else calls.bound(op, _given(op, "parameters"))
            op.before = calls.execution(op, access, op.argument(0, op.kwargs.get("query")), values)
    elif template or (name in _QUERIES and op.args and is_a(op.args[-1], str)):
        planned = [_spelled(op, template)] if template else _queried(op)
        is_lazy = len(planned) == 1 and is_query(planned[0])
        access = None if is_lazy else _access(op)
        op.before = planned, access and calls.Execution(access, planned)
    elif name not in _FORM.split():
        unknown.before_call(op, is_library_known=False)


def _given(op: Op, name: str) -> Any:
    return op.args[1] if len(op.args) > 1 else op.kwargs.get(name)


def _queried(op: Op) -> list[Plan]:
    text, connection = op.args[-1], _connection(op)
    values = calls.bound(op, op.kwargs.get("params"))
    own = {op.args[0]: plans.plan_of(op.receiver)} if _is_relation(op.receiver) else {}
    return [
        plan._replace(variables={**plan.variables, **own})
        for plan in plans.plans_of(op, DuckDB(connection), text, op.lineage(text), values)
    ]


def _relation(op: Op, plan: Plan) -> Lineage:
    """Unknown code that is given a relation may make anything of it."""
    plan = plan._replace(engine=DuckDB(connection) if (connection := _connection(op)) else None)
    return learning(sources.unknown_step(op.site, "a relation of DuckDB")).but(detail=plan)


def _executed(op: Op) -> None:
    execution, connection = op.before, _connection(op)
    calls.ANSWERS.pop(connection, None)
    if execution is not None:
        rows = _given(op, "parameters")
        many = calls.many_of(op, rows, rows) if _name(op) == "executemany" else None
        is_busy = execution.returns or any(map(is_query, execution.plans[-1:]))
        calls.ANSWERS[connection] = execution.finish(many, is_busy=is_busy)


def _fetched(op: Op) -> Lineage | None:
    name, result = _name(op), op.result
    is_table = is_instance(result, "pandas.DataFrame", "polars.DataFrame", "pyarrow.Table")
    if not (is_table or result is None or type(result) in (list, tuple, dict)):
        return learning(sources.unknown_step(op.site, "rows that DuckDB gives in batches"))
    options = {"whole": name not in _FETCH_SOME, "single": name == "fetchone"}
    if not _is_relation(op.receiver):
        return calls.fetched(op, _connection(op), **options)
    if (plan := plans.plan_of(op.receiver)) and is_harmless(plan.tree):
        return None
    if op.before is None:
        return learning(sources.unknown_step(op.site, "a relation that was not followed"))
    lineage: Lineage | None = op.before.of(result, **options)
    return lineage


def _name_view(op: Op, name: Any, value: Any) -> None:
    if access := _access(op):
        view = plans.variable(op, value)
        # The shadow reads a registered frame through its view, so we need not keep it alive.
        view = view._replace(value=None) if isinstance(view, Frame) else view
        access.database.views[str(name).lower()] = view or Plan(None, op.site)
        access.publish(
            view.lineage if isinstance(view, Frame) else _relation(op, Plan(None, op.site))
        )


@handler(*_CALLS)
def _after(op: Op) -> Lineage | None:
    name, result = _name(op), op.result
    op.arguments()
    if type(op.before) is tuple:
        planned, execution = op.before
        if execution is not None:
            execution.finish()
        return _relation(op, planned[-1]) if planned and _is_relation(result) else None
    if name in _FETCH:
        return _fetched(op)
    if name in ("execute", "executemany") and not _is_relation(op.receiver):
        _executed(op)
    elif name == "register":
        _name_view(op, op.argument(0, op.kwargs.get("view_name")), _given(op, "python_object"))
    elif name in ("create_view", "to_view"):
        _name_view(op, op.argument(0, op.kwargs.get("view_name")), op.receiver)
        return op.own
    elif name in ("cursor", "duplicate"):
        own = lookup(_connection(op)) if (access := _access(op)) else None
        if access and own and (entry := entry_for(result)):
            entry.lineage = own
            attach(result, access.database)
    elif _is_relation(result):
        return _relation(op, Plan(None, op.site))
    elif name not in _FORM.split():
        return unknown.call(op)
    return None
