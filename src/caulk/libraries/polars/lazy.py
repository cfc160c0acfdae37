"""polars: lazy frames. When a plan is collected, its steps are taken again on eager frames.

Only then is it known which rows each step saw. A plan that draws at random or calls the user's
code is not run again, and what comes of it is unchecked.
"""

from __future__ import annotations

import glob
import os
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from caulk.flow import copies, dispatch, files, operators, output, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import SEQUENCES, is_a, is_data, register_kind
from caulk.flow.operation import Op, handler
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.polars import building, tables
from caulk.libraries.polars.expressions import is_repeatable
from caulk.libraries.shared.handlers import (
    Helper,
    stand_in,
)
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage, learning

_LAZY = ("polars.LazyFrame", "polars.LazyGroupBy")
_MOST_BYTES = 256 << 20
_SAME_FRAME = ("lazy", "cache", "clone")


class Unfollowed(Exception):
    """A step of a plan cannot be taken again."""

    def __init__(self, site: Site, what: str) -> None:
        self.site = site
        self.what = what


class Step:
    """The detail in the lineage of a lazy frame. Holding that frame would keep it alive."""

    def __init__(self, op: Op, take: Callable[[], Any]) -> None:
        self._take = take
        self._made: Any = None
        self._is_held = True
        weakref.finalize(op.result, self._release).atexit = False

    def _release(self) -> None:
        self._is_held, self._made = False, None

    def eager(self) -> Any:
        """The frame that it stands for, with lineage. It is kept while more may be built on it."""
        made = self._take() if self._made is None else self._made
        self._made = made if self._is_held else None
        return made


def _deferred(op: Op, take: Callable[[], Any]) -> Lineage:
    return Lineage(detail=Step(op, take))


def _refusal(site: Site, what: str) -> Callable[[], Any]:
    def refuse() -> Any:
        raise Unfollowed(site, what)

    return refuse


def _source_of(value: Any, site: Site) -> Callable[[], Any]:
    """Gives `value`, with an eager frame in place of each lazy one."""
    if is_a(value, SEQUENCES) and any(is_instance(each, *_LAZY) for each in value):
        members = [_source_of(each, site) for each in value]
        return lambda: [member() for member in members]
    if not is_instance(value, *_LAZY):
        return lambda: value
    lineage = lookup(value)
    if lineage is not None and type(lineage.detail) is Step:
        return lineage.detail.eager
    return _refusal(site, "a lazy frame that was made in untraced code")


def _again(op: Op) -> Lineage:
    """Record a call, to make it on eager frames when the time comes."""
    site, name, inputs, named = op.site, op.name, op.inputs, op.named
    if not is_repeatable(op):
        return _deferred(op, _refusal(site, f"a lazy {name}() that cannot be run again"))
    receiver = None if op.receiver is None else _source_of(op.receiver, site)
    function = op.function if receiver is None else None
    args = [_source_of(value, site) for value in op.args]
    kwargs = {key: _source_of(value, site) for key, value in op.kwargs.items()}

    def take() -> Any:
        subject = receiver and receiver()
        if name in _SAME_FRAME:
            return subject
        values, options = [each() for each in args], {key: each() for key, each in kwargs.items()}
        held = [lookup(v) if is_data(v) else e for v, e in zip(values, inputs, strict=True)]
        known = {key: lookup(v) if is_data(v) else named.get(key) for key, v in options.items()}
        try:
            method = function or getattr(subject, name)
            again = dispatch.describe(site, method, values, options, held, known)
            again.result, again.finished = method(*values, **options), True
        except Exception as error:
            raise Unfollowed(site, f"a lazy {name}()") from error
        lineage = again.finish(again)
        if lineage is not None and not is_empty(lineage):
            put(again.result, lineage)
        elif is_data(again.result):
            sources.adopted(again.result, lookup(again.result), site)
        return again.result

    return _deferred(op, take)


@handler("polars.DataFrame.lazy")
def _of_frame(op: Op) -> Lineage:
    frame = op.receiver.clone()
    put(frame, (op.rows(op.receiver) if is_empty(op.own) else op.own) or Lineage())
    return _deferred(op, lambda: frame)


@handler("polars.LazyFrame")
def _of_data(op: Op) -> Lineage:
    made = op.result
    try:
        op.result = frame = made.collect()
        put(frame, building.constructed(op) or op.rows(frame) or Lineage())
    finally:
        op.result = made
    return _deferred(op, lambda: frame)


