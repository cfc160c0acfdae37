"""Open a source with the reader that its content calls for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection
from typing import Any

from caulk.core.errors import InputError
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import TableStream
from caulk.tables.table import Table

_EXTENSIONS = {
    **dict.fromkeys([".csv"], "csv"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".json"], "json"),
    **dict.fromkeys([".jsonl", ".ndjson", ".jsonlines"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
_ARCHIVE = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz)$")
_NO_DATA = re.compile(r"/[._]")
_ASIDE = re.compile(r"/(\.|~\$|(_temporary|_delta_log|_spark_metadata|__MACOSX)/)")
_JSON_START = re.compile(r'[\s\x1e]*(\[\s*)?\{\s*["}]')


def read_table(
    source: Any,
    options: TableOptions | None = None,
    *,
    expect: Collection[str] = (),
    name: str | None = None,
) -> Table:
    """The whole of a file or frame. `name` is what messages call it."""
    with open_table(source, options, expect=expect, name=name) as stream:
        return stream.read()


def open_table(
    source: Any,
    options: TableOptions | None = None,
    *,
    expect: Collection[str] = (),
    name: str | None = None,
) -> TableStream:
    """A file or frame, ready to be read in batches. Use it as a context manager."""
    options = options or TableOptions()
    if not isinstance(source, str | os.PathLike):
        from caulk.tables.frames import open_frame

        return open_frame(source, name or "the frame", options)
    path = os.fspath(source)
    file = RawFile(path, name or path, options.encoding)
    with file.resources:
        stream = _open_file(file, _named_format(path), options, expect)
        stream.resources = file.resources.pop_all()
    return stream


def _open_file(
    file: RawFile, named: str | None, options: TableOptions, expect: Collection[str]
) -> TableStream:
    kind = options.file_format or _format_of(file, named)
    # These two formats are not read from front to back.
    path = file.unpacked_copy() if file.is_packed and kind in ("parquet", "excel") else file.path
    if kind == "parquet":
        from caulk.tables.frames import ParquetStream

        return ParquetStream(path, file.name, options)
    if kind == "excel":
        from caulk.tables.excel import ExcelStream

        return ExcelStream(path, file.name, options, expect)
    if kind in ("json", "jsonl"):
        from caulk.tables.jsonfile import JsonStream

        return JsonStream(file, options, expect, is_lines=kind == "jsonl")
    from caulk.tables.delimited import DelimitedStream

    return DelimitedStream(file, options, expect, "\t" if kind == "tsv" else ",")


def _named_format(path: str) -> str | None:
    return _EXTENSIONS.get(os.path.splitext(_ARCHIVE.sub("", path.lower()))[1])


def _format_of(file: RawFile, named: str | None) -> str:
    """The content decides; the extension only where the content could be either."""
    head = file.head
    if head.startswith(b"PAR1") and (named == "parquet" or b"\x15" in head[4:6]):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{file.name} is a Git LFS pointer, not the data", "run: git lfs pull")
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1")
    if re.match(r"\s*<(!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise InputError(
            f"{file.name} is HTML or XML, not a table that can be read",
            hint="a download may have failed; otherwise save it as CSV or .xlsx",
        )
    if named in ("json", "jsonl"):
        return named
    if _JSON_START.match(start):
        return "json"
    if named == "parquet" and head:
        return named
    return "tsv" if named == "tsv" else "csv"


def find_files(pattern: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The tables that a file, folder or glob names, in order, and the other files passed over.

    In a folder, a table is known by its extension. Hidden files and what other programs keep
    beside their output are no tables; those that bear a table's extension are listed.
    """
    path = os.fspath(pattern)
    if os.path.isdir(path):
        walk = os.walk(path, followlinks=True)
        found = [os.path.join(folder, name) for folder, _, names in walk for name in names]
        inner = {file: "/" + os.path.relpath(file, path).replace(os.sep, "/") for file in found}
        found = [it for it in found if _named_format(it) or not _NO_DATA.search(inner[it])]
        tables = sorted(
            file for file in found if _named_format(file) and not _ASIDE.search(inner[file])
        )
        if not tables:
            raise InputError(
                f"the folder {path} holds no CSV, TSV, JSON, JSON Lines, Parquet or Excel file",
                hint=f"name other files with a glob, such as '{os.path.join(path, '*.txt')}'",
            )
        return tables, sorted(set(found) - set(tables))
    if os.path.exists(path) or not re.search(r"[*?\[]", path):
        return [path], []
    matched = sorted(glob.glob(path, recursive=True))
    files = [file for file in matched if not os.path.isdir(file)]
    if not matched:
        raise InputError(f"no file matches {path}")
    if files:
        return files, []
    nested = [find_files(folder) for folder in matched]
    return [f for tables, _ in nested for f in tables], [f for _, rest in nested for f in rest]
