"""Lineage in a form that means the same in another process, or on another day.

A row becomes the name of its block and a position in it, and a site its file and line. Influences
and columns keep their `id`, which is unique, so one that comes back is the same object again. No
cell of the data goes along, and neither do the labels of a table's index.
"""

from __future__ import annotations

import functools
import gc
import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from caulk.core.lazy import np
from caulk.lineage import clock
from caulk.lineage.blocks import Block, Blocks
from caulk.lineage.decisions import Decision
from caulk.lineage.influences import MISSING, SELECTION, Column, Growing, Influence, Unknown
from caulk.lineage.ledger import FileNote, Page, Shown
from caulk.lineage.rows import UNFILLED, Copies, Joined, Rows, Window
from caulk.lineage.scores import Meeting, peek
from caulk.lineage.sites import Place, Site, Unit
from caulk.lineage.values import (
    Ancestry,
    Evaluation,
    Lineage,
    Part,
    Predictor,
    Score,
    Snapshot,
    Tally,
)
from caulk.record import storage
from caulk.record.rows import RowSet
from caulk.record.schema import Stage

_TUPLES = (Place, Window, Copies, Joined, Ancestry, Predictor, Part, Evaluation, Tally, Snapshot)
_ABOUT_RUNS = (Page, FileNote)
_INFLUENCES = {each.__name__: each for each in (Influence, Growing, Unknown, Decision, Meeting)}
_OF_INFLUENCE = """id kind place what time root uses supervised joint slight offered drawn_from
picked windows copies copied approximate by_group per_row runs reason keeps_order part values best
ranked certain first_rows same_rows places joined needs_labels of_errors is_start by_slices
sample timeline passed copy_of"""
_OF_LINEAGE = ("rows", "axis", "columns", "site", "over", "counted", "parts")


def plain(name: Any) -> Any:
    """A label, such as the name of a column, as plain data."""
    if type(name) is tuple:
        return tuple(map(plain, name))
    name = name.item() if type(name).__module__ == "numpy" else name
    return name if isinstance(name, str | int | float | None) else str(name)


