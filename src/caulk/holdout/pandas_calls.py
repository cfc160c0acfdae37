"""Carry marks through pandas where only an argument is marked, as in `pd.concat([a, marked])`."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

from caulk.holdout import frames, places, values, watch
from caulk.holdout.marks import merge
from caulk.holdout.patching import Handler, Hook, function_in

_FUNCTIONS = (
    "concat crosstab cut factorize get_dummies isna melt merge merge_asof merge_ordered notna "
    "pivot pivot_table qcut to_datetime to_numeric to_timedelta unique"
)
_METHODS = (
    "__init__ __setitem__ add align assign clip combine_first corr corrwith cov div dot eq fillna "
    "ge gt insert join le lt map mask merge mul ne replace sub truediv update where"
)
_STORING = ("__init__", "__setitem__", "insert", "update")


def targets(module: types.ModuleType) -> Iterator[tuple[types.FunctionType, str, Handler]]:
    if module.__name__ != "pandas":
        return
    for name in _FUNCTIONS.split():
        if function := function_in(vars(module).get(name)):
            yield function, name, _carry
    for cls in (module.DataFrame, module.Series):
        for name in (*_METHODS.split(), *frames.OPERATORS):
            if function := function_in(getattr(cls, name, None)):
                yield function, name, _carry


def _carry(hook: Hook, caller: types.FrameType, given: Any, named: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    if places.kind_of(caller.f_code.co_filename) != places.USER:
        return hook.original(*given, **named)
    name, unwrap = hook.name, values.Unwrapper()
    if name == "concat" and given and isinstance(given[0], Iterator):
        given = (list(given[0]), *given[1:])
    args, kwargs = unwrap.call(given, named)
    result = hook.original(*args, **kwargs)
    watch.dropped(merge(unwrap.collected), "pandas, by collecting it in a table,")
    tag = merge(unwrap.tags)
    if not tag or tag.is_traced:
        return result
    if name == "align":
        return frames.aligned(given, named, result)
    if name in _STORING or kwargs.get("inplace") or (args and result is args[0]):
        # A marked mask picks the rows to write to, and is not stored.
        stored = values.tag_of(given[2]) if name == "__setitem__" else tag
        if stored and hasattr(given[0], "iloc"):
            frames.mark_in_place(given[0], stored)
        return given[0] if result is args[0] else result
    if name == "get_dummies" and args:
        tag = values.row_for_row(args[0], result, tag)
    return values.outcome(result, values.stacked(name, given or [named.get("objs")], result, tag))
