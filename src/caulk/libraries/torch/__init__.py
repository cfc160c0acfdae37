"""PyTorch."""

from caulk.libraries.torch import loading, modules, tensors, training, weights

__all__ = ["loading", "modules", "tensors", "training", "weights"]
