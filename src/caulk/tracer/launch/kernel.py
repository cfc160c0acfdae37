"""Notice the kernel that papermill or Jupyter starts, and the notebooks that it may be for.

Every Python process of a run imports this, so it imports nothing of the tracer.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from caulk.tracer.launch.finder import Spec, after_import

_NOTEBOOKS = "CAULK_NOTEBOOKS"


def name_notebooks() -> None:
    """A kernel is sent only the text of each cell, so pass on what the command line names."""
    pairs = itertools.pairwise(sys.orig_argv)
    named = [word for flag, word in pairs if word.endswith(".ipynb") and flag != "--output"]
    if named := [os.path.abspath(word) for word in named if os.path.isfile(word)]:
        os.environ[_NOTEBOOKS] = os.pathsep.join(named)


def is_one() -> bool:
    return not {"ipykernel", "ipykernel_launcher"}.isdisjoint(sys.orig_argv[1:6])


def trace_when_ready(ipython: Spec, wake: Callable[[str], None]) -> None:
    def attach(module: types.ModuleType) -> None:
        shell_class = module.InteractiveShell
        original = shell_class.init_events

        @functools.wraps(original)
        def init_events(shell: Any) -> None:
            shell_class.init_events = original
            original(shell)
            named = os.environ.get(_NOTEBOOKS, "").split(os.pathsep)
            executed = importlib.import_module("caulk.tracer.launch.executed")
            executed.Notebook(shell, [*filter(None, named)], wake)

        shell_class.init_events = init_events

    after_import(ipython, attach)
