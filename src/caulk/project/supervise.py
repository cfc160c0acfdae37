"""Run a process so that neither it nor its workers outlive us, however we are ended."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

# No handler of ours runs after SIGKILL, but the system closes our end of this process's input.
# SIGTERM comes first, so that a launcher can stop workers that are outside its process group.
_WATCHDOG = """\
import os, signal, sys, time
group, *let_go = sys.stdin.read().split() or (0, "never started")
try:
    if not let_go:
        os.killpg(int(group), signal.SIGTERM)
        for _ in range(50):
            time.sleep(0.02)
            os.killpg(int(group), 0)
        os.killpg(int(group), signal.SIGKILL)
except OSError:
    pass
"""


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Live long enough to see the process end, and to remove our temporary files."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    caught = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _unbreakable_stderr() -> Iterator[int]:
    """A way to our standard error on which `print` cannot fail, as it would after `| head`."""
    if os.isatty(2):
        yield 2
        return
    source, sink = os.pipe()
    ended = threading.Event()

    def relay() -> None:
        with open(source, "rb", buffering=0) as pipe:
            is_last = False
            while not is_last:
                # A daemon that the script started may hold the pipe open for ever.
                is_last = ended.is_set()
                chunk = pipe.read(1 << 20) if select.select([pipe], [], [], 0.05)[0] else b""
                with contextlib.suppress(OSError):
                    while chunk:
                        chunk = chunk[os.write(2, chunk) :]

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield sink
    finally:
        ended.set()
        os.close(sink)
    thread.join()


def exit_code(command: Sequence[str], folder: Path, timeout: float | None) -> int:
    """Run `command` with its output on our standard error. May raise `TimeoutExpired`."""
    nothing = subprocess.DEVNULL
    if sys.platform == "win32":
        done = subprocess.run(command, cwd=folder, timeout=timeout, stdin=nothing, stdout=2)
        return done.returncode
    with _unwinding_on_signals(), _unbreakable_stderr() as output:
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=nothing,
            stderr=nothing,
            start_new_session=True,
        )
        assert watchdog.stdin
        with (
            watchdog,
            subprocess.Popen(
                command,
                cwd=folder,
                stdin=nothing,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
            watchdog.stdin as orders,
        ):
            orders.write(b"%d\n" % process.pid)
            code = process.wait(timeout)
            # Workers of a process that was killed have nobody left to stop them.
            if code >= 0:
                orders.write(b"let-go\n")
            return code
