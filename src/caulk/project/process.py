"""Run one check in a process of its own, and carry its report back."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from caulk.core.report import Report
from caulk.project import stored
from caulk.project.supervise import exit_code

# With `-m`, a `click.py` or `random.py` in the project would be imported in place of ours. The
# first entry of the path is replaced, not dropped, since `caulk run` puts the script's there.
_START = """\
import sys
if sys.path[0] == "":
    sys.path[0] = {empty!r}
from caulk.cli import main
main()
"""


@dataclass(frozen=True)
class Outcome:
    report: Report
    inputs: Sequence[str] = ()
    refused: bool = False


def hand_over(path: Path, report: Report, inputs: Iterable[str], *, refused: bool = False) -> None:
    """The check's side: leave the report where `run_check` looks for it."""
    data = {"report": stored.dump(report), "inputs": list(inputs), "refused": refused}
    # A check that is stopped half-way through this must leave no report, not half of one.
    scratch = path.with_suffix(".part")
    scratch.write_text(json.dumps(data))
    scratch.replace(path)


def run_check(
    words: Sequence[str], folder: Path, *, timeout: float | None = None, debug: bool = False
) -> Outcome:
    """Run `caulk WORDS` in `folder`. Whatever the user's code prints goes to standard error."""
    name, *arguments = words
    with tempfile.TemporaryDirectory(prefix="caulk-") as scratch:
        result = Path(scratch, "report.json")
        start = [sys.executable, "-c", _START.format(empty=scratch)]
        ours = ["--hand-over", os.fspath(result), *["--debug"] * debug]
        try:
            code = exit_code([*start, name, *ours, *arguments], folder, timeout)
            how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
        except subprocess.TimeoutExpired:
            result.unlink(missing_ok=True)
            how = f"was stopped after {timeout:g} s"
        if not result.exists():
            return Outcome(Report(check=name, incomplete=f"the process {how}, without a report"))
        data = json.loads(result.read_bytes())
    return Outcome(stored.load(data["report"]), data["inputs"], data["refused"])
