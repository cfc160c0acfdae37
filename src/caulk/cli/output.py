"""How a command's report is settled, shown and written."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

if TYPE_CHECKING:
    from caulk.core.config import Config
    from caulk.core.report import FailOn, Report

EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}


class Output:
    """Where one command's report goes. Paths are resolved before the check starts."""

    hand_over: Path | None = None
    """Where to leave the report for `caulk check`, instead of showing it."""

    def __init__(
        self, config: Config, reports: Iterable[str], fail_on: FailOn, color: str, debug: bool
    ) -> None:
        from caulk.core.files import check_output
        from caulk.render import format_of

        self.config = config
        self.fail_on = fail_on
        self.color = color
        self.debug = debug
        self.folder = Path.cwd()
        self.inputs: list[str] = []
        names = list(reports)
        self.json_on_stdout = "-" in names
        self.files = {check_output(name): format_of(name) for name in names if name != "-"}

    def protect(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        """Refuse to go on if a report would be written over one of `inputs`."""
        from caulk.core.files import check_output

        paths = [os.path.abspath(path) for path in inputs]
        self.inputs += paths
        for file in self.files:
            check_output(file, paths)

    def settle(self, report: Report) -> Report:
        """The report after waivers, configured severities and `--fail-on`."""
        from caulk.core.waivers import apply_waivers

        settled = self.config.apply(apply_waivers(self._placed(report)))
        return settled.replace(fail_on=self.fail_on)

    def _placed(self, report: Report) -> Report:
        """Code scanning refuses a finding that is in no file, so it gets the first input."""
        import dataclasses

        from caulk.core.report import Location
        from caulk.core.scripts import display_path

        places = [Location("data", display_path(path, self.folder)) for path in self.inputs[:1]]
        findings = [
            finding if finding.locations else dataclasses.replace(finding, locations=places)
            for finding in report.findings
        ]
        return report.replace(findings=findings)

    def finish(self, report: Report, stream: TextIO | None = None) -> int:
        """Settle, show and write the report, and return the exit code."""
        return self.deliver(self.settle(report), stream)

    def deliver(self, report: Report, stream: TextIO | None = None) -> int:
        from caulk.render import github, terminal

        if self.hand_over:
            from caulk.project.process import hand_over

            hand_over(self.hand_over, report, self.inputs)
            return EXIT_CODES[report.status]
        stream = stream or (sys.stderr if self.json_on_stdout else sys.stdout)
        with _reader_may_leave(stream), github.publishing(report, stream, self.folder):
            terminal.show(report, stream, self.color)
        self.write(report)
        return EXIT_CODES[report.status]

    def write(self, report: Report) -> None:
        from caulk.core.files import write_text
        from caulk.render import render

        for file, format in self.files.items():
            write_text(file, render(report, format))
        if self.json_on_stdout:
            with _reader_may_leave(sys.stdout):
                click.echo(render(report, "json"), nl=False)


@contextlib.contextmanager
def _reader_may_leave(stream: TextIO) -> Iterator[None]:
    """`caulk ... | head` must still write its files, and end with the report's exit code."""
    try:
        yield
    except BrokenPipeError:
        # Python flushes the stream once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
