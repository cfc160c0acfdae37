"""The rows of a process, numbered in blocks, and the names by which other processes know them."""

from __future__ import annotations

import bisect
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.lineage.cells import Cells
from caulk.lineage.clock import clock
from caulk.lineage.influences import Column
from caulk.lineage.media import Media
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.record import store
from caulk.record.rows import RowSet

_SAMPLE = 1000


class DataSource:
    """Data as it entered the run."""

    def __init__(self, name: str, block: Block, site: Site, key: Hashable = None) -> None:
        self.name = name
        self.block = block
        self.start = block.start
        self.rows = Rows(range(block.start, block.start + block.count), site)
        self.site = site
        self.key = key
        """Equal for the same data: the stamp of its file, or a loader's arguments."""
        self.content: Any = None
        """What the search for duplicates needs, or why it could not be had."""
        self.cells: Cells | None = None
        """A copy of its columns, for the scan of the data."""
        self.examine: Callable[[], None] = lambda: None
        """Fills in `content`, for an array that is only looked at when it must be."""
        self.columns: dict[object, Column] = {}
        """By the position of their table and their label, however often it is loaded."""
        self.paths: Sequence[str] = ()
        """For a folder, the file of each row."""
        self.declared: dict[str, Any] = {}
        """The values of the columns that `--group` and `--time` name."""
        self.media: Media | None = None
        self.shape: tuple[int, ...] = ()
        self.is_sparse = False

    def column(self, table: int, name: object) -> Column:
        if (table, name) not in self.columns:
            self.columns[table, name] = column = Column(name, loaded=True)
            column.home = self.block, table
        return self.columns[table, name]


class Block:
    """Rows that came into being together."""

    __slots__ = ("count", "is_foreign", "name", "source", "start", "time")

    def __init__(self, start: int, count: int) -> None:
        self.start, self.count, self.time = start, count, clock()
        self.source: DataSource | None = None
        self.name: str | None = None
        self.is_foreign = False


def _lasting(key: Any) -> Any:
    if isinstance(key, store.Stamp):
        return store.content_of(key) or key
    return tuple(map(_lasting, key)) if type(key) is tuple else key


def _natural_name(block: Block) -> str | None:
    """The name that any process would give to the same data."""
    source = block.source
    if source is not None and source.key is not None:
        return store.digest(repr((_lasting(source.key), block.count)).encode())
    if source is not None:
        source.examine()
    keys = getattr(source and source.content, "keys", None)
    # Two tables of zeros are not the same rows.
    if keys is not None and 2 * len(np.unique(keys[:_SAMPLE])) > min(len(keys), _SAMPLE) > 8:
        return store.digest(keys.tobytes())
    return None


class Blocks:
    def __init__(self) -> None:
        self.all: list[Block] = []
        self.sources: list[DataSource] = []
        self.forked = 0
        """A fork has its own copy of the blocks from before this time, and must name them alike."""
        self._named: dict[str, Block] = {}
        self._by_content: dict[str, DataSource] = {}
        self._by_count: dict[int, list[Block]] = {}
        self._foreign_counts: set[int] = set()
        self.lock = threading.RLock()

    def after_fork(self) -> None:
        """Another thread may have held the lock."""
        self.lock = threading.RLock()

    def new(self, count: int) -> Block:
        with self.lock:
            last = self.all[-1] if self.all else None
            self.all.append(block := Block(last.start + last.count if last else 0, count))
        return block

    def new_rows(self, count: int, site: Site | None = None) -> Rows:
        start = self.new(count).start
        return Rows(range(start, start + count), site)

    def new_source(self, name: str, count: int, site: Site, key: Hashable = None) -> DataSource:
        with self.lock:
            block = self.new(count)
            block.source = DataSource(name, block, site, key)
            self.sources.append(block.source)
        self._by_count.setdefault(count, []).append(block)
        return block.source

    def has_foreign(self, count: int) -> bool:
        return count in self._foreign_counts

    def same_as(self, source: DataSource) -> DataSource:
        """The source that another process has told us of, if `source` is that one again."""
        if source.block.count not in self._foreign_counts:
            return source
        block = self._named.get(_natural_name(source.block) or "")
        if block is None or block.source is None or not block.is_foreign:
            return source
        block.source.content, block.source.declared = source.content, source.declared
        block.source.cells = source.cells
        return block.source

    def first_with_content(self, source: DataSource) -> DataSource:
        """The earliest source with the very content of `source`, which may be itself."""
        source.examine, examine = lambda: None, source.examine
        name = _natural_name(source.block)
        if name is None and getattr(source.content, "keys", None) is not None:
            # It is a buffer that has yet to be filled.
            source.content, source.examine = None, examine
        return source if name is None else self._by_content.setdefault(name, source)

    def name_of(self, block: Block, otherwise: str | None = None) -> str:
        """`otherwise` is for rows that only this process knows, and should recur in a rerun."""
        if block.name is None:
            own = otherwise if otherwise and block.time > self.forked else f"{block.time:x}"
            block.name = _natural_name(block) or own
            self._named.setdefault(block.name, block)
        return block.name

    def block_named(self, name: str, count: int, source: tuple[str, Site] | None) -> Block:
        """Our block of that name, or else a new one."""
        if name not in self._named:
            for block in self._by_count.pop(count, ()):
                self.name_of(block)
        if name not in self._named and self.forked:
            for block in (each for each in self.all if each.count == count):
                self.name_of(block)
        if name not in self._named:
            block = (
                self.new_source(source[0], count, source[1]).block if source else self.new(count)
            )
            block.name, block.is_foreign = name, True
            self._named[name] = block
            self._foreign_counts.add(count)
        return self._named[name]

    def between(self, first: int, last: int) -> list[Block]:
        start, stop = (bisect.bisect(self.all, at, key=lambda b: b.start) for at in (first, last))
        return self.all[max(start - 1, 0) : stop]

    def source_of(self, row: int) -> DataSource | None:
        return next((block.source for block in self.between(row, row)), None)

    def sources_of(self, rows: RowSet) -> list[DataSource]:
        near = self.between(rows.start, rows.start + rows.bits.bit_length() - 1) if rows else ()
        return [block.source for block in near if block.source and block.source.rows.set & rows]
