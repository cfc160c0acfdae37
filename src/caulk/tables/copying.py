"""Write a table again in its own format, without some of its rows."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, Any, Literal

from xopen import xopen

from caulk.core.errors import InputError, require
from caulk.tables.delimited import DelimitedStream
from caulk.tables.dialect import long_fields
from caulk.tables.excel import ExcelStream
from caulk.tables.frames import ParquetStream, record_batches
from caulk.tables.jsonfile import JsonStream
from caulk.tables.pictures import ImageStream
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import TableStream

_PACKINGS: dict[bytes, Literal["gz", "bz2", "xz", "zst"]] = {
    b"\x1f\x8b": "gz",
    b"BZh": "bz2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zst",
}
_WORKBOOK = re.compile(r"\.(xls[xmb]?|ods)(\.\w+)?$", re.IGNORECASE)


def name_of_copy(path: str) -> str:
    """The same, but for a format that can only be read."""
    if _WORKBOOK.search(path):
        require("openpyxl", "writing Excel")
    return _WORKBOOK.sub(".xlsx", path)


def copy_without(stream: TableStream, dropped: Container[int], path: Path) -> None:
    """`dropped` holds rows by their numbers, as in `Table.rows`."""
    if isinstance(stream, ImageStream):
        stream.copy_without(dropped, path)
    elif isinstance(stream, DelimitedStream):
        _delimited(stream, dropped, path)
    elif isinstance(stream, ParquetStream):
        _parquet(stream, dropped, path)
    elif isinstance(stream, ExcelStream):
        _workbook(stream, dropped, path)
    else:
        assert isinstance(stream, JsonStream)
        write = _array if stream.is_large_array else _document if stream.holders else _lines
        with _text_like(stream.file, path) as out:
            write(stream, dropped, out)


@contextlib.contextmanager
def _bytes_like(file: RawFile, path: Path) -> Iterator[Any]:
    with open(file.path, "rb") as stored:
        start = stored.read(8)
    packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)
    with xopen(path, "wb", format=packing, threads=0) if packing else open(path, "wb") as out:
        yield out


@contextlib.contextmanager
def _text_like(file: RawFile, path: Path) -> Iterator[IO[str]]:
    with (
        _bytes_like(file, path) as binary,
        io.TextIOWrapper(binary, file.encoding, "backslashreplace", newline="") as out,
    ):
        yield out


def _delimited(stream: DelimitedStream, dropped: Container[int], path: Path) -> None:
    held: list[str] = []

    def lines(text: IO[str]) -> Iterator[str]:
        for line in text:
            held.append(line)
            yield line

    with (
        stream.file.text(keep_ends=True) as text,
        _text_like(stream.file, path) as out,
        long_fields(),
    ):
        for row, _ in enumerate(stream.dialect.records(lines(text)), 1):
            if row not in dropped:
                out.writelines(held)
            held.clear()


def _lines(stream: JsonStream, dropped: Container[int], out: IO[str]) -> None:
    """A record has the lines from its own to the next record's."""
    starts = itertools.chain.from_iterable(rows for _, rows in stream.records())
    with stream.file.text(keep_ends=True) as text:
        for row, following in itertools.pairwise(itertools.chain([0], starts, [None])):
            if row == following and row in dropped:
                raise InputError(
                    f"{stream.name}, row {row}: the line holds several records, and one must go",
                    hint="give each record a line of its own",
                )
            assert row is not None
            lines = list(itertools.islice(text, following and following - max(row, 1)))
            if row not in dropped:
                out.writelines(lines)


def _dumped(value: Any, stream: JsonStream) -> str:
    return json.dumps(value, ensure_ascii=not stream.file.encoding.lower().startswith("utf"))


def _array(stream: JsonStream, dropped: Container[int], out: IO[str]) -> None:
    out.write("[")
    marks = itertools.chain(["\n"], itertools.repeat(",\n"))
    for records, rows in stream.records():
        kept = (it for it, row in zip(records, rows, strict=True) if row not in dropped)
        out.writelines(next(marks) + _dumped(it, stream) for it in kept)
    out.write("\n]\n")


def _document(stream: JsonStream, dropped: Container[int], out: IO[str]) -> None:
    keys = dict.fromkeys(key for it in stream.holders if isinstance(it, dict) for key in it)
    gone = {key for row, key in enumerate(keys, 1) if row in dropped}

    def kept(value: Any) -> Any:
        if not any(value is it for it in stream.holders):
            return {k: kept(it) for k, it in value.items()} if value is stream.document else value
        if isinstance(value, dict):
            return {key: it for key, it in value.items() if key not in gone}
        return [it for row, it in enumerate(value, 1) if row not in dropped]

    out.write(_dumped(kept(stream.document), stream) + "\n")


def _parquet(stream: ParquetStream, dropped: Container[int], path: Path) -> None:
    parquet = require("pyarrow.parquet", "writing Parquet")
    with stream.opened() as file, _bytes_like(stream.file, path) as out:
        codec = file.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
        rows = itertools.count(1)
        with parquet.ParquetWriter(out, file.schema_arrow, compression=codec) as writer:
            for batch in record_batches(file):
                keep = [row not in dropped for row in itertools.islice(rows, len(batch))]
                writer.write_batch(batch.filter(keep))


def _workbook(stream: ExcelStream, dropped: Container[int], path: Path) -> None:
    """Values alone: a formula could refer to a row that is gone."""
    openpyxl = require("openpyxl", "writing Excel")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(stream.sheet)

    def cell(value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = openpyxl.cell.WriteOnlyCell(sheet, value)
        # Otherwise a text that starts with = would become a formula.
        text.data_type = "s"
        return text

    try:
        for row, values in enumerate(stream.grid, 1):
            if row not in dropped:
                sheet.append(list(map(cell, values)))
    except openpyxl.utils.exceptions.IllegalCharacterError:
        raise InputError(
            f"{stream.name}, row {row}: a cell holds a control character, which cannot be written",
            hint="save the sheet as CSV, and check that",
        ) from None
    book.save(os.fspath(path))
