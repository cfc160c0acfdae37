"""pandas."""

from caulk.libraries.pandas import building, computing, frames, grouping, methods, replays

__all__ = ["building", "computing", "frames", "grouping", "methods", "replays"]
