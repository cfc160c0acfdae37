"""The user's own callbacks, which run untraced inside a library's training loop.

Their code is read for the names that it uses. That can show that one may have steered the
training, but not that it did, so the scores that it puts in doubt are unchecked and never leaked.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from caulk.flow import sources
from caulk.flow.kinds import SEQUENCES, is_users_class, state_of
from caulk.flow.operation import Op
from caulk.flow.table import lookup
from caulk.lineage.influences import NOTHING, Learned
from caulk.lineage.values import Lineage
from caulk.record.rows import RowSet

_DEPTH = 4
_LONGEST_SEQUENCE = 8


def _words(code: types.CodeType) -> Iterator[str]:
    yield from (code.co_name, *code.co_names)
    for constant in code.co_consts:
        if type(constant) is str:
            yield constant
        elif type(constant) is types.CodeType:
            yield from _words(constant)


def _inside(value: Any) -> Iterator[Any]:
    """The attributes and methods of an object of the user's, or what such a function names."""
    if type(value) in SEQUENCES and len(value) <= _LONGEST_SEQUENCE:
        yield from value
    elif type(value) is types.MethodType:
        yield value.__self__
    elif type(value) is types.FunctionType and "__caulk__" in value.__globals__:
        for word in set(_words(value.__code__)):
            yield from (word, value.__globals__.get(word))
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
    elif own := [cls for cls in type(value).__mro__ if is_users_class(cls)]:
        yield from state_of(value).values()
        for cls in own:
            # What it does when it is made, such as loading weights, comes before the training.
            yield from (member for name, member in vars(cls).items() if name != "__init__")


def _reached(callback: Any) -> list[Any]:
    found: dict[int, Any] = {}
    # A library's own class may hold the user's functions.
    latest = [callback, *state_of(callback).values()]
    for _ in range(_DEPTH):
        new = {id(each): each for each in latest if id(each) not in found}
        found |= new
        latest = [inner for each in new.values() for inner in _inside(each)]
    return [*found.values(), *latest]


def rows_held(callback: Any) -> list[Any]:
    return [each for each in _reached(callback) if (held := lookup(each)) and held.many_rows]


def doubt(
    op: Op,
    callback: Any,
    watched: Sequence[Lineage | None],
    *,
    actions: Collection[str],
    is_figure: Callable[[str], bool],
) -> Learned:
    """The mark of a callback that names one of the `actions`, on the rows that it may go by.

    Those are any that it holds itself, and the `watched` sets if it names one of their figures.
    """
    words = {each for each in _reached(callback) if type(each) is str}
    if words.isdisjoint(actions):
        return NOTHING
    sets = map(lookup, rows_held(callback))
    return unseen_choice(op, callback, [*sets, *(watched if any(map(is_figure, words)) else ())])


def unseen_choice(op: Op, chooser: Any, sets: Sequence[Lineage | None]) -> Learned:
    if not sets:
        return NOTHING
    known = [each.rows.set for each in sets if each is not None and each.rows is not None]
    what = f"{type(chooser).__name__}, which may steer the training by a validation figure"
    return sources.unknown_step(
        op.site, what, RowSet.union(known) if len(known) == len(sets) else None
    )
