"""Say so when a clean score begins at a file whose stage the build tool has skipped."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from caulk.record.schema import Stage

_OTHER_PARTS = r"\b(?:deps|cmd|input|shell|script|run|rule)\b"
_TOOLS = {
    "Makefile": (r"^[^\t#=:\n]*?{}[^=:\n]*:(?!=)", "make -B"),
    "dvc.lock": (rf"\bouts:(?:(?!{_OTHER_PARTS}:)[\s\S])*?{{}}", "dvc repro -f"),
    "Snakefile": (rf"\boutput:(?:(?!{_OTHER_PARTS}:)[\s\S])*?{{}}", "snakemake -F"),
}
"""For each build file, what marks a name as an output, and how to force its stages."""


def notes_on(stages: Collection[Stage], started: int) -> Iterator[str]:
    """`started` is when the run began, on the clock of the files."""
    written = {name for stage in stages for name in stage.writes}
    raw = sorted({name for stage in stages for name in stage.reads} - written)
    for recipe, (pattern, command) in _TOOLS.items():
        if not Path(recipe).is_file():
            continue
        text = Path(recipe).read_text(errors="replace")
        for file in map(Path, raw):
            name = rf"(?<![\w.-]){re.escape(file.name)}(?![\w.-])"
            is_old = file.is_file() and file.stat().st_mtime_ns < started
            if is_old and re.search(pattern.format(name), text, re.MULTILINE):
                yield (
                    f"{file.as_posix()} is an output in {recipe}, but its stage did not run, so a "
                    f"leak there is not seen; to check it, use caulk exec {command}"
                )
