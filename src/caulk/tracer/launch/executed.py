"""Trace the cells that a kernel is sent by a program such as papermill, and show nothing there."""

from __future__ import annotations

import collections
import contextlib
import glob
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.scripts import display_path
from caulk.flow import files
from caulk.flow.session import RUN
from caulk.tracer.launch.cells import Cells

_UNNAMED = "<notebook>"
_MOST_NOTEBOOKS = 200


class _File:
    """A notebook that the cells may come from."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.numbers: dict[str, collections.deque[int]] = {}
        """Those of the cells with each text, as far as they have yet to run."""
        self.matches = 0
        self.is_output = False
        # The kernel's environment may lack nbformat.
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            with open(path, "rb") as handle:
                book = json.load(handle)
            self.is_output = "input_path" in book["metadata"].get("papermill", {})
            for number, cell in enumerate(book["cells"], 1):
                is_added = "injected-parameters" in cell["metadata"].get("tags", ())
                if cell["cell_type"] == "code" and not is_added:
                    text = "".join(cell["source"]).strip()
                    self.numbers.setdefault(text, collections.deque()).append(number)


def _nearby() -> list[_File]:
    found = (path for depth in range(3) for path in sorted(glob.glob("*/" * depth + "*.ipynb")))
    near = [_File(path) for path, _ in zip(found, range(_MOST_NOTEBOOKS), strict=False)]
    return sorted(near, key=lambda file: file.is_output)


class Notebook:
    def __init__(self, shell: Any, named: Sequence[str], wake: Callable[[str], None]) -> None:
        self._shell, self._wake = shell, wake
        self._files = [*map(_File, named)] or _nearby()
        self._cells: Cells | None = None
        self._running: Any = None
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def _origin(self, text: str) -> tuple[str, int]:
        """The file that has most of the cells so far, among those that have this one."""
        found = [
            (file, file.numbers[text].popleft()) for file in self._files if file.numbers.get(text)
        ]
        for file, _ in found:
            file.matches += 1
        if not found:
            return _UNNAMED, self._shell.execution_count
        file, number = max(found, key=lambda pair: pair[0].matches)
        return file.path, number

    def _before(self, info: Any) -> None:
        if self._running is not None:
            # A magic such as `%%capture` runs its body as a cell within the cell.
            return
        self._running = info
        path, number = self._origin(info.raw_cell.strip())
        self._wake(next((f.path for f in self._files[:1] if path == _UNNAMED), path))
        if RUN.exchange:
            with RUN.looking():
                RUN.exchange.mark_running()
                self._cells = self._cells or Cells(self._shell, _UNNAMED)
                self._cells.file = path if path == _UNNAMED else display_path(path, RUN.folder)
                self._cells.begin(number, info.raw_cell)

    def _after(self, result: Any) -> None:
        if getattr(result, "info", self._running) is not self._running:
            return
        self._running = None
        if self._cells and RUN.exchange:
            self._cells.end(getattr(result, "result", None))
            # The kernel may be killed once it has answered.
            with RUN.looking():
                RUN.stack()
                files.publish()
                lost = dict(RUN.ledger.lost)
                RUN.exchange.hand_in(is_last=True)
                RUN.ledger.lost |= lost
