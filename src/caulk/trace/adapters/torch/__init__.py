"""PyTorch."""

from caulk.trace.adapters.torch import loading, modules, tensors, training, weights

__all__ = ["loading", "modules", "tensors", "training", "weights"]
