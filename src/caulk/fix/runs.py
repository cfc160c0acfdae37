"""Run the user's code in a scratch copy: as it is, with changed calls, or with patched files."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from caulk.core.errors import InputError
from caulk.core.scripts import read_notebook, read_source
from caulk.flow.operation import HANDLERS
from caulk.judge.conclusion import by_line, last_of
from caulk.judge.report import RunReport
from caulk.judge.verdicts import Judged, judge
from caulk.record.replay import Call, Plan, Spot
from caulk.record.schema import Record
from caulk.tracer.launch.command import run_command
from caulk.tracer.launch.runner import run_here
from caulk.tracer.scratch.fork import NoScratchCopyError, in_scratch_copy

_SLOW_TO_IMPORT: tuple[str, ...] = (
    "numpy",
    "scipy",
    "pandas",
    "sklearn",
    "imblearn",
    "statsmodels",
    "torch",
)
_SLOW_TO_IMPORT += ("matplotlib", "seaborn", "xgboost", "lightgbm")
"""These start no threads that a fork would miss."""
_LEAST_TIMEOUT, _TIMES_THE_FIRST = 60, 5


@dataclass(frozen=True)
class Target:
    """A script and its arguments, or a command."""

    words: Sequence[str]
    is_command: bool = False
    is_module: bool = False
    output_to_stderr: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    report: RunReport
    calls: Mapping[Spot, Call] = field(default_factory=dict)

    @property
    def record(self) -> Record:
        return self.report.record or Record()

    @functools.cached_property
    def judged(self) -> list[Judged]:
        return judge(self.record)

    @functools.cached_property
    def lines(self) -> list[Judged]:
        """The score whose value each line of the report gives."""
        return [last_of(line) for line in by_line(self.judged)]

    @property
    def failure(self) -> str | None:
        return None if self.report.exit_code == 0 else self.report.incomplete


def _import_ahead(script: str) -> None:
    """The imports of a script are often most of its time, and each fork then has them for free."""
    with contextlib.suppress(Exception):
        is_notebook = script.lower().endswith(".ipynb")
        cells = [each.source for each in read_notebook(script)] if is_notebook else []
        # A script that sets variables or paths may mean them for the imports below.
        code = re.split(r"os\.environ|sys\.path", "\n".join(cells) or read_source(script) or "")[0]
        wanted = re.findall(r"(?m)^(?:from|import) +([\w.]+)", code)
        wanted = [name for name in wanted if name.partition(".")[0] in _SLOW_TO_IMPORT]
        for name in [*wanted, *["IPython.core.interactiveshell"] * is_notebook]:
            root = name.partition(".")[0]
            if not any(Path(script).with_name(root + end).exists() for end in ("", ".py")):
                importlib.import_module(name)
                HANDLERS.load(root)
    gc.freeze()


def _silence() -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nowhere, descriptor)


@contextlib.contextmanager
def _progress(title: str, expected: float) -> Iterator[Callable[[float], None]]:
    """Gives what to call with the seconds that have passed."""
    if not sys.stderr.isatty():
        print(f"caulk: {title}", file=sys.stderr, flush=True)
        yield lambda _: None
        return
    from rich import console, progress

    columns = progress.TextColumn(title, markup=False), progress.BarColumn()
    # A thread for the display would be in the way of the fork.
    with progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("", total=expected)
        yield lambda seconds: bar.update(
            task, completed=min(seconds, 0.99 * expected), refresh=True
        )


class Runner:
    def __init__(self, target: Target, timeout: float | None) -> None:
        self._target, self._timeout, self._seconds = target, timeout, 0.0
        self.count = 0
        """Of the reruns."""

    def first(self) -> Run:
        # A window would wait to be closed in each run.
        os.environ["MPLBACKEND"] = "agg"
        if not (self._target.is_command or self._target.is_module):
            _import_ahead(self._target.words[0])
        began = time.monotonic()
        try:
            run = in_scratch_copy(functools.partial(self._work, Plan(), {}, {}, False))
        except NoScratchCopyError as error:
            raise InputError(
                f"caulk fix runs your code again, which would write over your files here: "
                f"{error.message}",
                f"caulk run gives the honest scores that need no rerun; {error.hint}",
            ) from error
        self._seconds = time.monotonic() - began
        return run or Run(RunReport(incomplete="the script's process ended without a report"))

    def again(self, title: str, plan: Plan, files: Mapping[str, bytes], **options: Any) -> Run:
        """`files` replace those of the same names, and `options` those of the first run."""
        self.count += 1
        limit = self._timeout or max(_LEAST_TIMEOUT, _TIMES_THE_FIRST * self._seconds)
        began, why = time.monotonic(), "its process ended without a report"
        with _progress(f"rerun {self.count}: {title}", self._seconds) as show:

            def goes_on() -> bool:
                show(seconds := time.monotonic() - began)
                return seconds < limit

            try:
                run = in_scratch_copy(
                    functools.partial(self._work, plan, files, options, True), goes_on
                )
            except InputError as error:
                run, why = None, error.message
        if run is None and time.monotonic() - began >= limit:
            why = f"it was stopped after {limit:.3g} s; allow more with --timeout"
        return run or Run(RunReport(incomplete=why))

    def _work(
        self,
        plan: Plan,
        files: Mapping[str, bytes],
        options: Mapping[str, Any],
        is_rerun: bool,
        answer: Callable[[Run], None],
    ) -> None:
        target, folder = self._target, tempfile.mkdtemp()
        if is_rerun:
            _silence()
        plan.save(folder)
        for name, content in files.items():
            Path(name).write_bytes(content)
        # Sets of strings must come in the same order in the children of each run.
        os.environ.setdefault("PYTHONHASHSEED", "0")
        options = {**target.options, **options, "output_to_stderr": target.output_to_stderr}

        def deliver(report: RunReport) -> int:
            answer(Run(report, Call.load_all(folder)))
            return 0

        if target.is_command:
            deliver(run_command(target.words, fix=folder, **options))
        else:
            script, *arguments = target.words
            run_here(script, arguments, deliver, module=target.is_module, fix=folder, **options)
