"""Our own read-only questions to a database, asked so that the user's results stay as they are."""

from __future__ import annotations

import functools
import hashlib
import re
import sys
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np

Names = Mapping[str, Any]

_NONE: Names = {}
_SQLITE_RANDOM = ("random", "randomblob", "changes", "total_changes", "last_insert_rowid")
_WINDOWS = """row_number rank dense_rank rank_dense percent_rank cume_dist ntile lag lead
first_value last_value nth_value"""
_LOOK_LIKE_CALLS = "cast try_cast coalesce ifnull extract exists any all array not unnest"


class Unfollowed(Exception):
    """A statement cannot be followed. It is `bounded` if it can read only the tables it names."""

    def __init__(self, what: str, *, bounded: bool = True) -> None:
        self.what = what
        self.bounded = bounded


class Probe(NamedTuple):
    """A table as it is now."""

    names: list[str]
    size: int
    digest: str
    """Differs once a cell has changed or a row has moved."""
    position: str
    """An expression that numbers its rows from 0."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def table_sql(name: str) -> str:
    """A name with a schema has the two joined by a null character."""
    return ".".join(map(quoted, name.split("\0")))


class Engine:
    dialect: str
    sigil: str
    """What the name of a parameter begins with."""

    def __init__(self, connection: Any) -> None:
        is_weak = type(connection).__weakrefoffset__
        self._connection = weakref.ref(connection) if is_weak else lambda: connection

    @property
    def connection(self) -> Any:
        return self._connection()

    def _fetch(self, sql: str, values: Names, frames: Names) -> tuple[list[str], list[Any]]:
        raise NotImplementedError

    def ask(
        self, sql: str, values: Names = _NONE, frames: Names = _NONE
    ) -> tuple[list[str], list[Any]]:
        """The names of the result's columns, and their cells."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._fetch(sql, values, frames)
        except Exception as error:
            raise Unfollowed("SQL whose rows could not be numbered") from error

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*self.ask(sql)[1], strict=True))

    def probe(self, table: str) -> Probe:
        names = self.ask(f"SELECT * FROM {table_sql(table)} LIMIT 0")[0]
        size, figures, position = self._measure(table_sql(table), names)
        digest = hashlib.sha256(repr((names, size, figures)).encode()).hexdigest()[:24]
        return Probe(names, size, digest, position)

    def _measure(self, table: str, names: Sequence[str]) -> tuple[int, object, str]:
        raise NotImplementedError

    def path(self) -> str:
        """The file that the database lives in, if it has one."""
        raise NotImplementedError

    def catalog(self) -> dict[str, str | None]:
        """The tables, and the views with the statements that made them."""
        raise NotImplementedError

    def functions(self) -> dict[str, str]:
        """The engine's own functions, each a `scalar`, an `aggregate` or `random`."""
        raise NotImplementedError

    def row_keys(self, table: str, names: Sequence[str]) -> Any:
        """For each row in order, a number that it keeps when others are deleted."""
        raise NotImplementedError

    def in_order(self, table: str) -> str:
        return f"SELECT * FROM {table_sql(table)}"

    def ordering_key(self, table: str) -> str | None:
        """The column that rows are kept sorted by. Without one, new rows go to the end."""
        return None

    def check_safe(self) -> None:
        """Raises if a shadow that fails could do harm."""


class SQLite(Engine):
    dialect, sigil = "sqlite", ":"

    def _fetch(self, sql: str, values: Names, frames: Names) -> tuple[list[str], list[Any]]:
        # Made in this way, a cursor does not take over the user's row factory.
        cursor = sys.modules["sqlite3"].Cursor(self.connection)
        rows = cursor.execute(sql, values).fetchall()
        names = [each[0] for each in cursor.description]
        return names, list(zip(*rows, strict=True)) or [()] * len(names)

    def _measure(self, table: str, names: Sequence[str]) -> tuple[int, object, str]:
        cell = "CASE typeof({0}) WHEN 'text' THEN length({0}) + unicode({0}) + {0} ELSE {0} END"
        sums = (f"total(({cell.format(quoted(n))} + 0.5) * (_rowid_ % 251 + 1))" for n in names)
        query = f"SELECT count(*), min(_rowid_), max(_rowid_), {', '.join(sums)} FROM {table}"
        [(size, low, high, *figures)] = self.rows(query)
        if size and high - low + 1 == size:
            return size, figures, f"_rowid_ - ({low})"
        return size, figures, "row_number() OVER (ORDER BY _rowid_) - 1"

    def path(self) -> str:
        return str(self.rows("PRAGMA database_list")[0][2] or "")

    def catalog(self) -> dict[str, str | None]:
        part = "SELECT name, type = 'view', sql FROM {} WHERE type IN ('table', 'view')"
        query = " UNION ALL ".join(map(part.format, ("sqlite_master", "sqlite_temp_master")))
        return {name: sql if is_view else None for name, is_view, sql in self.rows(query)}

    def functions(self) -> dict[str, str]:
        found = self.rows("SELECT name, builtin, type FROM pragma_function_list")
        kinds = dict.fromkeys(_LOOK_LIKE_CALLS.split(), "scalar")
        kinds |= {name: "scalar" for name, _, kind in found}
        kinds |= {name: "aggregate" for name, _, kind in found if kind != "s"}
        kinds |= dict.fromkeys(_SQLITE_RANDOM, "random")
        others = {name.lower() for name, is_built_in, _ in found if not is_built_in}
        return {name: kind for name, kind in kinds.items() if name.lower() not in others}

    def row_keys(self, table: str, names: Sequence[str]) -> Any:
        query = f"SELECT _rowid_ FROM {table_sql(table)} ORDER BY 1"
        return np.array(self.ask(query)[1][0], np.int64)

    def in_order(self, table: str) -> str:
        return f"SELECT * FROM {table_sql(table)} ORDER BY _rowid_"

    def ordering_key(self, table: str) -> str | None:
        keys = [row[1:3] for row in self.rows(f"PRAGMA table_info({table_sql(table)})") if row[5]]
        return keys[0][0] if len(keys) == 1 and keys[0][1].upper() == "INTEGER" else None


