"""statsmodels. A model holds its data from the start, and its results stand for the fit."""

from caulk.libraries.statsmodels import results, specification, tools

__all__ = ["results", "specification", "tools"]
