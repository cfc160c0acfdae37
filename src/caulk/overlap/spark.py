"""The same matching on a Spark cluster. The driver holds the later splits, and no earlier row.

Work travels between stages as pickles in one binary column, so that executors read files with
caulk's own reader and every row keeps its number.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import re
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from caulk.core.errors import InputError, require
from caulk.overlap.content import Batch
from caulk.overlap.local import Job
from caulk.overlap.matchfile import Write
from caulk.overlap.plan import Split
from caulk.overlap.sources import Rows, SplitReader
from caulk.overlap.spark_frames import SparkReader
from caulk.overlap.tally import Tally, compare

_SCHEMA = "part long, row long, step long, packed binary"
_LOCAL = re.compile(r"local(-cluster)?(\[.*\])?")
_LINES_A_PARTITION = 50_000
_SUMMARY = -1
_BATCH_SIZE = "spark.sql.execution.arrow.maxRecordsPerBatch"

Item = tuple[int, int, int, object]
"""Where in the order of the files something belongs, and the thing."""


def run_on_spark(
    job: Job, split: Split, master: str | None, write: Write, advance: Callable[[float], object]
) -> list[Tally]:
    require("pyspark", "--engine spark")
    require("pyarrow", "--engine spark")
    source = split.source
    if not source.files and not isinstance(source, SparkReader):
        raise InputError(
            f"{source.name} is a frame in this process, so Spark would gain nothing",
            hint="give files or a Spark DataFrame, or leave out the engine",
        )
    for target in job.targets:
        if target.settings.model and target.keys:
            target.vectors  # noqa: B018
    unpack: Callable[[Any], Iterable[Any]]
    with contextlib.ExitStack() as resources:
        resources.enter_context(_as_input_errors())
        if isinstance(source, SparkReader):
            session = source.frame.sparkSession
            data, unpack = source.distributed(split.wanted, split.only)
        else:
            session = resources.enter_context(_session(master))
            # A record is a whole batch of rows, and Spark would otherwise gather 10,000 of them.
            resources.callback(session.conf.set, _BATCH_SIZE, session.conf.get(_BATCH_SIZE))
            session.conf.set(_BATCH_SIZE, "16")
            data, unpack = _read_files(session, split), _unpack
        shared = session.sparkContext.broadcast(pickle.dumps(job))
        resources.callback(shared.destroy)
        results = data.mapInArrow(
            functools.partial(_match, shared, uuid.uuid4().hex, unpack), _SCHEMA
        )
        if job.format:
            from pyspark import StorageLevel

            resources.callback(results.persist(StorageLevel.DISK_ONLY).unpersist)
        tallies = [Tally(target) for target in job.targets]
        with _watching(session.sparkContext, advance):
            _merge(results.where(f"step = {_SUMMARY}"), tallies, source)
        if job.format:
            _write_lines(results.where(f"step != {_SUMMARY}"), tallies, write)
    return tallies


def _merge(summaries: Any, tallies: list[Tally], source: SplitReader) -> None:
    faults = []
    # The shuffle lets all partitions run at once, while the driver fetches them a few at a time.
    for record in summaries.repartition(16).toLocalIterator():
        item = _load(record.packed)
        if isinstance(item, InputError):
            faults.append((record.part, item))
        elif isinstance(item, str):
            source.note(item)
        else:
            for ours, theirs in zip(tallies, item, strict=True):
                ours.merge(theirs)
    if faults:
        raise min(faults, key=lambda fault: fault[0])[1]


def _write_lines(chunks: Any, tallies: list[Tally], write: Write) -> None:
    lines = sum(int(best.histogram.sum()) for tally in tallies for best in tally.best.values())
    order = ("part", "row", "step")
    ranged = chunks.repartitionByRange(lines // _LINES_A_PARTITION + 1, *order)
    for record in ranged.sortWithinPartitions(*order).toLocalIterator():
        write(_load(record.packed))


def _read_files(session: Any, split: Split) -> Any:
    source = split.source
    if not all(map(os.path.isfile, source.files)):
        raise InputError(f"executors cannot read {source.name}", "give files that they all can see")
    count, cores = len(source.files), max(session.sparkContext.defaultParallelism, 2)
    # An executor starts in a folder of its own, so it needs whole paths.
    paths = [os.path.abspath(file) for file in source.files]
    plan = (paths, source.parts, source.options, source.expect, split.wanted, split.only)
    parts = session.range(0, count, 1, min(count, 4 * cores))
    batches = parts.mapInArrow(functools.partial(_read, plan), _SCHEMA)
    # One executor reads a file, but all of them can match its batches.
    return batches.repartition(cores) if count < cores else batches


def _read(plan: Any, batches: Iterable[Any]) -> Iterator[Any]:
    paths, names, options, expect, wanted, only = plan
    notes: list[str] = []
    source = SplitReader([], "", options, expect, notes.append)
    source.files, source.parts = paths, names
    for part in (part for batch in batches for part in batch.column(0).to_pylist()):
        try:
            for rows in source.part_rows(part, wanted, only):
                yield _pack((part, 0, 0, rows))
        except InputError as error:
            yield _pack((part, 0, 0, (part, error)))
    yield from (_pack((0, 0, 0, note)) for note in notes)


def _unpack(batch: Any) -> Iterator[Any]:
    return map(_load, batch.column("packed").to_pylist())


_JOBS: dict[str, Job] = {}


def _match(
    shared: Any, token: str, unpack: Callable[[Any], Iterable[Any]], batches: Iterable[Any]
) -> Iterator[Any]:
    # A worker process serves many tasks, and should build its indexes once.
    if token not in _JOBS:
        _JOBS.clear()
        _JOBS[token] = pickle.loads(shared.value)
    job = _JOBS[token]
    tallies = job.start()
    for item in (item for batch in batches for item in unpack(batch)):
        if isinstance(item, Rows):
            found = compare(Batch(item), job.targets, tallies, contextlib.nullcontext())
            for step, lines in enumerate(it for pair in found for it in job.lines(*pair)):
                yield _pack((item.part, item.numbers[0], step, lines))
        elif isinstance(item, str):
            yield _pack((0, 0, _SUMMARY, item))
        else:
            part, error = item
            yield _pack((part, 0, _SUMMARY, error))
    yield _pack((0, 0, _SUMMARY, tallies))


def _pack(item: Item) -> Any:
    import pyarrow

    *place, value = item
    arrays = [pyarrow.array([number], pyarrow.int64()) for number in place]
    packed = pyarrow.array([zlib.compress(pickle.dumps(value), 1)], pyarrow.binary())
    return pyarrow.record_batch([*arrays, packed], names=["part", "row", "step", "packed"])


def _load(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


@contextlib.contextmanager
def _session(master: str | None) -> Iterator[Any]:
    """The user's session if there is one; otherwise one that lasts for this check."""
    from pyspark.sql import SparkSession

    if (active := SparkSession.getActiveSession()) is not None:
        if master not in (None, active.sparkContext.master):
            raise InputError(
                f"a Spark session is already running on {active.sparkContext.master}",
                hint="stop it, or leave out the master to use it",
            )
        yield active
        return
    if master is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
        master = "local[*]"
    builder = SparkSession.builder.appName("caulk overlap")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    defaults = {}
    if master:
        builder = builder.master(master)
    if master and _LOCAL.fullmatch(master):
        # On one machine nothing needs to listen on the network.
        defaults = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        builder = builder.config("spark.ui.enabled", "false")
        builder = builder.config("spark.driver.host", "127.0.0.1")
        builder = builder.config("spark.driver.bindAddress", "127.0.0.1")
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        session = builder.getOrCreate()
    finally:
        for name in added:
            del os.environ[name]
    try:
        yield session
    finally:
        session.stop()


@contextlib.contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        text = str(error)
        causes = re.findall(r"^(?:: )?([\w.]*(?:Error|Exception): .*)", text, re.MULTILINE)
        raise InputError(
            f"Spark failed: {(causes[-1] if causes else text.strip().partition(chr(10))[0])[:300]}",
            hint="it needs Java, a valid --master, and caulk and pyarrow on every executor",
        ) from error


@contextlib.contextmanager
def _watching(context: Any, advance: Callable[[float], object]) -> Iterator[None]:
    """Report the share of the running stage's tasks that are done."""
    tracker, stopped = context.statusTracker(), threading.Event()

    def watch() -> None:
        while not stopped.wait(1):
            stages = [it for at in tracker.getActiveStageIds() if (it := tracker.getStageInfo(at))]
            if tasks := sum(stage.numTasks for stage in stages):
                advance(sum(stage.numCompletedTasks for stage in stages) / tasks)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
    advance(1.0)
