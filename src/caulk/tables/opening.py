"""Open a source with the reader that its content calls for."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection
from typing import Any

from caulk.core.errors import InputError
from caulk.tables.delimited import DelimitedStream
from caulk.tables.excel import ExcelStream
from caulk.tables.jsonfile import JsonStream
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import TableStream
from caulk.tables.table import Table

_EXTENSIONS = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "json": (".json",),
    "jsonl": (".jsonl", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".pq"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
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
        from caulk.tables.frames import FrameStream

        return FrameStream(source, name or "the frame", options)
    file = RawFile(path := os.fspath(source), name or path, options.encoding)
    with file.resources:
        kind = options.file_format or _format_of(file, named_format(path))
        if kind == "parquet":
            from caulk.tables.frames import ParquetStream

            stream: TableStream = ParquetStream(file, options)
        elif kind == "excel":
            stream = ExcelStream(file, options, expect)
        else:
            reader = JsonStream if kind in ("json", "jsonl") else DelimitedStream
            stream = reader(file, kind, options, expect)
        stream.resources = file.resources.pop_all()
    return stream


def named_format(path: str) -> str | None:
    name = _ARCHIVE.sub("", path.lower())
    return next((kind for kind, endings in _EXTENSIONS.items() if name.endswith(endings)), None)


def is_aside(path: str) -> bool:
    """Whether a path below a folder, from its first slash, is hidden or another program's."""
    return bool(_ASIDE.search(path.replace(os.sep, "/")))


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
    if named not in ("json", "jsonl") and _JSON_START.match(start):
        return "json"
    return named if named and named != "excel" and head else "csv"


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
        found = [it for it in found if named_format(it) or not _NO_DATA.search(inner[it])]
        tables = sorted(it for it in found if named_format(it) and not is_aside(inner[it]))
        if not tables:
            raise InputError(
                f"the folder {path} holds no CSV, TSV, JSON, JSON Lines, Parquet or Excel file",
                hint=f"name other files with a glob, such as '{os.path.join(path, '*.txt')}'",
            )
        return tables, sorted(set(found) - set(tables))
    if os.path.exists(path) or not re.search(r"[*?\[]", path):
        return [path], []
    matched = sorted(glob.glob(path, recursive=True))
    if not matched:
        raise InputError(f"no file matches {path}")
    if files := [file for file in matched if not os.path.isdir(file)]:
        return files, []
    nested = [find_files(folder) for folder in matched]
    return [f for tables, _ in nested for f in tables], [f for _, rest in nested for f in rest]
