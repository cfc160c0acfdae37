"""Read, strip and apply marks, whatever kind of value carries them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from caulk.core import declared
from caulk.data.chance import Mask, among
from caulk.data.fingerprints import row_fingerprints
from caulk.flow.calls import is_instance
from caulk.holdout import places, watch
from caulk.holdout.content import Content, is_frame, length_of, width_of
from caulk.holdout.marks import SideTable, Tag, merge

_DEEPEST = 4
_ATOMS = frozenset({int, float, str, bool, bytes, type(None), slice, np.float64, np.int64})
_STACKERS = frozenset(
    {"append", "concat", "concatenate", "hstack", "insert", "row_stack", "vstack"}
)

by_identity = SideTable()
"""The tags of objects that cannot carry one: sparse matrices, tensors, a library's containers."""

makers: list[Callable[[Any, Tag], Any]] = []
"""Each gives the marked form of the kinds of value that it knows, and otherwise `None`."""


class Marked:
    """A value that carries its own tag. Pickling it gives the plain value."""

    __slots__ = ()

    def _caulk_parts(self) -> tuple[Any, Tag]:
        """The plain value, which shares its memory, and the tag."""
        raise NotImplementedError

    def _caulk_retag(self, tag: Tag) -> None:
        raise NotImplementedError

    def _caulk_changed(self, written: Tag) -> None:
        """Values with the tag `written` were stored in this one."""
        own = self._caulk_parts()[1]
        self._caulk_retag(merge([own, written]))
        for content in contents_of(self, own):
            content.changed()

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Loading needs nothing of ours, and the plain value is saved in its own way.
        return operator.getitem, ((self._caulk_parts()[0],), 0)


