"""What a call that nothing describes was given, and what it did to that."""

from __future__ import annotations

import io
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from caulk.flow import files, models, reach
from caulk.flow.kinds import FEWEST_ROWS, is_a, is_data, is_scalar, shape_of, state_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, entry_for, lookup
from caulk.lineage.influences import NOTHING, Learned, Unknown, merge_all, merged, only, spread
from caulk.lineage.ledger import FileNote
from caulk.lineage.values import Lineage
from caulk.record.rows import NO_ROWS, RowSet

_STREAMS = (
    io.FileIO,
    io.BufferedWriter,
    io.BufferedRandom,
    io.TextIOWrapper,
    io.StringIO,
    io.BytesIO,
)
_DEPTH = 6
_MOST_SCORES = 500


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


def write(
    op: Op, paths: Iterable[str], inputs: Sequence[Lineage], texts: Mapping[str, Any] = {}
) -> Learned:
    """These were written to files, or to a buffer. Returns the influences on what is read back."""
    learned = inherited(inputs)
    # Rows that nothing has influenced are data like any other, and sight may begin with them again.
    if rows := rows_in(each for each in inputs if each.learned or each.ancestry.scores):
        what = f"what {op.name}() wrote, which was read back in another form"
        learned = {**learned, Unknown(op.place, what, rows): None}
    for path in paths:
        earlier = RUN.written[path].note if path in RUN.written else FileNote()
        scores = (*earlier.scores, *(s for each in inputs for s in each.ancestry.scores))
        scores = tuple(dict.fromkeys(s for s in scores[-_MOST_SCORES:] if s.value is not None))
        kept = dict([*earlier.texts.items(), *texts.items()][-_MOST_SCORES:])
        files.wrote(path, learned, scores=scores, texts=kept)
        RUN.rows_in_files[path] = RUN.rows_in_files.get(path, NO_ROWS) | rows_in(inputs)
    return learned


def write_text(op: Op, held: Sequence[Held], texts: Mapping[str, Any] = {}) -> None:
    """For a call that shows these values, and may do so in a file or a buffer."""
    if not ("write" in op.name or "dump" in op.name or "file" in op.kwargs):
        return
    targets = [op.receiver, *op.args[1:], *op.kwargs.values()]
    values = [pair for pair in held if type(pair[0]).__module__ != "_io"]
    for text in (value for value, _ in values if type(value) is str):
        texts = {**texts, **RUN.saved.get(("text", hash(text.strip())), {})}
    if (inputs := [each for _, each in reach.tracked(values, op.site, 1)]) or texts:
        opened = [path for path, writes in (op.files or {}).items() if writes]
        streams = _streams_in(targets)
        learned = write(op, opened or filter(None, map(files.key_of, streams)), inputs, texts)
        for stream in streams:
            if type(stream) in (io.StringIO, io.BytesIO) and (entry := entry_for(stream)):
                entry.taint(learned)


def store(op: Op) -> None:
    """`container[key] = value`, where we do not know the container."""
    inputs = [each for _, each in reach.tracked(op.arguments()[2:], op.site, 1)]
    if inputs and (entry := entry_for(op.args[0], always=True)):
        op.name = f"{type(op.args[0]).__name__}.__setitem__"
        rows = rows_in(inputs)
        step: Learned = {Unknown(op.place, f"{op.name}()", rows): None} if rows else NOTHING
        entry.taint(blurred(op, merged(write(op, entry.files, inputs), step)))


def _module_state(module: types.ModuleType) -> list[Any]:
    state = state_of(module).items()
    return [each for name, each in state if name[:2] != "__" and not callable(each)]


def _globals_of(modules: Sequence[types.ModuleType]) -> list[Any]:
    return [
        *modules,
        *(part for each in modules for part in reach.parts(_module_state(each), 3)[1:]),
    ]


