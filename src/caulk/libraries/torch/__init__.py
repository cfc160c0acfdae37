"""PyTorch."""

from caulk.libraries.torch import batches, distributed, loading, modules, tensors, training, weights

__all__ = ["batches", "distributed", "loading", "modules", "tensors", "training", "weights"]
