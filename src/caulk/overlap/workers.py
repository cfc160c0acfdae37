"""Run tasks in order, in other processes once that pays.

The processes are started by a command of their own. Those of `multiprocessing` would either fork
a program that has threads, or run the user's script again.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from caulk.core.errors import InputError

Result = TypeVar("Result")

_WORTH_STARTING = 1.0
"""Seconds of work. A process takes nearly half of that to start."""
_WORTH_SENDING = 1.5
"""How many times longer than its journey a task must take."""
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from caulk.overlap.workers import serve; serve()"
)


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Workers:
    """Up to `count` processes, each started when the others are busy. Use it in a `with`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.started: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(count, "caulk-reading")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self.started:
            process.kill()
        self._threads.shutdown()
        for process in self.started:
            with contextlib.suppress(OSError), process:
                process.kill()

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """The tasks and their results must survive pickling."""
        tasks, spent, bar = iter(tasks), 0.0, _WORTH_STARTING
        for task in tasks:
            start = time.thread_time()
            result = task()
            spent += (taken := time.thread_time() - start)
            yield result
            if self.count > 1 and spent >= bar:
                if taken >= _WORTH_SENDING * _journey(task, result):
                    break
                bar = 2 * spent
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(self._threads.submit(self._elsewhere, pickle.dumps(task)))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _elsewhere(self, task: bytes) -> Any:
        try:
            process = self._idle.get_nowait()
        except queue.Empty:
            # Each has one core, so NumPy needs no threads of its own there.
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
            self.started.append(process)
            task = pickle.dumps(sys.path) + task
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(task)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise InputError(
                "a process that was reading the data ended, perhaps for lack of memory",
                hint="try fewer --jobs; with 1, everything is read in this process",
            ) from None
        self._idle.put(process)
        if error:
            raise error
        return result


def _journey(task: object, result: object) -> float:
    """The seconds that this process would spend on sending a task and receiving its result."""
    packed, start = pickle.dumps(result), time.thread_time()
    pickle.dumps(task)
    pickle.loads(packed)
    return time.thread_time() - start


def serve() -> None:
    # Ctrl-C reaches all processes, and it is for the parent to answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError), out:
        while task := pickle.load(sys.stdin.buffer):
            answer: tuple[Any, Exception | None]
            try:
                answer = task(), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, out)
            out.flush()
