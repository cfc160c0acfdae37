"""One whole run of a command, whose Python processes trace themselves."""

from __future__ import annotations

import contextlib
import importlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from caulk.core.errors import InputError
from caulk.core.run_settings import Settings
from caulk.tracer.launch import startup

if TYPE_CHECKING:
    from caulk.judge.report import RunReport

_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_FOR_THE_REPORT = (
    "caulk.tracer.conclusion",
    "caulk.data.chance",
    "caulk.render.terminal",
    "numpy.random",
)
"""These load while the command runs."""
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


def _has_the_keyboard() -> bool:
    """Then the terminal sends its signals to the command as well as to us."""
    if sys.platform == "win32":
        return True
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _start(words: Sequence[str], output: int | None) -> subprocess.Popen[bytes]:
    try:
        # A `make` above us hands its job slots down as open files.
        return subprocess.Popen(words, stdout=output, close_fds=False)
    except OSError as error:
        hint = None
        if words[0].endswith((".py", ".ipynb")):
            hint = f"write: caulk run {shlex.join(words)}"
        elif " " in words[0]:
            hint = f"for a line of shell, write: caulk exec sh -c {shlex.quote(words[0])}"
        elif os.path.isfile(words[0]):
            hint = f"write: caulk exec sh {shlex.join(words)}"
        raise InputError(f"cannot run {words[0]}: {error.strerror}", hint) from error


@contextlib.contextmanager
def passing_signals(send: Callable[[int], object]) -> Iterator[None]:
    """While we wait for a child, it gets the signals that we get."""

    def pass_on(number: int, _: object) -> None:
        if signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _has_the_keyboard():
            send(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _wait_for(process: subprocess.Popen[bytes]) -> int:
    with passing_signals(process.send_signal):
        for module in _FOR_THE_REPORT:
            importlib.import_module(module)
        return process.wait()


def run_command(words: Sequence[str], *, output_to_stderr: bool, **options: Any) -> RunReport:
    startup.stand_down()
    settings = Settings.of_new_run(**options)
    end = settings.offer_to_children()
    try:
        with _start(words, 2 if output_to_stderr else None) as process:
            code = _wait_for(process)
        from caulk.tracer.conclusion import conclude_command

        return conclude_command(shlex.join(words), code, settings)
    finally:
        end()
