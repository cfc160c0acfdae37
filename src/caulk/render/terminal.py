"""The report in a terminal."""

from __future__ import annotations

import io
import os
from typing import TextIO

from caulk.core.plaintext import Line, layout, unstyled
from caulk.core.report import Report

_STYLES = {
    "error": "bold red",
    "fail": "bold red",
    "warning": "bold yellow",
    "incomplete": "bold yellow",
    "note": "bold cyan",
    "pass": "bold green",
    "strong": "bold",
    "quiet": "dim",
}


def wants_color(flag: str, stream: TextIO) -> bool:
    if flag != "auto":
        return flag == "always"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or stream.isatty()


def show(report: Report, stream: TextIO, color: str = "auto") -> None:
    write(layout(report), stream, color)


def write(lines: list[Line], stream: TextIO, color: str) -> None:
    text = _coloured(lines) if wants_color(color, stream) else unstyled(lines) + "\n"
    stream.write(encodable(text, stream))
    stream.flush()


def encodable(text: str, stream: TextIO) -> str:
    """`text` with an escape for each character that the stream's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _coloured(lines: list[Line]) -> str:
    from rich.console import Console
    from rich.text import Text

    # Through a buffer, since rich ends the process when it meets a closed pipe.
    drawn = io.StringIO()
    console = Console(
        file=drawn, force_terminal=True, color_system="standard", no_color=False, soft_wrap=True
    )
    for line in lines:
        console.print(Text.assemble(*((text, _STYLES.get(style, "")) for style, text in line)))
    return drawn.getvalue()
