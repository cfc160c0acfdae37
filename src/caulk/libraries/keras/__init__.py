"""Keras 3, on any back end."""

from caulk.libraries.keras import datasets, fitting, layers, metrics, optimisers, preprocessing

__all__ = ["datasets", "fitting", "layers", "metrics", "optimisers", "preprocessing"]
