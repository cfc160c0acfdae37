"""The hooks that rewritten code calls, as attributes of the one global `__caulk__`.

None of them lets an error of ours escape: the script carries on, and later scores are unchecked.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from caulk.core.errors import LeakError
from caulk.flow import dispatch, output, table, twins
from caulk.flow.calls import identify
from caulk.flow.operation import PREPARERS, Op
from caulk.flow.session import RUN
from caulk.lineage import mirror
from caulk.lineage.sites import HOOKED, SITES, Site
from caulk.tracer import declared
from caulk.tracer.instrument import bindings, operations

F = TypeVar("F", bound=Callable[..., Any])
_thread = RUN.thread
partial = functools.partial

_DEEPEST = 100
"""A call through a partial uses the C stack, which a deep recursion would overflow."""


def _observer(work: Callable[..., Any], *, passes_on: bool = True) -> Any:
    """A hook that lets `work` look at its arguments, and returns the last one unchanged."""

    def hook(index: int, *values: Any) -> Any:
        if RUN.active and not _thread.busy:
            _thread.busy = True
            try:
                work(SITES[index], *values)
            except LeakError:
                # The script's own guard stops it here.
                raise
            except Exception as error:
                RUN.fault(error, SITES[index])
            finally:
                _thread.busy = False
        return values[-1] if values and passes_on else None

    return staticmethod(hook)


def _gate(work: Callable[..., bool]) -> Any:
    """A hook that says whether the instrumented twin should run."""

    def hook(index: int, *values: Any, frame: types.FrameType | None = None) -> bool:
        if not RUN.active or _thread.busy:
            return False
        _thread.busy = True
        try:
            return work(SITES[index], frame or sys._getframe(1), *values)
        except Exception as error:
            RUN.fault(error, SITES[index])
            return not isinstance(error, RecursionError)
        finally:
            _thread.busy = False

    return staticmethod(hook)


def _test(site: Any, value: Any) -> None:
    bindings.test(site, value)
    declared.tested(site, value)


def _enter(site: Site, frame: types.FrameType, *values: Any) -> bool:
    stack = _thread.stack
    if len(stack) > _DEEPEST and len(RUN.stack()) > _DEEPEST:
        HOOKED[site.index], stack[-1].paused = False, [*(stack[-1].paused or ()), site]
        return False
    return bindings.enter(site, frame, *values)


def _displayed(site: Site, value: Any) -> None:
    output.show([(value, table.lookup(value, site.operands[0]))], site)


def _release(site: Site) -> None:
    if site.name == "except":
        RUN.stack()
    elif site.owner is None:
        table.release()
    else:
        bindings.left(site.owner)


class _Unpacking:
    """Takes a call's `*` and `**` arguments. Python's errors about those give the callee's name."""

    __slots__ = ("held",)

    def __init__(self, index: int, function: Any) -> None:
        self.held = index, function

    def __getattribute__(self, name: str) -> Any:
        return getattr(_held(self)[1], name)

    def __str__(self) -> str:
        return str(_held(self)[1])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return HOOKS.call(*_held(self), *args, **kwargs)


_held = vars(_Unpacking)["held"].__get__


def _given_plain_code(decorator: Any) -> Any:
    def decorate(function: Any) -> Any:
        twins.make_plain(function)
        return decorator(function)

    return decorate


def push(op: Op, thunk: Any, stack: list[Op]) -> Any:
    # The partial lives exactly as long as the operation runs, however that ends.
    op.pending = weakref.ref(thunk)
    stack.append(op)
    return thunk


class _Builtins:
    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, ("builtins",)


