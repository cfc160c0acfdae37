"""Standard streams that are closed, full or no longer read must not cost a check its report."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import TextIO


def open_closed() -> None:
    """After `caulk ... >&-`, the next file to be opened would become standard output."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            _discard(number)
            stream = open(number, "w" if number else "r", closefd=False, errors="replace")  # noqa: SIM115
            setattr(sys, name, stream)


def _discard(number: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != number:
        os.dup2(null, number)
        os.close(null)
    os.set_inheritable(number, True)


def failure_of(write: Callable[[], object], stream: TextIO) -> str | None:
    """Call `write`, and say why `stream` did not take it. A reader that left wanted no more."""
    try:
        write()
        stream.flush()
    except OSError as error:
        # Python flushes the stream once more as it exits, and would change the exit code.
        with contextlib.suppress(OSError):
            _discard(stream.fileno())
        return None if isinstance(error, BrokenPipeError) else error.strerror or str(error)
    return None


def say(line: str) -> None:
    """Write a line to standard error, if it can be written."""
    failure_of(lambda: print(line, file=sys.stderr), sys.stderr)


def finish() -> None:
    """Flush what the user's code has printed, while a failure can still be handled."""
    for stream in (sys.__stdout__, sys.__stderr__):
        # The script may have closed or detached it.
        with contextlib.suppress(ValueError):
            if stream and (reason := failure_of(stream.flush, stream)) and stream is sys.__stdout__:
                say(f"note: standard output cannot be written ({reason})")
