"""statsmodels. A model holds its data from the start, and its results stand for the fit."""

from caulk.tracer.adapters.statsmodels import results, specification, tools

__all__ = ["results", "specification", "tools"]