class MarkedList(list[Any]):
    """A list that can be referred to weakly, and so be marked by identity."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)


class Unwrapper:
    """Strips the marks from arguments, and collects their tags."""

    def __init__(self) -> None:
        self.tags: list[Tag] = []
        self.collected: list[Tag] = []
        """The tags of marked numbers that sat in a container."""
        # Libraries compare arguments by identity, as in `eval_set[0][0] is X`.
        self._stripped: dict[int, Any] = {}

    @property
    def tag(self) -> Tag:
        return merge([*self.tags, *self.collected])

    def __call__(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if issubclass(kind, Marked):
            plain, tag = value._caulk_parts()
            is_number = depth and not hasattr(kind, "__len__")
            (self.collected if is_number else self.tags).append(tag)
            return self._stripped.setdefault(id(value), plain)
        if (tag := by_identity.get(value)) is not None:
            self.tags.append(tag)
            return value
        if depth < _DEEPEST and (kind is dict or _is_sequence(kind)):
            items = list(value.values()) if kind is dict else value
            if not _ATOMS.issuperset(map(type, items)):
                return _rebuilt(value, items, [self(item, depth + 1) for item in items])
        return value

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return [self(arg) for arg in args], {name: self(arg) for name, arg in kwargs.items()}


def _is_sequence(kind: type) -> bool:
    return kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def _rebuilt(container: Any, items: Sequence[Any], changed: list[Any]) -> Any:
    if all(new is old for new, old in zip(changed, items, strict=True)):
        return container
    if isinstance(container, dict):
        return dict(zip(container, changed, strict=True))
    return getattr(container, "_make", type(container))(changed)


def tag_of(value: Any) -> Tag:
    unwrap = Unwrapper()
    unwrap(value)
    return unwrap.tag


def followed(value: Any) -> Tag:
    """The tag of `value`, with what the tracer knows of it."""
    tag = tag_of(value)
    found = declared.tracer.marks(value) if declared.tracer is not None else ()
    return Tag([*tag.marks, *found], tag.plain, predicted=tag.predicted) if found else tag


def plain(value: Any) -> Any:
    return Unwrapper()(value)


def is_table(value: Any) -> bool:
    """Rows in a container that can be marked, if only by its identity."""
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(value)) or is_instance(
        value,
        *("pandas.DataFrame", "pandas.Index", "pandas.Series"),
        *("numpy.ndarray", "torch.Tensor", "polars.DataFrame", "polars.Series"),
        *("pyarrow.Table", "pyarrow.ChunkedArray", "pyarrow.Array"),
    )


def mark(value: Any, tag: Tag, *, numbers: bool = True, depth: int = 0) -> Any:
    """`value` with `tag` on it, or on its parts. What cannot be marked comes back as it is."""
    if value is None or not tag:
        return value
    kind = type(value)
    if issubclass(kind, Marked):
        value, own = value._caulk_parts()
        tag, kind = merge([own, tag]), type(value)
    if not numbers and isinstance(value, int | float | np.generic):
        return value
    for make in () if tag.is_traced else makers:
        if (made := make(value, tag)) is not None:
            return made
    if depth < _DEEPEST and (
        kind is dict or _is_sequence(kind) or is_instance(value, "sklearn.Bunch")
    ):
        items = list(value.values()) if isinstance(value, dict) else value
        marked = [mark(item, tag, numbers=numbers, depth=depth + 1) for item in items]
        if kind is not dict and isinstance(value, dict):
            return kind(**dict(zip(value, marked, strict=True)))
        return _rebuilt(value, items, marked)
    if is_table(value):
        by_identity.set(value, tag)
    return value


def remember_content(value: Any, tag: Tag) -> None:
    """Look for the rows of `value` in later fits, if it has one for each held-out row."""
    if not tag.plain and (length := length_of(value)) and not isinstance(value, list | tuple):
        for each in tag.live():
            if length == each.length:
                each.add(Content(value, plain, original=False))


def contents_of(value: Any, tag: Tag) -> Iterator[Content]:
    return (c for each in tag.marks for c in each.contents() if c.holder() is value)


def outcome(result: Any, tag: Tag) -> Any:
    """The result of an operation on marked data.

    Libraries get plain numbers, which they may hand to compiled code.
    """
    if not tag:
        return result
    by_user = places.called_by_user()
    result = mark(result, tag, numbers=by_user)
    if by_user and hasattr(type(result), "shape"):
        remember_content(result, tag)
        if watch.watchers:
            watch.saw(tag.live())
    return result


def stacked(name: str, args: Sequence[Any], result: Any, tag: Tag) -> Tag:
    """`tag`, knowing of the unmarked tables among `args` if `name` put them below one another."""
    if name not in _STACKERS or not args:
        return tag
    parts = args[:2] if name == "append" else args[:3:2] if name == "insert" else args[0]
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    if not isinstance(parts, list | tuple):
        return tag
    total = length_of(result) or 0
    bare = [part for part in parts if 0 < (length_of(part) or 0) < total and not tag_of(part)]
    return tag.but(plain=(*tag.plain, *map(plain, bare))) if bare else tag


def _plain_prints(data: Any, tag: Tag) -> Any:
    """The fingerprints of the unmarked rows in a stack, in the columns that `data` has."""
    tables = []
    for table in tag.plain:
        if is_frame(table) and is_frame(data) and set(data.columns) <= set(table.columns):
            table = table[list(data.columns)]
        elif is_frame(table) and getattr(data, "name", None) in set(table.columns):
            table = table[data.name]
        if width_of(table) in (None, width_of(data)):
            tables.append(row_fingerprints(table))
    return np.concatenate(tables) if tables else np.zeros(0, np.uint64)


def unmarked_rows(data: Any, tag: Tag) -> Mask:
    """Which rows of a stack, or of a part of one, are its unmarked rows, unchanged."""
    prints, known = row_fingerprints(data), np.sort(_plain_prints(data, tag))
    found = among(prints, known)
    if found.any():
        # A held-out row may equal an unmarked one, so no row counts more often than it was there.
        order = np.argsort(prints, kind="stable")
        ordered = prints[order]
        copy = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        there = np.searchsorted(known, ordered, "right") - np.searchsorted(known, ordered)
        found[order] = copy < there
    return found


def row_for_row(data: Any, result: Any, tag: Tag) -> Tag:
    """The tag for `result`, each row of which was computed from the same row of `data` alone."""
    if not tag.plain or length_of(result) != length_of(data) or not hasattr(result, "shape"):
        return tag
    rows = np.flatnonzero(unmarked_rows(data, tag))
    table = result.tocsr() if hasattr(result, "tocsr") else result
    return tag.but(plain=(getattr(table, "iloc", table)[rows],))


def lossy(name: str, how: str) -> Callable[..., Any]:
    """A method that gives a plain result, and leaves a note."""

    def method(self: Marked, *args: Any, **kwargs: Any) -> Any:
        value, tag = self._caulk_parts()
        result = getattr(value, name)(*args, **kwargs)
        watch.dropped(tag, how)
        return result

    method.__name__ = name
    return method


TEXT = {"__repr__": "repr()", "__str__": "formatting", "__format__": "formatting"}
