"""What all the ways of reaching a database have in common: run a statement, and fetch its rows."""

from __future__ import annotations

import functools
import itertools
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from caulk.flow import assembly, containers, output, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import SEQUENCES, is_a, is_data, row_at
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.libraries.shared.handlers import Helper
from caulk.libraries.shared.sql import plans, statements
from caulk.libraries.shared.sql.answers import Answer, is_query
from caulk.libraries.shared.sql.database import Access
from caulk.libraries.shared.sql.engines import Unfollowed
from caulk.libraries.shared.sql.plans import Plan
from caulk.libraries.shared.sql.statements import Many, Write
from caulk.lineage.values import ONE_ROW, Lineage, learning

ANSWERS: weakref.WeakKeyDictionary[Any, Answer | None] = weakref.WeakKeyDictionary()
"""What each cursor has yet to give. `None` is only form, such as a list of tables."""

_RETURNING = re.compile(r"\breturning\b", re.IGNORECASE)


def answer_to(access: Access, plan: Plan) -> Answer:
    answer = Answer(access, plan)
    with answer.attempt():
        _begin(access)
        answer.follow()
    return answer


def _begin(access: Access, *, settle: bool = True) -> None:
    if access.database.is_watched:
        raise Unfollowed("SQL on a connection that has a callback", bounded=False)
    if settle:
        access.database.charge(access.op.site)
        access.settle()


class Execution:
    """Statements, from just before the user's call runs them until just after."""

    def __init__(self, access: Access, planned: Sequence[Plan], *, returns: bool = False) -> None:
        self.access, self.plans, self.returns = access, planned, returns
        self.answer: Answer | None = None
        self._write: Write | None = None
        # A loop of inserts must stay traced, even if its values have no lineage.
        RUN.touch()
        if len(planned) != 1 or statements.is_harmless(planned[0].tree):
            self._prepare(None)
        elif is_query(planned[0]):
            self.answer = answer_to(access, planned[0])
        elif self._prepare(planned[0]):
            self._write = Write(access, planned[0])

    def _prepare(self, plan: Plan | None) -> bool:
        try:
            _begin(self.access, settle=not (plan and statements.is_row_insert(plan.tree)))
        except Unfollowed as error:
            self.access.database.waiting.clear()
            self.answer = self._lost(error.what)
        return self.answer is None

    def _lost(self, what: str) -> Answer:
        answer = Answer(self.access, Plan(None, self.access.op.site))
        answer.doubt = sources.unknown_step(answer.site, what)
        return answer

    def finish(self, many: Many | None = None, *, is_busy: bool = False) -> Answer | None:
        """The rows that are to be fetched. If it `is_busy` with them, it can be asked nothing."""
        if self.answer is not None:
            return self._lost("executemany() of a query") if many else self.answer
        if is_busy:
            return self._lost("rows that SQL gave in the same call as it wrote")
        if self._write is not None:
            for plan in self.plans:
                held: list[Held] = [(many.rows, many.lineage)] if many else []
                output.show([*held, *plan.parameters.values(), ("", plan.text)], plan.site)
            self._write.many = many
            self._write.finish()
            if many or not statements.is_row_insert(self.plans[0].tree):
                self.access.settle()
        elif len(self.plans) > 1:
            self._catch_up()
        is_unknown = self._write is not None and self._write.answer.doubt
        gives_rows = self.returns or is_unknown or (self.plans and is_query(self.plans[-1]))
        return self._lost("rows that an SQL statement gave") if gives_rows else None

    def _catch_up(self) -> None:
        """Follow a script that has run. Its tables are as it left them, not as it found them."""
        database = self.access.database
        before = dict(database.tables)
        for plan in self.plans:
            if not (is_query(plan) or statements.is_harmless(plan.tree)):
                write = Write(self.access, plan, is_late=True)
                write.finish()
                if write.answer.doubt and not write.name:
                    database.tables, database.waiting = before, {}
                    return
        self.access.settle()


def execution(op: Op, access: Access, text: Any, parameters: Mapping[str, Held]) -> Execution:
    """`text` is an argument of the call, or a pair of some text and its lineage."""
    text, lineage = text if type(text) is tuple else (text, op.lineage(text))
    if is_a(text, str):
        planned = plans.plans_of(op, access.engine, str(text), lineage, parameters)
        return Execution(access, planned, returns=bool(_RETURNING.search(text)))
    return Execution(access, [Plan(None, op.site)])


def bound(op: Op, values: Any) -> dict[str, Held]:
    return plans.bound(values, op.lineage(values))


def keep_rows(op: Op, position: int) -> Any:
    """The rows of an `executemany`. If it will use them up, it gets a copy of the iterator."""
    rows = op.args[position] if position < len(op.args) else None
    if rows is None or not hasattr(type(rows), "__next__"):
        return rows
    theirs, ours = itertools.tee(rows)
    arguments = (*op.args[:position], theirs, *op.args[position + 1 :])
    op.run = functools.partial(op.function, *arguments, **op.kwargs)
    return ours


def many_of(op: Op, given: Any, kept: Any) -> Many:
    if is_a(kept, SEQUENCES) or is_data(kept):
        return Many(kept, op.data(given))
    rows, lineage = list(kept) if kept is not given else [], op.lineage(given)
    if lineage is None or lineage.stream is None:
        return Many(rows, lineage)
    stream = containers.stream_of(given, lineage)
    items = [containers.gather(row, stream(at, row), op.site) for at, row in enumerate(rows)]
    whole = assembly.stacked(items, op.site)
    return Many(rows, whole.but(axis=0) if whole and whole.axis == ONE_ROW else whole)


def _key(cursor: Any) -> Any:
    """SQLAlchemy's results allow no weak reference, but each has a context of its own."""
    if not is_instance(cursor, "sqlalchemy.CursorResult", "sqlalchemy.MappingResult"):
        return cursor
    return (
        cursor._real_result if is_instance(cursor, "sqlalchemy.MappingResult") else cursor
    ).context


def is_followed(cursor: Any) -> bool:
    return _key(cursor) in ANSWERS


def fetched(op: Op, cursor: Any, *, whole: bool, single: bool = False) -> Lineage | None:
    op.arguments()
    if not is_followed(cursor):
        return learning(sources.unknown_step(op.site, "rows of a query that was not seen"))
    answer = ANSWERS[_key(cursor)]
    return answer.of(op.result, whole=whole, single=single) if answer else None


def offer(cursor: Any, answer: Answer | None) -> Lineage:
    """Let `cursor` be fetched from. Returns its lineage, which is that of the rows it will give."""
    ANSWERS[_key(cursor)] = answer
    return answer.foreseen() if answer else Lineage()


class Cursor(Helper):
    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        answer = ANSWERS.get(_key(value))
        return row_at(lineage, position + (answer.fetched if answer else 0))


class Record(Helper):
    """A row whose cells go by name as well as by position."""

    def _cell(self, own: Lineage | None, key: Any) -> Lineage | None:
        if own is None or own.columns is None or type(key) not in (int, str):
            return own and own.bare()
        names = [str(name).lower() for name in own.names or ()]
        at = names.index(key.lower()) if type(key) is str and key.lower() in names else key
        return own.bare(ancestry=own.columns[at] if type(at) is int else None)

    def getitem(self, op: Op) -> Lineage | None:
        return self._cell(op.inputs[0], op.args[1])

    getattr = getitem
