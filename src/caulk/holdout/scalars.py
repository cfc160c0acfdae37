"""Marked numbers. They are real floats and ints, so that JSON and loggers take them."""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from caulk.holdout import numeric, places, values, watch
from caulk.holdout.marks import UNMARKED, Tag

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_COMPARISONS = "lt le gt ge eq ne"
_UNARY: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "invert": operator.invert,
    "neg": operator.neg,
    "pos": operator.pos,
    "round": round,
    "trunc": math.trunc,
}


class _Instruction(threading.local):
    """The instruction that last hashed a marked number, or offered one to numpy.

    A set or numpy goes on to compare or test it within that instruction, which is no branch.
    """

    at: tuple[Any, ...] = ()

    @staticmethod
    def _now() -> tuple[Any, ...]:
        frame = places.caller()
        return frame.f_code, frame.f_lasti

    def set(self) -> None:
        self.at = self._now()

    def is_running(self) -> bool:
        return bool(self.at) and self.at == self._now()


_hashing, _collecting = _Instruction(), _Instruction()


class MarkedNumber(values.Marked):
    _value: Any = None
    _tag = UNMARKED

    __array_function__ = numeric.array_function
    __array_ufunc__ = numeric.array_ufunc

    def _caulk_parts(self) -> tuple[Any, Tag]:
        if self._value is None:
            # `statistics` makes its result by calling the type of its input.
            base: Any = float if isinstance(self, float) else int
            return base.__add__(self, 0), UNMARKED
        return self._value, self._tag

    def __getattr__(self, name: str) -> Any:
        value, tag = self._caulk_parts()
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(value, name)
        if name in ("item", "tolist"):
            return values.lossy(name, f".{name}()").__get__(self)
        if callable(found):
            return lambda *args, **kwargs: values.mark(found(*args, **kwargs), tag)
        return found

    def item(self) -> Any:
        value, tag = self._caulk_parts()
        watch.dropped(tag, ".item()")
        return value.item() if isinstance(value, np.generic) else value

    def __bool__(self) -> bool:
        __tracebackhide__ = True
        if _collecting.is_running():
            return bool(self._converted("numpy, by collecting it in an array,"))
        watch.branched(self._tag)
        return bool(self._caulk_parts()[0])

    def __hash__(self) -> int:
        _hashing.set()
        return hash(self._caulk_parts()[0])

    def __float__(self) -> float:
        __tracebackhide__ = True
        return float(self._converted("float(), or numpy collecting it in an array,"))

    def __int__(self) -> int:
        __tracebackhide__ = True
        return int(self._converted("int(), or numpy collecting it in an array,"))

    def _converted(self, how: str) -> Any:
        __tracebackhide__ = True
        value, tag = self._caulk_parts()
        selection = _selection_running() if watch.watchers else None
        if selection is None:
            watch.dropped(tag, how)
        elif _first_marked(selection.f_locals.get("a"), self) is self:
            watch.selected(tag, f"{selection.f_code.co_name}()")
        return value

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def _selection_running() -> FrameType | None:
    """The frame of `np.argmax(a_list)` or the like, which numpy does not offer to the items."""
    frame: FrameType | None = places.caller()
    outermost = None
    while frame is not None and frame.f_globals.get("__name__", "").startswith("numpy."):
        outermost, frame = frame, frame.f_back
    if (
        outermost is None
        or frame is None
        or places.kind_of(frame.f_code.co_filename) == places.LIBRARY
    ):
        return None
    if outermost.f_code.co_name not in numeric.SELECTIONS:
        return None
    return outermost if outermost.f_locals.get("axis") in (None, 0) or _is_flat(outermost) else None


def _is_flat(selection: FrameType) -> bool:
    items = selection.f_locals.get("a")
    return isinstance(items, list | tuple) and not isinstance(items[0], list | tuple)


def _first_marked(items: Any, default: Any) -> Any:
    while isinstance(items, list | tuple):
        items = next((i for i in items if isinstance(i, MarkedNumber | list | tuple)), default)
    return items if isinstance(items, MarkedNumber) else default


class MarkedFloat(MarkedNumber, float):
    pass


class MarkedInt(MarkedNumber, int):
    pass


class MarkedBool(MarkedNumber):
    """Python allows no subclass of `bool`, and numpy would take one of `int` for a position."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        _collecting.set()
        watch.dropped(self._tag, "numpy, by collecting it in an array,")
        return np.array(self._value, dtype)

    def __index__(self) -> int:
        return int(self)


def _binary(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: MarkedNumber, other: Any) -> Any:
        unwrap = values.Unwrapper()
        operands = unwrap(self), unwrap(other)
        return values.mark(function(*operands[:: -1 if reflected else 1]), unwrap.tag)

    return method


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: MarkedNumber, other: Any) -> Any:
        unwrap = values.Unwrapper()
        result = function(unwrap(self), unwrap(other))
        if function is operator.eq and _hashing.is_running():
            return result
        return values.outcome(result, unwrap.tag)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: MarkedNumber, *args: Any) -> Any:
        value, tag = self._caulk_parts()
        return values.mark(function(value, *args), tag)

    return method


for _name in (*_ARITHMETIC.split(), "divmod"):
    _function = divmod if _name == "divmod" else getattr(operator, f"__{_name}__")
    setattr(MarkedNumber, f"__{_name}__", _binary(_function))
    setattr(MarkedNumber, f"__r{_name}__", _binary(_function, reflected=True))
for _name in _COMPARISONS.split():
    setattr(MarkedNumber, f"__{_name}__", _comparison(getattr(operator, _name)))
for _name, _function in _UNARY.items():
    setattr(MarkedNumber, f"__{_name}__", _unary(_function))
for _name, _how in values.TEXT.items():
    setattr(MarkedNumber, _name, values.lossy(_name, _how))


def _make(value: Any, tag: Tag) -> Any:
    marked: MarkedNumber
    if isinstance(value, bool | np.bool_):
        marked = MarkedBool()
    elif type(value) is float or isinstance(value, np.floating):
        marked = MarkedFloat(value)
    elif type(value) is int or (isinstance(value, np.integer) and value.dtype.kind in "iu"):
        marked = MarkedInt(value)
    else:
        return None
    marked._value, marked._tag = value, tag
    return marked


values.makers.append(_make)
