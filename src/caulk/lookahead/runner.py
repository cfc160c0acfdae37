"""Call the user's pipeline: on copies, counted, with its failures kept as gaps in the report."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.plaintext import printable, shortened
from caulk.core.report import Skipped
from caulk.lookahead.columns import Array
from caulk.lookahead.compare import Baseline, Comparison
from caulk.lookahead.frames import Frame
from caulk.lookahead.outputs import OUTPUT
from caulk.lookahead.sources import SourceTable
from caulk.lookahead.wrapping import materialise, wrap

Compute = Callable[[dict[str, Any]], Any]
Changed = Callable[[], Mapping[str, Frame]]

LONG_RUN = 2.0
"""Seconds after which a terminal or notebook gets a progress bar unasked."""
_ERROR_WIDTH = 300


class Progress:
    """One line on standard error. A carriage return works in notebooks as well as terminals."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._enabled = watched if wanted is None else wanted
        self._from = time.monotonic() + (0 if wanted else LONG_RUN)
        self._width = 0

    def show(self, done: int, planned: int, doing: str) -> None:
        if self._enabled and time.monotonic() >= self._from:
            total = max(planned, done + 1)
            bar = ("#" * (24 * done // total)).ljust(24, "-")
            line = f"lookahead [{bar}] {done}/{total} {printable(doing)}"[:79]
            self._write(line.ljust(self._width))
            self._width = len(line)

    def close(self) -> None:
        if self._width:
            self._write(" " * self._width + "\r")

    @staticmethod
    def _write(text: str) -> None:
        sys.stderr.write("\r" + text)
        sys.stderr.flush()


class Runner:
    baseline: Baseline

    def __init__(
        self, compute: Compute, sources: Mapping[str, SourceTable], progress: Progress
    ) -> None:
        self.sources = sources
        self.calls = 0
        self.planned = 2
        self._compute = compute
        self._progress = progress
        self._failures: dict[tuple[str, str], list[str]] = {}

    def run(self, doing: str, changed: Mapping[str, Frame] | None = None) -> Frame:
        self._progress.show(self.calls, self.planned, doing)
        frames = {name: source.frame for name, source in self.sources.items()} | {**(changed or {})}
        copies = {name: frame.fresh() for name, frame in frames.items()}
        self.calls += 1
        return wrap(materialise(self._compute(copies)), OUTPUT)

    def probe(
        self,
        name: str,
        changed: Changed,
        *,
        detail: str = "",
        within: Array | None = None,
        only: Collection[Hashable] | None = None,
        listed: bool = True,
    ) -> Comparison | None:
        """Run on disturbed sources, or note why that could not be done and return `None`."""
        blame = "the source could not be disturbed:"
        try:
            # Made-up data sets off warnings that say nothing about the user's own.
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                frames = changed()
                blame = "compute raised"
                output = self.run(f"{name} {detail}", frames)
        except BaseException as error:
            # polars reports a Rust panic with an exception that is not an Exception.
            ordinary = isinstance(error, Exception | SystemExit)
            if not ordinary and type(error).__name__ != "PanicException":
                raise
            problem = f"{blame} {describe_error(error)}"
        else:
            try:
                return self.baseline.compare(output, within, only)
            except InputError as error:
                problem = error.message
        if listed:
            self._failures.setdefault((name, problem), []).append(detail)
        return None

    def skipped(self) -> list[Skipped]:
        return [
            Skipped(name, f"{', '.join(dict.fromkeys(details))}: {problem}".removeprefix(": "))
            for (name, problem), details in self._failures.items()
        ]


def describe_error(error: BaseException) -> str:
    text = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    return shortened(text, _ERROR_WIDTH)
