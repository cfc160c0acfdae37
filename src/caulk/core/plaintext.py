"""Lay a report out as lines of styled text. The terminal adds colour; `summary()` does not."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from caulk.core.findings import SEVERITIES, Finding, Location, Results, Section

Span = tuple[str, str]
"""A style name (a severity, a status, `strong`, `quiet`, or empty) and its text."""
Line = list[Span]

# Control characters, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
CELL_STYLES = {
    "pass": "pass",
    "fail": "fail",
    "incomplete": "incomplete",
    "clean": "pass",
    "leaked": "fail",
    "leak": "fail",
    "future": "fail",
    "unchecked": "warning",
    "doubtful": "warning",
    "bypass": "warning",
}
_ROLE_NOTES = {
    "split": "those rows were held out at",
    "score": "the score is computed at",
    "caller": "called from",
    "windows": "the windows are cut at",
    "fit": "the model was trained at",
    "training": "the training rows come from",
    "source": "the data is loaded at",
}
_CODE_WIDTH = 110


def printable(text: str) -> str:
    """Users' text on one line, without the characters that would steer a terminal."""
    return _UNSAFE.sub(lambda match: " " if match[0] in "\t\n\r" else "", text)


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """`a`, `a and b`, `a, b and 5 others`."""
    *first, last = (
        names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} others"]
    )
    return f"{', '.join(first)} and {last}" if first else last


def shortened(text: str, width: int = 60) -> str:
    """`text` in at most `width` characters, ending in `...` if it was cut."""
    return text if len(text) <= width else text[: width - 3] + "..."


def unstyled(lines: Iterable[Line]) -> str:
    return "\n".join(printable("".join(text for _, text in line)) for line in lines)


def role_note(place: Location) -> str:
    """What one of a finding's further locations has to do with it."""
    return f"{_ROLE_NOTES.get(place.role, f'{place.role} at')} {place}"


def notes_of(finding: Finding) -> list[str]:
    """What every format for people lists between a finding's first location and its help."""
    return [*map(role_note, finding.locations[1:]), *map(str, finding.evidence.get("notes", ()))]


def code_at(place: Location, width: int) -> str:
    """The line's text, cut to `width`; empty for a place in data."""
    return shortened(printable(place.code or "").strip(), width)


def layout(report: Results) -> list[Line]:
    lines: list[Line] = []
    for finding in report.findings:
        lines += [*finding_lines(finding), []]
    gaps = [*_waived(report), *_skipped(report)]
    if gaps:
        lines += [*gaps, []]
    for section in report.sections():
        lines += [*_section(section), []]
    if report.checked:
        lines.append([("quiet", "checked: " + ", ".join(report.checked))])
    lines.append([(report.status, report.status), ("", f": {headline(report)}")])
    return [[(style, printable(text)) for style, text in line] for line in lines]


def headline(report: Results) -> str:
    """What follows the status: the findings by severity, and the gaps."""
    counts = [(sum(f.severity == s for f in report.findings), s) for s in SEVERITIES]
    parts = [plural(count, severity) for count, severity in counts if count]
    if not parts and report.status == "pass":
        parts = ["no findings"]
    if report.waived:
        parts.append(f"{len(report.waived)} waived")
    if report.skipped:
        parts.append(f"{len(report.skipped)} skipped")
    reason = report.incomplete or ("" if report.checked else "nothing could be checked")
    return "; ".join(filter(None, [reason, ", ".join(parts)]))


def finding_lines(finding: Finding) -> Iterator[Line]:
    yield [
        (finding.severity, f"{finding.severity}[{finding.rule}]"),
        ("strong", f": {finding.message}"),
    ]
    for first in finding.locations[:1]:
        yield [("quiet", "  --> "), ("", f"{first}   {code_at(first, _CODE_WIDTH)}".rstrip())]
    for note in notes_of(finding):
        yield [("quiet", "  note: "), ("", note)]
    if finding.help:
        yield [("quiet", "  help: "), ("", finding.help)]


def _waived(report: Results) -> Iterator[Line]:
    for waiver in report.waived:
        rule = f"[{waiver.finding.rule}]" if waiver.finding else ""
        place = f" at {waiver.location}" if waiver.location else ""
        yield [("note", f"waived{rule}"), ("", f"{place}: {waiver.reason or 'no reason given'}")]


def _skipped(report: Results) -> Iterator[Line]:
    for skipped in report.skipped:
        yield [("warning", "skipped"), ("", f" {skipped}")]


def diff_style(line: str) -> str:
    if line.startswith(("--- ", "+++ ", "@@")):
        return "quiet"
    return {"+": "pass", "-": "fail"}.get(line[:1], "")


def _section(section: Section) -> Iterator[Line]:
    from rich.cells import cell_len

    if section.title:
        yield [("strong", section.title)]
    table = [[printable(cell) for cell in row] for row in (section.header, *section.rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for position, row in enumerate(table):
        is_header = position == 0 and bool(section.header)
        line: Line = []
        for column, cell in enumerate(row):
            padding = widths[column] - cell_len(cell) if any(row[column + 1 :]) else 0
            if cell or any(row[column + 1 :]):
                style = "quiet" if is_header else CELL_STYLES.get(cell, "")
                line += [("", "  "), (style, cell), ("", " " * padding)]
        yield line
    for text in section.diff:
        yield [(diff_style(text), f"  {text.expandtabs(4)}")]
    for text in section.lines:
        yield [("", f"  {text}" if section.title else text)]
