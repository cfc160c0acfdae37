"""pandas."""

from caulk.tracer.adapters.pandas import building, computing, frames, grouping, methods

__all__ = ["building", "computing", "frames", "grouping", "methods"]
