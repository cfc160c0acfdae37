"""The functions that users call."""

from __future__ import annotations

import contextlib
import copy
import dis
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, overload

import numpy as np

from caulk.core import declared
from caulk.core.errors import InputError
from caulk.core.strict_json import to_json
from caulk.flow.calls import is_instance
from caulk.holdout import arrays, frames, history, hooks, marks, places, scalars, values, watch
from caulk.holdout.content import Content, length_of
from caulk.holdout.guards import Action, Guard, join_tracer
from caulk.holdout.ledger import Permit
from caulk.holdout.marks import Mark, Tag, merge

T = TypeVar("T")
P = ParamSpec("P")

# Importing these teaches `values` their kinds.
_KINDS = (arrays, frames, scalars)
_POP_TOP = dis.opmap["POP_TOP"]


def taint(data: T, name: str | None = None) -> T:
    """Mark `data` as held out, and return it marked. The object passed in is left as it is.

    The result shares its memory with `data`. Its rows are also recognised by their content for
    as long as it lives, or until `release`.
    """
    __tracebackhide__ = True
    marked: T = mark_all([data], [name])[0]
    if _result_is_discarded():
        message = "taint() returns the marked data, and this line throws it away"
        watch.note(message, values.tag_of(marked).live())
    return marked


def _result_is_discarded() -> bool:
    frame = places.caller()
    following = frame.f_code.co_code[frame.f_lasti + 2 :: 2].lstrip(b"\0")
    return following[:1] == bytes([_POP_TOP])


def mark_all(tables: list[Any], names: list[str | None]) -> list[Any]:
    """Mark several tables of the same rows, which are then released together."""
    __tracebackhide__ = True
    places.adopt_caller()
    join_tracer()
    hooks.refresh()
    made = [_mark_one(data, name) for data, name in zip(tables, names, strict=True)]
    siblings = [mark for _, mark in made]
    watch.saw(siblings)
    for mark in siblings:
        mark.siblings = siblings
    for mark in siblings:
        history.check_new_mark(mark)
    return [marked for marked, _ in made]


def _mark_one(data: Any, name: str | None) -> tuple[Any, Mark]:
    if name is not None and not isinstance(name, str):
        raise InputError(
            f"name must be text, not a {type(name).__name__}",
            hint="mark one object at a time, as in taint(X_test), taint(y_test)",
        )
    earlier, bare = values.tag_of(data), values.plain(data)
    alias: Any
    if isinstance(bare, list | tuple):
        alias = values.MarkedList(bare)
    elif values.is_table(bare):
        alias = _alias(bare)
    elif isinstance(bare, int | float | np.number | np.bool_):
        alias = bare
    else:
        raise InputError(
            f"cannot mark a {type(data).__name__} as held out",
            hint="pass an array, Series, DataFrame, sparse matrix, tensor or list of rows",
        )
    mark = Mark(name or "the held-out data", places.here(), length_of(bare))
    mark.traced = declared.tracer is not None and declared.tracer.marked(data, alias, mark)
    tag = Tag([*earlier.live(), mark])
    marked = values.mark(alias, tag)
    if isinstance(marked, values.MarkedList):
        values.by_identity.set(marked, tag)
    if mark.length:
        mark.original = Content(marked, values.plain, original=True)
    return marked, mark


def _alias(data: Any) -> Any:
    """Another object for the same memory, so that `data` itself stays unmarked."""
    if isinstance(data, np.ndarray):
        return data.view()
    if is_instance(data, "pandas.DataFrame", "pandas.Series"):
        return data.copy(deep=False)
    if is_instance(data, "torch.Tensor", "pyarrow.Table", "pyarrow.ChunkedArray", "pyarrow.Array"):
        return data[...] if hasattr(data, "detach") else data.slice(0)
    return copy.copy(data)


def is_tainted(x: object) -> bool:
    """Whether `x` is, or holds, marked data or something computed from it."""
    return bool(values.followed(x))


def taints(x: object) -> frozenset[Mark]:
    """The marks that `x` descends from. Each has a `name`."""
    return frozenset(values.followed(x).live())


def release(*data: object) -> None:
    """End the marks on `data`, and on all that was computed from it or split off with it."""
    for each in data:
        for mark in values.followed(each).live():
            mark.release()


