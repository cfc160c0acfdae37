"""`# caulk: ignore[rule] reason` comments."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import re
import tokenize
from collections.abc import Callable
from typing import TypeVar

from caulk.core.report import Finding, Location, Report, Waiver
from caulk.core.scripts import read_source

R = TypeVar("R", bound=Report)

_COMMENT = re.compile(r"#\s*caulk:\s*ignore\[([^\]]*)\]\s*(.*)")
# A notebook's shell escapes and magics need not be made of Python's tokens.
_MAGIC = re.compile(r"^[ \t]*(!(?!=)|%+[A-Za-z]).*", re.MULTILINE)
_NOT_CODE = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)


@dataclasses.dataclass(frozen=True)
class _Comment:
    line: int
    covers: range
    rules: frozenset[str]
    reason: str


def _comments(source: str) -> list[_Comment]:
    """The waivers in `source`. Each covers the whole statement that it stands in."""
    found: list[_Comment] = []
    waiting: list[tuple[int, re.Match[str]]] = []
    start = None
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            line = token.start[0]
            if token.type == tokenize.COMMENT and start and (m := _COMMENT.search(token.string)):
                waiting.append((line, m))
            elif token.type == tokenize.NEWLINE:
                for at, match in waiting:
                    rules = frozenset(rule.strip() for rule in match[1].split(","))
                    covers = range(start or at, line + 1)
                    found.append(_Comment(at, covers, rules, match[2].strip()))
                waiting, start = [], None
            elif start is None and token.type not in _NOT_CODE:
                start = line
    return found


def _comment_only(magic: re.Match[str]) -> str:
    comment = _COMMENT.search(magic[0])
    return f"pass  {comment[0]}" if comment else ""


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
        if source is None or "caulk:" not in source:
            return None if source is None else []
        return _comments(source if cell is None else _MAGIC.sub(_comment_only, source))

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
