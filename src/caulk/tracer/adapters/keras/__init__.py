"""Keras 3, on any back end."""

from caulk.tracer.adapters.keras import fitting, layers

__all__ = ["fitting", "layers"]
