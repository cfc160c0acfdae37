"""Projects of several files, run as a user runs them. `<<leaky|honest>>` marks how twins differ."""

import json
import os
import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.trace import processes

ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def variant(text, leaks):
    return re.sub(r"<<(.*?)\|(.*?)>>", r"\1" if leaks else r"\2", textwrap.dedent(text), flags=re.S)


@dataclass
class Outcome:
    folder: Path
    code: int
    stdout: str
    stderr: str
    report: dict

    @property
    def verdicts(self):
        return [score["verdict"] for score in self.report["figures"]["scores"]]

    @property
    def alarms(self):
        return [each for each in self.report["findings"] if each["severity"] != "note"]

    def _assert_no_fault(self):
        assert "tracer fault" not in [each["check"] for each in self.report["skipped"]], self.stderr
        assert self.report["figures"]["exit_code"] == 0, self.stderr

    def assert_honest(self):
        self._assert_no_fault()
        assert (self.code, self.alarms) == (0, []), self.stderr
        assert "clean" in self.verdicts, self.stderr

    def assert_leaks(self):
        """One finding, which names a line that is marked `# leak`."""
        self._assert_no_fault()
        assert (self.code, len(self.alarms)) == (1, 1), self.stderr
        places = self.alarms[0]["locations"]
        lines = [
            (self.folder / at["file"]).read_text().splitlines()[at["line"] - 1] for at in places
        ]
        assert any("# leak" in line for line in lines), self.stderr

    def assert_verdict(self, leaks):
        self.assert_leaks() if leaks else self.assert_honest()


def caulk(folder, command, *words, **environment):
    """`caulk COMMAND WORDS` in `folder`."""
    report = folder.with_name(f"{folder.name}.json")
    report.unlink(missing_ok=True)
    options = ["--debug", "--report", report]
    done = processes.start(
        folder, *processes.CAULK, command, *options, *words, more={**ON_PATH, **environment}
    )
    found = json.loads(report.read_text()) if report.exists() else {}
    return Outcome(folder, done.returncode, done.stdout, done.stderr, found)


def project(tmp_path, files, leaks=False):
    folder = tmp_path / "project"
    processes.write(folder, {name: variant(text, leaks) for name, text in files.items()})
    return folder
