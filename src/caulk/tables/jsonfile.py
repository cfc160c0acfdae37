"""JSON and JSON Lines."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.tables.header import hits
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import BLOCK, RawFile
from caulk.tables.stream import Batch, TableStream
from caulk.tables.table import Table

Records = tuple[list[Any], Sequence[int]]

_SPACE = re.compile(r"[\s\ufeff\x1e]*")
_LAST_COMMA = re.compile(r",\s*\]\s*\Z")
_DECODER = json.JSONDecoder(strict=False)
_WRAPPERS = ("data", "rows", "records", "examples", "items", "instances")
_LARGE = 1 << 24
"""Characters from which an array is streamed."""


class JsonStream(TableStream):
    """Records as an array, one a line, or inside one object that holds the whole table."""

    def __init__(
        self, file: RawFile, kind: str, options: TableOptions, expect: Collection[str]
    ) -> None:
        super().__init__(file.name, options)
        self.file, self.notes, self.seen_all = file, file.notes, False
        self._loaded: Records | None = None
        self.document: Any = None
        """The one value that holds every row, if there is one and it was loaded."""
        self.holders: list[list[Any] | dict[str, Any]] = []
        """The arrays and objects within `document` that have an item for each row."""
        with file.text() as text:
            start = text.read(_LARGE) if b"[" in file.head.partition(b"{")[0] else ""
            self.is_large_array = len(start) == _LARGE and start.lstrip().startswith("[")
            lines = [] if start else list(itertools.islice(filter(str.strip, text), 2))
        if not self.is_large_array and not (len(lines) == 2 and _is_whole(lines[0])):
            self._loaded = self._document(expect, kind == "jsonl")
        if not any(rows for _, rows, _ in self._read(None, whole=False)) or not self.columns:
            raise self.no_rows()

    def learn_columns(self) -> None:
        if not self.seen_all:
            collections.deque(self._read(None, whole=False), maxlen=0)
        self.seen_all = True

    def records(self) -> Iterable[Records]:
        """The records as they are stored, and their rows, a batch at a time."""
        read = self._array if self.is_large_array else self._lines
        return [self._loaded] if self._loaded else read()

    def pieces(self, columns: Sequence[str]) -> Iterator[Callable[[], Table]]:
        if self._loaded or self.is_large_array:
            yield from super().pieces(columns)
            return
        blank = self._table({name: [] for name in self._stored(columns) or ()}, (), columns)
        for block in self._blocks():
            self.progress = self.file.progress
            yield functools.partial(_filled, blank, *block)

    def _read(self, names: list[str] | None, whole: bool) -> Iterator[Batch]:
        for records, rows in self.records():
            _refuse_other_values(self.name, records, rows)
            if names is None:
                self.columns = list(dict.fromkeys(itertools.chain(self.columns, *records)))
            yield _cells(records, names or self.columns), rows, self.file.progress

    def _blocks(self) -> Iterator[tuple[list[str], int]]:
        """Some lines, and the number of the first."""
        row = 1
        with self.file.text() as text:
            while lines := text.readlines(BLOCK):
                yield lines, row
                row += len(lines)

    def _lines(self) -> Iterator[Records]:
        return (_parsed(self.name, *block) for block in self._blocks())

    def _array(self) -> Iterator[Records]:
        import ijson

        done, records = 0, ijson.sendable_list()
        parser = ijson.items_coro(records, "item", use_float=True)
        try:
            with self.file.text() as text:
                while piece := text.read(BLOCK):
                    parser.send(piece.encode())
                    yield list(records), range(done + 1, (done := done + len(records)) + 1)
                    records.clear()
                parser.close()
        except ijson.JSONError:
            # Python writes NaN and integers of any size, and json names the line of a real fault.
            whole, rows = self._loaded = self._document((), False)
            yield whole[done:], rows[done:]

    def _document(self, expect: Collection[str], is_lines: bool) -> Records:
        with self.file.text() as text:
            whole = text.read()
        # People who write an array by hand, or in a loop, leave a comma after the last record.
        values, lines = _values(self.name, whole[:-80] + _LAST_COMMA.sub("]", whole[-80:]), 1)
        table = values[0] if len(values) == 1 else None
        holders = [table]
        if isinstance(table, dict) and not is_lines:
            table, holders = self._unwrapped(table, expect)
        if not isinstance(table, list):
            return values, lines
        self.document, self.holders = values[0], [it for it in holders if it]
        return table, range(1, len(table) + 1)

    def _unwrapped(
        self, table: dict[str, Any], expect: Collection[str]
    ) -> tuple[list[Any] | None, list[Any]]:
        """The records in an object, or `None` if it is one record; and what holds them."""
        values = list(table.values())
        if hits([key for key, it in table.items() if not isinstance(it, list | dict)], expect):
            return None, []
        header, body = table.get("columns"), table.get("data")
        arrays = [key for key, it in table.items() if it and _is_list_of(it, dict)]
        if isinstance(header, list) and _is_list_of(body, list):
            index = [table["index"]] if isinstance(table.get("index"), list) else []
            return self._zipped(header, body), [body, *index]
        if len(arrays) > 1 and self.options.sheet not in arrays:
            raise InputError(
                f"{self.name} holds several tables: {', '.join(map(repr, arrays))}",
                hint="choose one with --sheet",
            )
        if arrays:
            chosen = table[str(self.options.sheet) if len(arrays) > 1 else arrays[0]]
            return list(chosen), [chosen]
        if _is_list_of(values, list):
            return self._zipped(list(table), zip(*values, strict=True)), values
        if _is_list_of(values, dict):
            # pandas writes {column: {row: value}} by default; otherwise the keys name rows.
            inner = dict.fromkeys(itertools.chain(*values))
            if all(key.lstrip("-").isdigit() for key in inner):
                return [{name: it.get(key) for name, it in table.items()} for key in inner], values
            return values, [table]
        return [] if any(table.get(key) == [] for key in _WRAPPERS) else None, []

    def _zipped(self, header: list[Any], body: Any) -> list[Any]:
        try:
            return [dict(zip(map(str, header), cells, strict=True)) for cells in body]
        except ValueError:
            raise InputError(f"{self.name}: its columns differ in length") from None


def _parsed(name: str, lines: list[str], row: int) -> Records:
    # One call for many lines is much the quickest. A fault is then looked for by line.
    with contextlib.suppress(ValueError, RecursionError):
        if len(records := json.loads(f"[{','.join(lines)}]")) == len(lines):
            return records, range(row, row + len(lines))
    return _values(name, "".join(lines), row)


def _filled(blank: Table, lines: list[str], row: int) -> Table:
    table = copy.copy(blank)
    records, table.rows = _parsed(table.name, lines, row)
    _refuse_other_values(table.name, records, table.rows)
    table.cells = _cells(records, blank.cells)
    return table


def _cells(records: list[Any], names: Iterable[str]) -> dict[str, list[Any]]:
    return {name: [record.get(name) for record in records] for name in names}


def _refuse_other_values(name: str, records: list[Any], rows: Sequence[int]) -> None:
    if set(map(type, records)) - {dict}:
        at = next(at for at, it in enumerate(records) if not isinstance(it, dict))
        raise InputError(
            f"{name}, row {rows[at]}: {records[at]!r:.40} is not a JSON object",
            hint='each row must name its columns, as in {"text": "..."}',
        )


def _values(name: str, text: str, first_line: int) -> Records:
    """The values that follow one another in `text`, and the line on which each starts."""
    values, lines = [], []
    line, start, end = first_line, 0, 0
    while (at := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, at), at
        try:
            value, end = _DECODER.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", str(error).partition(";")[0]).removesuffix(" at")
            fault = line + text.count("\n", at, getattr(error, "pos", at))
            place = f"row {line}" if line > 1 or fault == 1 else f"line {fault}"
            raise InputError(
                f"{name}, {place}: not valid JSON: {problem}",
                hint="repair that record; if it is the last, the file may be truncated",
            ) from None
        values.append(value)
        lines.append(line)
    return values, lines


def _is_whole(line: str) -> bool:
    try:
        return isinstance(_DECODER.raw_decode(line.strip("\x1e\ufeff \t"))[0], dict)
    except (ValueError, RecursionError):
        return False


def _is_list_of(values: Any, kind: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)
