"""The standard library: copies, pickles, shuffles, counts, and the ways to write text."""

from __future__ import annotations

import os

from caulk.flow import (
    containers,
    copies,
    folders,
    lookups,
    matching,
    operators,
    records,
    reducing,
    unknown,
)
from caulk.flow.kinds import SEQUENCES, is_a, is_data
from caulk.flow.operation import Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import entry_for, put, release
from caulk.libraries import builtins
from caulk.libraries.shared.handlers import (
    dumped,
    loaded,
    nothing,
    register,
)
from caulk.lineage.influences import MISSING
from caulk.lineage.values import Ancestry, Lineage

_LEVELS = ("debug", "info", "warning", "warn", "error", "critical", "exception", "log")

handler(
    *(
        f"logging.{where}{level}"
        for where in ("", "Logger.", "LoggerAdapter.")
        for level in _LEVELS
    ),
    *("_io._IOBase.write*", "_io._TextIOBase.write*", "_csv.writer.write*", "_csv.:writer.write*"),
    *("csv.DictWriter.write*", "pathlib.Path.write_text", "pprint.pp*"),
    *("pprint.PrettyPrinter.pprint", "tempfile._TemporaryFileWrapper.write*", "_warnings.warn"),
)(builtins.show)
handler("pprint.pformat", "textwrap.*", "string.Template.*")(builtins.text)


@before("gc.collect")
def _collecting(op: Op) -> None:
    release()


@handler("copy.copy", "copy.deepcopy")
def _copy(op: Op) -> Lineage | None:
    return copies.duplicate(op, op.argument(0), op.result)


register(dumped, ("_pickle", "pickle", "cloudpickle", "dill"), "dump")
register(loaded, ("_pickle", "pickle", "dill"), "load")


@handler("_pickle.dumps", "pickle.dumps", "cloudpickle.dumps", "dill.dumps")
def _dumps(op: Op) -> None:
    value = op.argument(0)
    RUN.saved["pickled", hash(op.result)] = copies.capture(value, op.lineage(value)), op.control


@handler("_pickle.loads", "pickle.loads", "dill.loads")
def _loads(op: Op) -> Lineage | None:
    saved = RUN.saved.get(("pickled", hash(op.args[0]))) if type(op.args[0]) is bytes else None
    return copies.restore(saved[0], op.result, saved[1]) if saved else None


@handler("shutil.copy*", "shutil.move", "posix.rename", "posix.replace", "nt.rename", "nt.replace")
def _move(op: Op) -> None:
    copies.move(op, op.argument(0), op.argument(1))


@before("random.Random.shuffle")
def before_shuffle(op: Op) -> None:
    items = op.argument(0)
    if type(items) is list:
        records.adopted(items, op.lineage(items), op.site)
        builtins.remember_order(op)
    elif is_data(items) and (lineage := op.lineage(items)) and lineage.many_rows:
        op.before = matching.fingerprints(items)


@handler("random.Random.shuffle")
def shuffle(op: Op) -> None:
    items = op.argument(0)
    lineage = op.lineage(items)
    if type(items) is list:
        builtins.reorder(items, op.before, lineage)
    elif op.before is not None and lineage is not None and lineage.rows is not None:
        positions = matching.matched(op.before, matching.fingerprints(items))
        if positions is not None:
            put(items, lineage.but(rows=lineage.rows.take(positions)))


@handler("random.Random.sample", "random.Random.choices", "random.Random.choice")
def _sample(op: Op) -> Lineage | None:
    items = op.argument(0)
    records.adopted(items, op.lineage(items), op.site, split=op.name != "choice")
    slots = containers.slots_of(items, op.lineage(items)) if is_a(items, SEQUENCES) else None
    if op.name == "choice":
        op.fresh = False
        return containers.from_slot(op.result, containers.rematched(slots or (), [op.result])[0])
    builtins.reorder(op.result, slots, op.lineage(items))
    return None


@handler("itertools.chain", "itertools.:chain.from_iterable")
def _chain(op: Op) -> Lineage | None:
    parts = list(op.arguments())
    if op.name != "chain" and is_a(op.args[0], SEQUENCES):
        parts = containers.items_of(*parts[0])
    if not op.gathered() or not all(is_data(v) or is_a(v, SEQUENCES) for v, _ in parts):
        return unknown.call(op)
    found = builtins.chained(parts)
    return containers.listed(found)


@handler("collections.Counter")
def _counter(op: Op) -> Lineage | None:
    lineage = op.data(op.argument(0)) if op.args else None
    return lineage and reducing.reduced(lineage, op.site, "Counter", op.result)


@handler("collections.Counter.update", "collections.Counter.subtract")
def _counted(op: Op) -> None:
    added = op.data(op.argument(0)) if op.args else None
    if added is not None and added.many_rows and (entry := entry_for(op.receiver)):
        entry.taint(reducing.reduced(added, op.site, "Counter", None).learned)
    elif added is not None:
        lookups.add(op.receiver, added, op.site)
        operators.count(op.receiver, [op.own, added], op.site)


@handler("posix.listdir", "nt.listdir", "glob.glob")
def _listed(op: Op) -> Lineage | None:
    folder = op.argument(0, ".") if op.name == "listdir" else op.kwargs.get("root_dir") or ""
    if len(op.result) < folders.FEWEST_FILES or not is_a(folder, (str, os.PathLike)):
        return None
    paths = [os.path.join(folder, name) for name in op.result]
    is_files = os.path.isfile(paths[0]) and os.path.isfile(paths[-1])
    return folders.listing(paths, op.site) if is_files else None


@handler("time.time", "time.perf_counter", "time.process_time", "time.monotonic")
def _clock(op: Op) -> Lineage:
    """How long an evaluation took must not pass for its score."""
    return Lineage(Ancestry(column=MISSING))


handler("dataclasses.replace")(unknown.constructed)
register(nothing, ("functools",), "partial wraps lru_cache cache")
register(nothing, ("threading", "time", "sys"), "*")
