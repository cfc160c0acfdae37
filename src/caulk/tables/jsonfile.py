"""JSON and JSON Lines."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from typing import Any

from caulk.core.errors import InputError
from caulk.tables.header import hits
from caulk.tables.options import MAX_FIELD, MAX_NESTING, TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import BATCH_ROWS, Batch, TableStream

Records = tuple[list[Any], Sequence[int]]

_SPACE = re.compile(r"[\s\ufeff\x1e]*")
_STRINGS = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_BRACKETS = re.compile(r"[\[\]{}]")
_DECODER = json.JSONDecoder(strict=False)
_WRAPPERS = ("data", "rows", "records", "examples", "items", "instances")


class JsonStream(TableStream):
    """Records as an array, one a line, or inside one object that holds the whole table."""

    def __init__(
        self, file: RawFile, options: TableOptions, expect: Collection[str], is_lines: bool
    ) -> None:
        super().__init__(file.name, options)
        self.file = file
        self.expect = expect
        self.is_lines = is_lines
        self.seen_all = False
        with contextlib.closing(self._records()) as batches:
            first = next((records for records, _ in batches if records), None)
        if first is None:
            raise self.no_rows()
        self._learn(first)

    @property
    def progress(self) -> float:
        return self.file.progress

    def get(self, column: str) -> str | None:
        """A key that only later records have is found too."""
        found = super().get(column)
        if found is None and not self.seen_all:
            self.learn_columns()
            return self.get(column)
        return found

    def learn_columns(self) -> None:
        if not self.seen_all:
            for records, _ in self._records():
                self._learn(records)
            self.seen_all = True

    def _learn(self, records: list[Any]) -> None:
        keys = dict.fromkeys(itertools.chain(self.columns, *records))
        self.columns = list(keys)
        for record in records[:100]:
            self.paths.update({".".join(path): path for path in _paths(record, ())})

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        for records, rows in self._records():
            if columns is None:
                self._learn(records)
            names = self.columns if columns is None else columns
            yield {name: self._column(name, records) for name in names}, rows

    def _column(self, name: str, records: list[Any]) -> list[Any]:
        if name in self.columns:
            return [record.get(name) for record in records]
        for key in self.paths[name]:
            records = [it.get(key) if isinstance(it, dict) else None for it in records]
        return records

    def _records(self) -> Generator[Records]:
        with contextlib.closing(self.file.text(self.options.encoding, self.note)) as pieces:
            scanner = _Scanner(self.name, pieces)
            is_array = scanner.peek() == "["
            batches = scanner.array() if is_array else self._objects(scanner)
            for records, rows in batches:
                if set(map(type, records)) - {dict}:
                    at = next(at for at, it in enumerate(records) if not isinstance(it, dict))
                    raise InputError(
                        f"{self.name}, row {rows[at]}: {json.dumps(records[at])[:40]} is not a "
                        "JSON object",
                        hint='each row must name its columns, as in {"text": "..."}',
                    )
                yield records, rows

    def _objects(self, scanner: _Scanner) -> Iterator[Records]:
        if not scanner.peek():
            return
        line = scanner.line()
        # Where the file may be one object that holds the whole table, no limit on a row applies.
        first = scanner.value(line, whole=not self.is_lines)
        if (
            not scanner.peek()
            and not self.is_lines
            and (records := self._unwrap(first)) is not None
        ):
            for start in range(0, len(records), BATCH_ROWS):
                batch = records[start : start + BATCH_ROWS]
                yield batch, range(start + 1, start + 1 + len(batch))
            return
        rest = scanner.sequence()
        records, rows = next(rest, ([], []))
        yield [first, *records], [line, *rows]
        yield from rest

    def _unwrap(self, table: Any) -> list[Any] | None:
        """The records in an object of columns or around an array; `None` if it is one record."""
        if not isinstance(table, dict):
            return None
        values = list(table.values())
        if hits([key for key, it in table.items() if not isinstance(it, list | dict)], self.expect):
            return None
        header, body = table.get("columns"), table.get("data")
        if isinstance(header, list) and isinstance(body, list) and _all(body, list):
            return self._zipped(header, body)
        arrays = [k for k, v in table.items() if isinstance(v, list) and v and _all(v, dict)]
        if not arrays and values and _all(values, list):
            if len(set(map(len, values))) > 1:
                raise InputError(
                    f"{self.name}: its columns differ in length: "
                    + ", ".join(f"{key!r} has {len(value)}" for key, value in table.items())
                )
            return self._zipped(list(table), zip(*values, strict=True))
        if len(arrays) > 1 and self.options.sheet not in arrays:
            raise InputError(
                f"{self.name} holds several tables: {', '.join(map(repr, arrays))}",
                hint="choose one with --sheet",
            )
        if arrays:
            return list(table[self.options.sheet if len(arrays) > 1 else arrays[0]])
        if any(table.get(key) == [] for key in _WRAPPERS):
            return []
        if values and _all(values, dict):
            # pandas writes {column: {row: value}} by default; otherwise the keys name rows.
            inner = list(dict.fromkeys(itertools.chain(*values)))
            if all(key.lstrip("-").isdigit() for key in inner):
                return [{name: cells.get(key) for name, cells in table.items()} for key in inner]
            return values
        return None

    def _zipped(self, header: list[Any], body: Iterable[Sequence[Any]]) -> list[Any]:
        records = []
        for row, cells in enumerate(body, 1):
            if len(cells) != len(header):
                raise InputError(
                    f"{self.name}, row {row}: the row has {len(cells)} cells but the header has "
                    f"{len(header)}"
                )
            records.append(dict(zip(map(str, header), cells, strict=True)))
        return records


def _all(values: list[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)


def _paths(record: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for key, value in record.items():
        if above:
            yield (*above, key)
        if isinstance(value, dict) and len(above) < 4:
            yield from _paths(value, (*above, key))


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    brackets = _BRACKETS.finditer(_STRINGS.sub("", text))
    depths = itertools.accumulate(1 if bracket[0] in "[{" else -1 for bracket in brackets)
    return any(depth > MAX_NESTING for depth in depths)


class _Scanner:
    """JSON values from a stream of text, of which only a window is held."""

    def __init__(self, name: str, pieces: Iterator[str]) -> None:
        self.name = name
        self.pieces = pieces
        self.text = ""
        self.at = 0
        self.counted = 0
        self.lines = 1
        self.refills = 0

    def line(self) -> int:
        self.lines += self.text.count("\n", self.counted, self.at)
        self.counted = self.at
        return self.lines

    def _refill(self) -> bool:
        """At least double what is left, so that a long value is not parsed over and over."""
        self.line()
        parts = [self.text[self.at :]]
        added = 0
        for piece in self.pieces:
            parts.append(piece)
            if (added := added + len(piece)) > len(parts[0]):
                break
        self.text, self.at, self.counted = "".join(parts), 0, 0
        self.refills += 1
        return added > 0

    def peek(self) -> str:
        """The next character that is not white space, or `""` at the end."""
        while True:
            self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._refill():
                return self.text[self.at : self.at + 1]

    def value(self, row: int, *, whole: bool = False) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self.text) - 12 or "Unterminated" in error.msg
                too_long = not whole and len(self.text) - self.at > MAX_FIELD
                if is_cut and too_long:
                    raise self._too_long(row) from None
                if is_cut and self._refill():
                    continue
                is_cut = is_cut and (
                    "Unterminated" in error.msg or not error.doc[error.pos :].strip()
                )
                problem = (
                    "the file ends inside a record" if is_cut else error.msg.removesuffix(" at")
                )
                line = self.line() + error.doc.count(
                    "\n", len(error.doc) - len(self.text) + self.at, error.pos
                )
                raise self._invalid(row, problem, line, is_cut) from None
            except RecursionError:
                raise self._too_deep(row) from None
            except ValueError as error:
                raise self._invalid(row, str(error).partition(";")[0], self.line(), False) from None
            if end - self.at > 2 * MAX_NESTING:
                if not whole and end - self.at > MAX_FIELD:
                    raise self._too_long(row)
                if _is_too_deep(self.text[self.at : end]):
                    raise self._too_deep(row)
            self.at = end
            return value

    def sequence(self) -> Iterator[Records]:
        """Values that follow one another, as in JSON Lines."""
        while self.peek():
            if whole_lines := self._whole_lines():
                yield whole_lines
                continue
            records, rows, refills = [], [], self.refills
            while refills == self.refills and self.peek():
                rows.append(self.line())
                records.append(self.value(rows[-1]))
            yield records, rows

    def _whole_lines(self) -> Records | None:
        """The window's lines, if each is just one value: the usual case, and much quicker."""
        end = self.text.rfind("\n")
        if end <= self.at:
            return None
        lines = self.text[self.at : end].split("\n")
        try:
            parsed = list(map(_DECODER.scan_once, lines, itertools.repeat(0)))  # type: ignore[attr-defined]
        except (ValueError, RecursionError):
            return None
        lengths = list(map(len, lines))
        if [stop for _, stop in parsed] != lengths or max(lengths) > MAX_FIELD:
            return None
        if max(lengths) > 2 * MAX_NESTING and any(map(_is_too_deep, lines)):
            return None
        first = self.line()
        self.at = end
        return [record for record, _ in parsed], range(first, first + len(lines))

    def array(self) -> Iterator[Records]:
        self.at += 1
        records: list[Any] = []
        row, refills = 0, self.refills
        mark = self.peek()
        while mark != "]":
            row += 1
            records.append(self.value(row))
            mark = self.peek()
            if mark == ",":
                self.at += 1
                mark = self.peek()
            elif mark != "]":
                problem = "expected ',' or ']'" if mark else "the array is never closed"
                raise self._invalid(row, problem, self.line(), not mark)
            if refills != self.refills:
                yield records, range(row + 1 - len(records), row + 1)
                records, refills = [], self.refills
        yield records, range(row + 1 - len(records), row + 1)
        self.at += 1
        if self.peek():
            raise self._invalid(row + 1, "text follows the end of the array", self.line(), False)

    def _invalid(self, row: int, problem: str, line: int, is_cut: bool) -> InputError:
        place = f"row {row}" + (f" (line {line})" if line != row else "")
        hint = "the file may be truncated" if is_cut else "repair or remove that record"
        return InputError(f"{self.name}, {place}: not valid JSON: {problem}", hint)

    def _too_long(self, row: int) -> InputError:
        return InputError(
            f"{self.name}, row {row}: the record is longer than the limit of {MAX_FIELD:,} "
            "characters",
            hint="look for a quote that is never closed, or shorten the record",
        )

    def _too_deep(self, row: int) -> InputError:
        return InputError(
            f"{self.name}, row {row}: JSON is nested deeper than the limit of {MAX_NESTING} levels",
            hint="flatten or remove that record",
        )
