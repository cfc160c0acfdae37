"""The user's own callbacks inside a library's training loop.

They are traced, once the model and the latest figures have been given their lineage. Where the
trace of one shows no figure at work, its code is read for the names that it uses. That can show
that it may have steered the training, but not that it did, so such scores are only unchecked.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import branches, reach, sources
from caulk.flow.kinds import SEQUENCES, is_users_class, state_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, lookup
from caulk.libraries.shared.closures import sites_of
from caulk.lineage.decisions import Decision, are_rivals
from caulk.lineage.influences import NOTHING, Learned, merged
from caulk.lineage.sites import Place, Site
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


def _sites(callback: Any) -> list[Site]:
    functions = {id(each): each for each in _reached(callback) if reach.is_users_function(each)}
    return [site for each in functions.values() for site in sites_of(each)]


def _is_from(op: Op, lineage: Lineage | None) -> bool:
    return lineage is not None and any(s.time > op.began for s in lineage.ancestry.scores)


def hooks_of(callback: Any) -> dict[str, Any]:
    """The user's functions that a library may call on `callback`, by their names."""
    classes = [cls for cls in reversed(type(callback).__mro__) if is_users_class(cls)]
    members = {name: each for cls in classes for name, each in vars(cls).items()}
    found = (
        e for name, e in (members | state_of(callback)).items() if name.lstrip("_")[:3] == "on_"
    )
    return {each.__name__: each for each in found if reach.is_users_function(each)}


def words_in(callback: Any) -> set[str]:
    """The names and texts in it, and in the user's functions that it names."""
    return {each for each in _reached(callback) if type(each) is str}


class Watch:
    """Traces the `hooks` of the user's callbacks during one call of the library.

    `catch_up` is told the name of each before it runs, and says whether it can be traced.
    `flags` are the attributes of `owner()` by which a callback steers the library.
    """

    def __init__(
        self,
        op: Op,
        callbacks: Sequence[Any],
        hooks: Collection[str],
        catch_up: Callable[[str], bool],
        flags: Collection[str],
        owner: Callable[[], Any],
    ) -> None:
        self._op, self._hooks, self._catch_up, self._owner = op, hooks, catch_up, owner
        sites = (site for each in callbacks for site in _sites(each))
        self._stores = [
            each for each in sites if type(each.pattern) is str and each.pattern in flags
        ]
        self._decisions: dict[Decision, str] = {}
        """Each with the flag that it governs."""
        self._was_set: set[str] = set()
        self._is_quiet, op.quiet = op.quiet, self._quiet

    def _quiet(self, name: str) -> bool:
        if name not in self._hooks:
            return self._is_quiet is None or self._is_quiet(name)
        self._look_back()
        RUN.events += 1
        return not self._catch_up(name)

    def _look_back(self) -> None:
        """The branches over a store decide it, whether or not they have led to it yet."""
        entry = TABLE.get(id(self._owner()))
        slots = entry.slots if entry and type(entry.slots) is dict else {}
        for site in self._stores:
            for each in branches.control(site, inherited=False):
                if isinstance(each, Decision) and each.latest and each.latest.time > self._op.began:
                    self._decisions[each] = site.pattern
        for site in self._stores:
            stored, lineage = slots.pop(site.pattern, None) or (None, None)
            if stored in (id(True), id(np.True_)):
                self._was_set.add(site.pattern)
            if lineage is not None and _is_from(self._op, lineage):
                own = (each for each in self._decisions if each.place.site is site)
                decision = next(own, None) or Decision(Place(site))
                decision.consider(lineage.ancestry.scores)
                decision.ranked |= are_rivals(lineage.ancestry.scores)
                self._decisions[decision] = site.pattern

    def steering(self, what: str, *flags: str) -> Learned:
        """The choices behind these flags.

        A threshold that was never reached has chosen nothing, though other rows might reach it.
        """
        self._look_back()
        learned = NOTHING
        for each, flag in self._decisions.items():
            if flag in flags and (flag in self._was_set or each.ranked):
                each.what, each.certain = what, True
                learned = merged(learned, {each: None})
            elif flag in flags:
                name = f"a callback that may choose the {what}"
                learned = merged(learned, sources.unknown_step(each.place.site, name, each.rows))
        return learned

    def has_followed(self, callback: Any) -> bool:
        """Its trace has shown a score at work, so its names need not be read."""
        sites = _sites(callback)
        if any(each.place.site in sites for each in self._decisions):
            return True
        return any(_is_from(self._op, guard.open) for site in sites for guard in site.guards)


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
    words = words_in(callback)
    if words.isdisjoint(actions):
        return NOTHING
    sets = map(lookup, rows_held(callback))
    return unseen_choice(op, callback, [*sets, *(watched if any(map(is_figure, words)) else ())])


def unseen_choice(op: Op, chooser: Any, sets: Sequence[Lineage | None]) -> Learned:
    if not sets:
        return NOTHING
    known = [each.rows.set for each in sets if each is not None and each.rows is not None]
    what = f"{type(chooser).__name__}, which may stop or change the training by a validation metric"
    return sources.unknown_step(
        op.site, what, RowSet.union(known) if len(known) == len(sets) else None
    )
