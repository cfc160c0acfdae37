"""SQLAlchemy's connections to SQLite. What its sessions read is lost."""

from __future__ import annotations

from caulk.flow import unknown
from caulk.flow.calls import is_instance
from caulk.flow.kinds import register_kind
from caulk.flow.operation import Op, before, handler
from caulk.libraries.shared.handlers import nothing, register
from caulk.libraries.shared.sql import calls, frames
from caulk.libraries.shared.sql.statements import Many
from caulk.lineage.values import Lineage
from caulk.record.schema import Reason

_EXECUTE = ("sqlalchemy.Connection.execute", "sqlalchemy.Connection.exec_driver_sql")
_RESULTS = ("sqlalchemy.CursorResult", "sqlalchemy.MappingResult")
_FETCH = "all fetchall fetchmany fetchone first one one_or_none"

register_kind(calls.Cursor(), *_RESULTS)
register_kind(calls.Record(), "sqlalchemy.Row", "sqlalchemy.RowMapping")


@before(*_EXECUTE)
def _before_execute(op: Op) -> None:
    if (access := frames.access_to(op, op.receiver)) is None:
        unknown.before_call(op)
        return
    values = op.argument(1)
    is_many = type(values) is list and bool(values) and isinstance(values[0], (dict, tuple, list))
    text, parameters = frames.statement(op, op.argument(0), values)
    many = Many(values, op.data(values)) if is_many else None
    op.before = calls.execution(op, access, text, {} if is_many else parameters), many


@handler(*_EXECUTE)
def _executed(op: Op) -> Lineage | None:
    op.arguments()
    if op.before is None:
        return unknown.call(op)
    execution, many = op.before
    return calls.offer(op.result, execution.finish(many))


def _fetched(op: Op) -> Lineage | None:
    if not calls.is_followed(op.receiver):
        return unknown.call(op)
    single = type(op.result) is not list
    return calls.fetched(op, op.receiver, whole=op.name.endswith("all"), single=single)


@handler("sqlalchemy.CursorResult.scalar", "sqlalchemy.CursorResult.scalar_one*")
def _scalar(op: Op) -> Lineage | None:
    own = op.own
    if own is None or not own.columns:
        return own and own.bare(rows=None)
    return Lineage(own.columns[0]._replace(origin=frozenset()), over=own.over)


@handler("sqlalchemy.CursorResult.mappings")
def _mappings(op: Op) -> Lineage | None:
    return op.own


@before("sqlalchemy.Connection.commit", "sqlalchemy.Connection.close")
def _ending(op: Op) -> None:
    if access := frames.access_to(op, op.receiver):
        access.settle()


def _through_session(op: Op) -> Lineage | None:
    op.arguments()
    is_form = is_instance(op.result, "sqlalchemy.Query")
    return None if is_form else unknown.lost(op, "a session of SQLAlchemy", Reason.UNKNOWN_CODE)


register(_fetched, _RESULTS, _FETCH)
register(nothing, _RESULTS, "keys close")
register(nothing, ("sqlalchemy",), "Table inspect MetaData.reflect MetaData.create_all")
register(_through_session, ("sqlalchemy.Session",), "execute scalar scalars get")
register(_through_session, ("sqlalchemy.Query",), "all first one one_or_none scalar")
