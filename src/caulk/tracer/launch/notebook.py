"""Run the cells of a notebook file in a real IPython shell. The file is only read."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.errors import InputError, require
from caulk.core.scripts import Cell, display_path, read_notebook
from caulk.flow.session import StopRun
from caulk.tracer.launch.cells import Cells, lines_before
from caulk.tracer.launch.ending import CellError, without_our_frames
from caulk.tracer.launch.script import fresh_main, set_first_path

# The cell tags that nbclient, and so nbconvert and papermill, obey.
_SKIP = "skip-execution"
_MAY_FAIL = "raises-exception"


def _shell() -> Any:
    interactive = require("IPython.core.interactiveshell", "running a notebook", package="ipython")
    from traitlets.config import Config

    class Shell(interactive.InteractiveShell):  # type: ignore[misc,name-defined]
        def enable_gui(self, gui: str | None = None) -> None:
            """There is no window to draw in."""

        def enable_matplotlib(self, gui: str | None = None) -> Any:
            return None, "agg"

        def ask_exit(self) -> None:
            raise SystemExit

        def init_virtualenv(self) -> None:
            """The notebook runs in the environment that caulk is in."""

        def showtraceback(self, *args: Any, **kwargs: Any) -> None:
            error = sys.exception()
            if not isinstance(error, StopRun | SystemExit):
                without_our_frames(error)
                super().showtraceback(*args, **{**kwargs, "tb_offset": 1})

        def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
            print(self.InteractiveTB.stb2text(stb), file=sys.stderr)

    config = Config()
    config.HistoryManager.hist_file = ":memory:"
    config.InteractiveShell.colors = (
        "nocolor" if sys.modules["IPython"].version_info[0] > 8 else "NoColor"
    )
    return Shell.instance(config=config, user_module=fresh_main())


def _check_syntax(shell: Any, name: str, cells: Sequence[Cell]) -> None:
    for cell in cells:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(shell.input_transformer_manager.transform_cell(cell.source))
        except (SyntaxError, ValueError) as error:
            # A bare `pip list` or `cd data` is a magic too, which only the running shell can tell.
            word = cell.source.split(maxsplit=1)[0]
            if "\n" not in cell.source.strip() and (
                shell.find_line_magic(word) or word in ("ls", "cat")
            ):
                continue
            number = getattr(error, "lineno", None)
            line = f":{number + lines_before(cell.source, 0)}" if number else ""
            message = (
                f"syntax error at {name}:cell {cell.number}{line}: {getattr(error, 'msg', error)}"
            )
            raise InputError(message, hint="the notebook was not run") from error


def prepare_notebook(path: str, arguments: Sequence[str]) -> Callable[[], None]:
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist")
    cells = [cell for cell in read_notebook(path) if cell.source.strip() and _SKIP not in cell.tags]
    os.environ.setdefault("MPLBACKEND", "agg")
    shell = _shell()
    _check_syntax(shell, path, [cell for cell in cells if _MAY_FAIL not in cell.tags])
    tracer = Cells(shell, display_path(path))
    folder = os.path.dirname(os.path.abspath(path))
    sys.argv = [path, *arguments]
    set_first_path(folder)

    def run() -> None:
        # Jupyter starts a kernel in the notebook's folder, and notebooks rely on it.
        os.chdir(folder)
        for cell in cells:
            tracer.begin(cell.number, cell.source)
            result = shell.run_cell(cell.source, store_history=True)
            error = result.error_before_exec or result.error_in_exec
            if _MAY_FAIL in cell.tags and not isinstance(error, StopRun | KeyboardInterrupt):
                error = None
            if isinstance(error, StopRun | SystemExit | KeyboardInterrupt):
                raise error.with_traceback(None)
            if error is not None:
                raise CellError(cell.number, error)
            tracer.end(result.result)

    return run
