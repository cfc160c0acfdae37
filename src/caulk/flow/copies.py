"""Lineage through copies: `deepcopy`, pickles, and data that is written to a file and read back."""

from __future__ import annotations

import functools
import os
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from caulk.flow import branches, containers, figures, files, folders, given, reach, sources
from caulk.flow.calls import Callee, CallTable
from caulk.flow.kinds import FEWEST_ROWS, SEQUENCES, is_a, is_data, is_scalar, shape_of, state_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TRACKED, is_empty, lookup, put, slot_for
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned, merged, only
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, learning
from caulk.lineage.values import Snapshot as Snapshot
from caulk.record.rows import NO_ROWS

_MOST_CHILDREN = 512
_MOST_TABLES = 8


class Networks(Protocol):
    """A library whose models keep their lineage outside the side table."""

    def learned_by(self, value: Any) -> Learned: ...

    def load(self, value: Any, learned: Learned) -> None: ...


NETWORKS: CallTable[Networks] = CallTable("caulk.libraries")


def _networks_of(value: Any) -> Networks | None:
    return None if is_scalar(value) else NETWORKS.find(Callee(type(value), "", "weights"))


def _children(value: Any) -> dict[Any, Any]:
    if is_a(value, dict):
        pairs = dict.items(value) if len(value) <= _MOST_CHILDREN else ()
        return {key: each for key, each in pairs if containers.is_plain_key(key)}
    if is_a(value, SEQUENCES):
        return dict(enumerate(value))
    if type(value) is functools.partial:
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if type(value) is types.MethodType:
        return {"__self__": value.__self__}
    if (
        is_scalar(value)
        or is_data(value)
        or is_a(value, (type, types.ModuleType, types.FunctionType))
    ):
        return {}
    return state_of(value)


def capture(value: Any, lineage: Lineage | None, depth: int = 4) -> Snapshot:
    weights = networks.learned_by(value) if (networks := _networks_of(value)) else None
    children = {}
    is_long = is_a(value, SEQUENCES) and len(value) > _MOST_CHILDREN
    if depth and weights is None and not (lineage and lineage.many_rows):
        if not is_long or containers.may_hold_lineage(value):
            for key, each in _children(value).items():
                own = lineage if is_a(value, (dict, *SEQUENCES)) else lineage and TRACKED
                child = capture(each, containers.item(value, own, key, each), depth - 1)
                if not is_empty(child.lineage) or child.children or child.weights is not None:
                    children[key] = child
    return Snapshot(lineage, children, weights)


def restore(snapshot: Snapshot, value: Any, learned: Learned = NOTHING) -> Lineage | None:
    """Give a copy the lineage of its original, and `learned` too. Returns that of `value`."""
    if snapshot.weights is not None and (networks := _networks_of(value)):
        networks.load(value, merged(snapshot.weights, learned))
    children = _children(value) if snapshot.children else {}
    slots = {}
    for name, child in snapshot.children.items():
        # JSON turns every key into text.
        if (key := name if name in children else str(name)) in children:
            lineage = restore(child, children[key], learned)
            if lineage is not None and not is_empty(lineage) and not is_scalar(children[key]):
                put(children[key], lineage)
            slots[key] = slot_for(children[key], lineage)
    if is_a(value, SEQUENCES) and slots:
        containers.set_slots(value, [slots.get(at) for at in range(len(value))])
    elif slots:
        containers.set_slots(value, slots)
    lineage = decided(None if snapshot.lineage is TRACKED else snapshot.lineage, learned)
    if lineage is not None and hasattr(lineage.detail, "settings") and learned:
        detail = lineage.detail
        lineage = lineage.but(detail=detail._replace(settings=merged(detail.settings, learned)))
    return lineage


def duplicate(op: Op, original: Any, copy: Any) -> Lineage | None:
    if copy is original:
        op.fresh = False
        return op.lineage(original)
    lineage = op.lineage(original)
    entry_only = decisions_in(lineage.learned) if lineage and not is_data(original) else NOTHING
    if not is_data(original) and not is_a(original, SEQUENCES):
        branches.keep(op.control)
    snapshot = capture(original, lineage)
    return restore(snapshot, copy, NOTHING if snapshot.weights is None else entry_only)


class Saved(NamedTuple):
    snapshot: Snapshot
    learned: Learned
    stream: Callable[[], Any] = lambda: None


def save(op: Op, file: Any, value: Any) -> None:
    key = files.key_of(file) if file is not None else None
    if key is None:
        return
    lineage = op.rows(value) if is_data(value) and shape_of(value) else op.lineage(value)
    if not is_data(value):
        branches.keep(op.control)
    if type(value) in (tuple, list, dict) and len(value) <= _MOST_TABLES and is_empty(lineage):
        # Whoever loads them must find the rows that we know them by.
        tables = [each for each in _children(value).values() if is_data(each) and shape_of(each)]
        for table in (each for each in tables if is_empty(lookup(each))):
            alike = (lookup(each) for each in tables if shape_of(each)[0] == shape_of(table)[0])
            op.rows(table, next((each for each in alike if each and each.many_rows), None))
            sources.examine(table, lookup(table))
    stream = weakref.ref(file) if type(file).__module__ == "_io" else lambda: None
    snapshot, earlier = capture(value, lineage), RUN.written.get(key)
    if earlier and earlier.note.value and RUN.saved.get(key, bool)() is file:
        # Which of the values in one stream a later load returns is not known.
        snapshot = Snapshot(
            learning(sources.unknown_step(op.site, "a file of several pickles")), {}
        )
    record(key, Saved(snapshot, op.control, stream))
    # For a reader that we do not know.
    held = [each for _, each in reach.tracked([(value, lineage)], op.site, 2)]
    given.write(op, [key], held)


