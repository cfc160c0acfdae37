"""Send lineage to another process along with the values that it belongs to, and take it back."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from caulk.core.user_code import installed_package
from caulk.flow import containers, copies, dispatch, files, reach
from caulk.flow.kinds import CONTAINERS, is_scalar
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, is_empty, lookup, put, slot_for
from caulk.lineage import mirror, sites
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Learned, merged
from caulk.lineage.values import Lineage

_PARENT = "CAULK_PARENT"
_DEPTH = 7
_addressed: dict[int, weakref.ref[Arrivals]] = {}


class Arrivals:
    """Values that have come from tasks. They come in any order, so we go by identity."""

    def __init__(self, address: int | None = None) -> None:
        self.address = clock() if address is None else address
        self.count = 0
        self._waiting: dict[int, list[Held]] = {}
        # A callback that is written in Python could swallow an exception from a signal's handler.
        forget = functools.partial(_addressed.pop, self.address)
        _addressed[self.address] = weakref.ref(self, forget)

    def add(self, value: Any, lineage: Lineage | None) -> None:
        self.count += 1
        if lineage is not None and slot_for(value, lineage):
            self._waiting.setdefault(id(value), []).append((value, lineage))

    def of(self, value: Any, *, again: bool = True) -> Lineage | None:
        """With `again`, the same value may be asked for once more."""
        alike = self._waiting.get(id(value))
        if not alike:
            return lookup(value)
        if len(alike) > 1:
            return alike.pop(0)[1]
        return (alike if again else self._waiting.pop(id(value)))[0][1]

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)


ANY = Arrivals(0)
"""Arguments, and what comes through queues and pipes."""


class _First:
    """A call that is made as a pickle is read, ahead of what follows it there."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _traced(is_active: bool) -> None:
    if RUN.exchange and is_active and not RUN.active:
        if RUN.is_inert:
            sites.HOOKED[:], RUN.is_inert = [True] * len(sites.HOOKED), False
        RUN.active = True


class Envelope:
    """Pickled, it comes out as `value` with its lineage."""

    def __init__(self, value: Any, lineage: Lineage | None, address: int = 0) -> None:
        self.value, self.lineage, self._address = value, lineage, address
        self._snapshot = None
        with RUN.looking():
            self._snapshot = copies.capture(value, lineage, _DEPTH)

    def __reduce__(self) -> tuple[Any, ...]:
        parcel, snapshot = None, self._snapshot
        if snapshot and (snapshot.children or snapshot.weights or not is_empty(snapshot.lineage)):
            with RUN.looking():
                parcel = RUN.exchange and RUN.exchange.pack(snapshot)
        return _opened, (_First(RUN.wake), self.value, parcel, self._address)


def _opened(_: None, value: Any, parcel: bytes | None, address: int) -> Any:
    with RUN.looking():
        lineage = None
        if parcel and RUN.exchange:
            lineage = copies.restore(RUN.exchange.unpack(parcel), value)
        if lineage is not None and not is_empty(lineage):
            put(value, lineage)
        if (reference := _addressed.get(address)) and (arrivals := reference()):
            arrivals.add(value, lineage)
    return value


def _opened_here(value: Any) -> Held:
    if type(value) is Envelope:
        return value.value, value.lineage
    return value, ANY.of(value, again=False)


