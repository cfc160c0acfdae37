"""The report in a GitHub Actions job: annotations on the lines, and the step summary."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from caulk.core.plaintext import headline, printable
from caulk.core.report import SEVERITIES, Finding, Location, Report
from caulk.core.scripts import display_path
from caulk.render.terminal import encodable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
# GitHub refuses a step summary over 1 MiB, whole.
_SUMMARY_BYTES = 1_000_000
_CUT = "\n\nThe rest does not fit in a step summary; `--report FILE.md` writes all of it.\n"


def in_job() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _escaped(data: str) -> str:
    return data.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def command(level: str, message: str, **properties: object) -> str:
    """One workflow command, in which nothing that is given can end a field or the line."""
    fields = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value is not None
    )
    return f"::{level} {fields}::{_escaped(message)}"


def line_in_file(location: Location, path: Path) -> int | None:
    """A notebook's own line for a line of one cell, where only one can be meant."""
    if location.cell is None:
        return location.line
    wanted, found = (location.code or "").strip(), []
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as book:
        for number, line in enumerate(book, 1):
            with contextlib.suppress(ValueError):
                if line.lstrip()[:1] == '"' and json.loads(line.strip(" ,\n")).strip() == wanted:
                    found.append(number)
    return found[0] if wanted and len(found) == 1 else None


def _annotation(finding: Finding, folder: Path) -> str:
    file = line = None
    lines = [finding.message]
    for first in finding.locations[:1]:
        path = folder / first.file
        file = display_path(path, os.environ.get("GITHUB_WORKSPACE") or folder)
        line = line_in_file(first, path)
        lines += [f"at {first}"] if first.cell is not None else []
    lines += [f"help: {finding.help}"] if finding.help else []
    message = "\n".join(map(printable, lines))
    title = f"caulk: {finding.rule}"
    return command(_LEVELS[finding.severity], message, file=file, line=line, title=title)


def annotate(report: Report, folder: Path) -> list[str]:
    """The commands that annotate `report`, whose paths are relative to `folder`."""
    ordered = sorted(report.findings, key=lambda finding: SEVERITIES.index(finding.severity))
    commands = [_annotation(finding, folder) for finding in ordered]
    if report.status == "incomplete":
        commands.insert(0, command("error", printable(headline(report)), title="caulk: incomplete"))
    return commands


def add_to_summary(markdown: str) -> str | None:
    """Append to the step summary. Returns a warning command if it cannot be written."""
    name = os.environ.get("GITHUB_STEP_SUMMARY")
    try:
        with open(name or os.devnull, "ab") as summary:
            data = markdown.encode("utf-8", "backslashreplace")
            room = _SUMMARY_BYTES - summary.tell()
            if len(data) > room:
                # Only a blank line or a table's row is a safe place to stop.
                end = max(data.rfind(mark, 0, max(room, 0)) for mark in (b"\n\n", b"\n| "))
                data = data[:end] + _CUT.encode() if end > 0 else b""
            summary.write(data + b"\n")
    except OSError as error:
        message = f"the step summary could not be written: {error.strerror}"
        return command("warning", message, title="caulk")
    return None


@contextlib.contextmanager
def publishing(report: Report, stream: TextIO, folder: Path) -> Iterator[None]:
    """Wrap the printing of `report`. In a job, annotate it afterwards and write the summary."""
    if not in_job():
        yield
        return
    from caulk.render import markdown

    failure = add_to_summary(markdown.render(report))
    # The report quotes users' text, which must not be read as a workflow command.
    token = os.urandom(16).hex()
    stream.write(f"\n::stop-commands::{token}\n")
    try:
        yield
    finally:
        stream.write(f"::{token}::\n")
    for line in (*annotate(report, folder), failure):
        if line:
            stream.write(encodable(line, stream) + "\n")
    stream.flush()