def _bytes_in(source: Any) -> int | None:
    """The size of local files, or `None` for anything else."""
    total = 0
    for each in source if is_a(source, SEQUENCES) else [source]:
        path = files.key_of(each) if is_a(each, (str, os.PathLike)) else None
        pattern = os.path.join(path, "**") if path and os.path.isdir(path) else path
        found = (
            [path] if path and os.path.isfile(path) else glob.glob(pattern or "", recursive=True)
        )
        if not found:
            return None
        total += sum(map(os.path.getsize, found))
    return total


@handler("polars.scan_*")
def _scanned(op: Op) -> Lineage:
    plan, site, file = op.result.clone(), op.site, op.argument(0)
    if not is_repeatable(op):
        return _deferred(op, _refusal(site, f"{op.name}(), which calls a function"))
    reading = Op(site, None, [file], [op.lineage(file)], {}, op.name)
    first: list[Lineage] = []

    def take() -> Any:
        size = _bytes_in(file)
        if size is None or size > _MOST_BYTES:
            raise Unfollowed(site, "a scan of data that is remote, or too large to read twice")
        reading.result = frame = plan.collect()
        try:
            first[:] = first or [building.read(reading) or lookup(frame) or Lineage()]
        finally:
            reading.result = None
        put(frame, first[0])
        return frame

    return _deferred(op, take)


@handler("polars.LazyFrame.*", "polars.LazyGroupBy.*")
def _any_method(op: Op) -> Lineage | None:
    is_returned, lineage = operators.returned(op)
    if is_returned:
        return lineage
    if is_instance(op.result, *_LAZY):
        return None if op.result is op.receiver else _again(op)
    if tables.is_frame(op.result) or op.name.startswith(("collect_a", "collect_b", "execute")):
        return learning(sources.unknown_step(op.site, f"a lazy {op.name}()"))
    return None


@handler("polars.concat", "polars.union")
def _concatenated(op: Op) -> Lineage | None:
    return _again(op) if is_instance(op.result, *_LAZY) else building.concatenated(op)


def _collected(op: Op, plan: Any, result: Any) -> tuple[Any, Lineage]:
    """The frame that the steps give when taken again, and the lineage of the user's `result`."""
    try:
        # The library has given the user any warning that it has.
        with warnings.catch_warnings(action="ignore"):
            made = _source_of(plan, op.site)()
    except Unfollowed as error:
        return None, learning(sources.unknown_step(error.site, error.what))
    own = lookup(made) or Lineage()
    if result is None or own.rows is None or made.equals(result):
        return made, own
    # Sums of floats differ in their last digits from one run to the next.
    rounded = (
        each.with_columns(_floats().cast(float).round_sig_figs(9)) for each in (made, result)
    )
    positions = tables.positions_by_content(*rounded, in_order=len(made) == len(result))
    return made, tables.with_rows_at(op, own, positions, result)


def _floats() -> Any:
    return tables.polars().selectors.float()


@handler("polars.LazyFrame.collect")
def _collect(op: Op) -> Lineage:
    if not tables.is_frame(op.result):
        return learning(sources.unknown_step(op.site, "a query that runs in the background"))
    return _collected(op, op.receiver, op.result)[1]


@handler("polars.collect_all")
def _collect_all(op: Op) -> None:
    plans = op.argument(0)
    for at, frame in enumerate(op.result if is_a(op.result, SEQUENCES) else ()):
        if is_a(plans, SEQUENCES):
            put(frame, _collected(op, plans[at], frame)[1])
        else:
            put(frame, learning(sources.unknown_step(op.site, "collect_all() of an iterator")))


@handler("polars.LazyFrame.sink_*")
def _sunk(op: Op) -> None:
    made, lineage = _collected(op, op.receiver, None)
    output.show([(made, lineage)], op.site)
    if made is None or not _keeps_order(op):
        unordered = learning(sources.unknown_step(op.site, "a sink"))
        made = stand_in(lineage if lineage.rows is None else unordered)
    copies.save(op, op.argument(0), made)


def _keeps_order(op: Op) -> bool:
    plan = op.receiver.explain(optimized=False)
    unordered = any(word in plan for word in ("JOIN", "AGGREGATE", "UNIQUE"))
    return bool(op.kwargs.get("maintain_order", True)) and not unordered


@handler("polars.sql", "polars.SQLContext.execute*")
def _queried(op: Op) -> Lineage:
    if is_instance(op.result, *_LAZY):
        return _deferred(op, _refusal(op.site, "an SQL query"))
    return learning(sources.unknown_step(op.site, "an SQL query"))


class _Lazy(Helper):
    def getitem(self, op: Op) -> Lineage | None:
        return _deferred(op, _refusal(op.site, "a slice of a lazy frame"))


register_kind(_Lazy(), *_LAZY)
