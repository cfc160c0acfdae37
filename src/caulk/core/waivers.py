"""`# caulk: ignore[rule] reason` comments."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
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


@dataclasses.dataclass(frozen=True)
class Fault:
    """What is wrong with a waiver."""

    place: Location
    problem: str
    is_stale: bool = False
    """It is well written, and only this run did not need it."""

    def __str__(self) -> str:
        return f"the waiver at {self.place} {self.problem}"


class Waivers:
    """The waivers in the user's code. Each file is read once, when it is first asked about.

    `held` gives the text of code that is in no file: a live notebook's cells, by name and number.
    """

    def __init__(self, held: Mapping[str, Mapping[int | None, str]] | None = None) -> None:
        self._sources = dict(held or {})
        self._comments: dict[tuple[str, int | None], list[_Comment]] = {}

    def _cells(self, file: str, *, is_notebook: bool) -> Mapping[int | None, str]:
        if file not in self._sources:
            self._sources[file] = {}
            if is_notebook:
                with contextlib.suppress(InputError):
                    self._sources[file] = {cell.number: cell.source for cell in read_notebook(file)}
            elif (source := read_source(file)) is not None:
                self._sources[file] = {None: source}
        return self._sources[file]

    def _in(self, file: str, cell: int | None) -> list[_Comment]:
        if (file, cell) not in self._comments:
            self._comments[file, cell] = _in_source(self._sources[file][cell], cell)
        return self._comments[file, cell]

    def _covering(self, place: Location) -> list[_Comment]:
        # Locations in data files have no code, and those files may be huge.
        if place.line is None or not (place.code or place.file.endswith(".py")):
            return []
        if place.cell in self._cells(place.file, is_notebook=place.cell is not None):
            comments = self._in(place.file, place.cell)
        else:
            # The line that was recorded is all there is.
            comments = _comments("\n" * (place.line - 1) + (place.code or "").strip() + "\n")
        return [comment for comment in comments if place.line in comment.covers]

    def _waiver(self, finding: Finding) -> Waiver | None:
        for place in finding.locations:
            for comment in self._covering(place):
                if finding.rule in comment.rules:
                    here = Location("waiver", place.file, comment.line, place.cell)
                    return Waiver(comment.reason, here, finding)
        return None

    def apply(self, report: R) -> R:
        """Move the findings that a comment waives from `findings` to `waived`."""
        judged = [(finding, self._waiver(finding)) for finding in report.findings]
        if not any(waiver for _, waiver in judged):
            return report
        return report.replace(
            findings=[finding for finding, waiver in judged if not waiver],
            waived=[*report.waived, *(waiver for _, waiver in judged if waiver)],
        )

    def faults(self, report: Report, scripts: Iterable[str]) -> Iterator[Fault]:
        """What is wrong with the waivers in `scripts`, and in the code that the findings name."""
        findings = [*report.findings, *(each.finding for each in report.waived if each.finding)]
        places = [(each.rule, place) for each in findings for place in each.locations]
        for file in dict.fromkeys([*scripts, *(place.file for _, place in places)]):
            if not (file in self._sources or file.endswith((".py", ".ipynb"))):
                continue
            cells = self._cells(file, is_notebook=file.endswith(".ipynb"))
            for cell, source in cells.items():
                for comment in self._in(file, cell):
                    # A live cell that ran twice has two numbers, and a finding may name either.
                    needed = {
                        rule
                        for rule, place in places
                        if place.file == file and place.line in comment.covers
                        if cells.get(place.cell) == source
                    }
                    here = Location("waiver", file, comment.line, cell)
                    yield from _faults(comment, here, needed, report)


def _faults(comment: _Comment, here: Location, needed: set[str], report: Report) -> Iterator[Fault]:
    from caulk.core.rules import all_rules

    if not comment.rules:
        yield Fault(here, "is not understood; write it as `# caulk: ignore[RULE] reason`")
        return
    if not comment.covers:
        problem = "is on a line of its own and waives nothing; put it at the end of the statement"
        yield Fault(here, problem)
        return
    for rule in sorted(comment.rules - needed):
        if rule not in all_rules():
            yield Fault(here, f"names the unknown rule {rule!r}; {did_you_mean(rule, all_rules())}")
        elif rule in report.checked and not report.incomplete:
            problem = f"is not needed: this run has no {rule} finding on that statement"
            yield Fault(here, problem, is_stale=True)
    if not comment.reason:
        yield Fault(here, "gives no reason; add one after the `]`")


def apply_waivers(report: R) -> R:
    return Waivers().apply(report)