class Given:
    def __init__(self, op: Op, *, is_library_known: bool = True) -> None:
        owner = type(op.receiver) if op.receiver is not None else op.function
        # OpenCV's functions name no module.
        name = str(getattr(owner, "__module__", type(owner).__module__))
        self.is_standard = name.partition(".")[0] in sys.stdlib_module_names
        self._paths: dict[str, object] = {}
        self._before: list[tuple[Any, list[tuple[Any, object]]]] = []
        self._modules: list[types.ModuleType] = []
        self._globals: list[tuple[Any, object]] = []
        self.is_watched = False
        self.roots: list[Held] = [(op.receiver, op.own)] if op.receiver is not None else []
        self.roots += op.arguments()
        if not (self.is_standard or is_library_known):
            if op.receiver is None:
                # A library may keep in its globals what it is given, and hand it out elsewhere.
                names = dict.fromkeys([name, name.partition(".")[0].lstrip("_")])
                self._modules = [sys.modules[each] for each in names if each in sys.modules]
            for value, _ in op.arguments():
                self._note_paths(value)
            self._adopt(op)
        self._depth = 1 if self.is_standard else _DEPTH

    def _note_paths(self, value: Any) -> None:
        """A library that is not written in Python opens files without a word."""
        paths = [value] if is_a(value, (str, os.PathLike)) else []
        if type(value) is str:
            self.roots += reach.named_in(value)
            paths += re.findall(r"'([^'\n]+)'", value[:100_000])
        for path in filter(None, map(files.key_of, paths)):
            self._paths[path] = files.stamp(path)

    def _adopt(self, op: Op) -> None:
        """Data that is new to us must have rows, or what the call makes of it would seem new."""
        self.roots = [
            (v, op.rows(v) if is_data(v) and shape_of(v)[:1] >= (FEWEST_ROWS,) else each)
            for v, each in self.roots
        ]

    def values(self, op: Op) -> list[tuple[Any, Lineage]]:
        """All that has lineage. A callback that was traced has shown what it brings in."""
        roots = [(v, e) for v, e in self.roots if not (op.entered and reach.is_users_function(v))]
        found = list(reach.tracked([*roots, *(op.returns or ())], op.site, self._depth))
        # What it may have kept out of sight counts where a call brings no rows of its own.
        holders = [*self._modules, *(() if rows_in(e for _, e in found) else self._stores())]
        return found + [(each, kept) for each in holders if (kept := lookup(each))]

    def _stores(self) -> list[Any]:
        """Stands for the state that a compiled library keeps outside Python."""
        return [module.__spec__ for module in self._modules[-1:] if module.__spec__]

    def watch(self) -> None:
        """Take fingerprints, to tell afterwards what the call changed."""
        self.is_watched = True
        for root, _ in self.roots:
            if not is_scalar(root) and not reach.is_users_function(root):
                self._before.append((root, _prints(reach.parts(root, self._depth))))
        self._globals = _prints(_globals_of(self._modules))

    def changed(self, op: Op, *, assuming: bool) -> Iterator[Any]:
        """What the call changed. `assuming` adds what it may have, where we cannot tell."""
        receiver = op.receiver
        if not (self.is_watched or is_scalar(receiver) or is_data(receiver)):
            if assuming or reach.fingerprint(receiver) is None:
                yield receiver
        for root, before in self._before:
            hidden = assuming and not (is_data(root) or models.fitted_of(lookup(root)))
            found = [p for p, old in before if (hidden if old is None else _print(p) != old)]
            yield from {id(each): each for each in (root, *found)}.values() if found else ()
        if any(_print(part) != old for part, old in self._globals):
            yield from self._modules
        elif assuming and not is_a(op.function, (type, types.FunctionType)):
            yield from self._stores()

    def _files_held(self) -> list[str]:
        held = (TABLE.get(id(part)) for root, _ in self.roots for part in reach.parts(root, 1))
        return [path for entry in held if entry for path in entry.files]

    def files_read(self, op: Op) -> list[str]:
        found = [path for path, old in self._paths.items() if old and old == files.stamp(path)]
        found += [path for path, writes in (op.files or {}).items() if not writes]
        return found + self._files_held()

    def files_written(self, op: Op) -> list[str]:
        found = [path for path, old in self._paths.items() if old != files.stamp(path)]
        found += [path for path, writes in (op.files or {}).items() if writes]
        found += [path for path in self._files_held() if path in RUN.written]
        streams = _streams_in([root for root, _ in self.roots])
        return found + [path for path in map(files.key_of, streams) if path]

    def keep_files(self, made: Any, paths: Sequence[str]) -> None:
        """A connection or an archive may go on using the files that it was opened on."""
        if paths and hasattr(type(made), "close") and type(made).__module__ != "_io":
            if entry := entry_for(made, always=True):
                entry.files = list(dict.fromkeys(paths))


def _streams_in(values: Sequence[Any]) -> list[Any]:
    """The files that are open for writing among these, or behind a writer among them."""
    found = (part for value in values for part in reach.parts(value, 3))
    return [each for each in found if type(each) in _STREAMS and _is_writable(each)]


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
