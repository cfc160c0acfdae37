"""What the probes need from a frame, whichever library it belongs to."""

from __future__ import annotations

import abc
import sys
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


def wrap(frame: Any, what: str) -> Frame:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame | pandas.Series):
        from caulk.lookahead.pandas_frames import PandasFrame

        return PandasFrame.of(frame, what)
    if polars and isinstance(frame, polars.DataFrame | polars.LazyFrame):
        from caulk.lookahead.polars_frames import PolarsFrame

        lazy = isinstance(frame, polars.LazyFrame)
        return PolarsFrame(frame.collect() if lazy else frame, lazy)
    raise InputError(
        f"{what} is {'None' if frame is None else 'of type ' + type(frame).__name__}",
        hint="it must be a pandas or polars frame",
    )


def materialise(result: Any) -> Any:
    """Run what is lazy in a pipeline's result, so that its errors count as the pipeline's."""
    library = type(result).__module__.lstrip("_").partition(".")[0]
    if library == "polars":
        if hasattr(result, "collect"):
            return result.collect()
        return result.to_frame() if hasattr(result, "to_frame") else result
    if library == "duckdb" and hasattr(result, "df"):
        return result.df() if "pandas" in sys.modules else result.pl()
    if library == "pyarrow" and hasattr(result, "column_names"):
        polars = sys.modules.get("polars")
        return polars.from_arrow(result) if polars else result.to_pandas()
    return result