@contextlib.contextmanager
def fold(*data: Any, name: str | None = None) -> Iterator[Any]:
    """A scope for one fold: the marks made in it end with it.

    Any `data` is marked and given to `as`: one object for one argument, else a tuple.
    """
    made: list[Mark] = []
    token = marks.scope.set(made)
    try:
        marked = mark_all(list(data), [name or "the held-out fold"] * len(data))
        yield marked[0] if len(marked) == 1 else tuple(marked)
    finally:
        marks.scope.reset(token)
        history.forget_fold(made)
        for mark in made:
            mark.release()


def guard(action: Action = "raise") -> Guard:
    """A context in which held-out data may be predicted and scored, and do nothing else.

    With `"raise"`, the first violation raises `LeakError`; with `"record"`, they are collected.
    """
    return Guard(action)


def current_guard() -> Guard | None:
    """The innermost guard that answers for this thread."""
    guards = [watcher.guard for watcher in watch.audience() if watcher.guard is not None]
    return guards[-1] if guards else None


def assert_leakfree(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` under a guard that raises, and return its result."""
    __tracebackhide__ = True
    with Guard("raise"):
        return function(*args, **kwargs)


def report(name: str, value: Any) -> Any:
    """Record `value` as a final figure, and return it without its mark."""
    join_tracer()
    tag, result = values.followed(value), _released(values.plain(value))
    watch.saw(tag.live())
    if not tag and (declared.tracer is None or declared.tracer.rows):
        watch.note(f"report() was given {name} without a mark, so choices on it were not seen", [])
    place, kept = places.here(), _kept(result)
    for watcher in watch.audience():
        watcher.ledger.reported(str(name), kept, place)
    return result if declared.tracer is None else declared.tracer.final(value, result)


def _released(value: Any) -> Any:
    """`value` as an object that nothing marks by identity."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return value.item()
    if isinstance(value, values.MarkedList):
        return list(value)
    # The tracer finds the figures in a container by their identity.
    if declared.tracer is None and type(value) in (list, tuple):
        return type(value)(map(_released, value))
    if declared.tracer is None and type(value) is dict:
        return {key: _released(each) for key, each in value.items()}
    return _alias(value) if values.is_table(value) else value


def _kept(value: Any) -> Any:
    """A figure as plain data. A report holds none of the user's frames."""
    size = getattr(value, "size", None)
    if isinstance(size, int) and size > 1000:
        return f"{type(value).__name__} of shape {value.shape}"
    if is_instance(value, "pandas.DataFrame", "pandas.Series"):
        value = value.to_dict()
    return value if type(value) is float else to_json(value)


def _permit(permit: Permit) -> None:
    join_tracer()
    for watcher in watch.audience():
        watcher.ledger.permits[permit] = None


def allow(reason: str) -> Any:
    """Waive what this thread does with held-out data inside the block. The report lists it."""
    if not isinstance(reason, str) or not reason.strip():
        raise InputError("allow() needs a reason", hint='write: with allow("why this is safe"):')
    return _allowing(Permit(reason, places.here()))


@contextlib.contextmanager
def _allowing(permit: Permit) -> Iterator[None]:
    _permit(permit)
    token = watch.permit.set(permit)
    try:
        yield
    finally:
        watch.permit.reset(token)


@overload
def allow_metric(function: Callable[P, T], *, name: str | None = None) -> Callable[P, T]: ...
@overload
def allow_metric(*, name: str | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def allow_metric(function: Any = None, *, name: str | None = None) -> Any:
    """Let a hand-written metric sort and branch on held-out data. Its result stays marked."""
    if function is None:
        return functools.partial(allow_metric, name=name)
    if not callable(function):
        raise InputError(
            f"allow_metric takes a function, not {function!r}",
            hint='write @allow_metric, or @allow_metric(name="...")',
        )
    code = getattr(inspect.unwrap(function), "__code__", None)
    place = places.Place(code.co_filename, code.co_firstlineno) if code else places.here()
    permit = Permit(f"declared metric: {name or getattr(function, '__name__', 'metric')}", place)

    @functools.wraps(function)
    def metric(*args: Any, **kwargs: Any) -> Any:
        _permit(permit)
        seen = [values.tag_of(each) for each in (*args, *kwargs.values())]
        token = watch.metric.set(seen)
        try:
            result = function(*args, **kwargs)
        finally:
            watch.metric.reset(token)
        tag = merge(seen).but(one_row=False, plain=())
        marked = values.mark(result, tag)
        if not tag.is_traced and not isinstance(marked, values.Marked | list | tuple | dict | None):
            watch.dropped(tag, f"returning a {type(result).__name__} from a metric")
        return marked

    vars(metric)["_caulk_metric"] = True
    return metric
