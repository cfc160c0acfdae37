"""statsmodels. A model holds its data from the start, and its results stand for the fit."""

from caulk.libraries.statsmodels import results, specification, summaries, tools

__all__ = ["results", "specification", "summaries", "tools"]
