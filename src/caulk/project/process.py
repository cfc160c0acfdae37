"""Run one check in a process of its own, and carry its report back."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caulk.core.files import write_text
from caulk.core.report import Report
from caulk.project import stored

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
    write_text(path, json.dumps(data))


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Signals to our process group miss a check that has its own, so we must live to stop it."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    caught = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _exit_code(command: Sequence[str], folder: Path, timeout: float | None) -> int:
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": 2}
    if timeout is None or sys.platform == "win32":
        return subprocess.run(command, cwd=folder, timeout=timeout, **streams).returncode
    # Workers that outlived a stopped script would keep its cores, and our output pipe open.
    with (
        _unwinding_on_signals(),
        subprocess.Popen(command, cwd=folder, start_new_session=True, **streams) as process,
    ):
        try:
            return process.wait(timeout)
        except BaseException:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def run_check(
    words: Sequence[str], folder: Path, *, timeout: float | None = None, debug: bool = False
) -> Outcome:
    """Run `caulk WORDS` in `folder`. Whatever the user's code prints goes to standard error."""
    name, *arguments = words
    with tempfile.TemporaryDirectory(prefix="caulk-") as scratch:
        result = Path(scratch, "report.json")
        start = [sys.executable, "-c", _START.format(empty=scratch)]
        ours = ["--hand-over", os.fspath(result), *["--debug"] * debug]
        sys.stderr.flush()
        try:
            code = _exit_code([*start, name, *ours, *arguments], folder, timeout)
            how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
        except subprocess.TimeoutExpired:
            how = f"was stopped after {timeout:g} s"
        if not result.exists():
            return Outcome(Report(check=name, incomplete=f"the process {how}, without a report"))
        data = json.loads(result.read_bytes())
    return Outcome(stored.load(data["report"]), data["inputs"], data["refused"])
