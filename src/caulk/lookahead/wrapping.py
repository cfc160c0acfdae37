"""Take a frame, or a pipeline's result, from whichever library made it."""

from __future__ import annotations

import sys
from typing import Any

from caulk.core.errors import InputError
from caulk.lookahead.frames import Frame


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
