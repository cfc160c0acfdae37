"""What marked arrays, numbers and frames have in common: numpy's protocols and its selections."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from caulk.holdout import places, values, watch
from caulk.holdout.marks import Tag

SELECTIONS = frozenset(
    {"argmax", "argmin", "nanargmax", "nanargmin", "argsort", "argpartition", "lexsort"}
    | {"idxmax", "idxmin", "nlargest", "nsmallest"}
)
# These read the form of an array and none of its values.
_FORM_ONLY = frozenset(
    "can_cast common_type empty_like iscomplexobj isrealobj may_share_memory ndim ones_like "  # noqa: SIM905
    "result_type shape shares_memory size zeros_like".split()
)
# Each result of these comes from the argument at the same position.
_SIDE_BY_SIDE = frozenset({"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"})


def _within_rows(shape: Sequence[int], axis: Any, tag: Tag) -> bool:
    """Whether a selection along `axis` stays inside each row, like picking its likeliest class."""
    if tag.one_row or (len(shape) > 1 and shape[0] == 1 and tag.predicted):
        return True
    if len(shape) < 2 or not isinstance(axis, int | np.integer):
        return False
    along = int(axis) % len(shape)
    if along == 0:
        return tag.has_rows(shape[-1]) and not tag.has_rows(shape[0])
    return tag.has_rows(shape[0]) or not tag.has_rows(shape[along])


def _axis_of(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The axis that a selection runs along. `args` follow the values."""
    if name in ("lexsort", "nlargest", "nsmallest"):
        return None
    position = int(name == "argpartition")
    default = -1 if name in ("argsort", "argpartition") else None
    axis = args[position] if len(args) > position else kwargs.get("axis", default)
    return 1 if isinstance(axis, str) and axis == "columns" else axis


def selects(
    name: str, shape: Sequence[int], args: Sequence[Any], kwargs: Mapping[str, Any], tag: Tag
) -> bool:
    """Report a selection among marked values of this shape, unless it stays within each row."""
    __tracebackhide__ = True
    is_within = _within_rows(shape, _axis_of(name, args, kwargs), tag)
    return not is_within and watch.selected(tag, f"{name}()")


def chooses(name: str, args: Sequence[Any], kwargs: dict[str, Any], tag: Tag) -> bool:
    """`selects`, for any call by the user. `args` are plain, and start with the values."""
    __tracebackhide__ = True
    if name not in SELECTIONS or not watch.watchers or not places.called_by_user():
        return False
    shape = () if name == "lexsort" else np.shape(args[0] if args else kwargs.get("a", ()))
    return selects(name, shape, args[1:], kwargs, tag)


def array_function(self: Any, func: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    unwrap, name = values.Unwrapper(), func.__name__
    plain_args, plain_kwargs = unwrap.call(args, kwargs)
    # A marked value in a container that we do not open would bring numpy straight back here.
    run = func if unwrap.tags or unwrap.collected else getattr(func, "_implementation", func)
    tag = unwrap.tag or values.tag_of(self)
    reported = chooses(name, plain_args, plain_kwargs, tag)
    result = run(*plain_args, **plain_kwargs)
    if name == "full_like":
        tag = values.tag_of([*args[1:2], kwargs.get("fill_value")])
    if reported or name in _FORM_ONLY:
        return result
    if name in _SIDE_BY_SIDE and len(args) > 1:
        pairs = zip(result, args, strict=True)
        return type(result)(values.mark(each, values.tag_of(arg)) for each, arg in pairs)
    return values.outcome(result, values.stacked(name, args, result, tag))


def array_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    unwrap = values.Unwrapper()
    plain_inputs, plain_kwargs = unwrap.call(inputs, kwargs)
    result = getattr(ufunc, method)(*plain_inputs, **plain_kwargs)
    tag = unwrap.tag
    (target, *others) = kwargs.get("out") or (None,)
    if isinstance(target, values.Marked) and not others:
        target._caulk_changed(tag)
        return target
    return values.outcome(result, tag)