def record(path: str, saved: Saved) -> None:
    RUN.saved[path] = saved.stream
    RUN.rows_in_files.pop(path, None)
    lineage, weights = saved.snapshot.lineage, saved.snapshot.weights or NOTHING
    learned = merged(lineage.learned if lineage else NOTHING, weights)
    # Unless the file was emptied first, those that it had are still in it.
    scores = RUN.written[path].note.scores if path in RUN.written else ()
    files.wrote(
        path, learned, anew=True, value=saved.snapshot, control=saved.learned, scores=scores
    )


def saved_for(op: Op, file: Any) -> tuple[Saved | None, Learned]:
    """What was saved in `file`, and the decisions behind that and behind the file's name."""
    note = files.note_of(files.key_of(file))
    saved = Saved(note.value, note.control) if note and note.value else None
    named = op.lineage(file)
    # An open file has the influences on what it holds, which `saved` knows better.
    kinds = ("decision", "unknown") if is_a(file, (str, os.PathLike)) else ("decision",)
    chosen = only(named.learned, kinds) if named else NOTHING
    return saved, merged(saved.learned if saved else NOTHING, chosen)


def _is_like(snapshot: Snapshot, value: Any) -> bool:
    """Code that we did not see may have replaced the file."""
    rows = snapshot.lineage.rows if snapshot.lineage else None
    return rows is None or not is_data(value) or len(rows) in shape_of(value)


def _as_loaded(lineage: Lineage | None, site: Site) -> Lineage | None:
    """Rows that were never set apart from others are those of the line that loads them."""
    rows = lineage.rows if lineage else None
    source = RUN.ledger.source_of(rows.first) if rows else None
    if lineage is None or rows is None or source is None or source.rows is not rows:
        return lineage
    is_examined = source.content is not None or lineage.names is not None
    return lineage.but(rows=Rows(rows.steps, site)) if is_examined else lineage


def as_one_sample(op: Op, file: Any) -> Lineage | None:
    """A file that was listed once for each of its parts, in a list that was split, is one row."""
    named = op.lineage(file)
    if named and named.rows and named.rows.copies and folders.is_name(file, named):
        return folders.read(os.fspath(file), named, named.learned, op.site)
    return None


def load(op: Op, file: Any, value: Any, part: str = "") -> Lineage | None:
    """`part` tells apart the parts of one file, which may be equally long."""
    if sample := as_one_sample(op, file):
        return sample
    saved, learned = saved_for(op, file)
    note, known = files.note_of(files.key_of(file)), saved and saved.snapshot.lineage
    if note and not (known and (known.columns or known.rows or known.ancestry.scores)):
        if results := figures.of_table(value, note.scores, merged(note.learned, learned)):
            return results
    if saved is not None and _is_like(saved.snapshot, value):
        return _as_loaded(restore(saved.snapshot, value, learned), op.site)
    if learned := behind(op, file):
        has_rows = is_data(value) and shape_of(value)
        return (
            sources.with_new_rows(value, Ancestry(learned), op.site)
            if has_rows
            else learning(learned)
        )
    stamp, name = files.stamp(files.key_of(file)), files.name_of(file)
    if is_data(value):
        key = stamp and ((stamp, part) if part else stamp)
        if stamp and RUN.exchange:
            RUN.exchange.add_to_stage("reads", stamp.path)
        sources.load([value], name, op.site, key, describe=0 not in shape_of(value))
        if stamp and (loaded := lookup(value)) and loaded.rows is not None:
            path = str(stamp[0])
            RUN.rows_in_files[path] = RUN.rows_in_files.get(path, NO_ROWS) | loaded.rows.set
    elif is_a(value, (tuple, dict)) or (type(value) is list and len(value) <= _MOST_TABLES):
        tables = {key: each for key, each in _children(value).items() if is_data(each)}
        lengths = {_length_of_labels(table) for table in tables.values()}
        for member, table in tables.items():
            key, shape = stamp and (stamp, member), shape_of(table)
            if len(shape) > 2 and shape[-1] in lengths and not lengths & set(shape[:-1]):
                # MATLAB puts the samples last, as the labels beside them show.
                sources.load_along_last_axis(table, name, op.site, key)
            else:
                sources.load([table], name, op.site, key, describe=False)
    return None


def _length_of_labels(table: Any) -> int | None:
    long = [size for size in shape_of(table) if size != 1]
    return long[0] if len(long) == 1 and long[0] >= FEWEST_ROWS else None


def behind(op: Op, file: Any) -> Learned:
    """What went into a file, a buffer or a text, where we did not see one value saved in it."""
    is_path = is_a(file, (str, os.PathLike)) and files.stamp(files.key_of(file)) is not None
    held = [] if is_path else reach.tracked([(file, op.lineage(file))], op.site, 1)
    paths = [files.key_of(file), *(op.files or ())]
    return merged(files.behind(paths, op.site), given.inherited(each for _, each in held))


def move(op: Op, source: Any, target: Any) -> None:
    """A saved file was copied or renamed, as a best checkpoint often is."""
    saved, learned = saved_for(op, source)
    if key := files.key_of(target):
        files.wrote(key, files.behind([files.key_of(source)], op.site))
    if saved is not None and key:
        branches.keep(op.control)
        record(key, saved._replace(learned=merged(learned, op.control)))