def _packed(numbers: Any, limit: int) -> bytes:
    """As few bytes for each number as `limit` needs."""
    width = max(1, (limit.bit_length() + 7) // 8)
    whole = numbers.astype("<u8").view(np.uint8).reshape(-1, 8)
    return bytes([width]) + bytes(whole[:, :width].tobytes())


def _unpacked(data: bytes) -> Any:
    short = np.frombuffer(data, np.uint8, offset=1).reshape(-1, data[0])
    whole = np.zeros((len(short), 8), np.uint8)
    whole[:, : data[0]] = short
    return whole.view("<i8").ravel()


def _detail(module: str, name: str, fields: Mapping[str, Any]) -> Any:
    made = getattr(importlib.import_module(f"caulk.{module}"), name)
    return made(**fields) if hasattr(made, "portable") else None


def _score(**fields: Any) -> Score:
    score = object.__new__(Score)
    vars(score).update(fields, pending=(), passes=(), models=())
    return score


def _shown(count: int, **fields: Any) -> Shown:
    shown = Shown(**fields)
    shown.count = count
    return shown


class Parcels:
    """Packs and unpacks for one process. Files are named from `project` in a parcel, and from
    `folder` in the process."""

    def __init__(self, blocks: Blocks, folder: str, project: str) -> None:
        self._blocks, self._folder, self._project = blocks, folder, project
        self._known: dict[object, Any] = {each.id: each for each in (MISSING, SELECTION)}
        self._own_until_fork = 0
        self._file: str | None = None
        self.met: dict[Block, None] = {}
        """The blocks in the last parcel."""
        self._makers: dict[str, Callable[..., Any]] = {
            **storage.MAKERS,
            **{each.__name__: each for each in (*_TUPLES, *_ABOUT_RUNS, Lineage)},
            **{name: functools.partial(self._influence, cls) for name, cls in _INFLUENCES.items()},
            "Block": self._block,
            "Rows": self._rows,
            "RowSets": self._row_set,
            "Site": self._site,
            "Column": self._column,
            "Stage": self._stage,
            "Score": _score,
            "Shown": _shown,
            "Detail": _detail,
        }

    def pack(self, value: Any, file: str | None = None) -> bytes:
        """`file` is the hash of the file that the parcel is about."""
        with self._blocks.lock:
            self._file, self.met = file, {}
            return storage.dumps((clock.clock(), value), self._described)

    def unpack(self, data: bytes) -> Any:
        with self._blocks.lock:
            sent, value = storage.loads(data, self._makers)
            clock.catch_up(sent)
        return value

    def outward(self, file: str) -> str:
        return self._moved(file, self._folder, self._project)

    def inward(self, file: str) -> str:
        return self._moved(file, self._project, self._folder)

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def _moved(file: str, before: str, after: str) -> str:
        path, start = os.path.normpath(os.path.join(before, file)), os.path.join(after, "")
        if file.startswith("<") or not file:
            return file
        return path.removeprefix(start).replace(os.sep, "/") if path.startswith(start) else path

    def _described(self, value: Any) -> storage.Described:
        match value:
            case Lineage():
                return "Lineage", self._of_lineage(value)
            case Influence():
                return self._of_influence(value)
            case Column():
                self._known[value.id] = value
                fields = {name: getattr(value, name) for name in Column.__slots__}
                return "Column", fields | {"name": plain(value.name)}
            case Site():
                place = value.recorded()
                key = (self.outward(place.file), place.cell, place.line, place.number, place.code)
                self._known.setdefault(key, value)
                return "Site", {"key": key, "stored": value.stored}
            case Rows():
                return "Rows", self._of_rows(value)
            case RowSet():
                return "RowSets", {"parts": list(self._by_block(value))}
            case Block():
                return "Block", self._of_block(value)
            case Predictor():
                value = value._replace(models=(), passes=())
            case Score():
                fields = {**vars(value), "settled": peek(value)}
                fields["rivals"] = [float(each) for each in value.rivals]
                return "Score", fields | dict.fromkeys(("pending", "passes", "models", "outcome"))
            case Shown():
                return "Shown", {name: getattr(value, name) for name in Shown.__slots__}
            case Stage():
                return "Stage", self._renamed(vars(value), self.outward)
            case _ if hasattr(value, "portable"):
                module = type(value).__module__.removeprefix("caulk.")
                name, fields = type(value).__name__, value.portable()._asdict()
                return "Detail", {"module": module, "name": name, "fields": fields}
        if isinstance(value, _Within):
            return storage.described(value.rows)
        return storage.described(value)

    @staticmethod
    def _renamed(stage: Mapping[str, Any], move: Callable[[str], str]) -> dict[str, Any]:
        files = {name: tuple(map(move, stage[name])) for name in ("reads", "writes")}
        return {**stage, **files, "script": move(stage["script"])}

    def _stage(self, **fields: Any) -> Stage:
        return Stage(**self._renamed(fields, self.inward))

    @staticmethod
    def _of_lineage(lineage: Lineage) -> dict[str, Any]:
        fields = {name: getattr(lineage, name) for name in _OF_LINEAGE}
        fields["ancestry"] = lineage.ancestry if lineage.columns is None else None
        if lineage.names is not None and lineage.columns is not None:
            fields["names"] = [plain(name) for name in lineage.names]
        if hasattr(lineage.detail, "portable"):
            fields["detail"] = lineage.detail
        return fields

    def _of_influence(self, influence: Influence) -> storage.Described:
        self._known[influence.id] = influence
        rows = influence.rows if influence.bounded else None
        state = vars(influence)
        fields = {name: state[name] for name in _OF_INFLUENCE.split() if name in state}
        return type(influence).__name__, fields | {"rows": rows}

    def _influence(self, cls: type[Influence], rows: RowSet | None, **fields: Any) -> Influence:
        known: Influence | None = self._own(fields["id"])
        if known is None:
            known = self._known[fields["id"]] = object.__new__(cls)
            vars(known).update(fields, _rows=rows, latest=None, models=(), outcomes={})
        elif isinstance(known, Decision) and len(fields["values"]) > len(known.values):
            # Its loop has gone on since we last heard of it.
            vars(known).update(fields, _rows=rows)
        return known

    def _column(self, id: int, shift: Any, home: Any, **fields: Any) -> Column:
        if home and (source := home[0].source):
            return source.column(home[1], fields["name"])  # type: ignore[no-any-return]
        column: Column | None = self._own(id)
        if column is None:
            column = self._known[id] = Column(**fields)
            column.id, column.shift = id, shift
        return column

    def _own(self, id: int) -> Any:
        """A fork has our influences and columns without our having sent them."""
        forked = self._blocks.forked
        if id not in self._known and self._own_until_fork < id < forked:
            self._own_until_fork = forked
            for each in gc.get_objects():
                if issubclass(type(each), (Influence, Column)) and hasattr(each, "id"):
                    self._known.setdefault(each.id, each)
        return self._known.get(id)

    def _site(self, key: tuple[str, int | None, int, int, str | None], stored: Any = ()) -> Site:
        if key not in self._known:
            file, cell, line, number, code = key
            lines = [] if code is None else [*[""] * (line - 1), code]
            self._known[key] = Site(Unit(self.inward(file), cell, lines), line)
            self._known[key].number = number
        self._known[key].stored.update(stored)
        return self._known[key]  # type: ignore[no-any-return]

    def _of_block(self, block: Block) -> dict[str, Any]:
        otherwise = self._file and f"{self._file}-{len(self.met)}"
        self.met[block] = None
        source = block.source and (block.source.name, block.source.site)
        name = self._blocks.name_of(block, otherwise)
        return {"name": name, "count": block.count, "source": source}

    def _block(self, name: str, count: int, source: tuple[str, Site] | None) -> Block:
        return self._blocks.block_named(name, count, source)

    def _by_block(self, rows: RowSet) -> Iterable[tuple[Block, _Within]]:
        last = rows.start + rows.bits.bit_length() - 1
        for block in self._blocks.between(rows.start, last) if rows else ():
            if own := rows & RowSet.of(range(block.start, block.start + block.count)):
                yield block, _Within(RowSet(own.start - block.start, own.bits))

    @staticmethod
    def _row_set(parts: Iterable[tuple[Block, RowSet]]) -> RowSet:
        return RowSet.union(RowSet(block.start + own.start, own.bits) for block, own in parts)

    def _of_rows(self, rows: Rows) -> dict[str, Any]:
        """Positions count through the blocks that are named, from 1. An unfilled one is 0."""
        fields = {name: getattr(rows, name) for name in ("picked", "windows", "copies")}
        fields |= {"split": rows.split, "joined": rows.joined, "offered": rows.offered or None}
        blocks = [block for block, _ in self._by_block(rows.set)]
        if len(blocks) == 1 and (steps := rows.steps):
            first = steps.start - blocks[0].start
            return fields | {"blocks": blocks, "positions": (first, steps.step, len(steps))}
        ids = rows.ids
        positions, offset = np.zeros(len(ids), np.int64), 1
        if blocks:
            starts = np.array([block.start for block in blocks])
            offsets = np.cumsum([1, *(block.count for block in blocks)])
            which = np.searchsorted(starts, ids, "right") - 1 if len(blocks) > 1 else 0
            positions = np.where(ids < 0, 0, ids - starts[which] + offsets[which])
            offset = int(offsets[-1])
        return fields | {"blocks": blocks, "positions": _packed(positions, offset)}

    @staticmethod
    def _rows(
        blocks: list[Block], positions: Any, split: Any, joined: Any, offered: Any, **fields: Any
    ) -> Rows:
        ids: Any
        if type(positions) is tuple:
            (first, step, count), block = positions, blocks[0]
            is_whole = (first, step, count) == (0, 1, block.count)
            if is_whole and block.source and not (fields["windows"] or fields["copies"] or offered):
                return block.source.rows
            ids = range(block.start + first, block.start + first + step * count, step)
        else:
            positions = _unpacked(positions)
            offsets = np.cumsum([0, 1, *(block.count for block in blocks)])[:-1]
            which = np.searchsorted(offsets, positions, "right") - 1
            starts = np.array([UNFILLED, *(block.start for block in blocks)])
            ids = positions + (starts - offsets)[which]
        rows = Rows(ids, **fields)
        rows.split, rows.joined, rows.offered = split, joined, offered or rows.offered
        return rows


class _Within:
    """Positions in a block, which need no further translation."""

    def __init__(self, rows: RowSet) -> None:
        self.rows = rows
