"""Work that is handed to threads or to other processes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.flow import containers, files, reach, unknown
from caulk.flow.calls import is_instance
from caulk.flow.given import inherited
from caulk.flow.kinds import is_scalar, kind_of, row_at, shape_of
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put, slot_for
from caulk.libraries.shared import tasks
from caulk.libraries.shared.handlers import nothing, register
from caulk.libraries.shared.tasks import Arrivals, Envelope, Task
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import Learned, merge_all, merged, upstream
from caulk.lineage.values import ONE_ROW, Lineage
from caulk.record.schema import Reason

_POOLS = [
    *(f"concurrent.Executor.{name}" for name in ("submit", "map")),
    *(f"multiprocessing.Pool.{name}" for name in ("*map*", "apply*")),
]
_QUEUES = ("multiprocessing.Queue", "multiprocessing.SimpleQueue")
_ROWS_SENT = 200
"""A function that is given one row at a time has shown what it does after so many."""


class Work(Arrivals):
    """The tasks of one call."""

    def __init__(self, op: Op, *, in_order: bool = True) -> None:
        super().__init__()
        self._op, self._in_order = op, in_order
        self._tasks = 0
        self._routine: dict[int, Lineage] = {}
        """By the number of its task, each row that went without its lineage."""
        self.whole: Lineage | None = None
        """That of the table, if each task is given the next row of one."""
        self._rows_sent = 0
        self._pattern: Lineage | None = None
        """What the tasks make of a row."""

    def task(self, function: Any) -> Task:
        return Task(self._op, function, self, merged(self._op.control, self._chosen(function)))

    def _chosen(self, function: Any) -> Learned:
        """A small number that the function reads by name has its lineage in our frames alone."""
        frames = [each.site.frame for each in (self._op, *RUN.thread.stack)]
        read = reach.read_by(function) if reach.is_users_function(function) else {}
        names = [(name, value) for name, value in read.items() if is_scalar(value)]
        found = (lookup(value, (frame, name)) for name, value in names for frame in frames)
        return merge_all(decisions_in(each.learned) for each in found if each)

    def sent(self, held: list[Held]) -> list[Any]:
        """The arguments of the next task."""
        values, found = [value for value, _ in held], [each for _, each in held if each]
        self._tasks += 1
        if not all(map(is_scalar, values)):
            with RUN.looking():
                found = [each for _, each in reach.tracked(held, self._op.site, 0)]
        elif not found:
            return values
        rows = [each for each in found if each.rows]
        if self._in_order and rows and all(each.axis == ONE_ROW for each in rows):
            self._rows_sent += 1
            if self._rows_sent > _ROWS_SENT:
                self._routine[self._tasks - 1] = rows[0]
                return values
        return [Envelope(*pair) for pair in held]

    def result(self, op: Op, value: Any, at: int = 0) -> Lineage | None:
        if not self.count:
            # The workers are on another machine, or their Python lacks caulk.
            op.result, whole = value, op.result
            lineage, op.result = from_another_process(op), whole
            return lineage
        lineage, row = self.of(value), self._routine.pop(at, None)
        if self.whole and at >= _ROWS_SENT:
            row = row_at(self.whole, at)
        if row is None:
            made = containers.gather(value, lineage, op.site) if self._rows_sent else None
            if made is not None and made.rows is not None and len(made.rows) == 1:
                self._pattern = made.plus(self._pattern.learned if self._pattern else {})
            return lineage
        like = Lineage((self._pattern or row).ancestry, row.rows, ONE_ROW)
        lineage = like.plus(lineage.learned) if lineage else like
        put(value, lineage)
        return lineage

    def deliver(self, op: Op) -> Lineage | None:
        """The result is a list of theirs, or yields them."""
        if type(op.result) is list and self.whole and self.count:
            for at, each in enumerate(op.result[:_ROWS_SENT]):
                self.result(op, each, at)
            later = (self.of(each) for each in op.result[_ROWS_SENT:])
            learned = merge_all(each.learned for each in later if each)
            return Lineage((self._pattern or self.whole).ancestry.plus(learned), self.whole.rows)
        if type(op.result) is list:
            lineages = (self.result(op, each, at) for at, each in enumerate(op.result))
            containers.set_slots(op.result, [*map(slot_for, op.result, lineages)])
            return None
        found: list[Held] = []

        def noted(results: Iterable[Any]) -> Iterator[Any]:
            for at, each in enumerate(results):
                with RUN.looking():
                    found.append((each if is_scalar(each) else None, self.result(op, each, at)))
                yield each

        op.result = noted(op.result)
        return containers.listed(found)


def _items(op: Op, iterable: Any, work: Work, *, leads: bool) -> Iterable[Any]:
    stream = containers.stream_of(iterable, op.lineage(iterable))
    whole = op.lineage(iterable) if leads and "unordered" not in op.name else None
    is_table = bool((kind := kind_of(iterable)) and kind.names(iterable) is not None)
    if (
        whole
        and whole.rows
        and not (whole.axis or is_table)
        and shape_of(iterable)[:1] == (len(whole.rows),)
    ):
        work.whole = whole if len(whole.rows) > _ROWS_SENT else None

    def send(at: int, item: Any) -> Any:
        if leads and work.whole and at >= _ROWS_SENT:
            return item
        lineage = None
        with RUN.looking():
            lineage = (stream and stream(at, item)) or lookup(item)
        return work.sent([(item, lineage)])[0] if leads else Envelope(item, lineage)

    return (send(at, item) for at, item in enumerate(iterable))


@before(*_POOLS)
def _handed_over(op: Op) -> None:
    is_thread = is_instance(
        op.receiver, "concurrent.ThreadPoolExecutor", "multiprocessing.ThreadPool"
    )
    if not is_thread:
        _starting(op)
    args, kwargs = list(op.args), dict(op.kwargs)
    for name in ("func", "iterable")[len(args) :] if op.name != "submit" else ():
        args += [kwargs.pop(name)] if name in kwargs else []
    if not args:
        return
    op.before = work = Work(op, in_order="unordered" not in op.name)
    function, *rest = args
    if op.name == "submit":
        rest = [Envelope(each, op.lineage(each)) for each in rest]
        kwargs = {name: Envelope(each, op.lineage(each)) for name, each in kwargs.items()}
    elif op.name.startswith("apply") or op.name.startswith("starmap"):
        # The pool takes these apart, so in a thread nothing would open them.
        if not is_thread and op.name.startswith("starmap"):
            rest[:1] = [_items(op, each, work, leads=True) for each in rest[:1]]
        elif not is_thread:
            rest[:2] = [Envelope(each, op.lineage(each)) for each in rest[:2]]
            named = kwargs.keys() & {"args", "kwds"}
            kwargs |= {name: Envelope(kwargs[name], op.lineage(kwargs[name])) for name in named}
    else:
        count = len(rest) if is_instance(op.receiver, "concurrent.Executor") else 1
        rest[:count] = [
            _items(op, each, work, leads=not at) for at, each in enumerate(rest[:count])
        ]
    op.run = functools.partial(op.function, work.task(function), *rest, **kwargs)


@handler(*_POOLS)
def _submitted(op: Op) -> Lineage | None:
    work: Work | None = op.before
    if work is None:
        return from_another_process(op)
    if op.name == "submit" or op.name.endswith("async"):
        return Lineage(detail=work)
    return work.result(op, op.result) if op.name == "apply" else work.deliver(op)


@handler("concurrent.Future.result", "multiprocessing.ApplyResult.get")
def _collected(op: Op) -> Lineage | None:
    work = op.own.detail if op.own else None
    if type(work) is not Work:
        return from_another_process(op)
    op.fresh = False
    is_list = is_instance(op.receiver, "multiprocessing.MapResult")
    return work.deliver(op) if is_list else work.result(op, op.result)


@before(*(f"{queue}.put*" for queue in _QUEUES), "multiprocessing._ConnectionBase.send")
def _sending(op: Op) -> None:
    files.publish(only_saved=True)
    if op.args:
        value = Envelope(op.args[0], decided(op.inputs[0], op.control))
        op.run = functools.partial(op.function, value, *op.args[1:], **op.kwargs)


@handler(*(f"{queue}.get*" for queue in _QUEUES), "multiprocessing._ConnectionBase.recv*")
def _receiving(op: Op) -> Lineage | None:
    if tasks.ANY.count == op.before:
        return from_another_process(op)
    op.fresh = False
    return tasks.ANY.of(op.result, again=False)


@before(*(f"{queue}.get*" for queue in _QUEUES), "multiprocessing._ConnectionBase.recv*")
def _waiting(op: Op) -> None:
    op.before = tasks.ANY.count


@before("multiprocessing.BaseProcess.start", "multiprocessing.BaseContext.Pool")
@before("multiprocessing.Pool", "torch.multiprocessing.spawn", "torch.multiprocessing.start_*")
def _starting(op: Op) -> None:
    files.publish()
    reduction: Any = sys.modules.get("multiprocessing.reduction")
    if reduction and not hasattr(reduction.dump, "__wrapped__"):
        RUN.undo.append(functools.partial(setattr, reduction, "dump", reduction.dump))
        reduction.dump = tasks.with_lineage(reduction.dump)


@before("subprocess.*", "posix.system", "nt.system", "os.popen")
def _running(op: Op) -> None:
    words = (each for _, each in reach.tracked(op.arguments()[:1], op.site, 1) if not each.rows)
    tasks.hand_on(merged(op.control, upstream(inherited(words))))


def from_another_process(op: Op) -> Lineage | None:
    return unknown.lost(op, f"{op.name}(), whose work another process did", Reason.OTHER_PROCESS)


@handler(*(f"subprocess.{name}" for name in ("run", "check_output", "getoutput", "Popen")))
@handler("subprocess.Popen.communicate", "subprocess.Popen.wait")
def _ran(op: Op) -> Lineage | None:
    files.read_output_of_others()
    return from_another_process(op)


register(
    from_another_process,
    ("multiprocessing.BaseManager", "multiprocessing.BaseContext"),
    "dict list Namespace Array Value RawArray",
)
register(from_another_process, ("multiprocessing.BaseManager",), "Queue")
register(from_another_process, ("os",), "popen")
register(nothing, ("concurrent",), "as_completed wait")
register(nothing, ("multiprocessing.BaseContext",), "Pool Queue SimpleQueue JoinableQueue Pipe")
register(nothing, ("multiprocessing.BaseProcess",), "start join")
register(nothing, _QUEUES, "put*")
register(nothing, ("multiprocessing._ConnectionBase",), "send")
