"""`# caulk: ignore[rule] reason` comments."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import Finding, Location, Report, Waiver
from caulk.core.scripts import read_notebook, read_source

R = TypeVar("R", bound=Report)

_COMMENT = re.compile(r"#\s*caulk:\s*ignore\[([^\]]*)\]\s*(.*)")
_MEANT_FOR_US = re.compile(r"#\s*caulk(\s*:|[\s-]*ignore).*", re.IGNORECASE)
# A notebook's shell escapes and magics need not be made of Python's tokens.
_MAGIC = re.compile(r"^[ \t]*(!(?!=)|%+[A-Za-z]).*", re.MULTILINE)
_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)


@dataclasses.dataclass(frozen=True)
class _Comment:
    line: int
    covers: range
    """Empty if it stands on a line of its own."""
    rules: frozenset[str]
    """Empty if it is not written as a waiver is."""
    reason: str


def _comment(token: tokenize.TokenInfo, covers: range) -> _Comment:
    match = _COMMENT.search(token.string)
    rules = frozenset(rule.strip() for rule in match[1].split(",")) if match else frozenset()
    return _Comment(token.start[0], covers, rules, match[2].strip() if match else "")


def _comments(source: str) -> list[_Comment]:
    """The comments in `source` that are meant for us. Each covers the statement that it is in."""
    found: list[_Comment] = []
    waiting: list[tokenize.TokenInfo] = []
    start = None
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            line = token.start[0]
            if token.type == tokenize.COMMENT and _MEANT_FOR_US.search(token.string):
                if start:
                    waiting.append(token)
                else:
                    found.append(_comment(token, range(0)))
            elif token.type == tokenize.NEWLINE:
                found += [_comment(each, range(start or line, line + 1)) for each in waiting]
                waiting, start = [], None
            elif start is None and token.type not in _NOT_CODE:
                start = line
    return found


def _comment_only(magic: re.Match[str]) -> str:
    comment = _MEANT_FOR_US.search(magic[0])
    return f"pass  {comment[0]}" if comment else ""


def _in_source(source: str, cell: int | None) -> list[_Comment]:
    if not _MEANT_FOR_US.search(source):
        return []
    return _comments(source if cell is None else _MAGIC.sub(_comment_only, source))


def _waiver(finding: Finding, read: Callable[[Location], list[_Comment]]) -> Waiver | None:
    for location in finding.locations:
        for comment in read(location):
            if location.line in comment.covers and finding.rule in comment.rules:
                place = Location("waiver", location.file, comment.line, location.cell)
                return Waiver(comment.reason, place, finding)
    return None


def apply_waivers(report: R) -> R:
    """Move the findings that a comment waives from `findings` to `waived`."""

    @functools.cache
    def in_file(file: str, cell: int | None) -> list[_Comment] | None:
        source = read_source(file, cell)
        return None if source is None else _in_source(source, cell)

    def read(location: Location) -> list[_Comment]:
        # Locations in data files have no code, and those files may be huge.
        if location.line is None or not (location.code or location.file.endswith(".py")):
            return []
        comments = in_file(location.file, location.cell)
        if comments is None:
            # The cells of a live notebook are in no file.
            return _comments("\n" * (location.line - 1) + (location.code or "").strip() + "\n")
        return comments

    judged = [(finding, _waiver(finding, read)) for finding in report.findings]
    if not any(waiver for _, waiver in judged):
        return report
    return report.replace(
        findings=[finding for finding, waiver in judged if not waiver],
        waived=[*report.waived, *(waiver for _, waiver in judged if waiver)],
    )


def _faults(comment: _Comment, here: Location, report: Report) -> Iterator[str]:
    from caulk.core.rules import all_rules

    if not comment.rules:
        yield "is not understood; write it as `# caulk: ignore[RULE] reason`"
        return
    if not comment.covers:
        yield "is on a line of its own and waives nothing; put it at the end of the statement"
        return
    found = {
        finding.rule
        for finding in report.findings
        for place in finding.locations
        if (place.file, place.cell) == (here.file, here.cell) and place.line in comment.covers
    }
    for rule in sorted(comment.rules - found):
        if rule not in all_rules():
            yield f"names the unknown rule {rule!r}; {did_you_mean(rule, all_rules())}"
        elif rule in report.checked and not report.incomplete:
            yield f"is not needed: this run has no {rule} finding on that statement"
    if not comment.reason:
        yield "gives no reason; add one after the `]`"


def faulty_waivers(report: Report, scripts: Iterable[str]) -> Iterator[str]:
    """What is wrong with the waivers in `scripts`, and in the code that the findings name.

    `report` is the one from before `apply_waivers`.
    """
    named = (place.file for finding in report.findings for place in finding.locations)
    for file in dict.fromkeys([*scripts, *named]):
        sources: dict[int | None, str] = {}
        if file.endswith(".py"):
            sources[None] = read_source(file) or ""
        elif file.endswith(".ipynb"):
            with contextlib.suppress(InputError):
                sources = {cell.number: cell.source for cell in read_notebook(file)}
        for cell, source in sources.items():
            for comment in _in_source(source, cell):
                here = Location("waiver", file, comment.line, cell)
                for fault in _faults(comment, here, report):
                    yield f"the waiver at {here} {fault}"
