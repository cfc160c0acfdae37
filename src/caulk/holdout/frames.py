"""Marked pandas frames and series.

Each is a subclass that shares its state with a plain twin. pandas only ever works on the twin,
so results are exactly its own, and they are marked on their way out.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import wrapt

from caulk.flow.calls import is_instance
from caulk.holdout import numeric, places, values
from caulk.holdout.content import is_frame
from caulk.holdout.marks import UNMARKED, SideTable, Tag

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor matmul divmod".split()  # noqa: SIM905
OPERATORS = (
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")),
)
_SPECIAL = (
    *OPERATORS,
    *(f"__{name}__" for name in ("abs", "neg", "pos", "invert", "round", "copy", "deepcopy")),
    *("__getitem__", "__setitem__", "__delitem__", "__iter__"),
    # `concat` and `merge` build their result through these.
    *("_constructor_from_mgr", "_constructor_expanddim_from_mgr"),
)
_PROPERTIES = ("T", "at", "cat", "dt", "iat", "iloc", "loc", "str", "values")
_LOSSY = {
    **{name: f".{name}()" for name in ("item", "tolist", "to_list", "to_dict")},
    **values.TEXT,
}
# The first hands the marked object to the user's function; the rest read no values.
_UNTOUCHED = ("pipe", "info", "keys", "memory_usage")
_CHANGING = ("__setitem__", "__delitem__", "insert", "update", "pop")
_HELPERS = (
    *("pandas.GroupBy", "pandas.BaseWindow", "pandas.Resampler", "pandas.StringMethods"),
    *("pandas.NDFrameIndexerBase", "pandas.PandasDelegate"),
)

_twins = SideTable()


class MarkedPandas(values.Marked):
    __slots__ = ()

    __array_function__ = numeric.array_function
    __array_ufunc__ = numeric.array_ufunc

    def _caulk_parts(self) -> tuple[Any, Tag]:
        parts: tuple[Any, Tag] | None = _twins.get(self)
        if parts is None:
            # pandas made this one itself, by calling the type of a marked object.
            parts = _sharing(type(self).__bases__[0], self), UNMARKED
            _twins.set(self, parts)
        return parts

    def _caulk_retag(self, tag: Tag) -> None:
        _twins.set(self, (self._caulk_parts()[0], tag))

    def __finalize__(self, other: Any, method: Any = None, **kwargs: Any) -> Any:
        twin = self._caulk_parts()[0]
        twin.__finalize__(other, method, **kwargs)
        if method == "concat":
            parts = list(getattr(other, "input_objs", None) or vars(other).get("objs") or ())
            if parts:
                self._caulk_retag(values.stacked("concat", [parts], twin, values.tag_of(parts)))
        return self


def _sharing(cls: type, source: Any) -> Any:
    twin: Any = object.__new__(cls)
    object.__setattr__(twin, "__dict__", source.__dict__)
    return twin


def mark_in_place(frame: Any, tag: Tag) -> None:
    """Mark a frame that the user already holds, after marked values were stored in it."""
    if not isinstance(frame, MarkedPandas):
        twin = _sharing(type(frame), frame)
        object.__setattr__(frame, "__class__", _marked_class(frame.__class__))
        _twins.set(frame, (twin, UNMARKED))
    frame._caulk_changed(tag)


def _result(name: str, result: Any, tag: Tag) -> Any:
    if not tag:
        return result
    if is_instance(result, *_HELPERS):
        return _Helper(result, tag)
    if isinstance(result, Iterator):
        tag = tag.but(one_row=True) if name == "iterrows" else tag
        return _iterate(name, result, tag, places.called_by_user())
    if name in ("values", "to_numpy") and not places.called_by_user():
        return result
    return values.outcome(result, tag)


def _iterate(name: str, items: Iterator[Any], tag: Tag, numbers: bool) -> Iterator[Any]:
    for item in items:
        if name in ("items", "iterrows", "groups"):
            yield item[0], values.mark(item[1], tag, numbers=numbers)
        else:
            yield values.mark(item, tag, numbers=numbers)


def aligned(args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """`align` gives each side its own values back, so only a marked side stays marked."""
    sides = args[0], args[1] if len(args) > 1 else kwargs["other"]
    pairs = zip(result, sides, strict=True)
    return tuple(values.outcome(each, values.tag_of(side)) for each, side in pairs)


def _method(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(self: Any, *given: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        unwrap = values.Unwrapper()
        twin = unwrap(self)
        args, kwargs = unwrap.call(given, named)
        tag = unwrap.tag
        if name in ("query", "eval"):
            # `@name` is looked up so many frames above pandas.
            kwargs["level"] = kwargs.get("level", 0) + 1
        reported = numeric.chooses(name, [twin, *args], kwargs, tag)
        result = getattr(twin, name)(*args, **kwargs)
        if result is twin or name in _CHANGING or kwargs.get("inplace"):
            self._caulk_changed(tag)
        if result is twin or reported or (name == "__iter__" and is_frame(twin)):
            return self if result is twin else result
        if name == "align":
            return aligned([self, *given], named, result)
        if name in ("__getitem__", "drop", "filter", "select_dtypes") and is_frame(result):
            for content in values.contents_of(self, tag):
                content.selected(result.columns)
        return _result(name, result, tag)

    return method


def _property(name: str) -> property:
    def read(self: MarkedPandas) -> Any:
        twin, tag = self._caulk_parts()
        result = _result(name, getattr(twin, name), tag)
        if isinstance(result, _Helper):
            result._self_owner = self
        return result

    return property(read)


class _Helper(wrapt.ObjectProxy):  # type: ignore[misc, type-arg, unused-ignore]
    """An indexer, accessor, window or grouping of marked data."""

    def __init__(self, helper: Any, tag: Tag) -> None:
        super().__init__(helper)
        self._self_tag = tag
        self._self_owner: Any = None

    def _self_call(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        unwrap = values.Unwrapper()
        unwrap.tags.append(self._self_tag)
        args, kwargs = unwrap.call(args, kwargs)
        reported = numeric.chooses(name, [(), *args], kwargs, unwrap.tag)
        result = function(*args, **kwargs)
        return result if reported else _result(name, result, unwrap.tag)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if name.startswith("_") or name in ("groups", "indices", "ngroups", "ndim"):
            return found
        if isinstance(found, types.MethodType):
            return functools.partial(self._self_call, name, found)
        return _result(name, found, self._self_tag)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._self_call("", self.__wrapped__, *args, **kwargs)

    def __iter__(self) -> Any:
        grouped = is_instance(self.__wrapped__, "pandas.BaseGroupBy")
        return _result("groups" if grouped else "", iter(self.__wrapped__), self._self_tag)

    def __getitem__(self, key: Any) -> Any:
        result = self._self_call("", self.__wrapped__.__getitem__, key)
        owner, tag = self._self_owner, self._self_tag
        if is_frame(owner) and is_frame(result):
            for content in values.contents_of(owner, tag):
                content.selected(result.columns)
        elif is_frame(owner) and isinstance(result, MarkedPandas) and not isinstance(key, tuple):
            result._caulk_retag(values.tag_of(result).but(one_row=tag.has_rows(len(owner))))
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        unwrap = values.Unwrapper()
        self.__wrapped__[unwrap(key)] = unwrap(value)
        if self._self_owner is not None:
            self._self_owner._caulk_changed(unwrap.tag)


@functools.cache
def _marked_class(base: type) -> type:
    members: dict[str, Any] = {"__slots__": (), "__module__": __name__, "__hash__": None}
    for name in dir(base):
        found = inspect.getattr_static(base, name)
        if name in _LOSSY:
            members[name] = values.lossy(name, _LOSSY[name])
        elif name in _PROPERTIES:
            members[name] = _property(name)
        elif isinstance(found, types.FunctionType) and name not in _UNTOUCHED:
            if name in _SPECIAL or not name.startswith("_"):
                members[name] = _method(name, found)
    # A frame can only be given this class later if its own class is the first base.
    for name in ("__array_function__", "__array_ufunc__", "__finalize__", "__reduce_ex__"):
        members[name] = getattr(MarkedPandas, name)
    return type(f"Marked{base.__name__}", (base, MarkedPandas), members)


def _make(value: Any, tag: Tag) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.DataFrame | pandas.Series):
        return None
    marked = _sharing(_marked_class(value.__class__), value)
    _twins.set(marked, (value, tag))
    return marked


values.makers.append(_make)
