"""polars, eager and lazy."""

from caulk.libraries.polars import building, expressions, frames, lazy, methods, series

__all__ = ["building", "expressions", "frames", "lazy", "methods", "series"]
