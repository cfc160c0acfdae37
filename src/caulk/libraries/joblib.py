"""joblib: its files, and `Parallel` on the user's own functions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from caulk.flow import containers, files
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, slot_for
from caulk.libraries.shared.handlers import dumped, loaded, nothing
from caulk.libraries.shared.tasks import Task
from caulk.libraries.shared.workers import Work, from_another_process
from caulk.lineage.values import Lineage

handler("joblib.dump")(dumped)
handler("joblib.load")(loaded)
handler("joblib.Parallel")(nothing)


@handler("joblib.delayed")
def _delayed(op: Op) -> None:
    """What it returns only makes a job, but would pass for the function itself."""
    op.result.__module__, op.result.__name__, op.read = "joblib", "delayed_function", None
    vars(op.result).pop("__wrapped__", None)


@handler("joblib.delayed_function")
def _job(op: Op) -> None:
    """The lineage of a small number among the arguments would not outlive this call."""
    containers.set_slots(op.result[1], [*map(slot_for, op.args, op.inputs)])
    for name, lineage in op.named.items():
        containers.set_slot(op.result[2], name, op.kwargs[name], lineage)
    op.read = None


def _arguments(job: Any) -> list[Held]:
    return [pair for part in job[1:] for pair in containers.items_of(part, lookup(part))]


def _followed(jobs: Any, work: Work) -> Iterator[Any]:
    known: dict[int, Task] = {}
    for job in jobs:
        function, args, kwargs = job
        with RUN.looking():
            if id(function) not in known:
                known = {id(function): work.task(function)}
                known[id(function)].by_value([*args, *kwargs.values()])
            sent = work.sent(_arguments(job))
            named = dict(zip(kwargs, sent[len(args) :], strict=True))
            job = known[id(function)], sent[: len(args)], named
        yield job


@before("joblib.Parallel.__call__")
def _handed_over(op: Op) -> None:
    if len(op.args) == 1:
        files.publish()
        is_ordered = getattr(op.receiver, "return_as", "") != "generator_unordered"
        op.before = work = Work(op, in_order=is_ordered)
        jobs = _followed(op.args[0], work)
        # joblib shows the progress differently where it knows the number of jobs.
        op.run = lambda: op.receiver(list(jobs) if type(op.args[0]) in (list, tuple) else jobs)


@handler("joblib.Parallel.__call__")
def _results(op: Op) -> Lineage | None:
    op.read = None
    work: Work | None = op.before
    return work.deliver(op) if work else from_another_process(op)
