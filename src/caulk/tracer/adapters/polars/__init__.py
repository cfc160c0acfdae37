"""polars, eager and lazy."""

from caulk.tracer.adapters.polars import building, expressions, frames, lazy, methods, series

__all__ = ["building", "expressions", "frames", "lazy", "methods", "series"]
