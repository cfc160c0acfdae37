"""`in_scratch_copy`: do some work in a process that can change no real file and reach no server."""

from __future__ import annotations

import contextlib
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import IO, NoReturn, TypeVar

from caulk.core.errors import InputError
from caulk.tracer.launch.command import passing_signals
from caulk.tracer.launch.process import flush

T = TypeVar("T")

_OFFLINE = {
    "WANDB_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "offline",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
"""No server can be reached in any case. These let a script carry on without one."""
_NEEDS = (
    "a scratch copy needs Linux 5.12 or later, and the right to make a user namespace, which "
    "Docker and Ubuntu's AppArmor withhold by default"
)


class NoScratchCopyError(InputError):
    """This system cannot keep a script from the real files."""


def _go_offline() -> None:
    os.environ.update(_OFFLINE)
    if os.environ.get("MLFLOW_TRACKING_URI", "").partition(":")[0] not in ("", "file", "sqlite"):
        del os.environ["MLFLOW_TRACKING_URI"]


def _child(work: Callable[[Callable[[T], None]], object], folder: str, post: IO[bytes]) -> NoReturn:
    leave, own = os._exit, os.getpid()

    def answer(result: object) -> None:
        if os.getpid() == own:
            pickle.dump(result, post)
            post.flush()

    try:
        from caulk.tracer.scratch import linux

        try:
            linux.enter(folder)
        except OSError as error:
            raise NoScratchCopyError(
                f"no scratch copy can be made ({error.strerror})", _NEEDS
            ) from error
        _go_offline()
        work(answer)
    except InputError as error:
        answer(error)
    except Exception as error:
        answer(RuntimeError("".join(traceback.format_exception(error)).strip()))
    except SystemExit as ending:
        # The script has forked, and this is its child's end.
        flush()
        leave(ending.code if isinstance(ending.code, int) else 1)
    finally:
        flush()
        leave(0)


def _remove(folder: str) -> None:
    """An overlay leaves folders that even their owner may not enter."""
    for at, names, _ in os.walk(folder):
        for path in (os.path.join(at, name) for name in names):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _watch(child: int, goes_on: Callable[[], bool]) -> None:
    """Wait for `child` while `goes_on`, then end it with all that it has started."""
    ended = os.pidfd_open(child)
    try:
        while not select.select([ended], [], [], 0.1)[0] and goes_on():
            pass
    finally:
        os.close(ended)
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def in_scratch_copy(
    work: Callable[[Callable[[T], None]], object], goes_on: Callable[[], bool] | None = None
) -> T | None:
    """Call `work(answer)` in a fork, and return what it gave `answer`: `None` if it died first.

    Every path means there what it means here, but all that the fork and its children write is
    thrown away. Files that are open already, such as standard output, stay the real ones. Raises
    `NoScratchCopyError`, before `work` starts, where that cannot be ensured.

    With `goes_on`, the fork is apart from the terminal, and is ended once that gives false.
    """
    if sys.platform != "linux":
        raise NoScratchCopyError("no scratch copy can be made on this system", "that needs Linux")
    folder = tempfile.mkdtemp(prefix="caulk-scratch-")
    try:
        with tempfile.TemporaryFile() as post:
            flush()
            if not (child := os.fork()):
                if goes_on:
                    os.setsid()
                _child(work, folder, post)
            if goes_on:
                _watch(child, goes_on)
            else:
                with passing_signals(lambda number: os.kill(child, number)):
                    os.waitpid(child, 0)
            post.seek(0)
            try:
                result: T = pickle.load(post)
            except (EOFError, pickle.UnpicklingError):
                return None
    finally:
        _remove(folder)
    if isinstance(result, Exception):
        raise result
    return result
