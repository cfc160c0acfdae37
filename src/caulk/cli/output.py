"""How a command's report is settled, shown and written."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar

from caulk.cli.streams import failure_of, say
from caulk.core.errors import InputError

if TYPE_CHECKING:
    from caulk.core.config import Config
    from caulk.core.report import FailOn, Report
    from caulk.project.accepted import Accepted

R = TypeVar("R", bound="Report")

EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}


class Output:
    """Where one command's report goes. Paths are resolved before the check starts."""

    hand_over: Path | None = None
    """Where to leave the report for `caulk check`, instead of showing it."""
    accepted: Accepted | None = None
    """What the project's baseline accepts of this command's findings."""

    def __init__(
        self, config: Config, reports: Iterable[str], fail_on: FailOn, color: str, debug: bool
    ) -> None:
        from caulk.core.files import REPORT, OutputFile
        from caulk.render import format_of

        self.config = config
        self.fail_on = fail_on
        self.color = color
        self.debug = debug
        self.folder = Path.cwd()
        self.inputs: list[str] = []
        self.texts: dict[str, str] = {}
        """Reports that were drawn ahead, by format."""
        names = list(reports)
        self.json_on_stdout = "-" in names
        files = [(OutputFile(name, REPORT), format_of(name)) for name in names if name != "-"]
        self.files = {file.path: (file, format) for file, format in files}

    def protect(self, inputs: Iterable[str | os.PathLike[str]]) -> None:
        """Refuse to go on if a report would be written over one of `inputs`."""
        paths = [os.path.abspath(path) for path in inputs]
        self.inputs += paths
        for file, _ in self.files.values():
            file.protect(paths)

    def settle(self, report: R, *, quietly: bool = False) -> R:
        """The report after waivers, configured severities and `--fail-on`.

        Unless `quietly`, each faulty waiver draws a note.
        """
        from caulk.core.plaintext import printable
        from caulk.core.scripts import display_path
        from caulk.core.waivers import Waivers

        waivers = Waivers()
        scripts = [display_path(path, self.folder) for path in self.inputs]
        scripts += [each.script for each in getattr(report, "stages", ()) if not each.is_earlier]
        for fault in () if quietly else waivers.faults(report, scripts):
            say(f"note: {printable(str(fault))}")
        settled = self.config.apply(waivers.apply(self._placed(report)))
        return settled.replace(fail_on=self.fail_on)

    def _placed(self, report: R) -> R:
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
        report = self.settle(report)
        return self.deliver(self.accepted.apply(report) if self.accepted else report, stream)

    def deliver(self, report: Report, stream: TextIO | None = None) -> int:
        if self.hand_over:
            from caulk.project.process import hand_over

            hand_over(self.hand_over, report, self.inputs)
            return EXIT_CODES[report.status]
        # The files come first, since a reader of the summary may stall or leave.
        try:
            self.write(report)
        finally:
            self._show(report, stream or (sys.stderr if self.json_on_stdout else sys.stdout))
        return EXIT_CODES[report.status]

    def _show(self, report: Report, stream: TextIO) -> None:
        from caulk.render import github, terminal

        def show() -> None:
            with github.publishing(report, stream, self.folder):
                terminal.show(report, stream, self.color)

        if (reason := failure_of(show, stream)) and stream is not sys.stderr:
            say(
                f"note: standard output cannot be written ({reason}); the status is {report.status}"
            )

    def drawn(self, report: Report) -> dict[str, str]:
        """The text of the report in each format that was asked for."""
        from caulk.render import render

        return {format: render(report, format) for _, format in self.files.values()}

    def write(self, report: Report) -> None:
        """Write every report that can be written, then raise for the first that cannot."""
        from caulk.render import render

        errors = []
        for file, format in self.files.values():
            try:
                file.write_text(self.texts.get(format) or render(report, format))
            except InputError as error:
                errors.append(error)
        if self.json_on_stdout:
            text = render(report, "json")
            if reason := failure_of(lambda: sys.stdout.write(text), sys.stdout):
                errors.append(InputError(f"cannot write the report to standard output: {reason}"))
        if errors:
            raise errors[0]
