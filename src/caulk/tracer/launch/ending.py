"""End the user's code as `python` does: its traceback, its threads and its exit handlers."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from caulk.core.errors import InputError
from caulk.flow.session import StopRun

_OURS = str(Path(__file__).parents[2]) + os.sep
_FRONT_ENDS = tuple(f"{_OURS}{name}{os.sep}" for name in ("tracer", "flow", "libraries", "cli"))


class Outcome(NamedTuple):
    exit_code: int | None
    incomplete: str | None = None
    is_interrupted: bool = False


class CellError(SystemExit):
    """A notebook's cell raised, and IPython has shown the traceback."""

    def __init__(self, cell: int, error: BaseException) -> None:
        super().__init__(1)
        self.reason = f"cell {cell} raised {type(error).__name__}"


class LaunchError(InputError):
    """Bad input of ours, as opposed to an `InputError` that the script itself raises."""


def _file_of(entry: types.TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def _line_of(entry: types.TracebackType) -> int:
    """Ctrl-C can land on an instruction without a line, such as the jump that closes a loop."""
    lines = entry.tb_frame.f_code.co_lines()
    earlier = [line for start, _, line in lines if line and start <= entry.tb_lasti]
    return entry.tb_lineno or (earlier[-1] if earlier else 0)


def without_our_frames(error: BaseException | None, seen: set[int] | None = None) -> None:
    seen = seen or set()
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept, entry = [], error.__traceback__
    while entry is not None:
        if not _file_of(entry).startswith(_FRONT_ENDS):
            kept.append(entry)
        elif _file_of(entry).endswith("importer.py"):
            # Python hides its import machinery, but not when a loader of ours ends the traceback.
            while kept and _file_of(kept[-1]).startswith("<frozen importlib._bootstrap"):
                kept.pop()
        entry = entry.tb_next
    trimmed = None
    for entry in reversed(kept):
        trimmed = types.TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, _line_of(entry))
    error.__traceback__ = trimmed
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (error.__cause__, error.__context__, *members):
        without_our_frames(other, seen)


def outcome_of(error: BaseException | None) -> Outcome:
    if error is None:
        return Outcome(0)
    if isinstance(error, StopRun):
        return Outcome(None, "--strict stopped the script at the first leak")
    if isinstance(error, KeyboardInterrupt):
        return Outcome(None, "the script was interrupted", is_interrupted=True)
    if not isinstance(error, SystemExit):
        return Outcome(1, f"the script raised {type(error).__name__}")
    if isinstance(error, CellError):
        return Outcome(1, error.reason)
    code = int(error.code) if isinstance(error.code, int) else int(error.code is not None)
    return Outcome(code, f"the script exited with code {code}" if code else None)


def _attempt(run: Callable[[], None]) -> BaseException | None:
    try:
        run()
    except LaunchError:
        raise
    except BaseException as error:
        return error
    return None


def _with_room(run: Callable[[], None]) -> None:
    run()


# CPython keeps frames in small blocks, and maps a new one each time a call crosses a block's end.
# Our own frames push a library's imports across one again and again, which costs a tenth of their
# time. A very large frame gets a block that has room for all the frames above it.
_with_room.__code__ = _with_room.__code__.replace(co_stacksize=33_000)


def _show(error: BaseException) -> BaseException:
    """Print the traceback as Python does. Returns what ends the script."""
    failure = _attempt(lambda: sys.excepthook(type(error), error, error.__traceback__))
    if isinstance(failure, SystemExit) and failure.code:
        return failure
    if failure is not None and not isinstance(failure, SystemExit):
        without_our_frames(failure)
        with contextlib.suppress(Exception):
            for title, each in (
                ("Error in sys.excepthook:", failure),
                ("\nOriginal exception was:", error),
            ):
                print(title, file=sys.stderr)
                sys.__excepthook__(type(each), each, each.__traceback__)
    return error


def execute(run: Callable[[], None]) -> Outcome:
    """Run the user's code to its very end: its traceback, its threads and its exit handlers."""
    error = _attempt(lambda: _with_room(run))
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int | None):
            with contextlib.suppress(Exception):
                print(error.code, file=sys.stderr)
    elif error is not None and not isinstance(error, StopRun):
        without_our_frames(error)
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
        if sys.version_info >= (3, 12):
            sys.last_exc = error
        error = _show(error)
    late = None
    if not isinstance(error, KeyboardInterrupt | StopRun):
        late = _attempt(threading._shutdown)  # type: ignore[attr-defined]
    _attempt(atexit._run_exitfuncs)
    return outcome_of(late or error)
