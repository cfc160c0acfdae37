"""Compare a stream of batches with the later splits, on every core of this machine."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from caulk.overlap import matchfile
from caulk.overlap.content import Batch
from caulk.overlap.kernel import load_kernel
from caulk.overlap.matchfile import Side, Write
from caulk.overlap.tally import Found, Tally, compare
from caulk.overlap.target import Target


@dataclass(frozen=True)
class Job:
    """One earlier split against all later ones. This is what a cluster's executors are sent."""

    train: Side
    tests: Sequence[Side]
    targets: Sequence[Target]
    format: str | None
    """That of the file of matches, if one is written."""
    lists_rows: bool = False
    """Whether the earlier rows that match are to be remembered."""

    def start(self) -> list[Tally]:
        for target in self.targets:
            target.prepare()
        return [Tally(target, lists_rows=self.lists_rows) for target in self.targets]

    def lines(self, position: int, found: Found) -> Iterator[str]:
        if self.format and len(found.hits.rows):
            yield from matchfile.lines(found, self.format, self.train, self.tests[position])


def run_locally(
    job: Job,
    batches: Iterable[tuple[Batch, float]],
    write: Write,
    jobs: int,
    advance: Callable[[float], object],
) -> list[Tally]:
    tallies = job.start()
    lock, stopped = threading.Lock(), threading.Event()

    def work(batch: Batch, previous: threading.Event | None, done: threading.Event) -> None:
        try:
            for position, found in compare(batch, job.targets, tallies, lock):
                for lines in job.lines(position, found):
                    # Waiting, rather than keeping the lines, holds their order in bounded memory.
                    if previous:
                        previous.wait()
                    if stopped.is_set():
                        return
                    write(lines)
                if stopped.is_set():
                    return
            if previous and job.format:
                previous.wait()
        finally:
            done.set()

    settings = job.targets[0].settings
    # Only NumPy and the C kernel search without the interpreter's lock.
    searches = (settings.near or settings.contained) and not settings.is_table
    if jobs == 1 or not searches or not (settings.is_images or load_kernel().NAME == "c"):
        for batch, share in batches:
            work(batch, None, threading.Event())
            advance(share)
        return tallies
    pending: deque[Future[None]] = deque()
    previous = None
    with ThreadPoolExecutor(jobs, "caulk-overlap") as pool:
        try:
            for batch, share in batches:
                done = threading.Event()
                pending.append(pool.submit(work, batch, previous, done))
                previous = done
                if len(pending) > 2 * jobs:
                    pending.popleft().result()
                advance(share)
            for future in pending:
                future.result()
        finally:
            stopped.set()
    return tallies
