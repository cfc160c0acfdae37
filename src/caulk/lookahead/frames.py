"""What the probes need from a frame, whichever library it belongs to."""

from __future__ import annotations

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.lookahead.columns import Array, Column

INDEX = "index"


class Frame(abc.ABC):
    """A frame that is never changed. Methods named for new values return them for `replace`."""

    columns: list[Hashable]
    levels: list[Hashable]
    """The names of the index's levels; one with no name is `index`, or `level_N` among several."""
    unnamed_index: bool = False
    numbered: bool = True
    """The rows carry no labels but their positions."""

    def __init__(self) -> None:
        self._read: dict[Hashable, Column] = {}

    @property
    def names(self) -> list[Hashable]:
        """The columns, and the levels of the index if it says more than position."""
        return [*([] if self.numbered else self.levels), *self.columns]

    def find(self, name: Hashable, what: str, where: str) -> Hashable:
        """The column or index level that the user means by `name`."""
        if isinstance(name, Hashable) and (name in self.columns or name in self.levels):
            return name
        if name == INDEX and self.levels:
            times = [n for n in self.levels if self.column(n).kind in ("time", "duration")]
            if len(choice := times or self.levels) == 1:
                return choice[0]
            raise InputError(
                f"{what} is 'index', but the index of {where} has {len(self.levels)} levels",
                hint=f"name one of {self.levels}",
            )
        hint = did_you_mean(name, self.names)
        if name == INDEX:
            hint = "a polars frame has no index, so name a column"
        raise InputError(f"{what} {name!r} is not in {where}", hint=hint)

    def column(self, name: Hashable) -> Column:
        if name not in self._read:
            self._read[name] = self._column(name)
        return self._read[name]

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def _column(self, name: Hashable) -> Column: ...

    @abc.abstractmethod
    def fresh(self) -> Any:
        """A copy of the user's own type, which they may change."""

    @abc.abstractmethod
    def take(self, rows: Array, *, renumber: bool = False) -> Frame: ...

    @abc.abstractmethod
    def replace(self, changes: Mapping[Hashable, Any]) -> Frame: ...

    @abc.abstractmethod
    def gathered(self, name: Hashable, rows: Array) -> Any: ...

    @abc.abstractmethod
    def overwritten(self, name: Hashable, where: Array, values: Array) -> Any:
        """A column of numbers or flags with `values` in the rows `where`, in its own type."""

    @abc.abstractmethod
    def shifted(self, name: Hashable, where: Array, by: Any) -> Any:
        """A column of times with `by` added in the rows `where`, in its own type."""

    @abc.abstractmethod
    def relabelled(self, name: Hashable, labels: Sequence[Any], codes: Array) -> Any:
        """A column of text that holds `labels[codes]`, and null where a code is -1."""
