"""A notebook as one module, so that a repair can span its cells, and the way back."""

from __future__ import annotations

import json
import re

import libcst as cst

from caulk.fix.syntax import NoPatchError

MARK = "__caulk__"
_MAGIC = re.compile(r"^([ \t]*)((?:[\w, ]+=\s*)?[%!][A-Za-z%].*|.*\w\?\??)$")
_PYTHON_CELLS = ("%%time", "%%capture", "%%prun")
_SOURCE = re.compile(r'"source"\s*:\s*')


def _parses(source: str) -> bool:
    try:
        cst.parse_module(source)
    except cst.ParserSyntaxError:
        return False
    return True


class Notebook:
    """Each code cell begins with a marker, and another stands for each line that is no Python."""

    def __init__(self, content: bytes) -> None:
        self._text = content.decode()
        self._cells = json.loads(content).get("cells", ())
        self._hidden: list[str] = []
        self.starts: dict[int, int] = {}
        """For each cell, how many lines of `code` come before it."""
        lines: list[str] = []
        for number, cell in enumerate(self._cells, 1):
            if cell["cell_type"] == "code":
                lines.append(f"{MARK}.cell[{number}]")
                self.starts[number] = len(lines)
                lines += self._as_python("".join(cell["source"]).split("\n"))
        self.code = "\n".join(lines) + "\n"

    def _hide(self, line: str, indent: str = "") -> str:
        self._hidden.append(line)
        return f"{indent}{MARK}.line[{len(self._hidden) - 1}]"

    def _as_python(self, lines: list[str]) -> list[str]:
        if _parses("\n".join(lines)):
            return lines
        matches = (None if line.lstrip()[:1] == "#" else _MAGIC.match(line) for line in lines)
        masked = [
            self._hide(found[2], found[1]) if found else line
            for line, found in zip(lines, matches, strict=True)
        ]
        is_other = lines[0].startswith("%%") and not lines[0].startswith(_PYTHON_CELLS)
        return masked if not is_other and _parses("\n".join(masked)) else [*map(self._hide, lines)]

    def content(self, code: str) -> bytes:
        """The file with these cells. Every other byte stays, so that the diff is small."""
        code = re.sub(rf"{MARK}\.line\[(\d+)\]", lambda at: self._hidden[int(at[1])], code)
        _, *parts = re.split(rf"(?m)^{MARK}\.cell\[(\d+)\]\n", code)
        new = {int(at): source[:-1] for at, source in zip(parts[::2], parts[1::2], strict=True)}
        pieces, done, position = [], 0, 0
        for number, cell in enumerate(self._cells, 1):
            start, position = self._span(cell["source"], position)
            if new.get(number, old := "".join(cell["source"])) != old:
                laid_out = _like(self._text[start:position], new[number])
                pieces += [self._text[done:start], laid_out]
                done = position
        return "".join([*pieces, self._text[done:]]).encode()

    def _span(self, source: object, after: int) -> tuple[int, int]:
        for found in _SOURCE.finditer(self._text, after):
            value, end = json.JSONDecoder().raw_decode(self._text, found.end())
            if value == source:
                return found.end(), end
        raise NoPatchError


def _like(old: str, source: str) -> str:
    """`source` as JSON, in the layout of `old`."""
    if not old.startswith("["):
        return json.dumps(source, ensure_ascii=False)
    before = old[1 : len(old) - len(old[1:].lstrip())]
    after = old[len(old[:-1].rstrip()) : -1]
    lines = (json.dumps(line, ensure_ascii=False) for line in re.findall(r".*\n|.+", source))
    return f"[{before}{f',{before}'.join(lines)}{after}]"
