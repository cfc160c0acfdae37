"""Make this process look to the script as a new interpreter would, and get it back afterwards."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

_NEVER_SHADOWED = {"__main__", "caulk", "encodings", "sitecustomize"}


def _deepest(depth: int) -> int:
    try:
        return _deepest(depth + 1)
    except RecursionError:
        return depth


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def hide_our_depth(*, through_exec: bool) -> None:
    """Give the code that our caller runs next all the room for recursion that `python` gives."""
    get_limit, set_limit = sys.getrecursionlimit, sys.setrecursionlimit
    room = eval("_deepest(2)") if through_exec else _deepest(1)
    ours = get_limit() - room - 1

    @functools.wraps(get_limit)
    def getrecursionlimit() -> int:
        return get_limit() - ours

    @functools.wraps(set_limit)
    def setrecursionlimit(limit: Any, /) -> None:
        set_limit(limit + ours if type(limit) is int and 0 < limit < 2**30 else limit)

    setrecursionlimit(get_limit())
    vars(sys).update(getrecursionlimit=getrecursionlimit, setrecursionlimit=setrecursionlimit)


def unload_shadowed() -> dict[str, Any]:
    """A `statistics.py` beside the script must win over the one that we have imported."""
    try:
        folder = sys.path[0]
        names = {name.partition(".")[0] for name in os.listdir(folder or ".")}
    except (IndexError, OSError):
        return {}
    ours = {}
    for name in () if sys.flags.safe_path else names & sys.modules.keys() - _NEVER_SHADOWED:
        origin = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None)
        own = importlib.machinery.PathFinder.find_spec(name, [folder])
        if own and own.origin and origin not in (None, "built-in", "frozen", own.origin):
            family = [each for each in sys.modules if each.partition(".")[0] == name]
            ours.update({each: sys.modules.pop(each) for each in family})
    return ours


class Surroundings:
    """The folder, streams and modules that we started with, whatever the script does to them."""

    def __init__(self, output_to_stderr: bool) -> None:
        self._folder, self._path = os.getcwd(), list(sys.path)
        self._encodings = [getattr(s, "encoding", None) for s in (sys.stdout, sys.stderr)]
        self._limit = sys.getrecursionlimit()
        self.shadowed: dict[str, Any] = {}
        flush()
        self._descriptors = os.dup(1), os.dup(2)
        if output_to_stderr:
            os.dup2(2, 1)

    @contextlib.contextmanager
    def ours(self) -> Iterator[None]:
        """For the report. The script gets its own back, for what its finalizers still do."""
        theirs, path = (sys.stdout, sys.stderr), sys.path[:]
        modules = {name: sys.modules[name] for name in self.shadowed if name in sys.modules}
        streams = [
            open(number, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number, encoding in zip(self._descriptors, self._encodings, strict=True)
        ]
        sys.stdout, sys.stderr = streams
        sys.setrecursionlimit(max(self._limit, sys.getrecursionlimit()))
        folder = self._folder
        with contextlib.suppress(OSError):
            folder = os.getcwd()
        with contextlib.suppress(OSError):
            os.chdir(self._folder)
        # Our late imports must not find a `json.py` of the user's.
        sys.path[:] = [*self._path[not sys.flags.safe_path :], *path]
        sys.modules.update(self.shadowed)
        try:
            yield
        finally:
            for stream in streams:
                with contextlib.suppress(OSError):
                    stream.flush()
        # After an error they stay ours, since its message is still to come.
        sys.stdout, sys.stderr = theirs
        sys.path[:] = path
        sys.modules.update(modules)
        with contextlib.suppress(OSError):
            os.chdir(folder)


@contextlib.contextmanager
def before_hard_exit(
    report: Callable[[int | None], int], *, is_forked: bool = False
) -> Iterator[None]:
    """`os._exit` and SIGTERM in this process first call `report`, which gives the exit code to use.

    It is given the script's own status, or `None` for the signal. If it `is_forked`, the signal
    may come twice: to the whole group, and passed on by the parent.
    """
    leave, process = os._exit, os.getpid()

    def finish(status: int | None) -> NoReturn:
        if is_forked and status is None:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        restore()
        # Bad usage, unless the report gets written.
        code = 2
        try:
            code = report(status)
        finally:
            leave(code)

    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        if os.getpid() == process and os._exit is _exit and isinstance(status, int):
            finish(status)
        leave(status)

    def terminated(*_: object) -> None:
        finish(None)

    def restore() -> None:
        os._exit = leave
        if signal.getsignal(signal.SIGTERM) is terminated:
            # Only the main thread may, and any other is about to end the process.
            with contextlib.suppress(ValueError):
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    os._exit = _exit
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminated)
    if hasattr(os, "register_at_fork"):
        # A pool ends its workers with the same signal.
        os.register_at_fork(after_in_child=restore)
    try:
        yield
    finally:
        restore()
