"""SQLite, through the standard library."""

from __future__ import annotations

from caulk.flow.calls import is_instance
from caulk.flow.kinds import register_kind
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import put
from caulk.libraries.shared.handlers import nothing, register
from caulk.libraries.shared.sql import calls
from caulk.libraries.shared.sql.frames import access_to
from caulk.lineage.values import Lineage

_EXECUTE = ("sqlite3.Connection.execute*", "sqlite3.Cursor.execute*")

register_kind(calls.Cursor(), "sqlite3.Cursor")
register_kind(calls.Record(), "sqlite3.Row")


@before(*_EXECUTE)
def _before_execute(op: Op) -> None:
    if op.args and (access := access_to(op, op.receiver)):
        is_many, values = op.name == "executemany", op.argument(1)
        execution = calls.execution(
            op, access, op.args[0], {} if is_many else calls.bound(op, values)
        )
        op.before = execution, calls.keep_rows(op, 1) if is_many else None


@handler(*_EXECUTE)
def _executed(op: Op) -> None:
    if op.before is None or not is_instance(op.result, "sqlite3.Cursor"):
        return
    execution, kept = op.before
    many = calls.many_of(op, op.args[1], kept) if op.name == "executemany" else None
    put(op.result, calls.offer(op.result, execution.finish(many)))


@handler("sqlite3.Cursor.fetch*")
def _fetched(op: Op) -> Lineage | None:
    single = op.name == "fetchone"
    return calls.fetched(op, op.receiver, whole=op.name == "fetchall", single=single)


@before("sqlite3.Connection.commit", "sqlite3.Connection.close")
def _ending(op: Op) -> None:
    if access := access_to(op, op.receiver):
        access.settle()


# These are a rare kind of built-in method, which does not tell its class.
@before(*(f"builtins.set_{name}" for name in ("trace_callback", "authorizer", "progress_handler")))
def _watched(op: Op) -> None:
    if access := access_to(op, op.function.__self__):
        access.settle()
        access.database.is_watched = op.argument(0) is not None


register(nothing, ("sqlite3.Connection", "sqlite3.Cursor"), "commit rollback close")
register(nothing, ("sqlite3.Row",), "keys")