class Hooks:
    # Plain twins read this at every pass, and Python reads a slot fastest.
    __slots__ = ("hot",)
    unpacking = _Unpacking

    def __init__(self) -> None:
        self.hot = HOOKED

    def __reduce__(self) -> tuple[Any, ...]:
        # A function that is pickled by value needs no caulk to load: with the stand-in it runs its
        # plain twin. Only our own workers have hooks for it.
        stand_in = types.SimpleNamespace(hot=collections.defaultdict(bool))
        return getattr, (_Builtins(), mirror.hooks_name(), stand_in)

    def __deepcopy__(self, memo: object) -> Hooks:
        return self

    def reinstall(self) -> None:
        sys._getframe(1).f_globals["__caulk__"] = self

    @staticmethod
    def call(index: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not callable(function):
            return partial(operator.call, function, *args, **kwargs)
        thunk = partial(function, *args, **kwargs)
        if not RUN.active or _thread.busy:
            return thunk
        _thread.busy, stack = True, _thread.stack
        try:
            if stack and stack[-1].pending() is None:
                RUN.stack()
            op = dispatch.begin_call(SITES[index], function, args, kwargs)
            if op is None:
                SITES[index].frame.current.pop(index, None)
                return thunk
            dispatch.prepared(op)
            if RUN.on_call:
                RUN.on_call(op)
            return push(op, partial(op.run) if op.run else thunk, stack)
        except Exception as error:
            RUN.fault(error, SITES[index])
            return thunk
        finally:
            _thread.busy = False

    @staticmethod
    def operate(index: int, *operands: Any) -> Any:
        site = SITES[index]
        thunk = partial(site.function, *operands)
        if not RUN.active or _thread.busy:
            return thunk
        _thread.busy, stack = True, _thread.stack
        try:
            if stack and stack[-1].pending() is None:
                RUN.stack()
            if op := operations.begin_operator(site, operands):
                push(dispatch.prepared(op), thunk, stack)
            else:
                SITES[index].frame.current.pop(index, None)
        except Exception as error:
            RUN.fault(error, site)
        finally:
            _thread.busy = False
        return thunk

    @staticmethod
    def done(index: int, result: Any) -> Any:
        if _thread.busy:
            return result
        stack = _thread.stack
        while stack and stack[-1].pending() is None:
            op = stack.pop()
            _thread.busy = True
            try:
                if op.paused or op.cleanup or op.caller:
                    op.close()
                if op.site.index == index:
                    return declared.finished(op, operations.finish(op, result))
            except LeakError:
                raise
            except Exception as error:
                RUN.fault(error, op.site)
                if op.site.index == index:
                    SITES[index].frame.current.pop(index, None)
                    break
            finally:
                _thread.busy = False
        return result

    @staticmethod
    def decorate(index: int, decorator: Any) -> Any:
        try:
            prepare = PREPARERS.find(identify(decorator)[0]) if RUN.active else None
        except Exception as error:
            RUN.fault(error, SITES[index])
            return decorator
        if getattr(prepare, "__name__", "") != "compile_plain":
            return decorator
        if SITES[index].literal:
            return lambda *args, **kwargs: _given_plain_code(decorator(*args, **kwargs))
        return _given_plain_code(decorator)

    note = _observer(bindings.note)
    display = _observer(bindings.display)
    joined = _observer(bindings.joined)
    compared = _observer(bindings.compared)
    bind = _observer(bindings.bind)
    bound = _observer(bindings.bound, passes_on=False)
    defined = _observer(bindings.defined, passes_on=False)
    store = _observer(operations.store)
    augment = _observer(operations.augment)
    augmented = _observer(operations.augmented)
    receive = _observer(operations.receive)
    called = _observer(operations.called)
    test = _observer(_test)
    asserted = _observer(declared.tested)
    tested = _observer(bindings.tested)
    arm = _observer(bindings.arm)
    stop = _observer(bindings.stop)
    iterate = _observer(bindings.iterate)
    element = _observer(bindings.element)
    gathered = _observer(bindings.gathered)
    awaited = _observer(bindings.awaited)
    leave = _observer(bindings.leave)
    displayed = _observer(_displayed)
    release = _observer(_release)
    step = _gate(bindings.step)
    enter = _gate(_enter)


HOOKS = Hooks()