class Task:
    """A function of the user's, to be called for `op` in a thread or in another process."""

    _calls = 0

    def __init__(self, op: Op, function: Any, arrivals: Arrivals, control: Learned) -> None:
        self.function, self.site, self.control = function, op.site, control
        self._address = arrivals.address
        self._arrivals: Arrivals | None = arrivals
        self._sent: Any = Envelope(function, op.lineage(function))
        self._first: list[_First] = []
        self._parcel: bytes | None = None

    def by_value(self, others: list[Any]) -> None:
        """The pickler will send the code of the function, and of the classes among `others`."""
        functions = reach.sent_by_value([self.function, *others])
        if functions and RUN.exchange:
            self._first = [_First(_adopt_sites, mirror.share(RUN.exchange.shared), RUN.files)]
            read = copies.capture([*map(reach.read_by, functions)], None, _DEPTH)
            self._sent = self._sent, functions, RUN.exchange.pack(read)

    def __reduce__(self) -> tuple[Any, ...]:
        with RUN.looking():
            if RUN.exchange and not self._parcel:
                self._parcel = RUN.exchange.pack((self.site, self.control))
        first = [_First(RUN.wake), _First(_traced, True), *self._first]
        return _received, (first, self._sent, self._parcel, self._address)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if RUN.exchange is None or self.site is None:
            return self.function(*args, **kwargs)
        if self._arrivals is not None:
            result, lineage = self._followed(args, kwargs)
            self._arrivals.add(result, lineage)
            return result
        _traced(True)
        before, is_routine = (RUN.touches, len(RUN.written)), self._is_routine(args, kwargs)
        try:
            if not is_routine:
                result, lineage = self._followed(args, kwargs)
            else:
                result = self.function(*args, **kwargs)
                if RUN.touches == before[0]:
                    return result
                lineage = RUN.thread.handed[1] if RUN.thread.handed[0] == id(result) else None
            return Envelope(result, decided(lineage or lookup(result), self.control), self._address)
        finally:
            if not is_routine or before != (RUN.touches, len(RUN.written)):
                _hand_in()
            RUN.active = not RUN.only_tasks

    def _is_routine(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """One of many calls that bring no lineage, each of which may take only a microsecond."""
        self._calls += 1
        if self._calls == 1 or self.control or kwargs or ANY.is_waiting:
            return False
        return not any(id(each) in TABLE or type(each) in CONTAINERS for each in args)

    def _followed(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Held:
        held, named = [*map(_opened_here, args)], {k: _opened_here(v) for k, v in kwargs.items()}
        args, kwargs = tuple(v for v, _ in held), {k: v for k, (v, _) in named.items()}
        outer = Op(self.site, None, args, [each for _, each in held], kwargs, "")
        outer.named, outer.control = {k: each for k, (_, each) in named.items()}, self.control
        return dispatch.on_behalf(outer, self.function, args, kwargs)


def _received(_: Any, sent: Any, parcel: bytes | None, address: int) -> Task:
    # A fork never returns to the calls that its parent was in, and tasks are no part of those.
    RUN.thread.stack.clear()
    task = object.__new__(Task)
    function, functions, read = sent if type(sent) is tuple else (sent, [], None)
    vars(task).update(function=function, site=None, _address=address, _arrivals=None)
    with RUN.looking():
        if RUN.exchange and parcel:
            task.site, task.control = RUN.exchange.unpack(parcel)
        if RUN.exchange and read:
            names = [*map(reach.read_by, functions)]
            copies.restore(RUN.exchange.unpack(read), names)
            for each in names:
                for value, lineage in containers.items_of(each, None):
                    if lineage is not None and is_scalar(value):
                        put(value, lineage)
    return task


def _adopt_sites(name: str, traced: set[str]) -> None:
    with RUN.looking():
        if RUN.exchange and mirror.adopt(RUN.exchange.shared, name):
            RUN.files |= traced
            builtins = vars(sys.modules["builtins"])
            hooks = builtins[mirror.hooks_name(name)] = builtins["__caulk__"]
            vars(sys.modules["__main__"])["__caulk__"] = hooks


def _hand_in() -> None:
    """A pool may kill its worker at any time between two tasks."""
    with RUN.looking():
        files.publish()
        if RUN.exchange:
            RUN.exchange.hand_in()


@contextlib.contextmanager
def working() -> Iterator[None]:
    """Trace a library's worker for as long as it runs the user's code."""
    _traced(True)
    try:
        yield
    finally:
        _hand_in()
        RUN.active = not RUN.only_tasks


def is_for_the_user() -> bool:
    """The process that is being started is the user's own, and not a library's."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename not in RUN.files:
        module = str(frame.f_globals.get("__name__"))
        is_ours = module.startswith(("caulk.", "torch.multiprocessing"))
        if not is_ours and installed_package(frame.f_code.co_filename):
            return False
        frame = frame.f_back
    return True


def _as_started_by_the_user() -> None:
    RUN.only_tasks = False
    _traced(True)


def with_lineage(dump: Callable[..., None], *, always: bool = False) -> Callable[..., None]:
    """For `multiprocessing`'s own `dump`, which sends a new process what it is to do."""

    @functools.wraps(dump)
    def dump_with_lineage(value: Any, *args: Any, **kwargs: Any) -> None:
        if RUN.active and not RUN.thread.busy and (always or is_for_the_user()):
            files.child_started()
            first = [_First(RUN.wake), _First(_as_started_by_the_user)]
            value = _First(_last, first, Envelope(value, lookup(value)))
        dump(value, *args, **kwargs)

    return dump_with_lineage


def _last(*values: Any) -> Any:
    return values[-1]


def hand_on(learned: Learned) -> None:
    """What decided a child's arguments has a hand in all that the child makes."""
    everything = merged(RUN.handed_on, merged(RUN.given, learned))
    if RUN.exchange and everything is not RUN.handed_on:
        if not RUN.handed_on:
            os.environ[_PARENT] = f"{clock():x}"
            RUN.undo.append(lambda: os.environ.pop(_PARENT, None))  # type: ignore[arg-type]
        RUN.handed_on = everything
        RUN.exchange.post(f"given/{os.environ[_PARENT]}/learned", everything)


def join_parent() -> None:
    if RUN.exchange and _PARENT in os.environ:
        for _, learned in RUN.exchange.posted(f"given/{os.environ[_PARENT]}"):
            RUN.given = learned


def _before_fork() -> None:
    RUN.ledger.forked = clock()
    RUN.forks_for_the_user = RUN.active and not RUN.thread.busy and is_for_the_user()


def _after_fork() -> None:
    """A library's worker may as well run at full speed."""
    if RUN.exchange:
        RUN.ledger.start_afresh()
        RUN.ledger.after_fork()
        RUN.connections = []
        RUN.is_child, RUN.exchange.stage = True, None
        if not RUN.forks_for_the_user:
            RUN.only_tasks = True
            RUN.go_inert()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
