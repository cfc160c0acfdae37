"""Work that is handed to threads, which we follow, or to other processes, which we cannot."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from caulk.flow import containers, dispatch, files, unknown
from caulk.flow.calls import is_instance
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.table import lookup, slot_for
from caulk.libraries.shared.handlers import nothing, register
from caulk.lineage.values import Lineage
from caulk.record.schema import Reason

_POOLS = [
    *(f"concurrent.Executor.{name}" for name in ("submit", "map")),
    *(f"multiprocessing.Pool.{name}" for name in ("*map*", "apply*")),
]


class Outcomes:
    """What the tasks of one call have returned. They end in any order, so we go by identity."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._waiting: dict[int, list[Held]] = {}

    def followed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def task(*args: Any, **kwargs: Any) -> Any:
            result, lineage = dispatch.on_behalf(self._op, function, args, kwargs)
            if lineage is not None and slot_for(result, lineage):
                self._waiting.setdefault(id(result), []).append((result, lineage))
            return result

        return task

    def of(self, result: Any) -> Lineage | None:
        alike = self._waiting.get(id(result))
        return (alike.pop(0) if len(alike) > 1 else alike[0])[1] if alike else lookup(result)

    def deliver(self, op: Op) -> Lineage | None:
        """The result is a list of theirs, or yields them."""
        if type(op.result) is list:
            containers.set_slots(op.result, [slot_for(each, self.of(each)) for each in op.result])
            return None
        found: list[Held] = []

        def noted(results: Any) -> Iterator[Any]:
            for each in results:
                found.append((each, self.of(each)))
                yield each

        op.result = noted(op.result)
        return containers.listed(found)


@before(*_POOLS)
def _handed_over(op: Op) -> None:
    if not is_instance(op.receiver, "concurrent.ThreadPoolExecutor", "multiprocessing.ThreadPool"):
        files.child_started()
    elif op.args:
        op.before = outcomes = Outcomes(op)
        task = outcomes.followed(op.args[0])
        op.run = functools.partial(op.function, task, *op.args[1:], **op.kwargs)


@handler(*_POOLS)
def _submitted(op: Op) -> Lineage | None:
    outcomes = op.before
    if outcomes is None:
        return from_another_process(op)
    if op.name == "submit" or op.name.endswith("async"):
        return Lineage(detail=outcomes)
    return outcomes.of(op.result) if op.name == "apply" else outcomes.deliver(op)  # type: ignore[no-any-return]


@handler("concurrent.Future.result", "multiprocessing.ApplyResult.get")
def _collected(op: Op) -> Lineage | None:
    outcomes = op.own.detail if op.own else None
    if type(outcomes) is not Outcomes:
        return from_another_process(op)
    op.fresh = False
    is_list = is_instance(op.receiver, "multiprocessing.MapResult")
    return outcomes.deliver(op) if is_list else outcomes.of(op.result)


def from_another_process(op: Op) -> Lineage | None:
    return unknown.lost(op, f"{op.name}(), whose work another process did", Reason.OTHER_PROCESS)


register(from_another_process, ("subprocess",), "run check_output getoutput Popen")
register(from_another_process, ("multiprocessing.Queue", "multiprocessing.SimpleQueue"), "get*")
register(from_another_process, ("multiprocessing._ConnectionBase",), "recv*")
register(
    from_another_process,
    ("multiprocessing.BaseManager", "multiprocessing.BaseContext"),
    "dict list Queue Namespace Array Value RawArray",
)
register(from_another_process, ("os",), "popen")
register(nothing, ("concurrent",), "as_completed wait")
before("multiprocessing.BaseProcess.start")(lambda op: files.child_started())
