"""scikit-learn, and every estimator that derives from its `BaseEstimator`."""

from caulk.libraries.sklearn import data, estimators, metrics, replays, splitting, validation

__all__ = ["data", "estimators", "metrics", "replays", "splitting", "validation"]
