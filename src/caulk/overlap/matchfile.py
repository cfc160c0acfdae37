"""Every matching pair, written as it is found."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.files import MATCHES, OutputFile
from caulk.overlap.tally import Found, Witness, witness

SCHEMA = 1
_SIDE = ("split", "file", "row", "id", "label", "excerpt")
COLUMNS = (
    "kind",
    "similarity",
    *(f"{side}_{field}" for side in ("train", "test") for field in _SIDE),
    "schema",
)
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@＝＋－＠]")
_LINES_AT_ONCE = 2048

Write = Callable[[str], object]


@dataclass(frozen=True)
class Side:
    """A split's name and those of its files."""

    name: str
    files: Sequence[str]
    is_file: bool


def format_of(path: str | os.PathLike[str]) -> str:
    if (format := _FORMATS.get(Path(path).suffix.lower())) is None:
        raise InputError(
            f"cannot tell which format to write {path} in", hint="end its name in .csv or .jsonl"
        )
    return format


@contextlib.contextmanager
def writing(path: str | os.PathLike[str], inputs: Iterable[str]) -> Iterator[Write]:
    """The file appears only once it is complete."""
    is_csv = format_of(path) == "csv"
    with (
        OutputFile(path, MATCHES, inputs).replacing() as scratch,
        open(scratch, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write((",".join(COLUMNS) + "\n") * is_csv)
        yield file.write


def lines(found: Found, format: str, train: Side, test: Side) -> Iterator[str]:
    """A line for each pair of rows, many lines at a time."""
    pairs = _pairs(found, format, train, test)
    while chunk := "".join(itertools.islice(pairs, _LINES_AT_ONCE)):
        yield chunk


def _pairs(found: Found, format: str, train: Side, test: Side) -> Iterator[str]:
    target = found.target
    hits = found.hits.where(np.lexsort((found.hits.keys, found.hits.rows)))
    render = _csv_cells if format == "csv" else _json_cells

    @functools.lru_cache(maxsize=1)
    def earlier(at: int, key: int) -> str:
        return render("train", train, found.witness(at, key))

    @functools.lru_cache(maxsize=4096)
    def later(row: int) -> str:
        return render("test", test, witness(*target.locate(row)))

    line = "%s,%s,%s,%s,%d\n"
    if format != "csv":
        line = '{"kind": "%s", "similarity": %s, %s, %s, "schema": %d}\n'
    for at, key, similarity in zip(
        hits.rows.tolist(), hits.keys.tolist(), hits.similarities.tolist(), strict=True
    ):
        # Only a contained text moves the excerpt of the row that holds it.
        cells = earlier(at, key if hits.kind == "contained" else 0)
        for row in target.rows_of(key):
            yield line % (hits.kind, round(similarity, 6), cells, later(row), SCHEMA)


def _values(side: Side, row: Witness) -> list[Any]:
    return [side.name, side.files[row.part], row.row, row.id, row.label, row.excerpt]


def _json_cells(prefix: str, side: Side, row: Witness) -> str:
    named = {f"{prefix}_{name}": it for name, it in zip(_SIDE, _values(side, row), strict=True)}
    text = json.dumps(named, ensure_ascii=False)[1:-1]
    # Some readers of JSON Lines break a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda char: f"\\u{ord(char[0]):04x}", text)


def _csv_cells(_: str, side: Side, row: Witness) -> str:
    # Quoting every text keeps a formula after a semicolon in its cell where semicolons divide.
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerow(
        f"'{it}" if isinstance(it, str) and _FORMULA.match(it) else it for it in _values(side, row)
    )
    return out.getvalue().removesuffix("\r\n")
