"""Open a source with the reader that its content calls for."""

from __future__ import annotations

import contextlib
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
    path = os.fspath(source)
    with contextlib.ExitStack() as resources:
        file = RawFile(path, name or path, resources)
        stream = _open_file(file, _named_format(path), options, expect, resources)
        stream.resources = resources.pop_all()
    return stream


def _open_file(
    file: RawFile,
    named: str | None,
    options: TableOptions,
    expect: Collection[str],
    resources: contextlib.ExitStack,
) -> TableStream:
    kind = options.file_format or _format_of(file, named)
    if kind == "parquet":
        from caulk.tables.frames import ParquetStream

        return ParquetStream(file.unpacked_path(resources), file.name, options)
    if kind == "excel":
        from caulk.tables.excel import ExcelStream

        return ExcelStream(file.unpacked_path(resources), file.name, options, expect)
    if kind in ("json", "jsonl"):
        from caulk.tables.jsonfile import JsonStream

        return JsonStream(file, options, expect, is_lines=kind == "jsonl")
    from caulk.tables.delimited import DelimitedStream

    return DelimitedStream(file, options, expect, "\t" if kind == "tsv" else ",")


def _named_format(path: str) -> str | None:
    return _EXTENSIONS.get(os.path.splitext(_ARCHIVE.sub("", path.lower()))[1])


def _format_of(file: RawFile, named: str | None) -> str:
    """The content decides; the extension only where the content could be either."""
    head = file.head()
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

    In a folder, a table is known by its extension. Names that start with `.`, `_` or `~$` belong
    to other programs and are left out of both lists.
    """
    path = os.fspath(pattern)
    if os.path.isdir(path):
        found = []
        for folder, inner, names in os.walk(path, followlinks=True):
            inner[:] = [name for name in inner if not name.startswith((".", "_"))]
            found += [os.path.join(folder, n) for n in names if not n.startswith((".", "_", "~$"))]
        tables = sorted(file for file in found if _named_format(file))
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
