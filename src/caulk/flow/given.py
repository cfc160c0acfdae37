"""What a call that nothing describes was given, and what it did to that."""

from __future__ import annotations

import io
import os
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caulk.flow import files, models, reach
from caulk.flow.kinds import is_a, is_data, is_scalar, shape_of, state_of
from caulk.flow.operation import Held, Op
from caulk.flow.table import TABLE, entry_for, lookup
from caulk.lineage.influences import NOTHING, Learned, Unknown, merge_all, merged, only, spread
from caulk.lineage.values import Lineage
from caulk.record.rows import RowSet

_DEPTH = 6
_FEWEST_ROWS = 20
"""A shorter array that is new to us is more likely a setting than data."""


def rows_in(inputs: Iterable[Lineage]) -> RowSet:
    """The rows that these hold, or are scores on."""
    return RowSet.union(
        rows
        for each in inputs
        for rows in (
            *([each.rows.set] if each.rows is not None else []),
            *(score.rows for score in each.ancestry.scores),
        )
    )


def inherited(inputs: Iterable[Lineage]) -> Learned:
    """The influences on these, which unknown code may take to any row."""
    return merge_all(spread(each.learned, each.rows) for each in inputs)


def blurred(op: Op, learned: Learned, kept: Sequence[str] = ("unknown", "decision")) -> Learned:
    """Influences that may or may not pass on. They can then cast doubt, but prove no leak."""
    rows = RowSet.union(each.rows for each in learned if each.kind not in kept)
    doubt: Learned = {Unknown(op.place, f"{op.name}()", rows): None} if rows else NOTHING
    return merged(only(learned, kept), doubt)


def written(op: Op, inputs: Sequence[Lineage]) -> Learned:
    """The influences on a text or a file that these were written into."""
    # Rows that nothing has influenced are data like any other, and sight may begin with them again.
    if not (rows := rows_in(each for each in inputs if each.learned or each.ancestry.scores)):
        return inherited(inputs)
    step = Unknown(op.place, f"what {op.name}() wrote, which was read back in another form", rows)
    return {**inherited(inputs), step: None}


def _module_state(module: types.ModuleType) -> list[Any]:
    state = state_of(module).items()
    return [each for name, each in state if name[:2] != "__" and not callable(each)]


class Given:
    def __init__(self, op: Op, *, is_library_known: bool = True) -> None:
        owner = type(op.receiver) if op.receiver is not None else op.function
        name = str(getattr(owner, "__module__", None) or type(owner).__module__)
        self.is_standard = name.partition(".")[0] in sys.stdlib_module_names
        self._paths: dict[str, object] = {}
        self._before: list[tuple[Any, list[tuple[Any, object]]]] = []
        self.is_watched = False
        self.roots: list[Held] = [(op.receiver, op.own)] if op.receiver is not None else []
        self.roots += op.arguments()
        if not self.is_standard:
            if op.receiver is None and (module := sys.modules.get(name)):
                # A library may keep in its globals what it is given.
                self.roots.append((module, lookup(module)))
            for value, _ in op.arguments() if not is_library_known else ():
                if is_a(value, (str, os.PathLike)) and (path := files.key_of(value)):
                    self._paths[path] = files.stamp(path)
                if type(value) is str:
                    self.roots += reach.named_in(value)
            if not is_library_known:
                self._adopt(op)
        self._depth = 1 if self.is_standard else _DEPTH

    def _adopt(self, op: Op) -> None:
        """Data that is new to us must have rows, or what the call makes of it would seem new."""
        self.roots = [
            (v, op.rows(v) if is_data(v) and shape_of(v)[:1] >= (_FEWEST_ROWS,) else each)
            for v, each in self.roots
        ]

    def values(self, op: Op) -> list[tuple[Any, Lineage]]:
        """All that has lineage. A callback that was traced has shown what it brings in."""
        roots = [(v, e) for v, e in self.roots if not (op.entered and reach.is_users_function(v))]
        return list(reach.tracked([*roots, *(op.returns or ())], op.site, self._depth))

    def watch(self) -> None:
        """Take fingerprints, to tell afterwards what the call changed."""
        self.is_watched = True
        for root, _ in self.roots:
            if type(root) is types.ModuleType:
                state = _module_state(root)
                found = reach.parts(state, 3)[1:]
                self._before.append((root, [(root, _print(root)), *_prints(found)]))
            elif not is_scalar(root) and not reach.is_users_function(root):
                self._before.append((root, _prints(reach.parts(root, self._depth))))

    def changed(self, op: Op, *, assuming: bool) -> Iterator[Any]:
        """What the call changed. `assuming` adds what it may have, where we cannot tell."""
        receiver = op.receiver
        if assuming and not (self.is_watched or is_scalar(receiver) or is_data(receiver)):
            yield receiver
        for root, before in self._before:
            is_known = is_data(root) or models.fitted_of(lookup(root)) is not None
            hidden = assuming and not is_known
            if type(root) is types.ModuleType:
                hidden = hidden and type(op.function) is types.BuiltinFunctionType
                yield from [root] if hidden else []
                hidden = False
            found = [p for p, old in before if (hidden if old is None else _print(p) != old)]
            yield from {id(each): each for each in (root, *found)}.values() if found else ()

    def files_read(self, op: Op) -> list[str]:
        held = (TABLE.get(id(part)) for root, _ in self.roots for part in reach.parts(root, 1))
        found = [path for entry in held if entry for path in entry.files]
        found += [path for path, old in self._paths.items() if old and old == files.stamp(path)]
        return found + [path for path, writes in (op.files or {}).items() if not writes]

    def files_written(self, op: Op) -> list[str]:
        found = [path for path, old in self._paths.items() if old != files.stamp(path)]
        found += [path for path, writes in (op.files or {}).items() if writes]
        return found + streams_in([root for root, _ in self.roots])

    def keep_files(self, made: Any, paths: Sequence[str]) -> None:
        """A connection may go on reading the file that it was opened on."""
        is_handle = paths and not is_scalar(made) and reach.fingerprint(made) is None
        if is_handle and type(made).__module__ != "_io" and (entry := entry_for(made, always=True)):
            entry.files = paths


def streams_in(values: Sequence[Any]) -> list[str]:
    """The files that are open for writing among these, or behind a writer among them."""
    found = (part for value in values for part in reach.parts(value, 3))
    streams = (
        each
        for each in found
        if type(each) in (io.FileIO, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
    )
    paths = (files.key_of(each) for each in streams if _is_writable(each))
    return list(dict.fromkeys(filter(None, paths)))


def _is_writable(stream: Any) -> bool:
    try:
        return bool(stream.writable())
    except ValueError:
        # It is closed, or detached.
        return False


def _print(value: Any) -> object:
    is_module = type(value) is types.ModuleType
    return reach.fingerprint(_module_state(value) if is_module else value)


def _prints(values: Iterable[Any]) -> list[tuple[Any, object]]:
    return [(value, _print(value)) for value in values]
