"""The report as GitHub-flavoured Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from caulk.core.plaintext import code_at, headline, notes_of, printable
from caulk.core.report import Finding, Report, Section

# Whatever can start markup inside a line. An underscore between letters cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])")
_CODE_WIDTH = 300


def text(value: str) -> str:
    """Users' text, on one line, so that it shows as it is and links to nothing."""
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], printable(value).strip())
    return (
        _BLOCK_START.sub(r"\1\\\2", escaped)
        if re.match(r"[-+=]|\d+[.)](\s|$)", escaped)
        else escaped
    )


def render(report: Report, title: str | None = None) -> str:
    blocks = [
        f"## {text(title or f'caulk {report.check}')}: {report.status}",
        text(headline(report)),
        *(block for finding in report.findings for block in _finding(finding)),
        *(block for section in (*_gaps(report), *report.sections()) for block in _section(section)),
    ]
    if report.checked:
        blocks.append("Checked: " + text(", ".join(report.checked)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {finding.severity}: {text(finding.rule)}"
    yield text(finding.message)
    for first in finding.locations[:1]:
        yield f"At {text(str(first))}"
        if code := code_at(first, _CODE_WIDTH):
            yield _fenced(code, "python")
    items = [f"- {text(note)}" for note in notes_of(finding)]
    if finding.help:
        items.append(f"- **Help:** {text(finding.help)}")
    yield "\n".join(items)


def _gaps(report: Report) -> Iterator[Section]:
    if report.waived:
        rows = [
            (w.finding.rule if w.finding else "", str(w.location or ""), w.reason or "none given")
            for w in report.waived
        ]
        yield Section("Waived", ("rule", "at", "reason"), rows)
    if report.skipped:
        yield Section("Skipped", ("check", "reason"), [(s.check, s.reason) for s in report.skipped])


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _section(section: Section) -> Iterator[str]:
    if section.title:
        yield f"### {text(section.title)}"
    if rows := [row for row in section.rows if row]:
        width = max(map(len, (section.header, *rows)))
        header, *body = (
            _row([*map(text, row), *[""] * (width - len(row))]) for row in (section.header, *rows)
        )
        yield "\n".join([header, _row(["---"] * width), *body])
    if section.diff:
        yield _fenced("\n".join(printable(line.expandtabs(4)) for line in section.diff), "diff")
    yield from map(text, section.lines)
