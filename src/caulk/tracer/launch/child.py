"""The trace of a process that another has started."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from caulk.core.errors import InputError
from caulk.core.run_settings import Settings
from caulk.core.scripts import display_path
from caulk.flow.session import RUN
from caulk.libraries.shared import tasks
from caulk.lineage import mirror
from caulk.tracer.launch import ending, importer, process, script, tracing
from caulk.tracer.launch.finder import Spec


def _is_worker() -> bool:
    """A pool started it, perhaps for a library's own work, which is known without a trace."""
    words = " ".join(sys.orig_argv)
    return "from multiprocessing." in words or ".popen_loky_" in words or " joblib.ext" in words


def _name(first: str, folder: str) -> str:
    """That of the script, or else of the first module of the project's to be imported."""
    words = sys.orig_argv
    if original := script.original_of(first):
        return display_path(original[0], folder)
    module = words[words.index("-m") + 1] if "-m" in words[:-1] else ""
    path = os.path.join(*module.split(".")) + ".py"
    return display_path(path if first != sys.argv[0] and os.path.isfile(path) else first, folder)


def begin(settings: Settings, first: str, wake: Callable[[], None]) -> None:
    tracing.begin(settings, wake, is_child=True)
    assert RUN.exchange
    if _is_worker():
        mirror.make_room()
        RUN.active, RUN.only_tasks = False, True
        return
    with RUN.looking():
        RUN.exchange.begin_stage(_name(first, settings.folder), is_child=True)
        tasks.join_parent()
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        # Only the main thread may.
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGTERM, _terminated)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_leave_signals_alone)
    process.unload_shadowed()


def _leave_signals_alone() -> None:
    if signal.getsignal(signal.SIGTERM) is _terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminated(number: int, _: Any) -> None:
    end(is_exit=False)
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def found(spec: Spec, is_own: bool) -> None:
    importer.instrument(RUN.folder, spec, is_own)


def end(*, is_exit: bool = True) -> None:
    if RUN.exchange:
        tracing.stop(is_exit=is_exit)
        tracing.let_go()


def run_script() -> None:
    """Returns only if the script cannot be run, which Python will then explain."""
    words = sys.orig_argv
    try:
        run = script.prepare_script(sys.argv[0], sys.argv[1:])
    except InputError:
        return
    sys.orig_argv = words
    outcome = ending.execute(run)
    end()
    if outcome.is_interrupted:
        process.flush()
        _terminated(signal.SIGINT, None)
    sys.exit(1 if outcome.exit_code is None else outcome.exit_code)
