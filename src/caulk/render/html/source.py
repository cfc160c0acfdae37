"""The user's code, with the lines that a report names marked."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from caulk.core.report import Location, Report
from caulk.core.scripts import read_source
from caulk.render.html.scores import Score, findings_of, place

_WHOLE = 120
"""A traced file of up to this many lines is shown whole."""
_CONTEXT = 4
_WIDTH = 400
_MOST_LISTINGS = 60
_ROLES = ("cause", "caller", "training", "split", "windows", "fit", "score", "report", "source")
_STRING = r"Q{3}(?:\\.|[^\\])*?Q{3}|Q(?:\\.|[^Q\\\n])*Q"
_TOKEN = re.compile(
    "(?P<string>{}|{})".format(*(_STRING.replace("Q", quote) for quote in "'\""))
    + rf"|(?P<comment>#[^\n]*)|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)|\w+|.",
    re.DOTALL,
)


@dataclass(frozen=True)
class Line:
    number: int
    spans: Sequence[tuple[str, str]]
    roles: Sequence[str]
    after_gap: bool


@dataclass(frozen=True)
class Listing:
    name: str
    lines: Sequence[Line]


def _marks(report: Report, scores: Sequence[Score]) -> Iterator[Location]:
    # A location without code is a row of a data file.
    yield from (it for found in findings_of(report) for it in found.locations if it.code)
    for score in scores:
        yield place("score", score)
        yield from (place("source", source) for source in score["sources"])
        if score["split"]:
            yield place("split", score["split"])


def listings(report: Report, scores: Sequence[Score], scripts: Sequence[str]) -> list[Listing]:
    """The `scripts` of a pipeline come first, in their order."""
    files: dict[tuple[str, int | None], dict[int, list[Location]]] = {}
    for mark in _marks(report, scores):
        if mark.line:
            files.setdefault((mark.file, mark.cell), {}).setdefault(mark.line, []).append(mark)
    names = list(dict.fromkeys([*scripts, *(file for file, _ in files)]))
    kept = sorted(list(files)[:_MOST_LISTINGS], key=lambda it: (names.index(it[0]), it[1] or 0))
    found = []
    for file, cell in kept:
        lines = _lines(file, cell, files[file, cell], _WHOLE if scores else 0)
        if lines:
            found.append(Listing(file if cell is None else f"{file}, cell {cell}", lines))
    return found


def _lines(
    file: str, cell: int | None, marks: Mapping[int, Sequence[Location]], whole: int
) -> list[Line]:
    source = re.sub(r"\r\n?", "\n", read_source(file, cell) or "").rstrip()
    # Not `splitlines`: to Python a form feed does not end a line.
    text = source.split("\n") if source else []
    recorded = {line: it.code for line, places in marks.items() for it in places if it.code}
    if max(marks) <= len(text) and all(
        code.strip()[:40] in text[line - 1] for line, code in recorded.items()
    ):
        near = {n for line in marks for n in range(line - _CONTEXT, line + _CONTEXT + 1)}
        lines = enumerate(_coloured(source), 1)
        shown = {n: spans for n, spans in lines if n in near or len(text) <= whole}
    else:
        # The file is gone or has changed, so only what was recorded is sure to be right.
        shown = {line: _coloured(code.strip())[0] for line, code in sorted(recorded.items())}
    return [
        Line(
            number,
            spans,
            [role for role in _ROLES if any(it.role == role for it in marks.get(number, ()))],
            number - 1 not in shown and number > min(shown),
        )
        for number, spans in shown.items()
    ]


def _coloured(source: str) -> list[list[tuple[str, str]]]:
    """Each line's pieces, with their kinds. A string may run over several lines."""
    lines: list[list[tuple[str, str]]] = [[]]
    room = _WIDTH
    for token in _TOKEN.finditer(source.expandtabs(4)):
        kind = token.lastgroup or ""
        for position, piece in enumerate(token[0].split("\n")):
            if position:
                lines.append([])
                room = _WIDTH
            if piece and room >= 0:
                spans = lines[-1]
                before = spans.pop()[1] if spans and spans[-1][0] == kind else ""
                spans.append((kind, before + piece[:room] + "…" * (len(piece) > room)))
                room -= len(piece)
    return lines