class DuckDB(Engine):
    dialect, sigil = "duckdb", "$"

    def _fetch(self, sql: str, values: Names, frames: Names) -> tuple[list[str], list[Any]]:
        # DuckDB looks for frames among its caller's variables. Unlike `execute`, `sql` leaves
        # the connection's last result and its description alone.
        used = {name: each for name, each in values.items() if re.search(rf"\${name}\b", sql)}
        variables = {**frames, "_call": (self.connection, sql, used or None)}
        columns = eval("_call[0].sql(_call[1], params=_call[2]).fetchnumpy()", variables)
        return list(columns), list(columns.values())

    def _measure(self, table: str, names: Sequence[str]) -> tuple[int, object, str]:
        hashes = f"SELECT hash(row_number() OVER (), {listed(names)}) AS h FROM {table}"
        [(size, figure)] = self.rows(f"SELECT count(*), bit_xor(h)::VARCHAR FROM ({hashes})")
        return int(size), str(figure), "row_number() OVER () - 1"

    def path(self) -> str:
        query = "SELECT coalesce(path, '') FROM duckdb_databases() WHERE NOT internal"
        return str(self.rows(f"{query} ORDER BY database_oid")[0][0])

    def catalog(self) -> dict[str, str | None]:
        part = (
            "SELECT schema_name, {0}_name, {1}, temporary FROM duckdb_{0}s()"
            " WHERE NOT internal AND database_name IN (current_database(), 'temp')"
        )
        # The view of a registered frame may have no statement.
        views = part.format("view", "coalesce(nullif(sql, ''), 'unknown')")
        query = f"{part.format('table', repr(''))} UNION ALL {views}"
        return {
            name if schema == "main" else f"{schema}\0{name}": sql or None
            for schema, name, sql, _ in self.rows(f"{query} ORDER BY 4")
        }

    def functions(self) -> dict[str, str]:
        return _duckdb_functions()

    def row_keys(self, table: str, names: Sequence[str]) -> Any:
        return self.ask(f"SELECT hash({listed(names)}) FROM {table_sql(table)}")[1][0]

    def check_safe(self) -> None:
        if self.rows("SELECT txid_current()") == self.rows("SELECT txid_current()"):
            # An error there would abort the user's transaction.
            raise Unfollowed("SQL inside a DuckDB transaction")


@functools.cache
def _duckdb_functions() -> dict[str, str]:
    """From a database of our own, since the user's lists their functions as if built in."""
    with sys.modules["duckdb"].connect(":memory:", config={"threads": 1}) as connection:
        found = connection.execute(
            "SELECT function_name, function_type, has_side_effects, macro_definition"
            " FROM duckdb_functions()"
        ).fetchall()
    kinds = dict.fromkeys([*_LOOK_LIKE_CALLS.split(), *(row[0] for row in found)], "scalar")
    kinds |= {name: "aggregate" for name, kind, *_ in found if kind in ("aggregate", "window")}
    # Before version 2 it does not list these.
    kinds |= dict.fromkeys(_WINDOWS.split(), "aggregate")
    kinds |= {name: "random" for name, _, has_effects, _ in found if has_effects}
    kinds["error"] = "scalar"
    # A macro is what it calls, and it may call another.
    for name, _, _, body in found * 2:
        called = {kinds.get(each) for each in re.findall(r"(\w+)\(", body or "")}
        if "SELECT" not in (body or ""):
            kinds[name] = next((k for k in ("random", "aggregate") if k in called), kinds[name])
    return kinds
