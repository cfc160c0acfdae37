"""pandas."""

from caulk.libraries.pandas import building, computing, frames, grouping, methods

__all__ = ["building", "computing", "frames", "grouping", "methods"]
