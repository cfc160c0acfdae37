"""Keras 3, on any back end."""

from caulk.libraries.keras import fitting, layers, preprocessing

__all__ = ["fitting", "layers", "preprocessing"]
